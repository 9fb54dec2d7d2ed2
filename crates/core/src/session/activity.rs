//! The tool calls that are changing files at this moment. They open a checkpoint, and tell a
//! session's own changes from someone else's.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::{Session, turn};
use crate::checkpoint::marker::{self, Deed};
use crate::edits::Edits;
use crate::edits::view::Intent;
use crate::system::files;
use crate::system::os::Stat;
use crate::worktree::Worktree;

/// A running command vouches a little ahead for its changes, in case the process is killed.
const HEARTBEAT: Duration = Duration::from_millis(200);
const VOUCHED_AHEAD: Duration = Duration::from_millis(300);

/// What an allowed call may change. Paths have their links resolved.
#[derive(Default)]
pub(crate) enum Effect {
    #[default]
    Nothing,
    Files(Vec<(PathBuf, Intent)>),
    /// Anything, these plain targets among it.
    Command(Vec<PathBuf>),
    /// Anything, by an action of the plugin's that keeps the checkpoints itself.
    Action,
}

struct Flight {
    session: String,
    root: String,
    call_id: String,
    started: SystemTime,
    /// For a command, only the targets that did not exist yet.
    effect: Effect,
    marker: Option<PathBuf>,
    warning: Option<String>,
}

#[derive(Default)]
struct Flights {
    all: Vec<Flight>,
    has_heartbeat: bool,
}

static FLIGHTS: Mutex<Flights> = Mutex::new(Flights { all: Vec::new(), has_heartbeat: false });

pub(crate) fn may_be_changing(session: &Session, path: &Path) -> bool {
    FLIGHTS.lock().all.iter().filter(|flight| flight.root == session.root).any(|flight| match &flight.effect {
        Effect::Files(files) => files.iter().any(|(file, _)| file == path),
        _ => true,
    })
}

/// Without a `call_id` nothing will say when the call is over, so all that changes until the turn's end is the turn's.
pub(crate) fn begin(
    session: &Session,
    worktree: Option<&Worktree>,
    call_id: Option<&str>,
    mut effect: Effect,
    warning: Option<String>,
) {
    if matches!(effect, Effect::Nothing) {
        return;
    }
    let recorded = worktree.filter(|_| !matches!(effect, Effect::Action));
    let marker = recorded.filter(|worktree| turn::open_checkpoint(session, worktree)).map(marker::file);
    let Some(call_id) = call_id else {
        recorded.inspect(|worktree| marker::record(worktree, &Deed::BackgroundJob));
        return;
    };
    let is_command = !matches!(effect, Effect::Files(_));
    if let Some(edits) = Edits::of(session, worktree).filter(|_| is_command) {
        edits.before_command(if let Effect::Command(targets) = &effect { targets } else { &[] });
    }
    if let Effect::Command(targets) = &mut effect {
        targets.retain(|target| !target.exists());
    }
    marker.iter().for_each(|marker| _ = marker::vouch_until(marker, SystemTime::now() + VOUCHED_AHEAD));

    let mut flights = FLIGHTS.lock();
    if is_command && marker.is_some() && !flights.has_heartbeat {
        flights.has_heartbeat = std::thread::Builder::new().stack_size(128 << 10).spawn(heartbeat).is_ok();
    }
    let (id, root) = (session.id.clone(), session.root.clone());
    flights.all.push(Flight {
        session: id,
        root,
        call_id: call_id.into(),
        started: SystemTime::now(),
        effect,
        marker,
        warning,
    });
}

fn heartbeat() {
    loop {
        std::thread::sleep(HEARTBEAT);
        let mut flights = FLIGHTS.lock();
        let markers: Vec<_> = flights.all.iter().filter_map(|flight| flight.marker.as_ref()).collect();
        if markers.is_empty() {
            flights.has_heartbeat = false;
            return;
        }
        markers.iter().for_each(|marker| _ = marker::vouch_until(marker, SystemTime::now() + VOUCHED_AHEAD));
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Ran,
    Failed,
}

pub(crate) fn is_under_way(call_id: &str) -> bool {
    FLIGHTS.lock().all.iter().any(|flight| flight.call_id == call_id)
}

/// Returns a warning that was held back for the call's result.
pub(crate) fn finish(session: &Session, worktree: Option<&Worktree>, call_id: &str, ending: Ending) -> Option<String> {
    let flight = {
        let all = &mut FLIGHTS.lock().all;
        all.remove(all.iter().position(|flight| flight.session == session.id && flight.call_id == call_id)?)
    };
    let now = file_clock(&session.family_file("clock"));
    if let Some(worktree) = worktree.filter(|_| flight.marker.is_some()) {
        let deed = match &flight.effect {
            Effect::Files(files) => {
                Deed::Edit(flight.started, now, files.iter().map(|(path, _)| path.clone()).collect())
            }
            _ => Deed::Command(flight.started, now),
        };
        marker::record(worktree, &deed);
    }
    // A second process on the session may have closed the checkpoint meanwhile.
    if let Some((marker, worktree)) = flight.marker.as_ref().zip(worktree)
        && !marker::vouch_until(marker, now)
    {
        turn::open_checkpoint(session, worktree);
    }
    let edits = Edits::of(session, worktree)?;
    match &flight.effect {
        Effect::Files(files) if ending == Ending::Ran => {
            files.iter().for_each(|(path, intent)| edits.changed(path, intent))
        }
        Effect::Files(_) | Effect::Nothing => {}
        Effect::Command(made) => edits.after_command(flight.started, now, made),
        Effect::Action => edits.after_command(flight.started, now, &[]),
    }
    flight.warning
}

/// The calls of a turn that was interrupted never report their end.
pub(super) fn finish_all(session: &Session, worktree: Option<&Worktree>) {
    let own = |flight: &&Flight| flight.session == session.id;
    let calls: Vec<_> = FLIGHTS.lock().all.iter().filter(own).map(|flight| flight.call_id.clone()).collect();
    calls.iter().for_each(|call_id| _ = finish(session, worktree, call_id, Ending::Failed));
}

/// A time after that of every file changed so far, and not after that of any changed from now on.
///
/// File times lag the clock by up to a tick. Since Linux 6.13, changing a file just after looking at it
/// gives an exact time, and moves all later ones up to that. Elsewhere the clock has to do.
fn file_clock(scratch: &Path) -> SystemTime {
    let exact = || {
        let file = files::in_parent(scratch, || {
            std::fs::File::options().write(true).create(true).truncate(false).open(scratch)
        })
        .ok()?;
        let tick = || {
            file.set_modified(SystemTime::now())
                .and_then(|()| file.metadata())
                .ok()
                .map(|found| Stat::from(&found).changed_at())
        };
        let (first, second) = (tick()?, tick()?);
        (second > first).then_some(second)
    };
    exact().unwrap_or_else(SystemTime::now)
}
