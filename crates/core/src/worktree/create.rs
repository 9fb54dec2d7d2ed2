//! Makes a new worktree. It is built in its draft folder, and exists from the rename that ends that.

use git2::Repository;

use git::settings::Settings;
use git::{Git, refs};
use sys::{Error, Result, files};

use super::base::{self, Base};
use super::{Locked, fetch, git_dir, mirror, spare};
use crate::model::config::GitDir;
use crate::model::worktree::{Preparation, Record, open_main_copy};

impl Locked<'_> {
    pub(super) fn create(&mut self) -> Result<()> {
        let main = open_main_copy(&self.project_id, &self.project.main_copy)?;
        let settings = Settings::of(&Git::at(&self.env, &self.project.main_copy))?;
        if self.project.fetch {
            self.notes.extend(fetch::fetch(self.context, &self.project, &settings, self.progress)?);
        }
        let base = base::choose(&self.env, &main, &self.project, &self.context.config.worktree.remote)?;
        if self.context.config.worktree.checkout_main_copy {
            self.attempt("check the base out in the main copy", |this| {
                base::check_out_in_main_copy(&this.env, &this.project, &base)
            });
        }
        (self.progress)(&format!("Checking out {}", self.project.name));
        self.build(&main, &settings, &base).map_err(|error| {
            _ = self.undo_creation();
            error.during(format_args!("no worktree of `{}` was made", self.project_id))
        })?;
        tracing::info!(project = self.project_id, worktree = self.name, base = base.name, "worktree made");
        Ok(())
    }

    fn build(&mut self, main: &Repository, settings: &Settings, base: &Base) -> Result<()> {
        let branch = self.context.config.worktree.branch_for(&self.name);
        let reference = refs::branch(&branch);
        check_room_for(main, &reference)?;
        // A branch that outlived its worktree holds work to go on from.
        let earlier = main.refname_to_id(&reference).ok();
        let start = earlier.or(base.commit);
        let unknown = Base { name: String::new(), commit: None };
        let base = if earlier.is_none() || base.can_judge(&branch) { base } else { &unknown };
        let fork = earlier.zip(base.commit).and_then(|(earlier, base)| main.merge_base(earlier, base).ok());
        let is_shared = self.context.config.worktree.git_dir == GitDir::Shared;

        files::make_folder(&self.draft())?;
        self.record = Record {
            main_copy: self.project.main_copy.clone(),
            shared_git_dir: is_shared.then(|| git_dir::vacant_shared_place(main, self)).transpose()?,
            branch,
            base: base.name.clone(),
            base_commit: if earlier.is_some() { fork } else { start },
            created: self.context.clock.unix_time(),
            published: earlier,
            needs: Some(Preparation::FirstTime),
            remotes_on_disk: mirror::remotes_on_disk(settings, &self.project.main_copy, &self.context.home),
            ..Record::default()
        };
        self.save()?;
        self.make_git_dir(main, settings, start)?;

        let (draft, mut wants_spare) = (self.draft(), false);
        if let Some(start) = start {
            let confinement = self.confinement(std::slice::from_ref(&draft))?;
            let git = Git::on_files(&self.env, &self.git_dir(), &draft, confinement.as_ref());
            let laid_out = spare::check_out(self, &git, settings, start)?;
            self.add_submodules(&laid_out.gitlinks, confinement.as_ref())?;
            wants_spare = spare::is_worth_having(self.context, laid_out.files, laid_out.bytes);
            self.save()?;
        }
        if is_shared && earlier.is_none() && start.is_some() {
            refs::swap(&self.env, main, &reference, None, start)?;
        }
        git_dir::write_link(&draft, &self.git_dir())?;
        files::rename(&draft, &self.workdir)?;
        if let Some(commit) = base.commit.filter(|_| wants_spare) {
            spare::order(&self.env, &self.project_id, commit);
        }
        self.notes.push(match (earlier, start) {
            (Some(id), _) => format!("New worktree from its earlier branch, at {}.", git::short(id)),
            (None, Some(id)) => format!("New worktree from {} at {}.", base.label(), git::short(id)),
            (None, None) => "New, empty worktree: the project has no commits yet.".into(),
        });
        Ok(())
    }

    /// A draft holds nobody's work: it is half made, or half removed.
    pub fn undo_creation(&mut self) -> Result<()> {
        if self.draft().exists() {
            _ = self.delete_branch(None);
            self.delete_traces()?;
        }
        Ok(())
    }
}

/// git cannot have both `opencode` and `opencode/x`.
fn check_room_for(main: &Repository, reference: &str) -> Result<()> {
    let mut parents = reference.match_indices('/').skip(2).map(|(end, _)| &reference[..end]);
    match parents.find(|parent| main.find_reference(parent).is_ok()) {
        Some(parent) => Err(Error::git(format!(
            "the project's branch `{}` is in the way of `{}`",
            refs::short_name(parent),
            refs::short_name(reference)
        ))
        .hint("Ask the user to rename it, or to set worktree.branch_prefix")),
        None => Ok(()),
    }
}
