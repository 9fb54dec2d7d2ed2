//! What this process knows of the turns that it is running.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sys::lock::Lock;
use sys::memory;

use super::Session;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::authorship::TurnLabel;

/// A command is preceded by a scan once no call has been running for this long in all. So calls in quick succession
/// share one, and a save between them counts like one during a command.
const LONGEST_UNWATCHED: Duration = Duration::from_millis(50);

pub(crate) struct Turn {
    pub label: TurnLabel,
    /// Used to end the turn if the config breaks meanwhile.
    pub context: Arc<Context>,
    pub has_looked_at_binding: bool,
    pub _as_subagent: Option<Lock>,
    pub in_worktree: Option<(PathBuf, Lock)>,
    /// The worktree whose files were scanned in this turn.
    pub scanned: Option<PathBuf>,
    /// The time of the last scan, moved on by the time that commands have run since. `None` once the user is known to
    /// have changed something.
    pub watched_until: Option<Instant>,
    pub has_written: bool,
    /// Whether a command has moved HEAD since `publish_commits`.
    pub has_moved_head: bool,
}

#[derive(Default)]
pub(crate) struct Turns {
    /// By session.
    pub running: BTreeMap<String, Turn>,
    /// The worktrees in which each root session has worked in this process.
    pub visited: BTreeMap<String, BTreeSet<PathBuf>>,
}

pub(crate) fn turns(session: &Session) -> memory::Guard<Turns> {
    session.context.memory.lock()
}

pub(crate) fn has_looked_at_binding(session: &Session) -> bool {
    turns(session).running.get(&session.id).is_some_and(|turn| turn.has_looked_at_binding)
}

pub(crate) fn is_running(session: &Session) -> bool {
    turns(session).running.contains_key(&session.id)
}

/// Reads the root session's turn, or a subagent's own if that has outlasted it.
pub(crate) fn of_family<T>(session: &Session, read: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    let turns = &mut turns(session).running;
    let id = if turns.contains_key(&session.root) { &session.root } else { &session.id };
    turns.get_mut(id).map(read)
}

pub(crate) fn has_scanned(session: &Session, worktree: &Worktree) -> bool {
    of_family(session, |turn| turn.scanned.as_ref() == Some(&worktree.workdir)).unwrap_or(false)
}

/// Which of the user's changes a scan has to catch before a call runs.
#[derive(Clone, Copy)]
pub(crate) enum ChangesToCatch {
    /// Those that the session has come across.
    Known,
    /// Those too that may have been made while the model was thinking.
    Likely,
    All,
}

pub(crate) fn is_scan_due(session: &Session, worktree: &Worktree, to_catch: ChangesToCatch) -> bool {
    let is_due = |turn: &mut Turn| match (
        turn.watched_until.filter(|_| turn.scanned.as_ref() == Some(&worktree.workdir)),
        to_catch,
    ) {
        (None, _) | (_, ChangesToCatch::All) => true,
        (Some(until), ChangesToCatch::Likely) => until.elapsed() > LONGEST_UNWATCHED,
        (Some(_), ChangesToCatch::Known) => false,
    };
    of_family(session, is_due).unwrap_or(false)
}

pub(crate) fn require_scan(session: &Session) {
    of_family(session, |turn| turn.watched_until = None);
}

pub(crate) fn count_as_watched(session: &Session, time: Duration) {
    of_family(session, |turn| turn.watched_until = turn.watched_until.map(|until| Instant::now().min(until + time)));
}

/// Returns the running turn, whose end then takes a checkpoint.
pub(crate) fn begin_writing(session: &Session) -> Option<TurnLabel> {
    of_family(session, |turn| {
        turn.has_written = true;
        turn.label.clone()
    })
}

/// Records where the session works from now on.
pub(crate) fn move_to(session: &Session, place: Option<(PathBuf, Lock)>) {
    let workdir = place.as_ref().map(|(workdir, _)| workdir.clone());
    if let Some(turn) = turns(session).running.get_mut(&session.id) {
        turn.in_worktree = place;
        turn.scanned.take_if(|scanned| Some(&*scanned) != workdir.as_ref());
    }
    turns(session).visited.entry(session.root.clone()).or_default().extend(workdir);
}

/// Says so if a second process has moved the session away from where this turn is working.
pub(crate) fn displacement(session: &Session, bound_to: Option<&Worktree>) -> Option<String> {
    let here = turns(session).running.get(&session.id)?.in_worktree.as_ref()?.0.clone();
    bound_to.is_none_or(|worktree| worktree.workdir != here).then(|| {
        format!(
            "Another message has meanwhile moved this session out of {}. Stop here, or call switch_project to go back",
            here.display()
        )
    })
}
