//! Version 1 of the checkpoints noted a running turn in the files `turn` and `deeds.jsonl`, which a kill left behind.

use std::time::SystemTime;

use bstr::ByteSlice;
use serde::Deserialize;

use sys::{At, Result, files};

use super::log::Line;
use super::{Log, LoggedCall, Now, TurnLabel, time_of};
use crate::model::worktree::Worktree;

/// Its times were the clock's, which file times lag by up to this.
const TICK: u64 = 12_000_000;

#[derive(Deserialize)]
enum OldCall {
    Command(SystemTime, SystemTime),
    Edit(SystemTime, SystemTime, Vec<String>),
    BackgroundJob,
}

pub(crate) fn take_over_killed_turn(worktree: &Worktree) -> Result<()> {
    let [turn_file, deeds_file] = ["turn", "deeds.jsonl"].map(|name| worktree.checkpoints().join(name));
    let Some(marker) = files::optional(turn_file.metadata()).at(&turn_file)? else { return Ok(()) };
    let turn: TurnLabel = files::unless_damaged(files::read_json(&turn_file))?.unwrap_or_default();
    let (last_sign, deeds) =
        (time_of(marker.modified().at(&turn_file)?), files::read(&deeds_file)?.unwrap_or_default());
    let span = |action| match action {
        OldCall::Command(start, end) => (time_of(start), time_of(end), None),
        OldCall::Edit(start, end, files) => (time_of(start), time_of(end), Some(files)),
        OldCall::BackgroundJob => (turn.began, last_sign, None),
    };
    let mut spans: Vec<_> = deeds.lines().filter_map(|line| serde_json::from_slice(line).ok()).map(span).collect();
    // The call that never ended.
    let last_end = spans.iter().map(|(_, end, _)| *end).max().unwrap_or(turn.began);
    spans.extend((last_end < last_sign).then_some((last_end, last_sign, None)));
    let calls = spans.into_iter().map(|(start, end, files)| {
        let (session, turn) = (worktree.record.holder.clone(), Some(turn.clone()));
        Line::Call(LoggedCall {
            id: start,
            session,
            turn,
            start: start.saturating_sub(TICK),
            end,
            files,
            ..LoggedCall::default()
        })
    });
    let scanned = Line::Scanned(Now { floor: turn.began, ceiling: turn.began });
    Log::of(worktree).append([scanned].into_iter().chain(calls))?;
    files::remove(&turn_file).and(files::remove(&deeds_file))
}
