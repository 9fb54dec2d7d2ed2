//! Prunes the state folder: sessions whose worktrees are gone, and what killed processes left.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sys::files::{self, DAY};
use sys::lock::{Lock, Mode};
use sys::{Result, paths};

use crate::sandbox::launcher::TICKETS;
use crate::session::binding::{self, Binding, SESSIONS};
use crate::setup::Setup;
use crate::worktree::Worktree;

/// For what an unbound session has left, and for logs in their default place.
const KEPT_FOR: Duration = DAY.saturating_mul(30);

/// What cannot be looked at may well be there.
fn is_absent(path: &Path) -> bool {
    matches!(files::optional(path.symlink_metadata()), Ok(None))
}

/// The sessions whose worktree is gone, or is among `going`.
pub(super) fn dead_sessions(setup: &Setup, going: &HashSet<PathBuf>) -> Vec<(String, Binding)> {
    let is_dead = |binding: &Binding| {
        let is_gone = |worktree: Worktree| {
            is_absent(&worktree.workdir) && is_absent(&worktree.own_folder) && !Lock::is_held(&worktree.use_lock(setup))
        };
        going.contains(&binding.workdir) || Worktree::at(&binding.workdir).is_ok_and(is_gone)
    };
    let bindings =
        binding::sessions(setup).filter_map(|session| Some((binding::read(setup, &session).ok()??, session)));
    bindings.filter(|(binding, _)| is_dead(binding)).map(|(binding, session)| (session, binding)).collect()
}

pub(super) fn prune(setup: &Setup, dead: &[(String, Binding)]) -> Result<()> {
    if !dead.is_empty() {
        binding::retire(setup, dead)?;
    }
    // One that has switched meanwhile has a binding again.
    for (session, _) in dead.iter().filter(|(session, _)| is_absent(&binding::file(setup, session))) {
        files::remove(&setup.state(SESSIONS).join(session))?;
    }
    crate::output::saved::sweep(setup);
    let older_than = |folder: &str, limit| {
        files::entries(&setup.state(folder))
            .map(|entry| entry.path())
            .filter(move |path| files::age(path).is_some_and(|age| age > limit))
    };
    let is_unbound = |folder: &PathBuf| is_absent(&binding::file(setup, &paths::name_of(folder)));
    let expired = older_than(TICKETS, DAY)
        .chain(older_than("logs", KEPT_FOR))
        .chain(older_than(SESSIONS, KEPT_FOR).filter(is_unbound));
    expired.collect::<Vec<_>>().iter().try_for_each(|path| files::remove(path))?;
    for file in older_than("locks/subagents", DAY) {
        if let Some(lock) = Lock::attempt(&file, Mode::Exclusive)? {
            lock.discard();
        }
    }
    crate::mailbox::prune()
}
