//! Checkpoints: what each turn changed in a worktree, kept so that it can be undone.
//!
//! One snapshot of the files is kept, and a scan gives the changes since. They are the turn's if
//! one of its calls was running at the time, and the user's otherwise. Nothing here is a git object
//! or ref, so HEAD, the index and the stash are never touched, and no push can carry a checkpoint.

pub(crate) mod contents;
mod coverage;
pub(crate) mod journal;
pub(crate) mod listing;
pub(crate) mod marker;
mod revert;
pub(crate) mod scan;
pub(crate) mod snapshot;
mod storage;
pub(crate) mod undo;

use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;

use crate::Result;
use crate::setup::Setup;
use crate::worktree::{Locked, Worktree};
use contents::Contents;
use journal::Journal;
use marker::{Author, Marked};
use scan::{Change, Copies};
use snapshot::{Snapshot, Version};

fn folder(worktree: &Worktree) -> PathBuf {
    worktree.own_folder.join("checkpoints")
}

fn snapshot_file(worktree: &Worktree) -> PathBuf {
    folder(worktree).join("snapshot")
}

pub(crate) fn last_snapshot(worktree: &Worktree) -> Option<Arc<Snapshot>> {
    storage::load(&snapshot_file(worktree))
}

/// The files as they are now. It records nothing, and needs no lock.
pub(crate) fn look(setup: &Setup, worktree: &Worktree) -> Result<Snapshot> {
    Ok(scan::scan(setup, worktree, last_snapshot(worktree).as_deref(), &Contents::of(worktree), Copies::None)?.snapshot)
}

/// The time that a scan brings to an end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Period {
    /// Between turns. A turn that was killed keeps what changed up to its last sign of life.
    Idle,
    /// A turn of this process, or a part of one.
    Turn,
    /// One of the plugin's own actions, whose changes are neither the turn's nor the user's.
    Action,
}

#[derive(Default)]
pub(crate) struct Settled {
    /// Whether the same session held the worktree at the last scan.
    pub is_same_holder: bool,
    pub changed_by_turn: Vec<BString>,
    pub changed_by_user: Vec<BString>,
}

/// Scans, files the changes under whoever made them, and starts afresh from here.
pub(crate) fn settle(worktree: &Locked, period: Period) -> Result<Settled> {
    let (contents, mut journal) = (Contents::of(worktree), Journal::of(worktree)?);
    let period = if undo::apply_plan(worktree, &mut journal, &contents)? { Period::Action } else { period };
    let (earlier, turn) = (last_snapshot(worktree), Marked::read(worktree));
    let mut scan = scan::scan(worktree.setup, worktree, earlier.as_deref(), &contents, Copies::Keep)?;
    let is_same_holder = earlier.is_some() && scan.snapshot.holder == worktree.record.holder;

    let (mut turns, mut users) = (Vec::new(), Vec::new());
    for (change, time) in scan.changes.drain(..).filter(|_| period != Period::Action) {
        let author = turn.as_ref().map_or(Author::User, |turn| turn.author(&change, time, period == Period::Turn));
        match author {
            Author::Turn => turns.push(change.clone()),
            // What the turn alone made of it is not known, so undo will leave it and say so.
            Author::Both => turns.push(Change { after: Some(Version::UNKNOWN), ..change.clone() }),
            Author::User => {}
        }
        users.extend((author != Author::Turn && is_same_holder && !change.is_folder()).then_some(change));
    }
    if let Some(marked) = turn.filter(|_| !turns.is_empty()) {
        journal.add_turn(marked.turn, &turns, &contents)?;
    }

    if !is_same_holder {
        scan.snapshot.holder = worktree.record.holder.clone();
        let marked = scan
            .snapshot
            .folders
            .values_mut()
            .filter(|folder| folder.files.iter().any(|file| file.before_users_change.is_some()));
        marked.flat_map(|folder| &mut Arc::make_mut(folder).files).for_each(|file| file.before_users_change = None);
    }
    for change in &users {
        if let Some(file) = scan.snapshot.file_mut(&change.path) {
            file.before_users_change.get_or_insert(Box::new(change.before));
        }
    }
    if scan.is_news || !is_same_holder {
        let snapshot = storage::save(scan.snapshot, &snapshot_file(worktree))?;
        journal.keep_within_bounds(&snapshot, &contents)?;
    }
    if period != Period::Action {
        marker::remove(worktree)?;
    }
    let changed_by_turn =
        turns.into_iter().filter(|change| change.after != Some(Version::UNKNOWN)).map(|change| change.path).collect();
    Ok(Settled {
        is_same_holder,
        changed_by_turn,
        changed_by_user: users.into_iter().map(|change| change.path).collect(),
    })
}
