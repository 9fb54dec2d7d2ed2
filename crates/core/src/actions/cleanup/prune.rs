//! Prunes the state folder: sessions whose worktrees are gone, and what killed processes left.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sys::files::{self, DAY};
use sys::lock::{Lock, Mode};
use sys::{Result, paths};

use crate::access::sandbox::launcher::TICKETS;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::session::binding::{self, Binding, SESSIONS};

/// For what an unbound session has left, and for logs in their default place.
const KEPT_FOR: Duration = DAY.saturating_mul(30);

/// What cannot be looked at may well be there.
fn is_absent(path: &Path) -> bool {
    matches!(files::optional(path.symlink_metadata()), Ok(None))
}

/// The sessions whose worktree is gone, or is among `going`.
pub(super) fn dead_sessions(context: &Context, going: &HashSet<PathBuf>) -> Vec<(String, Binding)> {
    let is_dead = |binding: &Binding| {
        let is_gone = |worktree: Worktree| {
            is_absent(&worktree.workdir)
                && is_absent(&worktree.own_folder)
                && !Lock::is_held(&worktree.use_lock(context))
        };
        going.contains(&binding.workdir) || Worktree::at(context, &binding.workdir).is_ok_and(is_gone)
    };
    let bindings =
        binding::sessions(context).filter_map(|session| Some((binding::read(context, &session).ok()??, session)));
    bindings.filter(|(binding, _)| is_dead(binding)).map(|(binding, session)| (session, binding)).collect()
}

pub(super) fn prune(context: &Arc<Context>, dead: &[(String, Binding)]) -> Result<()> {
    if !dead.is_empty() {
        binding::retire(context, dead)?;
    }
    // One that has switched meanwhile has a binding again.
    for (session, _) in dead.iter().filter(|(session, _)| is_absent(&binding::file(context, session))) {
        files::remove(&context.state(SESSIONS).join(session))?;
    }
    crate::session::output::saved::sweep(context);
    let older_than = |folder: &str, limit| {
        files::entries(&context.state(folder))
            .map(|entry| entry.path())
            .filter(move |path| context.clock.age(path).is_some_and(|age| age > limit))
    };
    let is_unbound = |folder: &PathBuf| is_absent(&binding::file(context, &paths::name_of(folder)));
    let expired = older_than(TICKETS, DAY)
        .chain(older_than("logs", KEPT_FOR))
        .chain(older_than(SESSIONS, KEPT_FOR).filter(is_unbound));
    expired.collect::<Vec<_>>().iter().try_for_each(|path| files::remove(path))?;
    for file in older_than("locks/subagents", DAY) {
        if let Some(lock) = Lock::attempt(&file, Mode::Exclusive)? {
            lock.discard();
        }
    }
    crate::session::mailbox::prune(context)
}
