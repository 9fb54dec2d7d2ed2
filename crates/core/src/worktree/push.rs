//! `end_of_session = "push"`.

use std::time::Duration;

use super::{Locked, base};
use crate::config::GitDir;
use crate::git::{self, Git, refs};
use crate::{Error, Result};

/// The host waits for this before it exits.
const LIMIT: Duration = Duration::from_secs(120);

impl Locked<'_> {
    /// Pushes the agent's branch under its present name. Work on a branch of the project's, or on none,
    /// goes to the plugin's branch instead. Nothing is ever forced.
    pub fn push(&mut self) -> Result<()> {
        let (own, main) = (self.repository()?, self.main_repository()?);
        let plugins = refs::branch(&self.record.branch);
        let current = refs::head_branch(&own).filter(|name| self.is_agents_branch(&own, &main, name));
        let work = match (&current, self.kind()) {
            (Some(name), _) => own.refname_to_id(name).ok(),
            (None, GitDir::Private) => self.record.published.as_deref().and_then(git::id),
            (None, GitDir::Shared) => own.refname_to_id(&plugins).ok(),
        };
        let target = current.as_ref().unwrap_or(&plugins);
        let remote = &self.setup.config.worktree.remote;
        let on_remote = own.refname_to_id(&format!("refs/remotes/{remote}/{}", refs::short_name(target))).ok();
        let is_new = |id: &git2::Oid| on_remote != Some(*id) && self.record.base_commit != Some(id.to_string());
        let Some(work) = work.filter(is_new) else { return Ok(()) };
        if base::branch_name(&self.record.base) == Some(refs::short_name(target)) {
            return Err(Error::git("the branch has its base's name, and the base is never pushed to"));
        }

        let source = current.clone().unwrap_or_else(|| work.to_string());
        let confinement = self.confinement(&[])?;
        let git = Git::on_files(&self.git_dir(), &self.workdir, confinement.as_ref());
        let push = git
            .network(["push", "--quiet", "--no-follow-tags"], LIMIT)
            .args(current.is_some().then_some("--set-upstream"));
        push.args(["--", remote, &format!("{source}:{target}")]).checked()?;
        tracing::info!(worktree = self.name, branch = target, "pushed");
        Ok(())
    }
}
