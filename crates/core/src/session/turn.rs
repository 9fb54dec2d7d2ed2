//! What happens at the start and end of a turn, and when the host lets go of a session.
//!
//! A running turn is a lock that its process holds, so it ends by itself when that process dies.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

use sys::lock::{Lock, Mode};
use sys::{Result, files, text};

use super::{Bound, Caller, Session, activity, binding, plain_id};
use crate::authorship::{TurnLabel, time_of};
use crate::checkpoint::{self, Settled};
use crate::config::EndOfSession;
use crate::edits::Edits;
use crate::sandbox::launcher;
use crate::setup::Setup;
use crate::worktree::{Locked, Worktree};
use crate::{Progress, cleanup, context};

const REQUEST_WORDS: usize = 10;
const REQUEST_CHARS: usize = 60;
/// A command is preceded by a scan once no call has been running for this long in all. So calls in quick succession
/// share one, and a save between them counts like one during a command.
const LONGEST_UNWATCHED: Duration = Duration::from_millis(50);

struct Turn {
    label: TurnLabel,
    /// For its end, should the config break meanwhile.
    setup: Arc<Setup>,
    has_looked_at_binding: bool,
    _as_subagent: Option<Lock>,
    in_worktree: Option<(PathBuf, Lock)>,
    /// The worktree whose files were scanned in this turn.
    scanned: Option<PathBuf>,
    /// The last scan's time, plus that of the commands since. `None` once the user is known to have changed something.
    watched_until: Option<Instant>,
    has_written: bool,
}

/// By session.
static TURNS: Mutex<BTreeMap<String, Turn>> = Mutex::new(BTreeMap::new());
/// The worktrees in which each root session has worked in this process.
static VISITED: Mutex<BTreeMap<String, BTreeSet<PathBuf>>> = Mutex::new(BTreeMap::new());

pub(super) fn has_looked_at_binding(session: &str) -> bool {
    TURNS.lock().get(session).is_some_and(|turn| turn.has_looked_at_binding)
}

fn is_running(session: &str) -> bool {
    TURNS.lock().contains_key(session)
}

/// Reads the root session's turn, or a subagent's own if that has outlasted it.
fn of_family<T>(session: &Session, read: impl FnOnce(&mut Turn) -> T) -> Option<T> {
    let mut turns = TURNS.lock();
    let id = if turns.contains_key(&session.root) { &session.root } else { &session.id };
    turns.get_mut(id).map(read)
}

fn has_scanned(session: &Session, worktree: &Worktree) -> bool {
    of_family(session, |turn| turn.scanned.as_ref() == Some(&worktree.workdir)).unwrap_or(false)
}

/// Which of the user's changes a call has to be told from.
#[derive(Clone, Copy)]
pub(crate) enum Vigilance {
    /// Those that the session has come across.
    Known,
    /// Those too that may have been made while the model was thinking.
    Likely,
    All,
}

pub(crate) fn is_scan_due(session: &Session, worktree: &Worktree, vigilance: Vigilance) -> bool {
    let is_due = |turn: &mut Turn| match (
        turn.watched_until.filter(|_| turn.scanned.as_ref() == Some(&worktree.workdir)),
        vigilance,
    ) {
        (None, _) | (_, Vigilance::All) => true,
        (Some(until), Vigilance::Likely) => until.elapsed() > LONGEST_UNWATCHED,
        (Some(_), Vigilance::Known) => false,
    };
    of_family(session, is_due).unwrap_or(false)
}

pub(crate) fn require_scan(session: &Session) {
    of_family(session, |turn| turn.watched_until = None);
}

pub(super) fn count_as_watched(session: &Session, time: Duration) {
    of_family(session, |turn| turn.watched_until = turn.watched_until.map(|until| Instant::now().min(until + time)));
}

/// Returns the running turn, whose end then takes a checkpoint.
pub(super) fn begin_writing(session: &Session) -> Option<TurnLabel> {
    of_family(session, |turn| {
        turn.has_written = true;
        turn.label.clone()
    })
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
        let turn = Turn {
            label: TurnLabel { began: time_of(SystemTime::now()), request },
            setup: session.setup.clone(),
            has_looked_at_binding: bound.is_ok(),
            _as_subagent: as_subagent,
            in_worktree: None,
            scanned: None,
            watched_until: None,
            has_written: false,
        };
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

/// Work goes on without checkpoints if this fails.
fn scan(session: &Session, locked: &mut Locked) -> Settled {
    let mut settled = Settled::default();
    locked.attempt("take a checkpoint, so this turn cannot be undone", |locked| {
        checkpoint::settle(locked).map(|found| settled = found)
    });
    of_family(session, |turn| {
        (turn.scanned, turn.watched_until) = (Some(locked.workdir.clone()), Some(Instant::now()))
    });
    settled
}

/// Takes in what the user has changed during the turn, before a call can overwrite it. Returns what went wrong.
pub(crate) fn scan_again(session: &Session, worktree: &Worktree) -> Vec<String> {
    in_place(session, worktree, |locked| scan_and_tell(session, locked))
}

fn scan_and_tell(session: &Session, locked: &mut Locked) {
    let settled = scan(session, locked);
    if !settled.changed_by_user.is_empty() {
        tell_of_users_changes(session, Some(locked), &settled);
    }
}

/// Records where the session works from now on.
pub(crate) fn move_to(session: &Session, place: Option<(PathBuf, Lock)>) {
    let workdir = place.as_ref().map(|(workdir, _)| workdir.clone());
    if let Some(turn) = TURNS.lock().get_mut(&session.id) {
        turn.in_worktree = place;
        turn.scanned.take_if(|scanned| Some(&*scanned) != workdir.as_ref());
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
    let Some(setup) = TURNS.lock().get(&id).map(|turn| turn.setup.clone()) else { return Ok(()) };
    let finished = Session::with(Setup::current().unwrap_or(setup), caller).and_then(|session| {
        let worktree = session.worktree();
        let mut notes = activity::finish_all(&session, worktree.as_ref().ok().and_then(Option::as_ref));
        match &worktree {
            Ok(worktree) => notes.extend(worktree.iter().flat_map(|worktree| finish_in(&session, worktree))),
            Err(error) => {
                notes.push(format!("The last turn got no checkpoint, and its commits are not published yet: {error}"))
            }
        }
        session.leave_notes(&notes);
        worktree.map(drop)
    });
    TURNS.lock().remove(&id);
    finished.inspect_err(|error| tracing::error!(session = id, %error, "the turn was not finished"))
}

/// What is due whenever a session stops working in a worktree. Returns notes for the agent.
pub(super) fn finish_in(session: &Session, worktree: &Worktree) -> Vec<String> {
    in_place(session, worktree, |locked| {
        // A subagent's changes are a part of its parent's turn.
        let goes_on = session.is_subagent() && is_running(&session.root);
        if !goes_on && has_scanned(session, locked) && of_family(session, |turn| turn.has_written) == Some(true) {
            scan_and_tell(session, locked);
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
            locked.attempt("end an interrupted change", Locked::recover);
            work(&mut locked);
            locked.notes
        }
        Ok(_) => Vec::new(),
        Err(error) => {
            tracing::warn!(worktree = worktree.name, %error, "not locked");
            vec![format!("Could not look after {}: {error}", worktree.workdir.display())]
        }
    }
}

/// Ends a running turn, then applies `end_of_session` to every worktree that the session used in this process.
pub fn end_session(caller: &Caller) -> Result<()> {
    let ended = end_turn(caller);
    let session = Session::of(caller).inspect_err(|error| tracing::error!(%error, "end_of_session was not applied"))?;
    let visited = VISITED.lock().remove(&session.id).unwrap_or_default();
    for workdir in visited {
        let notes = Worktree::at(&workdir).and_then(|worktree| apply_end_of_session(&session, &worktree));
        session.leave_notes(&notes.unwrap_or_else(|error| {
            tracing::error!(session = session.id, %error, "end_of_session failed");
            vec![format!("Could not apply end_of_session to {}: {error}", workdir.display())]
        }));
    }
    ended
}

fn apply_end_of_session(session: &Session, worktree: &Worktree) -> Result<Vec<String>> {
    match session.setup.config.worktree.end_of_session {
        EndOfSession::Push => Ok(in_place(session, worktree, |locked| {
            let step = format!("push {} of `{}` after the last turn", locked.current_branch(), locked.project_id);
            locked.attempt(&step, Locked::push);
        })),
        EndOfSession::Cleanup if super::loss(session, worktree).is_none() => {
            cleanup::put_away(&session.setup, worktree)
        }
        _ => Ok(Vec::new()),
    }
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
