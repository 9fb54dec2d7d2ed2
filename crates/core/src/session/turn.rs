//! What happens at the start and end of a turn, and when the host lets go of a session.
//!
//! A running turn is a lock that its process holds, so it ends by itself when that process dies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::{Bound, Caller, Session, activity, binding, plain_id};
use crate::checkpoint::{self, Period, Settled, marker};
use crate::config::EndOfSession;
use crate::edits::Edits;
use crate::sandbox::launcher;
use crate::setup::Setup;
use crate::system::files;
use crate::system::lock::{Lock, Mode};
use crate::worktree::{Locked, Worktree};
use crate::{Progress, Result, cleanup, context, text};

const REQUEST_WORDS: usize = 10;
const REQUEST_CHARS: usize = 60;

struct Turn {
    began: SystemTime,
    /// The first words of the user's message.
    request: String,
    _as_subagent: Option<Lock>,
    in_worktree: Option<(PathBuf, Lock)>,
    /// The worktree whose files were scanned in this turn, and whether the session had been there before.
    scanned: Option<(PathBuf, bool)>,
}

/// By session.
static TURNS: Mutex<BTreeMap<String, Turn>> = Mutex::new(BTreeMap::new());
/// The worktrees in which each root session has worked in this process.
static VISITED: Mutex<BTreeMap<String, BTreeSet<PathBuf>>> = Mutex::new(BTreeMap::new());

pub(super) fn is_running(session: &str) -> bool {
    TURNS.lock().contains_key(session)
}

/// Reads the root session's turn, or a subagent's own if that has outlasted it.
fn of_family<T>(session: &Session, read: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    let mut turns = TURNS.lock();
    let id = if turns.contains_key(&session.root) { &session.root } else { &session.id };
    turns.get_mut(id).map(read)
}

pub(crate) fn has_scanned(session: &Session, worktree: &Worktree) -> bool {
    of_family(session, |turn| turn.scanned.as_ref().is_some_and(|(workdir, _)| *workdir == worktree.workdir))
        .unwrap_or(false)
}

/// Whether the session has had an earlier turn in its worktree.
pub(crate) fn is_returning(session: &Session) -> bool {
    of_family(session, |turn| turn.scanned.as_ref().is_some_and(|(_, is_returning)| *is_returning)).unwrap_or(false)
}

/// Marks the turn as running, and gets the session's worktree ready, up to date and scanned.
/// Called again within a turn, it does that for a worktree that the session has switched to.
pub fn begin_turn(caller: &Caller, request: &str, progress: Progress) -> Result<()> {
    let session = Session::with(Setup::recent()?, caller)?;
    let is_new = !is_running(&session.id);
    if let Some(shell) = session.shell.as_ref().filter(|_| is_new) {
        launcher::refresh(&session.setup, &session.directory, shell)?;
    }
    if !session.is_served() {
        return Ok(());
    }
    session.setup.secure_state()?;
    let bound = session.bound();
    if is_new {
        let wait = || Lock::wait(&session.subagents_lock(), Mode::Shared, Duration::from_secs(5), "this session");
        let words: Vec<_> = request.split_whitespace().take(REQUEST_WORDS).collect();
        let request = text::one_line(&text::shortened(&words.join(" "), REQUEST_CHARS));
        let as_subagent = session.is_subagent().then(wait).transpose()?;
        let turn =
            Turn { began: SystemTime::now(), request, _as_subagent: as_subagent, in_worktree: None, scanned: None };
        TURNS.lock().insert(session.id.clone(), turn);
    }
    let (bound, settled) = match bound?.filter(|bound| bound.loss.is_none()) {
        Some(bound) if is_new || !has_scanned(&session, &bound.worktree) => {
            let (bound, settled) = enter(&session, bound, is_new, progress)?;
            (Some(bound), settled)
        }
        other => (other, Settled::default()),
    };
    if !session.is_subagent() && (is_new || !settled.changed_by_user.is_empty()) {
        tell_of_users_changes(&session, bound.as_ref().map(|bound| &bound.worktree), &settled);
    }
    if bound.is_none() && is_new {
        context::unfinished::refresh(&session)?;
    }
    Ok(())
}

/// Enters the worktree that the session is bound to, making it again if need be.
pub(super) fn enter(
    session: &Session,
    bound: Bound,
    should_refresh: bool,
    progress: Progress,
) -> Result<(Bound, Settled)> {
    let (mut locked, mut binding) = (bound.worktree.lock(&session.setup, progress)?, bound.binding);
    if super::loss(session, &locked).is_some() {
        return Ok((Bound::new(session, Worktree::clone(&locked), binding), Settled::default()));
    }
    move_to(session, Some((locked.workdir.clone(), locked.mark_in_use(&session.setup)?)));
    // A subagent starts in the midst of its parent's work, under which no ref should move.
    if should_refresh && !session.is_subagent() || !locked.is_ready() {
        if locked.enter()? {
            let (env, failures) = locked.on_switch_environment()?;
            binding.env = env;
            locked.notes.insert(0, "This session's worktree had been removed, so it has a new one.".into());
            locked.notes.extend(failures);
        }
        super::switch::take(session, &mut locked)?;
        binding.worktree_branch = locked.current_branch();
        binding::write(&session.setup, &session.root, &binding)?;
    }
    let settled = if is_running(&session.id) && !has_scanned(session, &locked) {
        scan(session, &mut locked)
    } else {
        Settled::default()
    };
    session.leave_notes(&locked.notes);
    Ok((Bound::new(session, Worktree::clone(&locked), binding), settled))
}

/// The turn's first look at the files. Work goes on without checkpoints if that fails.
fn scan(session: &Session, locked: &mut Locked) -> Settled {
    let mut settled = Settled::default();
    locked.attempt("take a checkpoint, so this turn cannot be undone", |locked| {
        checkpoint::settle(locked, Period::Idle).map(|found| settled = found)
    });
    of_family(session, |turn| turn.scanned = Some((locked.workdir.clone(), settled.is_same_holder)));
    settled
}

/// Makes sure that what changes from now on goes into the turn's checkpoint. Returns whether it will.
pub(super) fn open_checkpoint(session: &Session, worktree: &Worktree) -> bool {
    let Some((began, request)) = of_family(session, |turn| (turn.began, turn.request.clone())) else { return false };
    if !has_scanned(session, worktree) {
        _ = worktree.lock(&session.setup, &|_| {}).map(|mut locked| scan(session, &mut locked));
    }
    marker::is_set(worktree) || marker::set(worktree, began, &request).is_ok()
}

/// Records where the session works from now on.
pub(crate) fn move_to(session: &Session, place: Option<(PathBuf, Lock)>) {
    let workdir = place.as_ref().map(|(workdir, _)| workdir.clone());
    if let Some(turn) = TURNS.lock().get_mut(&session.id) {
        turn.in_worktree = place;
        turn.scanned.take_if(|(scanned, _)| Some(&*scanned) != workdir.as_ref());
    }
    VISITED.lock().entry(session.root.clone()).or_default().extend(workdir);
}

/// Says so if a second process has moved the session away from where this turn is working.
pub(crate) fn displacement(session: &Session, bound_to: Option<&Worktree>) -> Option<String> {
    let here = TURNS.lock().get(&session.id)?.in_worktree.as_ref()?.0.clone();
    bound_to.is_none_or(|worktree| worktree.workdir != here).then(|| {
        format!(
            "Another message has meanwhile moved this session out of {}. Stop here, or call switch_project to go back",
            here.display()
        )
    })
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

/// Takes the turn's checkpoint, publishes its commits, and marks it as over.
pub fn end_turn(caller: &Caller) -> Result<()> {
    let id = plain_id(&caller.session_id)?;
    let finish = || {
        let session = Session::of(caller)?;
        let worktree = session.worktree();
        activity::finish_all(&session, worktree.as_ref().ok().and_then(Option::as_ref));
        worktree?.iter().for_each(|worktree| session.leave_notes(&finish_in(&session, worktree)));
        Ok(())
    };
    let finished = if is_running(&id) { finish() } else { Ok(()) };
    TURNS.lock().remove(&id);
    finished
}

/// What is due whenever a session stops working in a worktree. Returns notes for the agent.
pub(super) fn finish_in(session: &Session, worktree: &Worktree) -> Vec<String> {
    in_place(session, worktree, |locked| {
        // A subagent's changes are a part of its parent's turn.
        let goes_on = session.is_subagent() && is_running(&session.root);
        if !goes_on && has_scanned(session, locked) && marker::is_set(locked) {
            locked.attempt("take the turn's checkpoint", |locked| {
                let settled = checkpoint::settle(locked, Period::Turn)?;
                if !settled.changed_by_user.is_empty() {
                    tell_of_users_changes(session, Some(locked), &settled);
                }
                Ok(())
            });
        }
        locked.attempt("update the branch in the main copy", Locked::publish);
        files::touch(&locked.record_file());
    })
}

fn tell_of_users_changes(session: &Session, worktree: Option<&Worktree>, settled: &Settled) {
    session.leave_notes(Edits::of(session, worktree).and_then(|edits| edits.notice(settled)).as_slice());
}

fn in_place(session: &Session, worktree: &Worktree, work: impl FnOnce(&mut Locked)) -> Vec<String> {
    match worktree.lock(&session.setup, &|_| {}) {
        Ok(mut locked)
            if locked.is_recorded() && locked.workdir.exists() && super::loss(session, &locked).is_none() =>
        {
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
            EndOfSession::Push => in_place(&session, &worktree, |locked| {
                let step = format!("push {} of `{}` after the last turn", locked.current_branch(), locked.project_id);
                locked.attempt(&step, Locked::push);
            }),
            EndOfSession::Cleanup if super::loss(&session, &worktree).is_none() => {
                cleanup::put_away(&session.setup, &worktree)?
            }
            _ => Vec::new(),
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
