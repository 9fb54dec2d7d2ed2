//! Recognises a worktree that has no record: the predecessor's, or one whose record was damaged.

use std::path::PathBuf;

use git2::Repository;

use git::settings::Settings;
use git::{Git, refs};
use sys::{Error, Result, files, paths};

use super::git_dir::read_link;
use super::{Locked, base, mirror};
use crate::model::context::Context;
use crate::model::project::Project;
use crate::model::worktree::{Record, Worktree, open_main_copy};

impl Worktree {
    /// The record that it would have, or `None` if it is neither kind.
    pub fn inferred_record(&self, context: &Context, project: &Project) -> Option<Record> {
        let main = open_main_copy(&project.id, &project.main_copy).ok();
        let is_private = self.own_folder.join(".git/HEAD").exists();
        let shared_git_dir = if is_private { None } else { Some(self.entry_in(main.as_ref()?)?) };
        let branch = context.config.worktree.branch_for(&self.name);
        let base = main
            .as_ref()
            .and_then(|main| base::without_running_anything(main, project, &context.config.worktree.remote));
        let base = base.filter(|base| base.can_judge(&branch));
        let record = Record {
            main_copy: project.main_copy.clone(),
            shared_git_dir,
            branch,
            base: base.map(|base| base.name).unwrap_or_default(),
            ..Record::default()
        };
        let mut inferred = Self { record, ..self.clone() };
        inferred.record.submodules = inferred.submodules_on_disk();
        Some(inferred.record)
    }

    /// Whether the plugin or its predecessor made it, not a person or another tool.
    pub fn looks_like_ours(&self, context: &Context) -> bool {
        let is_session_id = self.name.len() == 29
            && self.name.starts_with("ses")
            && self.name.chars().all(|c| c.is_ascii_alphanumeric());
        is_session_id || self.own_folder.exists() || context.state(format!("{}.json", self.name)).exists()
    }

    /// Its directory under the main copy's `.git/worktrees`.
    fn entry_in(&self, main: &Repository) -> Option<PathBuf> {
        let link = paths::resolve(&self.workdir.join(".git"));
        let mut entries = files::entries(&main.commondir().join("worktrees")).map(|entry| entry.path());
        let is_ours = |found: PathBuf| files::parent(&found).ends_with(&self.name) && paths::resolve(&found) == link;
        entries.find(|entry| read_link(&entry.join("gitdir")).is_some_and(is_ours))
    }
}

impl Locked<'_> {
    /// False if there is nothing there yet.
    pub fn adopt(&mut self) -> Result<bool> {
        let inferred =
            self.looks_like_ours(self.context).then(|| self.inferred_record(self.context, &self.project)).flatten();
        let Some(record) = inferred else {
            _ = std::fs::remove_dir(&self.workdir);
            if files::exists(&self.workdir) || self.shelf().exists() {
                open_main_copy(&self.project_id, &self.project.main_copy)?;
                let folder = if self.shelf().exists() { self.shelf() } else { self.workdir.clone() };
                return Err(Error::input(format!(
                    "{} is in the way, and is not a worktree that the plugin made",
                    folder.display()
                ))
                .hint("Ask the user to move it"));
            }
            return Ok(false);
        };
        self.record = record;
        if let Ok(main) = self.main_repository() {
            let published = main.refname_to_id(&refs::branch(&self.record.branch)).ok();
            let fork =
                published.zip(main.refname_to_id(&self.record.base).ok()).and_then(|(a, b)| main.merge_base(a, b).ok());
            self.record.base_commit = fork;
            let settings = Settings::of(&Git::at(&self.env, &self.record.main_copy))?;
            self.record.remotes_on_disk =
                mirror::remotes_on_disk(&settings, &self.record.main_copy, &self.context.home);
        }
        tracing::info!(project = self.project_id, worktree = self.name, "worktree adopted");
        self.save().map(|()| true)
    }
}
