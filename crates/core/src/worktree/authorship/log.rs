//! The log of when an agent's calls, its background jobs and the plugin's own actions were changing files.
//!
//! Every process appends JSON lines to it, so no writer waits for another, and a kill tears only the last line.
//! Each running call shares a lock. While nobody holds that, a call with no end in the log is known to be over.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use sys::lock::{Lock, Mode};
use sys::os::{self, Stat};
use sys::{At, Result, files};

use crate::model::worktree::Worktree;

const FILE: &str = "calls.jsonl";
/// A call with no end yet counts as lasting this long after its last sign of life.
const AHEAD: Duration = Duration::from_millis(450);
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(150);
/// A reader holds the lock of running calls only for the instant in which it tests it.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// Nanoseconds since 1970.
pub(crate) type Time = u64;

pub(crate) fn time_of(time: SystemTime) -> Time {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as Time
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TurnLabel {
    /// It also identifies the turn.
    pub began: Time,
    /// The first words of the user's message.
    pub request: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LoggedCall {
    pub id: u64,
    /// The root session; `None` for a person's action at a terminal.
    pub session: Option<String>,
    /// `None` for an action of the plugin's, which is in no checkpoint.
    pub turn: Option<TurnLabel>,
    pub start: Time,
    pub end: Time,
    /// When it was last known to be running. `None` once `end` is certain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_sign: Option<Time>,
    /// A file tool's files, with their links resolved. Any other call may change anything.
    pub files: Option<Vec<String>>,
    /// The mode and blob id that the files which it plainly names had at its end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<(String, u32, String)>,
    /// Where a command left each HEAD that it moved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heads: Vec<Head>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The git directory, below the worktree's own.
    pub repository: String,
    /// As `refs::value` gives it.
    pub value: String,
    pub commit: Option<String>,
}

impl LoggedCall {
    pub(super) fn seen_running(&mut self, time: Time) {
        (self.last_sign, self.end) = (Some(time), time + AHEAD.as_nanos() as Time);
    }
}

/// Two file times that enclose an instant.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Now {
    /// No file that changes from now on has an earlier time.
    pub floor: Time,
    /// Every file that has changed so far has an earlier time.
    pub ceiling: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Line {
    Call(LoggedCall),
    /// A call's id, and a time at which it was still running.
    Alive(u64, Time),
    /// A call's id, and its end.
    Until(u64, Time),
    Left(u64, Vec<(String, u32, String)>),
    Heads(u64, Vec<Head>),
    /// From that time on, a background job may write to these files.
    Job(Time, Vec<String>),
    /// No job was running any more.
    JobsOver(Time),
    /// The checkpoints have taken in all changes before this.
    Scanned(Now),
}

/// A worktree has one. So has a session, for its time in no worktree.
#[derive(Clone)]
pub(crate) struct Log {
    file: PathBuf,
    pub(super) workdir: Option<PathBuf>,
}

impl Log {
    pub fn of(worktree: &Worktree) -> Self {
        Self { workdir: Some(worktree.workdir.clone()), ..Self::in_folder(&worktree.checkpoints()) }
    }

    pub fn in_folder(folder: &Path) -> Self {
        Self { file: folder.join(FILE), workdir: None }
    }

    pub(super) fn lines(&self) -> Result<Vec<Line>> {
        let bytes = files::read(&self.file)?.unwrap_or_default();
        Ok(bytes.lines().filter(|line| !line.is_empty()).filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    fn text(&self, lines: impl IntoIterator<Item = Line>) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for line in lines {
            // It also ends a line that a kill tore.
            text.push(b'\n');
            serde_json::to_writer(&mut text, &line).map_err(std::io::Error::other).at(&self.file)?;
        }
        Ok(text)
    }

    pub(super) fn append(&self, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        files::append(&self.file, &self.text(lines)?)
    }

    pub(super) fn rewrite(&self, lines: impl IntoIterator<Item = Line>) -> Result<()> {
        files::replace(&self.file, self.text(lines)?, 0o600)
    }

    /// File times lag the clock by up to a tick. Since Linux 6.13, changing a file just after looking at it
    /// gives an exact time, and moves all later ones up to that.
    pub fn now(&self) -> Now {
        let ticks = || {
            let file =
                files::in_parent(&self.file, || os::with_mode(0o600).create(true).append(true).open(&self.file))?;
            let tick = || {
                file.set_modified(SystemTime::now())?;
                file.metadata().map(|found| time_of(Stat::from(&found).changed_at()))
            };
            std::io::Result::Ok((tick()?, tick()?))
        };
        let (ticks, clock) = (ticks(), time_of(SystemTime::now()));
        match ticks {
            Ok((first, second)) if second > first => Now { floor: second, ceiling: second },
            Ok((_, coarse)) => Now { floor: coarse, ceiling: clock },
            Err(_) => Now { floor: clock, ceiling: clock },
        }
    }

    fn lock_file(&self) -> PathBuf {
        self.file.with_extension("lock")
    }

    pub(super) fn has_running_calls(&self) -> bool {
        Lock::is_held(&self.lock_file())
    }

    /// Gives the call its id and start. It has to be kept alive, and the lock held, until it is ended.
    pub fn begin(&self, call: &mut LoggedCall) -> Result<Lock> {
        call.id = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), SystemTime::now());
        call.start = self.now().floor;
        call.seen_running(time_of(SystemTime::now()));
        let running = Lock::wait(&self.lock_file(), Mode::Shared, LOCK_PATIENCE, "the log of calls")?;
        self.append([Line::Call(call.clone())]).map(|()| running)
    }

    pub fn keep_alive(&self, call: &LoggedCall) -> Result<()> {
        self.append([Line::Alive(call.id, time_of(SystemTime::now()))])
    }

    pub fn end(&self, call: &mut LoggedCall) -> Result<()> {
        call.end = self.now().ceiling;
        let left = (!call.left.is_empty()).then(|| Line::Left(call.id, call.left.clone()));
        let heads = (!call.heads.is_empty()).then(|| Line::Heads(call.id, call.heads.clone()));
        // A file's time can be set even on a full disk.
        self.append([Line::Until(call.id, call.end)].into_iter().chain(left).chain(heads))
            .inspect_err(|_| files::touch(&self.lock_file()))
    }

    /// For a call that is over, though a kill or a failed write kept its end from the log.
    pub(super) fn end_of_cut_off(&self, call: &LoggedCall, last_sign: Time) -> Time {
        let touched = self.lock_file().metadata().and_then(|found| found.modified()).ok().map(time_of);
        // A command outlives its host. Any other call dies with it, so what comes later may be the user's.
        let is_command = call.files.is_none() && call.turn.is_some();
        let at_most = if is_command { call.end.min(time_of(SystemTime::now())) } else { last_sign };
        touched.filter(|time| (last_sign + 1..call.end).contains(time)).unwrap_or(at_most)
    }

    pub fn add_job(&self, start: Time, files: &[PathBuf]) -> Result<()> {
        self.append([Line::Job(start, files.iter().map(|file| file.display().to_string()).collect())])
    }

    /// What changes during `work` is neither a turn's nor the user's.
    pub fn during_action<T>(&self, session: Option<&str>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut call = LoggedCall { session: session.map(Into::into), ..LoggedCall::default() };
        let _running = self.begin(&mut call)?;
        let outcome = work();
        // If the end is not logged, some changes count as the user's, which only costs the agent a read.
        _ = self.end(&mut call).inspect_err(|error| tracing::warn!(%error, "an action's end was not logged"));
        outcome
    }
}
