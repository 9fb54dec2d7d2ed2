//! The list of a worktree's checkpoints, and each one's changes.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use git2::Oid;
use serde::{Deserialize, Serialize};

use sys::{At, Error, ErrorKind, Result, files};

use super::git_state::GitChange;
use super::scan::Change;
use super::snapshot::NotKept;
use super::storage;
use crate::model::worktree::Worktree;
use crate::worktree::authorship::{TurnLabel, time_of};

const VERSION: u32 = 2;
const NAMES_SHOWN: usize = 5;
const MOST_LEFT_OUT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub number: u32,
    /// In nanoseconds.
    pub began: u64,
    pub request: String,
    pub file_count: usize,
    pub first_files: Vec<String>,
    /// What the turn changed, and undo cannot bring back.
    #[serde(default)]
    pub left_out: BTreeMap<String, NotKept>,
    /// Version 1 had this in place of `left_out`.
    #[serde(default, skip_serializing)]
    not_kept: Vec<String>,
    /// HEAD at the turn's start.
    #[serde(default, with = "git::stored_id")]
    pub head: Option<Oid>,
    /// For an undo: the checkpoints that it took back.
    pub undoes: Vec<u32>,
    pub is_undone: bool,
}

impl Checkpoint {
    pub(super) fn of_undo(number: u32, undoes: Vec<u32>) -> Self {
        Self { number, undoes, began: time_of(std::time::SystemTime::now()), ..Self::default() }
    }
}

/// In the order in which they happened. A path comes twice if the user changed it in between.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Changes {
    pub files: Vec<Change>,
    pub git: Vec<GitChange>,
    #[serde(skip)]
    pub left_out: BTreeMap<String, NotKept>,
}

impl Changes {
    /// A kill between saving the journal and the snapshot makes the next scan find the same changes again.
    fn extend(&mut self, later: Self) {
        let latest: HashMap<_, _> =
            self.files.iter().enumerate().map(|(place, change)| (change.path.clone(), place)).collect();
        for change in later.files {
            match latest.get(&change.path).map(|place| &mut self.files[*place]) {
                Some(last) if last.after == change.before || last.after == change.after => last.after = change.after,
                _ => self.files.push(change),
            }
        }
        self.files.retain(|change| change.before != change.after);
        for change in later.git {
            if self.git.iter().rfind(|known| known.name == change.name) != Some(&change) {
                self.git.push(change);
            }
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Journal {
    version: u32,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    last_number: u32,
    pub(super) bytes_since_pruning: u64,
    /// Version 1 noted here the changes of an undo or redo that it was writing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) applying: Option<u32>,
    #[serde(skip)]
    folder: PathBuf,
}

impl Journal {
    /// A damaged journal starts again, empty: checkpoints must not stop work.
    pub fn of(worktree: &Worktree) -> Result<Self> {
        let empty = Self { folder: worktree.checkpoints(), ..Self::default() };
        let mut journal: Self = files::unless_damaged(files::read_record(&empty.file(), VERSION))?.unwrap_or_default();
        for checkpoint in &mut journal.checkpoints {
            checkpoint.left_out.extend(checkpoint.not_kept.drain(..).map(|path| (path, NotKept::TooLarge)));
        }
        Ok(Self { version: VERSION, folder: empty.folder, ..journal })
    }

    pub(super) fn file(&self) -> PathBuf {
        self.folder.join("journal.json")
    }

    pub(super) fn save(&self) -> Result<()> {
        files::write_record(&self.file(), self)
    }

    pub(super) fn changes_folder(&self) -> PathBuf {
        self.folder.join("changes")
    }

    pub(super) fn changes(&self, number: u32) -> Result<Changes> {
        let changes = files::read(&self.changes_folder().join(number.to_string()))?.and_then(storage::decode);
        changes
            .ok_or_else(|| Error::new(ErrorKind::State, format!("checkpoint {number} is damaged, and cannot be used")))
    }

    /// Stores changes under a new number. The journal is still to be saved.
    pub(super) fn store(&mut self, changes: &Changes) -> Result<u32> {
        self.last_number += 1;
        self.store_as(self.last_number, changes).map(|()| self.last_number)
    }

    fn store_as(&self, number: u32, changes: &Changes) -> Result<()> {
        let file = self.changes_folder().join(number.to_string());
        files::replace_synced(&file, postcard::to_stdvec(changes).map_err(std::io::Error::other).at(&file)?, 0o600)
    }

    /// The turn of the last checkpoint, unless that has been undone or is an undo.
    pub(super) fn last_turn(&self) -> Option<TurnLabel> {
        let last = self.checkpoints.last().filter(|last| last.undoes.is_empty() && !last.is_undone)?;
        Some(TurnLabel { began: last.began, request: last.request.clone() })
    }

    /// Adds to the turn's checkpoint if that is the last one, and otherwise starts one. `head` is that before the changes.
    pub(super) fn add(&mut self, turn: TurnLabel, head: Option<Oid>, mut changes: Changes) -> Result<()> {
        let mut left_out = std::mem::take(&mut changes.left_out);
        let last = self.checkpoints.last().filter(|_| self.last_turn().as_ref() == Some(&turn));
        let earlier =
            last.map(|last| files::unless_damaged(self.changes(last.number).map(Some))).transpose()?.flatten();
        let (mut checkpoint, changes) = match earlier.and_then(|earlier| Some((self.checkpoints.pop()?, earlier))) {
            Some((checkpoint, mut earlier)) => {
                earlier.extend(changes);
                (checkpoint, earlier)
            }
            None => {
                self.last_number += 1;
                let TurnLabel { began, request } = turn;
                (Checkpoint { number: self.last_number, began, request, head, ..Checkpoint::default() }, changes)
            }
        };
        for Change { path, before, after } in &changes.files {
            left_out.extend(
                before.iter().chain(after).find_map(|version| version.why_unread()).map(|why| (path.to_string(), why)),
            );
        }
        let room = MOST_LEFT_OUT.saturating_sub(checkpoint.left_out.len());
        checkpoint.left_out.extend(left_out.into_iter().take(room));
        let names = super::names_of(&changes.files);
        checkpoint.file_count = names.len();
        checkpoint.first_files = names.into_iter().take(NAMES_SHOWN).collect();
        // A turn that has put everything back itself leaves nothing to undo.
        if !changes.files.is_empty() || !changes.git.is_empty() || !checkpoint.left_out.is_empty() {
            self.store_as(checkpoint.number, &changes)?;
            self.checkpoints.push(checkpoint);
        }
        self.save()
    }
}
