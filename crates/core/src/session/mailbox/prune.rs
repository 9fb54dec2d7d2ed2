//! Removes what long-stopped agents and killed hosts have left.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sys::files::{self, DAY};
use sys::{Result, paths};

use super::{Mailbox, presence};
use crate::model::context::Context;

const KEPT_FOR: Duration = DAY.saturating_mul(30);

/// An agent goes when it has had neither a turn nor a message for 30 days.
pub(crate) fn prune(context: &Arc<Context>) -> Result<()> {
    let mailbox = Mailbox::of(context.clone());
    let names_in = |folder| files::entries(&mailbox.folder(folder)).map(|entry| paths::name_of(&entry.path()));
    let is_older = |path: &Path, limit| match context.clock.age(path) {
        Some(age) => age > limit,
        None => matches!(path.try_exists(), Ok(false)),
    };
    for agent in names_in("agents").map(|handle| mailbox.agent(&handle)) {
        let is_unused = || is_older(&agent.record_file(), KEPT_FOR) && is_older(&agent.inbox().folder, KEPT_FOR);
        if is_unused() {
            let _lock = agent.lock()?;
            // A record from a later release, or one that cannot be read, is not ours to judge.
            if is_unused() && agent.stored().is_ok() && agent.record().is_none_or(|record| record.hosts.is_empty()) {
                files::remove(&agent.folder)?;
            }
        }
    }
    // A new lock file is not locked yet.
    for file in names_in("couriers").filter(|file| is_older(&mailbox.folder("couriers").join(file), DAY)) {
        presence::sweep_if_dead(&mailbox, file.trim_end_matches(".bell"));
    }
    let known = mailbox.all_circles().into_iter().filter(|circle| mailbox.folder("circles").join(&circle.0).exists());
    known.into_iter().try_for_each(|circle| Mailbox { circle, ..mailbox.clone() }.tidy_circle())
}
