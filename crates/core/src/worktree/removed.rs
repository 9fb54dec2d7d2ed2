//! Keeps the commits of removed worktrees in the main copy for a while, so that a wrong verdict costs nothing.

use std::collections::BTreeSet;
use std::path::Path;

use git2::Oid;

use git::transfer::Transfer;
use git::{packed_refs, refs};
use sys::files::DAY;
use sys::{Result, text};

use crate::model::context::Context;
use crate::worktree::Locked;

/// Then come the time of the removal in seconds, the commit's short id and the worktree's name.
pub(crate) const PREFIX: &str = "refs/relay/removed/";
const DAYS: u64 = 30;

/// How to get them back, in words. `None` if there is none.
pub(crate) fn way_back(tips: &BTreeSet<Oid>) -> Option<String> {
    let ids: Vec<_> = tips.iter().map(|tip| git::short(*tip)).collect();
    match &ids[..] {
        [] => None,
        [id] => Some(format!("for {DAYS} days, `git branch NAME {id}` in the main copy brings its commits back")),
        _ => Some(format!(
            "for {DAYS} days, `git branch NAME COMMIT` in the main copy brings back {}",
            text::some_of(&ids, 10)
        )),
    }
}

pub(crate) fn keep(worktree: &Locked, tips: &BTreeSet<Oid>) -> Result<()> {
    let (main, now) = (worktree.main_repository()?, worktree.context.clock.unix_time());
    for tip in tips {
        let name = format!("{PREFIX}{now}-{}-{}", git::short(*tip), worktree.name);
        if main.find_commit(*tip).is_err() {
            Transfer::plan(&worktree.env, &worktree.repository()?, &main, *tip)?.send(&worktree.scratch("pack")?)?;
        }
        if main.find_reference(&name).is_err() {
            refs::swap(&worktree.env, &main, &name, None, Some(*tip))?;
        }
    }
    Ok(())
}

pub(crate) fn expire(context: &Context, main_copy: &Path) -> Result<()> {
    // A project whose main copy is gone has no refs to expire.
    let Ok(main) = git::open(main_copy) else { return Ok(()) };
    let is_expired = |name: &str| {
        let removed = name.strip_prefix(PREFIX).and_then(|rest| rest.split('-').next()?.parse::<u64>().ok());
        removed.is_some_and(|removed| context.clock.unix_time().saturating_sub(removed) > DAYS * DAY.as_secs())
    };
    packed_refs::parse(packed_refs::of(&main, is_expired)?)
        .into_iter()
        .try_for_each(|(name, tip)| refs::swap(&context.env, &main, &name, Some(tip), None))
}
