//! The files that say when an agent has been changing a worktree since the last scan, which tells its
//! changes from the user's. The marker's time of modification is the turn's last sign of life.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::scan::Change;
use crate::Result;
use crate::system::{files, paths};
use crate::worktree::Worktree;

/// File times lag the clock by up to a tick.
pub(crate) const TICK: Duration = Duration::from_millis(12);

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// When it began, in nanoseconds, which also identifies it.
    pub began: u64,
    /// The first words of the user's message.
    pub request: String,
    pub head: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Deed {
    Command(SystemTime, SystemTime),
    /// A file tool's start and end, and its files with their links resolved.
    Edit(SystemTime, SystemTime, Vec<PathBuf>),
    /// A job was left running, which may change anything at any time.
    BackgroundJob,
}

pub(crate) fn file(worktree: &Worktree) -> PathBuf {
    super::folder(worktree).join("turn")
}

fn deeds_file(worktree: &Worktree) -> PathBuf {
    super::folder(worktree).join("deeds.jsonl")
}

pub(crate) fn is_set(worktree: &Worktree) -> bool {
    file(worktree).exists()
}

pub(crate) fn set(worktree: &Worktree, began: SystemTime, request: &str) -> Result<()> {
    let began = began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    files::write_json(&file(worktree), &Turn { began, request: request.into(), head: worktree.head() })
}

/// Says that the turn is alive until `time`.
pub(crate) fn vouch_until(marker: &Path, time: SystemTime) -> bool {
    std::fs::File::options().write(true).open(marker).and_then(|file| file.set_modified(time)).is_ok()
}

pub(crate) fn record(worktree: &Worktree, deed: &Deed) {
    let line = format!("\n{}", serde_json::to_string(deed).unwrap_or_default());
    _ = std::fs::File::options()
        .create(true)
        .append(true)
        .open(deeds_file(worktree))
        .and_then(|mut file| file.write_all(line.as_bytes()));
}

pub(super) fn remove(worktree: &Worktree) -> Result<()> {
    files::remove(&file(worktree)).and(files::remove(&deeds_file(worktree)))
}

pub(super) struct Marked {
    pub turn: Turn,
    last_sign: SystemTime,
    deeds: Vec<Deed>,
    root: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    Turn,
    User,
    /// A file tool changed it, and the user after that.
    Both,
}

impl Marked {
    pub fn read(worktree: &Worktree) -> Option<Self> {
        let last_sign = file(worktree).metadata().ok()?.modified().ok()?;
        let deeds = std::fs::read_to_string(deeds_file(worktree)).unwrap_or_default();
        let deeds = deeds.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Some(Self {
            turn: files::read_json(&file(worktree)).ok().flatten().unwrap_or_default(),
            last_sign,
            deeds,
            root: paths::resolve(&worktree.workdir),
        })
    }

    /// What changes while none of the turn's calls runs is the user's. `is_alive` is false after a kill.
    pub fn author(&self, change: &Change, time: SystemTime, is_alive: bool) -> Author {
        let path = self.root.join(paths::from_bytes(&change.path));
        let is_named = self.deeds.iter().any(|deed| matches!(deed, Deed::Edit(.., files) if files.contains(&path)));
        let spans = || {
            self.deeds.iter().filter_map(|deed| match deed {
                Deed::Command(start, end) | Deed::Edit(start, end, _) => Some(*start - TICK..*end),
                Deed::BackgroundJob => None,
            })
        };
        // A call that has not ended, or never will, is vouched for by the marker alone.
        let last_end = spans().map(|span| span.end).max().unwrap_or(SystemTime::UNIX_EPOCH);
        let is_turns = if !is_alive && time >= self.last_sign {
            false
        } else if change.is_folder() || self.deeds.iter().any(|deed| matches!(deed, Deed::BackgroundJob)) {
            true
        } else if change.after.is_none() {
            // A deletion has only its folder's time, which anything else in there also sets.
            is_named || last_end < self.last_sign || self.deeds.iter().any(|deed| matches!(deed, Deed::Command(..)))
        } else {
            // Files keep their times when their folder is renamed.
            let is_older = time < SystemTime::UNIX_EPOCH + Duration::from_nanos(self.turn.began);
            is_older || (last_end..self.last_sign).contains(&time) || spans().any(|span| span.contains(&time))
        };
        match (is_turns, is_named) {
            (true, _) => Author::Turn,
            (false, true) => Author::Both,
            (false, false) => Author::User,
        }
    }
}
