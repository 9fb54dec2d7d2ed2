//! Undo and redo. An undo is a checkpoint itself, and redo takes that one back.

use std::path::PathBuf;

use super::contents::Contents;
use super::journal::{Checkpoint, Journal};
use super::revert::Reverter;
pub(crate) use super::revert::Spared;
use super::{Period, settle};
use crate::system::{files, paths};
use crate::worktree::Locked;
use crate::{Error, Result};

pub(crate) struct Undone {
    /// The turns that were taken back or brought back, oldest first.
    pub turns: Vec<Checkpoint>,
    pub files: Vec<String>,
    pub spared: Vec<(String, Spared)>,
    /// Holds the other version of each file that was spared for a conflict.
    pub other_versions: Option<PathBuf>,
}

/// Takes back the last turn that changed files, or all from `back_to` on. `None` if there is none.
pub(crate) fn undo(worktree: &Locked, back_to: Option<u32>) -> Result<Option<Undone>> {
    let mut journal = Journal::of(worktree)?;
    let is_turn = |checkpoint: &&Checkpoint| checkpoint.undoes.is_empty();
    if back_to
        .is_some_and(|number| !journal.checkpoints.iter().filter(is_turn).any(|checkpoint| checkpoint.number == number))
    {
        return Err(Error::input("there is no checkpoint of that number. The checkpoints action lists them"));
    }
    let standing = journal.checkpoints.iter().filter(is_turn).filter(|checkpoint| !checkpoint.is_undone);
    let Some(last) = standing.clone().next_back() else { return Ok(None) };
    // A turn comes in several parts if an action or a second process scanned in its midst.
    let is_wanted =
        |checkpoint: &&Checkpoint| back_to.map_or(checkpoint.began == last.began, |number| checkpoint.number >= number);
    let numbers: Vec<_> = standing.filter(is_wanted).map(|checkpoint| checkpoint.number).collect();
    if numbers.is_empty() {
        return Ok(None);
    }
    take_back(worktree, &mut journal, &numbers, |journal, number| {
        journal.checkpoints.push(Checkpoint { number, undoes: numbers.clone(), ..Checkpoint::default() });
        set_undone(journal, &numbers, true)
    })
    .map(Some)
}

/// Reverses the last undo. `None` if there is none.
pub(crate) fn redo(worktree: &Locked) -> Result<Option<Undone>> {
    let mut journal = Journal::of(worktree)?;
    let Some(position) = journal.checkpoints.iter().rposition(|checkpoint| !checkpoint.undoes.is_empty()) else {
        return Ok(None);
    };
    let number = journal.checkpoints[position].number;
    take_back(worktree, &mut journal, &[number], |journal, _| {
        let undo = journal.checkpoints.remove(position);
        set_undone(journal, &undo.undoes, false)
    })
    .map(Some)
}

fn set_undone(journal: &mut Journal, numbers: &[u32], is_undone: bool) -> Vec<Checkpoint> {
    let turns = journal.checkpoints.iter_mut().filter(|checkpoint| numbers.contains(&checkpoint.number));
    turns
        .map(|turn| {
            turn.is_undone = is_undone;
            turn.clone()
        })
        .collect()
}

/// `record` gets the number of the stored plan, and returns the turns concerned.
fn take_back(
    worktree: &Locked,
    journal: &mut Journal,
    numbers: &[u32],
    record: impl FnOnce(&mut Journal, u32) -> Vec<Checkpoint>,
) -> Result<Undone> {
    let contents = Contents::of(worktree);
    let mut reverter = Reverter::new(&worktree.workdir, &contents);
    for number in numbers.iter().rev() {
        reverter.take_back(&journal.changes(*number)?)?;
    }
    let changes = reverter.plan()?;

    // In the git directory, where the agent may read.
    let others = worktree.git_dir().join("relay-other-versions");
    files::remove(&others)?;
    for (path, reason) in &reverter.spared {
        if let Spared::ChangedSince(Some(version)) = reason
            && let Some(bytes) = reverter.read(*version)
        {
            files::write(&others.join(paths::from_bytes(path)), bytes)?;
        }
    }
    let number = journal.store(&changes)?;
    let turns = record(journal, number);
    journal.applying = Some(number);
    journal.save()?;
    settle(worktree, Period::Action)?;
    Ok(Undone {
        turns,
        files: changes.iter().filter(|change| !change.is_folder()).map(|change| change.path.to_string()).collect(),
        spared: reverter.spared.iter().map(|(path, reason)| (path.to_string(), *reason)).collect(),
        other_versions: others.exists().then_some(others),
    })
}

/// Writes the planned changes, be the plan new or one that a kill cut off. Returns whether there was one.
pub(super) fn apply_plan(worktree: &Locked, journal: &mut Journal, contents: &Contents) -> Result<bool> {
    let Some(number) = journal.applying.take() else { return Ok(false) };
    let applied =
        journal.changes(number).and_then(|changes| Reverter::new(&worktree.workdir, contents).apply(&changes));
    journal.save()?;
    applied
        .map(|()| true)
        .map_err(|error| error.during("only a part of the files was changed; the opposite action takes that back"))
}
