//! The list of a worktree's checkpoints, and each one's changes.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::marker::Turn;
use super::scan::Change;
use super::snapshot::{Snapshot, Version};
use crate::error::At;
use crate::system::files;
use crate::worktree::Worktree;
use crate::{Error, ErrorKind, Result};

const VERSION: u32 = 1;
/// The oldest go in batches, as each pruning looks at every copy.
const LEAST_KEPT: usize = 50;
const MOST_KEPT: usize = 60;
const MOST_BYTES: u64 = 1 << 30;
const BYTES_BETWEEN_PRUNINGS: u64 = 128 << 20;
const NAMES_SHOWN: usize = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub number: u32,
    /// In nanoseconds.
    pub began: u64,
    pub request: String,
    pub file_count: usize,
    pub first_files: Vec<String>,
    /// Files whose bytes, before or after, were too large to keep.
    pub not_kept: Vec<String>,
    /// HEAD at the turn's start.
    pub head: Option<String>,
    /// For an undo: the checkpoints that it took back.
    pub undoes: Vec<u32>,
    pub is_undone: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    version: u32,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    last_number: u32,
    bytes_since_pruning: u64,
    /// The number under which changes are stored that are being written to the worktree.
    pub(super) applying: Option<u32>,
    #[serde(skip)]
    folder: PathBuf,
}

impl Journal {
    /// A damaged journal starts again, empty: checkpoints are a convenience, and must not stop work.
    pub fn of(worktree: &Worktree) -> Result<Self> {
        let folder = super::folder(worktree);
        let file = folder.join("journal.json");
        let journal: Self = files::read_json(&file).ok().flatten().unwrap_or_default();
        files::check_version(&file, journal.version, VERSION)?;
        Ok(Self { version: VERSION, folder, ..journal })
    }

    pub(super) fn save(&self) -> Result<()> {
        files::write_json(&self.folder.join("journal.json"), self)
    }

    fn changes_file(&self, number: u32) -> PathBuf {
        self.folder.join("changes").join(number.to_string())
    }

    pub(super) fn changes(&self, number: u32) -> Result<Vec<Change>> {
        let changes = files::read(&self.changes_file(number))?.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        changes
            .ok_or_else(|| Error::new(ErrorKind::State, format!("checkpoint {number} is damaged, and cannot be used")))
    }

    /// Stores changes under a new number. The journal is still to be saved.
    pub(super) fn store(&mut self, changes: &[Change]) -> Result<u32> {
        self.last_number += 1;
        let file = self.changes_file(self.last_number);
        files::write(&file, postcard::to_stdvec(changes).map_err(std::io::Error::other).at(&file)?)?;
        Ok(self.last_number)
    }

    pub(super) fn add_turn(&mut self, turn: Turn, changes: &[Change], contents: &Contents) -> Result<()> {
        // A kill between saving this and saving the snapshot makes the next scan find the same changes.
        if self.checkpoints.last().is_some_and(|last| {
            last.began == turn.began && self.changes(last.number).is_ok_and(|known| known == changes)
        }) {
            return Ok(());
        }
        let is_kept = |repositories: &[_], change: &Change| {
            change.after.is_none_or(|after| after == Version::UNKNOWN || contents.is_kept(repositories, after))
        };
        let mut not_kept: Vec<_> = changes.iter().filter(|change| !is_kept(&[], change)).collect();
        if !not_kept.is_empty() {
            let repositories = contents.repositories();
            not_kept.retain(|change| !is_kept(&repositories, change));
        }
        let has_files = changes.iter().any(|change| !change.is_folder());
        let named = changes.iter().filter(|change| !has_files || !change.is_folder());
        let checkpoint = Checkpoint {
            number: self.store(changes)?,
            began: turn.began,
            request: turn.request,
            file_count: named.clone().count(),
            first_files: named.take(NAMES_SHOWN).map(|change| change.path.to_string()).collect(),
            not_kept: not_kept.iter().take(NAMES_SHOWN).map(|change| change.path.to_string()).collect(),
            head: turn.head,
            ..Checkpoint::default()
        };
        self.checkpoints.push(checkpoint);
        self.save()
    }

    pub(super) fn keep_within_bounds(&mut self, snapshot: &Snapshot, contents: &Contents) -> Result<()> {
        self.bytes_since_pruning += contents.bytes_written();
        if self.checkpoints.len() <= MOST_KEPT && self.bytes_since_pruning < BYTES_BETWEEN_PRUNINGS {
            // Small amounts are not worth a write; the count of checkpoints bounds those.
            return if contents.bytes_written() > 1 << 20 { self.save() } else { Ok(()) };
        }
        let mut kept = self.checkpoints.len().min(LEAST_KEPT);
        loop {
            self.checkpoints.drain(..self.checkpoints.len() - kept);
            self.bytes_since_pruning = 0;
            self.save()?;
            let wanted: Vec<_> =
                self.checkpoints.iter().map(|checkpoint| self.changes_file(checkpoint.number)).collect();
            let unwanted = files::entries(&self.folder.join("changes"))
                .map(|entry| entry.path())
                .filter(|file| !wanted.contains(file));
            unwanted.into_iter().try_for_each(|file| files::remove(&file))?;

            let changes =
                self.checkpoints.iter().flat_map(|checkpoint| self.changes(checkpoint.number).unwrap_or_default());
            let present = snapshot
                .files()
                .flat_map(|(_, file)| [Some(file.version), file.before_users_change.as_deref().copied().flatten()]);
            let size =
                contents.retain(changes.flat_map(|change| [change.before, change.after]).chain(present).flatten())?;
            if size <= MOST_BYTES || kept <= 1 {
                return Ok(());
            }
            kept /= 2;
        }
    }
}
