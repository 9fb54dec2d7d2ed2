//! `checkpoints`, `undo` and `redo`, in words.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use super::Report;
use crate::checkpoint::contents::LARGEST_FILE;
use crate::checkpoint::journal::{Checkpoint, Journal};
use crate::checkpoint::undo::{self, Spared, Undone};
use crate::worktree::{Locked, Worktree};
use crate::{Result, cleanup, git, text};

const MOST_LISTED: usize = 15;

pub(super) fn checkpoints(worktree: &Worktree) -> Result<Report> {
    let journal = Journal::of(worktree)?;
    let turns: Vec<_> = journal.checkpoints.iter().rev().filter(|checkpoint| checkpoint.undoes.is_empty()).collect();
    if turns.is_empty() {
        return Ok(Report::done("No finished turn has changed a file here yet.".into(), Vec::new()));
    }
    let mut text = String::from("Newest first. Undo with a number goes back to just before that turn.");
    for turn in turns.iter().take(MOST_LISTED) {
        let age = (SystemTime::UNIX_EPOCH + Duration::from_nanos(turn.began)).elapsed().unwrap_or_default();
        let undone = if turn.is_undone { " (undone)" } else { "" };
        _ = write!(
            text,
            "\n#{} {}{}{undone}: {}",
            turn.number,
            cleanup::ago(age),
            quoted(turn),
            text::some_of(&turn.first_files, usize::MAX)
        );
        if turn.file_count > turn.first_files.len() {
            _ = write!(text, " and {} more", turn.file_count - turn.first_files.len());
        }
        if !turn.not_kept.is_empty() {
            _ = write!(text, "; too large to keep: {}", text::some_of(&turn.not_kept, usize::MAX));
        }
    }
    if let (true, Some(oldest)) = (turns.len() > MOST_LISTED, turns.last()) {
        _ = write!(text, "\nand {} more, back to #{}", turns.len() - MOST_LISTED, oldest.number);
    }
    Ok(Report::done(text, Vec::new()))
}

fn quoted(turn: &Checkpoint) -> String {
    if turn.request.is_empty() { String::new() } else { format!(" \"{}\"", turn.request) }
}

pub(super) fn undo(worktree: &Locked, back_to: Option<u32>) -> Result<Report> {
    let Some(undone) = undo::undo(worktree, back_to)? else {
        return Ok(Report::not_done("There is nothing to undo.".into(), Vec::new()));
    };
    let mut report = describe("Undid", &undone);
    let (repository, id) = (worktree.repository()?, |commit: Option<&str>| commit.and_then(git::id));
    let (then, now) = (id(undone.turns.first().and_then(|turn| turn.head.as_deref())), id(worktree.head().as_deref()));
    if then != now && now.is_some_and(|now| then.is_none_or(|then| git::contains(&repository, now, then))) {
        report.text += "\nThe commits made then or since remain, so this shows as uncommitted changes.";
    }
    Ok(report)
}

pub(super) fn redo(worktree: &Locked) -> Result<Report> {
    Ok(undo::redo(worktree)?.map_or_else(
        || Report::not_done("There is nothing to redo.".into(), Vec::new()),
        |undone| describe("Redid", &undone),
    ))
}

fn describe(verb: &str, Undone { turns, files, spared, other_versions }: &Undone) -> Report {
    let what = match &turns[..] {
        [turn] => format!("#{}{}", turn.number, quoted(turn)),
        [first, .., last] => format!("#{} to #{}", first.number, last.number),
        [] => "the last undo".into(),
    };
    let mut text = match files.is_empty() {
        true => format!("{verb} {what}: no file changed."),
        false => format!("{verb} {what}: {}.", text::some_of(files, 15)),
    };
    let (large, changed): (Vec<_>, Vec<_>) = spared.iter().partition(|(_, reason)| *reason == Spared::TooLarge);
    let names =
        |spared: &[&(String, Spared)]| text::some_of(&spared.iter().map(|(path, _)| path).collect::<Vec<_>>(), 15);
    if !changed.is_empty() {
        _ = write!(
            text,
            "\nConflict: someone has changed the same lines since, so these are left as they are: {}.",
            names(&changed)
        );
    }
    if let Some(folder) = other_versions {
        _ = write!(text, " Their other versions are in {}.", folder.display());
    }
    if !large.is_empty() {
        _ = write!(
            text,
            "\nLeft as they are, being too large to keep (over {} MB): {}.",
            LARGEST_FILE >> 20,
            names(&large)
        );
    }
    Report::done(text, files.clone())
}
