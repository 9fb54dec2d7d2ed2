//! The log of when an agent's calls, its background jobs and the plugin's own actions were changing files.
//!
//! Every process appends JSON lines to it, so nobody needs a lock, and a kill tears only the last line.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use sys::os::{self, Stat};
use sys::{At, Result, files};

use crate::model::worktree::Worktree;

const FILE: &str = "calls.jsonl";
/// A running call is logged as lasting this much longer, in case its process is killed.
const AHEAD: Duration = Duration::from_millis(450);
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(150);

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
    /// A file tool's files, with their links resolved. Any other call may change anything.
    pub files: Option<Vec<String>>,
    /// The mode and blob id that the files which it plainly names had at its end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<(String, u32, String)>,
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
    /// A call's id, and its new end.
    Until(u64, Time),
    Left(u64, Vec<(String, u32, String)>),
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

    /// Gives the call its id and start. It has to be kept alive until it is ended.
    pub fn begin(&self, call: &mut LoggedCall) -> Result<()> {
        let clock = SystemTime::now();
        call.id = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), clock);
        (call.start, call.end) = (self.now().floor, time_of(clock + AHEAD));
        self.append([Line::Call(call.clone())])
    }

    pub fn keep_alive(&self, call: &LoggedCall) -> Result<()> {
        self.append([Line::Until(call.id, time_of(SystemTime::now() + AHEAD))])
    }

    pub fn end(&self, call: &mut LoggedCall) -> Result<()> {
        call.end = self.now().ceiling;
        let left = (!call.left.is_empty()).then(|| Line::Left(call.id, call.left.clone()));
        self.append([Line::Until(call.id, call.end)].into_iter().chain(left))
    }

    pub fn add_job(&self, start: Time, files: &[PathBuf]) -> Result<()> {
        self.append([Line::Job(start, files.iter().map(|file| file.display().to_string()).collect())])
    }

    /// What changes during `work` is neither a turn's nor the user's.
    pub fn during_action<T>(&self, session: Option<&str>, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut call = LoggedCall { session: session.map(Into::into), ..LoggedCall::default() };
        self.begin(&mut call)?;
        let outcome = work();
        // If the end is not logged, some changes count as the user's, which only costs the agent a read.
        _ = self.end(&mut call).inspect_err(|error| tracing::warn!(%error, "an action's end was not logged"));
        outcome
    }
}
