//! `end_of_session = "push"`.

use std::time::Duration;

use git2::{Oid, Repository};

use git::{Git, refs};
use sys::{Error, Result};

use super::{Locked, base};
use crate::model::config::GitDir;

/// The host waits for this before it exits.
const LIMIT: Duration = Duration::from_secs(120);

impl Locked<'_> {
    /// Pushes the agent's branch under its present name. Work on a branch of the project's, or on none,
    /// goes to the plugin's branch instead. Nothing is ever forced.
    pub fn push(&mut self) -> Result<()> {
        let (own, main) = (self.repository()?, self.main_repository()?);
        let plugins = refs::branch(&self.record.branch);
        let remote = &self.context.config.worktree.remote;
        let current = refs::head_branch(&own).filter(|name| {
            *name == plugins || self.is_agents_branch(&own, &main, name) && !self.is_taken_on(&own, remote, name)
        });
        let work = match (&current, self.kind()) {
            (Some(name), _) => own.refname_to_id(name).ok(),
            (None, GitDir::Private) => self.record.published,
            (None, GitDir::Shared) => head_if_worked_on(&own).or_else(|| own.refname_to_id(&plugins).ok()),
        };
        let target = current.as_ref().unwrap_or(&plugins);
        let on_remote = own.refname_to_id(&format!("refs/remotes/{remote}/{}", refs::short_name(target))).ok();
        let is_new = |id: &Oid| on_remote != Some(*id) && self.record.base_commit != Some(*id);
        let Some(work) = work.filter(is_new) else { return Ok(()) };
        if base::branch_name(&self.record.base) == Some(refs::short_name(target)) {
            return Err(Error::git("the branch has its base's name, and the base is never pushed to"));
        }

        let source = current.clone().unwrap_or_else(|| work.to_string());
        let confinement = self.confinement(&[])?;
        let git = Git::on_files(&self.env, &self.git_dir(), &self.workdir, confinement.as_ref());
        let push = git
            .network(["push", "--quiet", "--no-follow-tags"], LIMIT)
            .args(current.is_some().then_some("--set-upstream"));
        push.args(["--", remote, &format!("{source}:{target}")]).checked()?;
        tracing::info!(worktree = self.name, branch = target, "pushed");
        Ok(())
    }

    /// Whether the remote has a branch of this name that did not begin with a push of this worktree's work.
    fn is_taken_on(&self, own: &Repository, remote: &str, branch: &str) -> bool {
        let tracking = format!("refs/remotes/{remote}/{}", refs::short_name(branch));
        let began_here = |log: git2::Reflog| {
            log.iter().next_back().is_some_and(|birth| {
                birth.id_old().is_zero()
                    && birth.message_bytes() == Some(b"update by push")
                    && birth.committer().when().seconds() >= self.record.created as i64
                    && (self.kind() == GitDir::Private || self.record.base_commit != Some(birth.id_new()))
            })
        };
        own.find_reference(&tracking).is_ok() && !refs::log(own, &tracking).is_some_and(began_here)
    }
}

/// HEAD, if the agent has done more there than check it out.
fn head_if_worked_on(own: &Repository) -> Option<Oid> {
    let log = refs::log(own, "HEAD")?;
    log.get(0)
        .filter(|last| !last.message_bytes().unwrap_or_default().starts_with(b"checkout: "))
        .map(|last| last.id_new())
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
