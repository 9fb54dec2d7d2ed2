//! The file that says an agent has been changing a worktree since the last scan. Its time of
//! modification is the turn's last sign of life, which after a kill tells its changes from later ones.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::system::files;
use crate::worktree::Worktree;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Turn {
    /// When it began, in nanoseconds, which also identifies it.
    pub began: u64,
    /// The first words of the user's message.
    pub request: String,
    pub head: Option<String>,
}

pub(crate) fn file(worktree: &Worktree) -> PathBuf {
    super::folder(worktree).join("turn")
}

pub(crate) fn is_set(worktree: &Worktree) -> bool {
    file(worktree).exists()
}

pub(crate) fn set(worktree: &Worktree, began: SystemTime, request: &str) -> Result<()> {
    let began = began.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    files::write_json(&file(worktree), &Turn { began, request: request.into(), head: worktree.head() })
}

/// Says that whatever changes before `time` is the turn's doing.
pub(crate) fn vouch_until(marker: &Path, time: SystemTime) -> bool {
    std::fs::File::options().write(true).open(marker).and_then(|file| file.set_modified(time)).is_ok()
}

pub(super) fn read(worktree: &Worktree) -> Option<(Turn, SystemTime)> {
    let file = file(worktree);
    let last_sign = file.metadata().ok()?.modified().ok()?;
    Some((files::read_json(&file).ok().flatten().unwrap_or_default(), last_sign))
}

pub(super) fn remove(worktree: &Worktree) -> Result<()> {
    files::remove(&file(worktree))
}
