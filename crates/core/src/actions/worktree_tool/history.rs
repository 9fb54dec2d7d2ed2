//! `checkpoints`, `undo` and `redo`, in words.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, SystemTime};

use git::refs;
use sys::{Result, text};

use super::Report;
use crate::actions::cleanup;
use crate::model::worktree::Worktree;
use crate::worktree::Locked;
use crate::worktree::checkpoint::contents::{LARGEST_FILE, MOST_AT_ONCE};
use crate::worktree::checkpoint::coverage::MOST_IGNORED_ENTRIES;
use crate::worktree::checkpoint::journal::{Checkpoint, Journal};
use crate::worktree::checkpoint::snapshot::NotKept;
use crate::worktree::checkpoint::undo::{self, LeftAlone, Undone};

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
            if turn.first_files.is_empty() { "no file".into() } else { text::some_of(&turn.first_files, usize::MAX) }
        );
        if turn.file_count > turn.first_files.len() {
            _ = write!(text, " and {} more", turn.file_count - turn.first_files.len());
        }
        for (reason, names) in grouped(turn.left_out.iter().map(|(path, reason)| (path, *reason))) {
            _ = write!(text, "; {}: {}", in_words(reason), text::some_of(&names, 5));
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

fn grouped<'a>(all: impl Iterator<Item = (&'a String, NotKept)>) -> BTreeMap<NotKept, Vec<&'a String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    all.collect::<BTreeMap<_, _>>().into_iter().for_each(|(path, reason)| groups.entry(reason).or_default().push(path));
    groups
}

/// Completes "being …".
fn in_words(reason: NotKept) -> String {
    match reason {
        NotKept::TooLarge => format!("too large to keep (over {} MB)", LARGEST_FILE >> 20),
        NotKept::Unreadable => "unreadable".into(),
        NotKept::NoRoom => format!("past the {} MB that are kept at once", MOST_AT_ONCE >> 20),
        NotKept::Lost => "without a sound copy".into(),
        NotKept::BuildOutput => "dependencies or build output".into(),
        NotKept::TooManyFiles => format!("ignored folders of over {MOST_IGNORED_ENTRIES} files"),
    }
}

/// `session` is the one that asks, if an agent does.
pub(super) fn undo(worktree: &mut Locked, session: Option<&str>, back_to: Option<u32>) -> Result<Report> {
    let Some(undone) = undo::undo(worktree, session, back_to)? else {
        return Ok(Report::not_done("There is nothing to undo.".into(), Vec::new()));
    };
    let mut report = describe("Undid", worktree, &undone);
    let repository = worktree.repository()?;
    let (then, now) = (undone.turns.first().and_then(|turn| turn.head), worktree.head());
    for (branch, commit) in &undone.published {
        let (commit, branch) = (git::short(*commit), refs::short_name(branch));
        _ = write!(
            report.text,
            "\nThe commits up to {commit} were already pushed or merged, so they stay on {branch}."
        );
    }
    if then != now && now.is_some_and(|now| then.is_none_or(|then| git::contains(&repository, now, then))) {
        report.text += match undone.published.is_empty() {
            true => "\nThe commits made then or since remain, so this shows as uncommitted changes.",
            false => " This shows as uncommitted changes; commit those to take them back there too.",
        };
    }
    worktree.attempt("update the branch in the main copy", Locked::publish_after_undo);
    Ok(report)
}

pub(super) fn redo(worktree: &mut Locked, session: Option<&str>) -> Result<Report> {
    let Some(undone) = undo::redo(worktree, session)? else {
        return Ok(Report::not_done("There is nothing to redo.".into(), Vec::new()));
    };
    worktree.attempt("update the branch in the main copy", Locked::publish_after_redo);
    Ok(describe("Redid", worktree, &undone))
}

fn describe(verb: &str, worktree: &Worktree, undone: &Undone) -> Report {
    let Undone { turns, files, left_alone, other_versions, .. } = undone;
    let what = match &turns[..] {
        [turn] => format!("#{}{}", turn.number, quoted(turn)),
        [first, .., last] => format!("#{} to #{}", first.number, last.number),
        [] => "the last undo".into(),
    };
    let mut text = match files.is_empty() {
        true => format!("{verb} {what}: no file changed."),
        false => format!("{verb} {what}: {}.", text::some_of(files, 15)),
    };
    if undone.has_moved_head {
        let branch = worktree.repository().ok().and_then(|own| refs::head_branch(&own));
        let place = branch.map_or_else(|| "detached".into(), |name| format!("on {}", refs::short_name(&name)));
        let commit = worktree.head().map_or_else(|| "no commit".into(), git::short);
        _ = write!(text, "\nHEAD is now {place}, at {commit}.");
    }
    let names = |is_wanted: fn(&LeftAlone) -> bool| {
        let names: Vec<_> = left_alone.iter().filter(|(_, reason)| is_wanted(reason)).map(|(path, _)| path).collect();
        (!names.is_empty()).then(|| text::some_of(&names, 15))
    };
    if let Some(names) = names(|reason| matches!(reason, LeftAlone::ChangedSince(_))) {
        _ = write!(
            text,
            "\nConflict: someone has changed the same lines since, so these are left as they are: {names}."
        );
    }
    if let Some(folder) = other_versions {
        _ = write!(text, " Their other versions are in {}.", folder.display());
    }
    if let Some(names) = names(|reason| *reason == LeftAlone::Committed) {
        _ = write!(text, "\nLeft as they are, having come with a merge or with others' commits that stay: {names}.");
    }
    let not_kept = left_alone
        .iter()
        .filter_map(|(path, reason)| if let LeftAlone::NotKept(why) = reason { Some((path, *why)) } else { None });
    let not_covered =
        turns.iter().flat_map(|turn| &turn.left_out).chain(undone.not_covered.iter().map(|(path, why)| (path, why)));
    let not_covered = not_covered.filter(|(path, _)| !files.contains(path)).map(|(path, why)| (path, *why));
    for (reason, names) in grouped(not_covered.chain(not_kept)) {
        _ = write!(text, "\nLeft as they are, being {}: {}.", in_words(reason), text::some_of(&names, 15));
    }
    Report::done(text, files.clone())
}
