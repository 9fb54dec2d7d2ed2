//! One ref that a transaction moves.

use bstr::BString;
use serde::{Deserialize, Serialize};

use sys::confinement::Confinement;
use sys::{Env, Result, paths};

use crate::{Git, refs};

/// The values are those of `refs::value`.
#[derive(Serialize, Deserialize)]
pub(super) struct RefMove {
    pub git_dir: BString,
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl RefMove {
    pub fn repository(&self) -> Result<git2::Repository> {
        crate::open_git_dir(&paths::from_bytes(&self.git_dir))
    }

    pub fn present(&self) -> Result<Option<String>> {
        refs::value(&self.repository()?, &self.name)
    }

    pub fn has_arrived(&self) -> Result<bool> {
        let (now, repository) = (self.present()?, self.repository()?);
        let [old, new, tip] = [&self.old, &self.new, &now].map(|value| value.as_deref().and_then(crate::id));
        let has =
            |commit: Option<_>| tip.zip(commit).is_some_and(|(tip, commit)| crate::contains(&repository, tip, commit));
        // For a ref that moves backwards, commits on top of the old value have the new one too.
        let goes_back = old.zip(new).is_some_and(|(old, new)| crate::contains(&repository, old, new));
        Ok(now == self.new || has(new) && !(goes_back && has(old)))
    }

    /// git may have been killed too.
    pub fn clear_locks(&self) -> Result<()> {
        let repository = self.repository()?;
        let own = if self.name.starts_with("refs/") { repository.commondir() } else { repository.path() };
        refs::clear_abandoned_lock(&own.join(format!("{}.lock", self.name)));
        refs::clear_abandoned_lock(&repository.path().join("HEAD.lock"));
        if self.new.is_none() || self.old.is_none() {
            refs::clear_locks_of_deletion(repository.commondir(), &self.name);
        }
        Ok(())
    }

    pub fn set(
        &self,
        old: &Option<String>,
        new: &Option<String>,
        reason: &str,
        env: &Env,
        confinement: Option<&Confinement>,
    ) -> Result<()> {
        let git = Git::on_git_dir(env, &paths::from_bytes(&self.git_dir), confinement).without_hooks()?.syncing();
        let reason = format!("opencode-relay: {reason}");
        let expected = Some(old.as_deref().unwrap_or_default()).filter(|old| !old.starts_with(refs::SYMBOLIC));
        let program = match new.as_deref().map(|new| (new, new.strip_prefix(refs::SYMBOLIC))) {
            Some((_, Some(branch))) => git.run(["symbolic-ref", "-m", &reason, &self.name, branch]),
            Some((id, None)) => git.run(["update-ref", "--no-deref", "-m", &reason, &self.name, id]).args(expected),
            None => git.run(["update-ref", "--no-deref", "-d", &self.name]).args(expected),
        };
        // If git cannot delete a lock once the ref has moved, it only warns.
        if program.checked()?.has_warned() { self.clear_locks() } else { Ok(()) }
    }
}
