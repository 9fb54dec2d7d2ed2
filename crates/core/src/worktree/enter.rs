//! Brings a worktree, from whatever state it is in, to where an agent can work in it.

use git::Git;
use sys::{Result, files, paths, text};

use super::Locked;
use super::mirror::Mirror;
use crate::model::config::GitDir;
use crate::model::worktree::{Preparation, open_main_copy};

impl Locked<'_> {
    /// Returns whether the worktree had to be made.
    pub fn enter(&mut self) -> Result<bool> {
        if self.draft().exists() {
            self.undo_creation()?;
        }
        self.attempt("finish the removal of another worktree", Self::finish_cut_off_removals);
        let is_new = !self.is_recorded() && !self.adopt()?;
        if is_new {
            self.create()?;
        } else {
            self.follow_main_copy()?;
            self.recover()?;
            if let Err(error) = self.mend_git_dir() {
                if !self.is_ready() || self.main_repository().is_ok() {
                    return Err(error);
                }
                self.notes.push(format!("The files are here, but git cannot work on them: {error}"));
                return Ok(false);
            }
            self.mend_stores()?;
            self.bring_back_files()?;
            self.attempt("bring in the main copy's branches and settings", Self::refresh_mirrors);
        }
        self.link_files()?;
        self.attempt("update the branch in the main copy", Self::publish);
        if self.record.port.is_none() {
            self.attempt("reserve ports", Self::claim_ports);
        }
        if let Some(readying) = self.record.needs {
            self.make_ready(readying)?;
        }
        self.save()?;
        files::touch(&self.record_file());
        Ok(is_new)
    }

    /// Notices that the project's main copy is in another place than it was.
    pub fn follow_main_copy(&mut self) -> Result<()> {
        let place = self.project.main_copy.clone();
        if place == self.record.main_copy {
            return Ok(());
        }
        let Ok(main) = open_main_copy(&self.project_id, &place) else { return Ok(()) };
        if self.record.base_commit.is_some_and(|id| main.find_commit(id).is_err()) {
            self.notes.push(format!(
                "`{}` now names another repository than the one this worktree is from.",
                self.project_id
            ));
            return Ok(());
        }
        tracing::info!(worktree = self.name, to = %place.display(), "the main copy has moved");
        if let Some(git_dir) = &mut self.record.shared_git_dir {
            *git_dir = main.commondir().join("worktrees").join(paths::name_of(git_dir));
        }
        self.record.main_copy = place;
        self.save()
    }

    /// After `worktree_root` was moved, or a store was deleted by hand.
    fn mend_stores(&self) -> Result<()> {
        self.mirrors().iter().try_for_each(Mirror::mend_store)
    }

    fn bring_back_files(&mut self) -> Result<()> {
        // An editor or a `mkdir -p` can make the folder again, empty.
        _ = std::fs::remove_dir(&self.workdir);
        if self.shelf().exists() {
            self.unshelve()
        } else if files::exists(&self.workdir) {
            Ok(())
        } else {
            self.check_out_again()?;
            self.notes.push(
                "The worktree's folder had been deleted. Its commits, stashes and staged changes are back; \
                 other uncommitted files were deleted with it."
                    .into(),
            );
            Ok(())
        }
    }

    /// For a folder that was deleted by hand: the index still says what was in it.
    fn check_out_again(&mut self) -> Result<()> {
        let folder = self.scratch("files")?;
        files::make_folder(&folder)?;
        let confinement = self.confinement(std::slice::from_ref(&folder))?;
        for (git_dir, path) in self.repositories() {
            let git = Git::on_files(&self.env, &git_dir, &folder.join(&path), confinement.as_ref());
            if git.folder.is_dir() && git_dir.exists() {
                // With the folder gone, no git can be at work in it.
                files::remove(&git_dir.join("index.lock"))?;
                git.slow(["checkout-index", "--all", "--force", "--index"]).checked()?;
                super::git_dir::write_link(&git.folder, &git_dir)?;
            }
        }
        self.record.needs = Some(Preparation::FirstTime);
        self.save()?;
        files::rename(&folder, &self.workdir)
    }

    pub fn refresh_mirrors(&mut self) -> Result<()> {
        for mirror in self.mirrors().iter().filter(|mirror| !mirror.is_current()) {
            let remotes_on_disk = mirror.refresh(self.context, &self.record.branch)?;
            if let Some(remotes) =
                remotes_on_disk.filter(|_| self.kind() == GitDir::Private && mirror.common == self.common_dir())
            {
                self.record.remotes_on_disk = remotes;
            }
        }
        Ok(())
    }

    fn make_ready(&mut self, readying: Preparation) -> Result<()> {
        self.attempt("copy the files that .worktreeinclude lists", |this| {
            let copied = this.copy_included()?;
            if !copied.is_empty() {
                this.notes.push(format!("Copied from the main copy: {}.", text::some_of(&copied, 6)));
            }
            Ok(())
        });
        if readying == Preparation::FirstTime {
            self.attempt("run the post-checkout hook", Self::run_post_checkout);
        }
        self.attempt("run on_create", Self::run_on_create);
        self.put_back_guarded_files()?;
        self.record.needs = None;
        Ok(())
    }
}
