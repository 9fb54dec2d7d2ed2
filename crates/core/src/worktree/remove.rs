//! Deletes a worktree that is known to hold nothing of value.

use std::path::PathBuf;

use git2::Oid;

use super::{Locked, Record};
use crate::Result;
use crate::config::GitDir;
use crate::error::At;
use crate::git::refs;
use crate::system::files;

pub(crate) const TRASH: &str = "trash";

impl Locked<'_> {
    /// Removes a worktree that is put away, and its branch if that is still at `branch_at` and checked out nowhere.
    pub fn remove(mut self, branch_at: Option<Oid>) -> Result<()> {
        // A shared worktree has the branch checked out itself until its git directory is gone.
        self.delete_shared_git_dir()?;
        if let (Some(tip), Ok(main)) = (branch_at, self.main_repository()) {
            let reference = refs::branch(&self.record.branch);
            if refs::checked_out_in(&main, &reference).is_none() {
                refs::swap(&main, &reference, Some(tip), None)?;
            }
        }
        self.delete_traces()?;
        tracing::info!(project = self.project_id, worktree = self.name, "worktree removed");
        self.locks.drain(..).for_each(|lock| lock.discard());
        Ok(())
    }

    fn delete_shared_git_dir(&self) -> Result<()> {
        if self.kind() == GitDir::Shared {
            let doomed = self.checkout_dir_draft();
            files::remove(&doomed)?;
            // The name may have gone to someone else's worktree after ours was pruned.
            if super::git_dir::read_link(&self.git_dir().join("gitdir"))
                .is_some_and(|link| files::parent(&link).ends_with(&self.name))
            {
                files::rename(&self.git_dir(), &doomed)?;
                files::remove(&doomed)?;
            }
            _ = std::fs::remove_dir(files::parent(&self.git_dir()));
        }
        Ok(())
    }

    pub(super) fn delete_traces(&mut self) -> Result<()> {
        self.delete_shared_git_dir()?;
        if let Some(port) = self.record.port {
            files::remove(&self.port_claim(port))?;
        }
        // One rename ends the worktree. If the disk is too full for a new folder, the draft goes last instead.
        match self.place_in_trash() {
            Ok(place) => {
                files::rename(&self.own_folder, &place.join("worktree"))?;
                files::remove(&place)?;
            }
            Err(_) => {
                let mut parts: Vec<_> = files::entries(&self.own_folder).map(|entry| entry.path()).collect();
                parts.sort_by_key(|part| *part == self.draft());
                parts.iter().chain([&self.own_folder]).try_for_each(|part| files::remove(part))?;
            }
        }
        _ = std::fs::remove_dir(files::parent(&self.workdir));
        self.record = Record::default();
        self.saved = Record::default();
        Ok(())
    }

    fn place_in_trash(&self) -> Result<PathBuf> {
        let trash = self.project_folder.join(TRASH);
        files::make_folder(&trash)?;
        Ok(tempfile::tempdir_in(&trash).at(&trash)?.keep())
    }
}
