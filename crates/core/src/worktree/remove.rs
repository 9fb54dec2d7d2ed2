//! Deletes a worktree that is known to hold nothing of value.

use std::path::PathBuf;

use git2::Oid;

use git::refs;
use sys::{At, Result, files, paths};

use super::Locked;
use crate::model::config::GitDir;
use crate::model::worktree::{Preparation, Record, Worktree};

pub(crate) const TRASH: &str = "trash";
const DOOMED_BRANCH: &str = "doomed-branch";

impl Locked<'_> {
    /// Removes a worktree that is put away, and its branch if that is still at `branch_at` and checked out nowhere.
    pub fn remove(mut self, branch_at: Option<Oid>) -> Result<()> {
        if let Some(tip) = branch_at {
            // On a full disk the removal goes ahead, and a kill could then leave the merged branch behind.
            _ = files::write(&self.doomed_branch_file(), tip.to_string());
        }
        // As a draft it is known to hold nothing, so the next caller finishes what a kill cuts off.
        if self.shelf().exists() && !self.draft().exists() {
            files::rename(&self.shelf(), &self.draft())?;
        }
        self.delete_branch(branch_at)?;
        self.delete_traces()?;
        tracing::info!(project = self.project_id, worktree = self.name, "worktree removed");
        self.locks.drain(..).for_each(|lock| lock.discard());
        Ok(())
    }

    /// Those of the project's other worktrees. A kill may have left locks that stop the user's own git.
    pub(super) fn finish_cut_off_removals(&mut self) -> Result<()> {
        for folder in files::entries(files::parent(&self.own_folder)).map(|entry| entry.path()) {
            if folder != self.own_folder && folder.join(DOOMED_BRANCH).exists() {
                let other = Worktree::named(self.context, &self.project_id, &paths::name_of(&folder))?;
                other.lock_if_idle(self.context)?.map_or(Ok(()), |mut other| other.undo_creation())?;
            }
        }
        Ok(())
    }

    fn doomed_branch_file(&self) -> PathBuf {
        self.own_folder.join(DOOMED_BRANCH)
    }

    /// Without `branch_at`, it deletes what an earlier removal meant to, or what an unfinished creation made.
    pub(super) fn delete_branch(&self, branch_at: Option<Oid>) -> Result<()> {
        // A shared worktree has the branch checked out itself until its git directory is gone.
        self.delete_shared_git_dir()?;
        let is_unfinished = self.record.needs == Some(Preparation::FirstTime) && self.record.published.is_none();
        let made = self.record.base_commit.filter(|_| is_unfinished && self.kind() == GitDir::Shared);
        let meant = std::fs::read_to_string(self.doomed_branch_file()).map_or(made, |text| git::id(&text));
        let meant = meant.filter(|_| self.draft().exists());
        let (Some(tip), Ok(main)) = (branch_at.or(meant), self.main_repository()) else {
            return Ok(());
        };
        let reference = refs::branch(&self.record.branch);
        if branch_at.is_none() && self.doomed_branch_file().exists() {
            refs::clear_locks_of_deletion(main.commondir(), &reference);
        }
        if main.refname_to_id(&reference).ok() == Some(tip) && refs::checked_out_in(&main, &reference).is_none() {
            refs::swap(&self.env, &main, &reference, Some(tip), None)?;
        }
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
                if self.own_folder.exists() {
                    files::rename(&self.own_folder, &place.join("worktree"))?;
                }
                // Any cleanup empties the trash, perhaps at this moment.
                _ = files::remove(&place);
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
