//! Undo and redo. An undo is a checkpoint itself, and redo takes that one back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use git2::Oid;

use git::Git;
use git::transaction::Transaction;
use sys::confinement::Confinement;
use sys::{At, Error, Result, files, paths};

use super::contents::Contents;
use super::git_revert::{Direction, GitReverter};
use super::git_state;
use super::journal::{Changes, Checkpoint, Journal};
use super::revert::Reverter;
use super::scan::Change;
use super::snapshot::{self, NotKept};
use crate::worktree::Locked;
use crate::worktree::authorship::Log;

pub(crate) use super::revert::LeftAlone;

pub(crate) struct Undone {
    /// The turns that were taken back or brought back, oldest first.
    pub turns: Vec<Checkpoint>,
    pub files: Vec<String>,
    pub left_alone: BTreeMap<String, LeftAlone>,
    /// Holds the other version of each file that was left alone for a conflict.
    pub other_versions: Option<PathBuf>,
    /// The folders that no checkpoint looks into, though they may hold work.
    pub not_covered: Vec<(String, NotKept)>,
    pub has_moved_head: bool,
    /// The newest commit of each branch that stays because it was pushed or merged.
    pub published: Vec<(String, Oid)>,
}

/// Takes back the last turn that changed files, or all from `back_to` on. `None` if there is none.
pub(crate) fn undo(worktree: &Locked, session: Option<&str>, back_to: Option<u32>) -> Result<Option<Undone>> {
    let mut journal = Journal::of(worktree)?;
    let is_turn = |checkpoint: &&Checkpoint| checkpoint.undoes.is_empty();
    if back_to
        .is_some_and(|number| !journal.checkpoints.iter().filter(is_turn).any(|checkpoint| checkpoint.number == number))
    {
        return Err(Error::input("there is no checkpoint of that number").hint("The checkpoints action lists them"));
    }
    let comparison = journal.checkpoints.iter().filter(is_turn).filter(|checkpoint| !checkpoint.is_undone);
    let Some(last) = comparison.clone().next_back() else { return Ok(None) };
    // A turn comes in several parts if an undo or a second process came in its midst.
    let is_wanted =
        |checkpoint: &&Checkpoint| back_to.map_or(checkpoint.began == last.began, |number| checkpoint.number >= number);
    let numbers: Vec<_> = comparison.filter(is_wanted).map(|checkpoint| checkpoint.number).collect();
    if numbers.is_empty() {
        return Ok(None);
    }
    take_back(worktree, session, &mut journal, &numbers, Direction::Undo, |journal, number| {
        journal.checkpoints.push(Checkpoint::of_undo(number, numbers.clone()));
        set_undone(journal, &numbers, true)
    })
    .map(Some)
}

/// Reverses the last undo. `None` if there is none.
pub(crate) fn redo(worktree: &Locked, session: Option<&str>) -> Result<Option<Undone>> {
    let mut journal = Journal::of(worktree)?;
    let Some(position) = journal.checkpoints.iter().rposition(|checkpoint| !checkpoint.undoes.is_empty()) else {
        return Ok(None);
    };
    let number = journal.checkpoints[position].number;
    take_back(worktree, session, &mut journal, &[number], Direction::Redo, |journal, _| {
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

/// `record` gets the number of the stored changes, and returns the turns concerned.
fn take_back(
    worktree: &Locked,
    session: Option<&str>,
    journal: &mut Journal,
    numbers: &[u32],
    direction: Direction,
    record: impl FnOnce(&mut Journal, u32) -> Vec<Checkpoint>,
) -> Result<Undone> {
    let newest_first = numbers.iter().rev().map(|number| journal.changes(*number)).collect::<Result<Vec<_>>>()?;
    let (contents, snapshot) = (Contents::of(worktree), super::last_snapshot(worktree).unwrap_or_default());
    let mut transaction = worktree.begin(if direction == Direction::Undo { "undo" } else { "redo" })?;
    let confinement = worktree.confinement(&[transaction.work_folder()])?;
    let repositories = plan_git(worktree, &contents, confinement.as_ref(), &newest_first, direction, &mut transaction)?;
    let stay = repositories.iter().flat_map(|(folder, reverter)| {
        reverter.files_that_stay.iter().map(|path| snapshot::join(&paths::to_bytes(folder), path))
    });
    let (stay, mut reverter) = (stay.collect(), Reverter::new(&worktree.workdir, &snapshot, &contents));
    newest_first.iter().try_for_each(|changes| reverter.take_back(&changes.files, &stay))?;

    let mut changes = Changes { files: reverter.plan()?, ..Changes::default() };
    reverter.stage(&changes.files, &mut transaction)?;
    for (_, reverter) in &repositories {
        changes.git.extend(reverter.stage(&mut transaction)?);
    }
    let other_versions = write_other_versions(worktree, &reverter)?;
    contents.sync()?;
    let number = journal.store(&changes)?;
    let turns = record(journal, number);
    let text = serde_json::to_vec_pretty(journal).map_err(std::io::Error::other).at(&journal.file())?;
    transaction.write(&journal.file(), Some(&text), 0o600)?;
    let checkouts: Vec<_> = repositories.iter().map(|(_, reverter)| reverter.git()).collect();
    Log::of(worktree).during_action(session, || transaction.commit(&worktree.env, confinement.as_ref(), &checkouts))?;

    let published = repositories.iter().flat_map(|(_, reverter)| reverter.published.clone());
    Ok(Undone {
        turns,
        files: if changes.files.iter().all(Change::is_folder) { Vec::new() } else { super::names_of(&changes.files) },
        left_alone: reverter.left_alone.iter().map(|(path, reason)| (path.to_string(), *reason)).collect(),
        other_versions,
        not_covered: snapshot.left_out.iter().map(|(path, reason)| (path.to_string(), *reason)).collect(),
        has_moved_head: changes
            .git
            .iter()
            .any(|change| change.name.as_os_str().is_empty() && !change.before.has_same_head(&change.after)),
        published: published.collect(),
    })
}

/// A reverter for each repository that the changes concern, with its folder below the worktree.
fn plan_git<'a>(
    worktree: &'a Locked,
    contents: &'a Contents,
    confinement: Option<&'a Confinement>,
    newest_first: &[Changes],
    direction: Direction,
    transaction: &mut Transaction,
) -> Result<Vec<(PathBuf, GitReverter<'a>)>> {
    let mut reverters = Vec::new();
    for (git_dir, folder) in worktree.repositories().into_iter().filter(|(git_dir, _)| git_dir.exists()) {
        let all = newest_first.iter().flat_map(|changes| changes.git.iter().rev());
        let changes: Vec<_> = all.filter(|change| git_state::git_dir(worktree, &change.name) == git_dir).collect();
        let Some(first) = changes.first() else { continue };
        // A submodule's folder may be among what is to come back.
        let git = match worktree.workdir.join(&folder) {
            files if files.is_dir() => Git::on_files(&worktree.env, &git_dir, &files, confinement),
            _ => Git::on_git_dir(&worktree.env, &git_dir, confinement),
        };
        let mut reverter = GitReverter::new(worktree, contents, &first.name, git, transaction)?;
        changes.iter().try_for_each(|change| reverter.take_back(change, direction))?;
        reverters.push((folder, reverter));
    }
    Ok(reverters)
}

/// In the git directory, where the agent may read.
fn write_other_versions(worktree: &Locked, reverter: &Reverter) -> Result<Option<PathBuf>> {
    let folder = worktree.git_dir().join("relay-other-versions");
    files::remove(&folder)?;
    for (path, reason) in &reverter.left_alone {
        if let LeftAlone::ChangedSince(Some(version)) = reason
            && let Some(bytes) = reverter.read(*version)
        {
            files::replace(&folder.join(paths::from_bytes(path)), bytes, 0o600)?;
        }
    }
    Ok(folder.exists().then_some(folder))
}

/// Version 1 of the journal noted an undo first, and a kill may have kept it from writing the files.
pub(super) fn finish_first_formats_plan(worktree: &Locked, journal: &mut Journal, contents: &Contents) -> Result<()> {
    let Some(number) = journal.applying.take() else { return Ok(()) };
    let reversed = |Change { path, before, after }| Change { path, before: after, after: before };
    let (snapshot, mut transaction) = (Default::default(), worktree.begin("undo")?);
    let mut reverter = Reverter::new(&worktree.workdir, &snapshot, contents);
    reverter
        .take_back(&journal.changes(number)?.files.into_iter().map(reversed).collect::<Vec<_>>(), &BTreeSet::new())?;
    let changes = reverter.plan()?;
    reverter.stage(&changes, &mut transaction)?;
    Log::of(worktree).during_action(None, || transaction.commit(&worktree.env, None, &[]))?;
    journal.save()
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
