//! The tool calls that are changing files at this moment, which `authorship` has to be told of.

use std::path::PathBuf;

use sys::Memory;
use sys::lock::Lock;

use crate::model::worktree::Worktree;
use crate::session::read_check::Edits;
use crate::session::read_check::unread::Unread;
use crate::session::read_check::view::Intent;
use crate::session::{Session, running_turn};
use crate::worktree::authorship::{Authors, HEARTBEAT, Log, LoggedCall};
use crate::worktree::{checkpoint, edited_output};

/// What an allowed call may change. Paths have their links resolved.
#[derive(Default)]
pub(crate) enum CallEffect {
    #[default]
    Nothing,
    Files(Vec<(PathBuf, Intent)>),
    Command(Command),
    /// An action of the plugin's, which logs its own changes.
    Action,
}

/// It may change anything.
#[derive(Default)]
pub(crate) struct Command {
    /// The files that it plainly changes.
    pub targets: Vec<PathBuf>,
    /// The plain targets of the job that it leaves running, if it does.
    pub job: Option<Vec<PathBuf>>,
    /// The changes of others that it could overwrite.
    pub unread: Vec<Unread>,
}

struct Running {
    session: String,
    /// The host's id for the call.
    id: Option<String>,
    log: Log,
    call: LoggedCall,
    /// From `Log::begin`.
    _lock: Option<Lock>,
    /// The files that it plainly changes.
    named: Vec<PathBuf>,
    /// For a command, only the targets that did not exist yet.
    effect: CallEffect,
    warnings: Vec<String>,
}

#[derive(Default)]
struct RunningCalls {
    all: Vec<Running>,
    has_heartbeat: bool,
}

/// Without an `id` nothing will say when the call is over, so it lasts until the turn's end.
pub(crate) fn begin(
    session: &Session,
    worktree: Option<&Worktree>,
    id: Option<&str>,
    mut effect: CallEffect,
    mut warnings: Vec<String>,
) {
    if matches!(effect, CallEffect::Nothing | CallEffect::Action) {
        return;
    }
    let turn = running_turn::begin_writing(session);
    if id.is_none() && turn.is_none() {
        return;
    }
    let named: Vec<_> = match &effect {
        CallEffect::Files(files) => files.iter().map(|(path, _)| path.clone()).collect(),
        CallEffect::Command(command) => command.targets.clone(),
        _ => Vec::new(),
    };
    let files =
        matches!(effect, CallEffect::Files(_)).then(|| named.iter().map(|path| path.display().to_string()).collect());
    // A new file that a command makes in a build folder is build output, not an edit.
    let edited: Vec<_> = named.iter().filter(|path| files.is_some() || path.is_file()).cloned().collect();
    let (log, mut call) = (
        session.log(worktree),
        LoggedCall { session: Some(session.root.clone()), turn, files, ..LoggedCall::default() },
    );
    let (lock, mut logged) = match log.begin(&mut call) {
        Ok(lock) => (Some(lock), worktree.map_or(Ok(()), |worktree| edited_output::note(worktree, &edited))),
        Err(error) => (None, Err(error)),
    };
    if let CallEffect::Command(Command { targets, job, .. }) = &mut effect {
        targets.retain(|target| !target.exists());
        logged = logged.and_then(|()| job.as_ref().map_or(Ok(()), |files| log.add_job(call.start, files)));
    }
    if let Err(error) = logged {
        tracing::warn!(session = session.id, %error, "a call was not logged");
        warnings.push(format!(
            "This call could not be recorded, so its changes may pass for the user's, which undo leaves: {error}."
        ));
    }

    let memory = session.context.memory.clone();
    let mut running = memory.lock::<RunningCalls>();
    if !running.has_heartbeat {
        running.has_heartbeat =
            std::thread::Builder::new().stack_size(128 << 10).spawn(move || heartbeat(&memory)).is_ok();
    }
    running.all.push(Running {
        session: session.id.clone(),
        id: id.map(Into::into),
        log,
        call,
        _lock: lock,
        named,
        effect,
        warnings,
    });
}

fn heartbeat(memory: &Memory) {
    loop {
        std::thread::sleep(HEARTBEAT);
        let mut running = memory.lock::<RunningCalls>();
        if running.all.is_empty() {
            running.has_heartbeat = false;
            return;
        }
        // A failed write can be ignored: the call's end logs the whole period, and reports its own failure.
        running.all.iter().for_each(|Running { log, call, .. }| _ = log.keep_alive(call));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallOutcome {
    Ran,
    Failed,
}

pub(crate) fn is_under_way(memory: &Memory, id: &str) -> bool {
    memory.lock::<RunningCalls>().all.iter().any(|running| running.id.as_deref() == Some(id))
}

/// Returns what the call's result has to say besides.
pub(crate) fn finish(session: &Session, worktree: Option<&Worktree>, id: &str, ending: CallOutcome) -> Vec<String> {
    let is_it = |running: &mut Running| running.session == session.id && running.id.as_deref() == Some(id);
    let running = session.context.memory.lock::<RunningCalls>().all.extract_if(.., is_it).next();
    running.map(|running| running.end(session, worktree, ending)).unwrap_or_default()
}

/// The calls of a turn that was interrupted never report their end.
pub(super) fn finish_all(session: &Session, worktree: Option<&Worktree>) -> Vec<String> {
    let all: Vec<_> = session
        .context
        .memory
        .lock::<RunningCalls>()
        .all
        .extract_if(.., |running| running.session == session.id)
        .collect();
    let notes = all.into_iter().flat_map(|running| running.end(session, worktree, CallOutcome::Failed)).collect();
    // A worktree's log is shortened by its scans.
    if worktree.is_none() {
        _ = Authors::read(session.log(None)).and_then(Authors::shorten);
    }
    notes
}

impl Running {
    fn end(mut self, session: &Session, worktree: Option<&Worktree>, ending: CallOutcome) -> Vec<String> {
        if let Some(worktree) = worktree.filter(|_| !self.named.is_empty()) {
            self.call.left = checkpoint::keep_versions(worktree, &self.named);
        }
        if let (Some(worktree), CallEffect::Command(_)) = (worktree, &self.effect) {
            self.call.heads = checkpoint::heads_moved_since(worktree, self.call.start);
            running_turn::of_family(session, |turn| turn.has_moved_head |= !self.call.heads.is_empty());
        }
        if let Err(error) = self.log.end(&mut self.call) {
            self.warnings
                .push(format!("The end of this call could not be recorded, so undo may miss some of it: {error}."));
        }
        if let CallEffect::Command(_) = self.effect {
            running_turn::count_as_watched(
                session,
                std::time::Duration::from_nanos(self.call.end.saturating_sub(self.call.start)),
            );
        }
        match (&self.effect, Edits::of(session, worktree)) {
            (CallEffect::Files(files), Some(edits)) if ending == CallOutcome::Ran => {
                files.iter().for_each(|(path, intent)| edits.changed(path, intent));
            }
            // Nothing was changed, so there is nothing to warn of.
            (CallEffect::Files(_), _) if ending == CallOutcome::Failed => self.warnings.clear(),
            (CallEffect::Command(Command { targets, unread, .. }), Some(edits)) => {
                self.warnings.extend(edits.report_wiped(unread));
                edits.after_command(&self.call, targets);
            }
            _ => {}
        }
        self.warnings
    }
}
