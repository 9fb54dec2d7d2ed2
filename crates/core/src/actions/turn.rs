//! What happens at the start and end of a turn, and when the host lets go of a session.
//!
//! A running turn is a lock that its process holds, so it ends by itself when that process dies.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use sys::lock::{Lock, Mode};
use sys::{Result, files, text};

use super::{activity, cleanup, prompt};
use crate::access::sandbox::launcher;
use crate::model::Progress;
use crate::model::caller::{Caller, plain_id};
use crate::model::config::EndOfSession;
use crate::model::worktree::Worktree;
use crate::session::read_check::Edits;
use crate::session::running_turn::{Turn, Turns, has_scanned, is_running, move_to, of_family, turns};
use crate::session::{Bound, Loss, Session, binding};
use crate::worktree::Locked;
use crate::worktree::authorship::{TurnLabel, time_of};
use crate::worktree::checkpoint::{self, Settled};

const REQUEST_WORDS: usize = 10;
const REQUEST_CHARS: usize = 60;
/// Marks the turn as running, and gets the session's worktree ready, up to date and scanned.
/// Called again within a turn, it does that for a worktree that the session has switched to.
pub fn begin_turn(caller: &Caller, request: &str, progress: Progress) -> Result<()> {
    let session = Session::with(caller.runtime.recent_context()?, caller)?;
    let is_new = !is_running(&session);
    if let Some(shell) = session.shell.as_ref().filter(|_| is_new) {
        launcher::refresh(&session.context, &session.directory, shell)?;
    }
    if !session.is_served() {
        return Ok(());
    }
    session.context.secure_state()?;
    let bound = session.bound();
    if is_new {
        let wait = || Lock::wait(&session.subagents_lock(), Mode::Shared, Duration::from_secs(5), "this session");
        let words: Vec<_> = request.split_whitespace().take(REQUEST_WORDS).collect();
        let request = text::one_line(&text::shortened(&words.join(" "), REQUEST_CHARS));
        let as_subagent = session.is_subagent().then(wait).transpose()?;
        let turn = Turn {
            label: TurnLabel { began: time_of(SystemTime::now()), request },
            context: session.context.clone(),
            has_looked_at_binding: bound.is_ok(),
            _as_subagent: as_subagent,
            in_worktree: None,
            scanned: None,
            watched_until: None,
            has_written: false,
            has_moved_head: false,
        };
        turns(&session).running.insert(session.id.clone(), turn);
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
        prompt::unfinished::refresh(&session)?;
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
    let (mut locked, mut binding) = (bound.worktree.lock(&session.context, progress)?, bound.binding);
    if Loss::of(session, &locked).is_some() {
        return Ok((Bound::new(session, Worktree::clone(&locked), binding), Settled::default()));
    }
    move_to(session, Some((locked.workdir.clone(), locked.mark_in_use(&session.context)?)));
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
        binding::write(&session.context, &session.root, &binding)?;
    }
    let settled = if is_running(session) && !has_scanned(session, &locked) {
        scan(session, &mut locked)
    } else {
        Settled::default()
    };
    session.leave_notes(&locked.notes);
    Ok((Bound::new(session, Worktree::clone(&locked), binding), settled))
}

/// Work goes on without checkpoints if this fails.
pub(crate) fn scan(session: &Session, locked: &mut Locked) -> Settled {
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

/// What the agent has not been told yet, such as a push that failed. Each note is given once.
pub fn take_notes(caller: &Caller) -> Result<Option<String>> {
    let session = Session::of(caller)?;
    let mut waiting: Vec<_> = files::entries(&session.own_file("notes")).map(|entry| entry.path()).collect();
    waiting.sort();
    let take = |file: &PathBuf| std::fs::read_to_string(file).ok().filter(|_| std::fs::remove_file(file).is_ok());
    let notes: Vec<_> = waiting.iter().filter_map(take).collect();
    Ok((!notes.is_empty()).then(|| format!("[opencode-relay] {}", notes.join("\n"))))
}

/// Publishes what the turn's commands have committed so far, for a host that leaves little time at the turn's end.
pub fn publish_commits(caller: &Caller) -> Result<()> {
    let session = Session::of(caller)?;
    if of_family(&session, |turn| std::mem::take(&mut turn.has_moved_head)) == Some(true)
        && let Some(worktree) = session.worktree()?
    {
        session.leave_notes(&in_place(&session, &worktree, |locked| {
            // The turn's end tries again, and tells the agent if that fails too.
            _ = locked.publish().inspect_err(|error| tracing::warn!(%error, "not published before the turn's end"));
        }));
    }
    Ok(())
}

/// Takes the turn's checkpoint, publishes its commits, and marks it as over.
pub fn end_turn(caller: &Caller) -> Result<()> {
    let id = plain_id(&caller.session_id)?;
    let Some(context) = caller.runtime.memory.lock::<Turns>().running.get(&id).map(|turn| turn.context.clone()) else {
        return Ok(());
    };
    let finished = Session::with(caller.runtime.context().unwrap_or(context), caller).and_then(|session| {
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
    caller.runtime.memory.lock::<Turns>().running.remove(&id);
    finished.inspect_err(|error| tracing::error!(session = id, %error, "the turn was not finished"))
}

/// What is due whenever a session stops working in a worktree. Returns notes for the agent.
pub(super) fn finish_in(session: &Session, worktree: &Worktree) -> Vec<String> {
    in_place(session, worktree, |locked| {
        // A subagent's changes are a part of its parent's turn.
        let goes_on = session.is_subagent() && turns(session).running.contains_key(&session.root);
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
    match worktree.lock(&session.context, &|_| {}) {
        Ok(mut locked) if locked.is_recorded() && locked.workdir.exists() && Loss::of(session, &locked).is_none() => {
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
    let visited = turns(&session).visited.remove(&session.id).unwrap_or_default();
    for workdir in visited {
        let notes =
            Worktree::at(&session.context, &workdir).and_then(|worktree| apply_end_of_session(&session, &worktree));
        session.leave_notes(&notes.unwrap_or_else(|error| {
            tracing::error!(session = session.id, %error, "end_of_session failed");
            vec![format!("Could not apply end_of_session to {}: {error}", workdir.display())]
        }));
    }
    ended
}

fn apply_end_of_session(session: &Session, worktree: &Worktree) -> Result<Vec<String>> {
    match session.context.config.worktree.end_of_session {
        EndOfSession::Push => Ok(in_place(session, worktree, |locked| {
            let step = format!("push {} of `{}` after the last turn", locked.current_branch(), locked.project_id);
            locked.attempt(&step, Locked::push);
        })),
        EndOfSession::Cleanup if Loss::of(session, worktree).is_none() => cleanup::put_away(&session.context, worktree),
        _ => Ok(Vec::new()),
    }
}

/// The host has shortened the conversation, so what was shown once has to be shown again.
pub fn session_compacted(caller: &Caller) -> Result<()> {
    prompt::nested::forget(&Session::of(caller)?)
}

/// The user has deleted the session. Its worktree stays.
pub fn forget_session(caller: &Caller) -> Result<()> {
    end_session(caller)?;
    let session = Session::of(caller)?;
    binding::remove(&session.context, &session.id)?;
    files::remove(&session.own_file(""))
}

impl Session {
    /// The binding, with the worktree brought back first if that is needed.
    pub fn ready(&self) -> Result<Option<Bound>> {
        match self.bound()? {
            Some(bound) if bound.needs_entering() => Ok(Some(enter(self, bound, true, &|_| {})?.0)),
            other => Ok(other),
        }
    }
}
