//! What happens at the start and end of a turn, and when the host lets go of a session.
//!
//! A running turn is a lock that its process holds, so it ends by itself when that process dies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Bound, Caller, Session, binding, plain_id};
use crate::config::EndOfSession;
use crate::sandbox::launcher;
use crate::setup::Setup;
use crate::system::files;
use crate::system::lock::{Lock, Mode};
use crate::worktree::{Locked, Worktree};
use crate::{Progress, Result, cleanup, context};

#[derive(Default)]
struct Turn {
    _as_subagent: Option<Lock>,
    in_worktree: Option<Lock>,
}

/// By session.
static TURNS: Mutex<BTreeMap<String, Turn>> = Mutex::new(BTreeMap::new());
/// The worktrees in which each root session has worked in this process.
static VISITED: Mutex<BTreeMap<String, BTreeSet<PathBuf>>> = Mutex::new(BTreeMap::new());

pub(super) fn is_running(session: &str) -> bool {
    TURNS.lock().contains_key(session)
}

/// Marks the turn as running, and gets the session's worktree ready and up to date. It may be called again within a turn.
pub fn begin_turn(caller: &Caller, progress: Progress) -> Result<()> {
    let session = Session::with(Setup::recent()?, caller)?;
    if let Some(shell) = &session.shell {
        launcher::refresh(&session.setup, &session.directory, shell)?;
    }
    if !session.is_served() {
        return Ok(());
    }
    session.setup.secure_state()?;
    let wait = || Lock::wait(&session.subagents_lock(), Mode::Shared, Duration::from_secs(5), "this session");
    let turn = Turn { _as_subagent: session.is_subagent().then(wait).transpose()?, in_worktree: None };
    let bound = session.bound();
    TURNS.lock().entry(session.id.clone()).or_insert(turn);
    if let Some(bound) = bound? {
        move_to(&session, Some((bound.worktree.workdir.clone(), bound.worktree.mark_in_use(&session.setup)?)));
        // A subagent starts in the midst of its parent's work, under which no ref should move.
        if !session.is_subagent() || !bound.worktree.is_ready() {
            enter(&session, bound, progress)?;
        }
    }
    Ok(())
}

/// Enters the worktree that the session is bound to, making it again if need be.
pub(super) fn enter(session: &Session, Bound { worktree, mut binding }: Bound, progress: Progress) -> Result<Bound> {
    let mut locked = worktree.lock(&session.setup, progress)?;
    if locked.enter()? {
        let (env, failures) = locked.on_switch_environment()?;
        binding.env = env;
        locked.notes.insert(0, "This session's worktree had been removed, so it has a new one.".into());
        locked.notes.extend(failures);
    }
    binding.worktree_branch = locked.current_branch();
    binding::write(&session.setup, &session.root, &binding)?;
    session.leave_notes(&locked.notes);
    Ok(Bound { worktree: Worktree::clone(&locked), binding })
}

/// Records where the session works from now on.
pub(super) fn move_to(session: &Session, place: Option<(PathBuf, Lock)>) {
    let (workdir, in_use) = place.unzip();
    VISITED.lock().entry(session.root.clone()).or_default().extend(workdir);
    if let Some(turn) = TURNS.lock().get_mut(&session.id) {
        turn.in_worktree = in_use;
    }
}

/// What the agent has not been told yet, such as a push that failed. Each note is given once.
pub fn take_notes(caller: &Caller) -> Result<Option<String>> {
    let session = Session::of(caller)?;
    let mut waiting: Vec<_> = files::entries(&session.own_file("notes")).map(|entry| entry.path()).collect();
    waiting.sort();
    let take = |file: &PathBuf| std::fs::read_to_string(file).ok().filter(|_| std::fs::remove_file(file).is_ok());
    let notes: Vec<_> = waiting.iter().filter_map(take).collect();
    Ok((!notes.is_empty()).then(|| format!("[opencode-relay] {}", notes.join("\n"))))
}

/// Publishes the turn's commits, and marks the turn as over.
pub fn end_turn(caller: &Caller) -> Result<()> {
    // Taken first, so that the locks go whatever fails below.
    let Some(_turn) = TURNS.lock().remove(&plain_id(&caller.session_id)?) else { return Ok(()) };
    let session = Session::of(caller)?;
    if let Some(worktree) = session.worktree()? {
        session.leave_notes(&finish_in(&session, &worktree));
    }
    Ok(())
}

/// What is due whenever a session stops working in a worktree. Returns notes for the agent.
pub(super) fn finish_in(session: &Session, worktree: &Worktree) -> Vec<String> {
    in_place(session, worktree, |locked| {
        locked.attempt("update the branch in the main copy", Locked::publish);
        files::touch(&locked.record_file());
    })
}

fn in_place(session: &Session, worktree: &Worktree, work: impl FnOnce(&mut Locked)) -> Vec<String> {
    match worktree.lock(&session.setup, &|_| {}) {
        Ok(mut locked) if locked.is_recorded() && locked.workdir.exists() => {
            work(&mut locked);
            locked.notes
        }
        Ok(_) => Vec::new(),
        Err(error) => vec![format!("Could not finish in {}: {error}", worktree.workdir.display())],
    }
}

/// Ends a running turn, then applies `end_of_session` to every worktree that the session used in this process.
pub fn end_session(caller: &Caller) -> Result<()> {
    end_turn(caller)?;
    let session = Session::of(caller)?;
    let visited = VISITED.lock().remove(&session.id).unwrap_or_default();
    for workdir in visited {
        let worktree = Worktree::at(&workdir)?;
        let notes = match session.setup.config.worktree.end_of_session {
            EndOfSession::Keep => Vec::new(),
            EndOfSession::Push => in_place(&session, &worktree, |locked| {
                let step = format!("push {} of `{}` after the last turn", locked.current_branch(), locked.project_id);
                locked.attempt(&step, Locked::push);
            }),
            EndOfSession::Cleanup => cleanup::put_away(&session.setup, &worktree)?,
        };
        session.leave_notes(&notes);
    }
    Ok(())
}

/// The host has shortened the conversation, so what was shown once has to be shown again.
pub fn session_compacted(caller: &Caller) -> Result<()> {
    context::nested::forget(&Session::of(caller)?)
}

/// The user has deleted the session. Its worktree stays.
pub fn forget_session(caller: &Caller) -> Result<()> {
    end_session(caller)?;
    let session = Session::of(caller)?;
    binding::remove(&session.setup, &session.id)?;
    files::remove(&session.own_file(""))
}
