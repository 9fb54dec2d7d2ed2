//! A worktree's files as they were at the last look: exact bytes and modes, whatever git would make of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice};
use git2::{ObjectFormat, Oid};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use git::tree;
use sys::os::Stat;

use super::git_state::Observed;

const KIND: u32 = 0o170000;

/// Why undo cannot bring something back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NotKept {
    TooLarge,
    Unreadable,
    /// One scan had already kept all that it may.
    NoRoom,
    /// Its copy is gone or damaged.
    Lost,
    BuildOutput,
    TooManyFiles,
}

/// What is at a path: a file, a link or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Version {
    /// As `stat` gives it.
    pub mode: u32,
    /// The id that the bytes have as a git blob, padded with zeros.
    pub id: [u8; 32],
}

impl Version {
    /// Equal to no file that exists.
    pub const UNKNOWN: Self = Self { mode: 0, id: [0; 32] };

    pub fn new(mode: u32, id: &[u8]) -> Self {
        let mut padded = [0; 32];
        padded[..id.len()].copy_from_slice(id);
        Self { mode, id: padded }
    }

    /// For a file that was not read. The id holds its fingerprint, so that a change still shows, and the reason.
    pub fn unread(stat: &Stat, reason: NotKept) -> Self {
        Self::new(stat.mode, &[&fingerprint(stat).to_le_bytes()[..], &[reason as u8]].concat())
    }

    pub fn why_unread(self) -> Option<NotKept> {
        let reasons = [NotKept::TooLarge, NotKept::Unreadable, NotKept::NoRoom];
        reasons.get(usize::from(self.id[8])).copied().filter(|_| self.id[0] != 0 && self.id[9..] == [0; 23])
    }

    pub fn is_folder(self) -> bool {
        self.mode & KIND == tree::FOLDER
    }

    pub fn is_link(self) -> bool {
        self.mode & KIND == tree::LINK
    }

    pub fn is_file(self) -> bool {
        self.mode & KIND == tree::FILE & KIND
    }

    pub fn git_mode(self) -> u32 {
        match self.mode & 0o100 {
            _ if self.is_link() => tree::LINK,
            0 => tree::FILE,
            _ => tree::EXECUTABLE,
        }
    }

    pub fn blob(self, format: ObjectFormat) -> Option<Oid> {
        Oid::from_bytes(&self.id[..if format == ObjectFormat::Sha1 { 20 } else { 32 }]).ok()
    }
}

/// Changes whenever a file does. It uses only what git's index keeps too, and is never 0, which stands for "look again".
pub(crate) fn fingerprint(stat: &Stat) -> u64 {
    let parts = [
        stat.changed.0 as u32,
        stat.changed.1,
        stat.modified.0 as u32,
        stat.modified.1,
        stat.inode as u32,
        stat.size as u32,
    ];
    xxh3_64(parts.map(u32::to_le_bytes).as_flattened()) | 1
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct File {
    pub name: BString,
    pub fingerprint: u64,
    pub version: Version,
    /// Set once someone other than the holder has changed it: what it was before, if it existed.
    pub before_users_change: Option<Box<Option<Version>>>,
}

/// Each list of names is sorted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct FolderState {
    pub fingerprint: u64,
    pub mode: u32,
    pub files: Vec<File>,
    pub folders: Vec<BString>,
    /// The entries that checkpoints do not cover.
    pub ignored: Vec<BString>,
    /// Those of the ignored entries, by which one is known after a rename.
    pub ignored_inodes: Vec<u64>,
}

impl FolderState {
    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.files.binary_search_by(|file| file.name.as_bytes().cmp(name)).ok()
    }

    pub fn has(&self, name: &[u8]) -> bool {
        let is_in = |names: &Vec<BString>| names.binary_search_by(|found| found.as_bytes().cmp(name)).is_ok();
        self.position(name).is_some() || is_in(&self.folders) || is_in(&self.ignored)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    /// By path below the worktree; the top one's is empty.
    pub folders: BTreeMap<BString, Arc<FolderState>>,
    /// Fingerprints of what else decides whether a file is covered.
    pub exclude_files: u64,
    pub indexes: u64,
    pub taken: Option<std::time::SystemTime>,
    /// The session for which `before_users_change` is kept.
    pub holder: Option<String>,
    /// The folders that are not covered although they may hold work.
    pub left_out: BTreeMap<BString, NotKept>,
    /// The worktree's own, then its submodules'.
    pub repositories: Vec<Observed>,
}

pub(crate) fn split(path: &[u8]) -> (&BStr, &[u8]) {
    let slash = path.rfind_byte(b'/');
    (path[..slash.unwrap_or(0)].as_bstr(), &path[slash.map_or(0, |slash| slash + 1)..])
}

pub(crate) fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat().into() }
}

impl Snapshot {
    pub fn file(&self, path: &[u8]) -> Option<&File> {
        let (folder, name) = split(path);
        let folder = self.folders.get(folder)?;
        folder.files.get(folder.position(name)?)
    }

    /// Whether a file at that path would be in here, had it existed at the time.
    pub fn could_have(&self, path: &[u8]) -> bool {
        !tree::parents(path).chain([path.as_bstr()]).map(|inner| split(inner)).any(|(folder, name)| {
            self.folders.get(folder).is_some_and(|folder| folder.ignored.iter().any(|ignored| ignored == name))
        })
    }

    pub fn file_mut(&mut self, path: &[u8]) -> Option<&mut File> {
        let (folder, name) = split(path);
        let folder = Arc::make_mut(self.folders.get_mut(folder)?);
        folder.position(name).map(|position| &mut folder.files[position])
    }

    pub fn files(&self) -> impl Iterator<Item = (&BString, &File)> {
        self.folders.iter().flat_map(|(path, folder)| folder.files.iter().map(move |file| (path, file)))
    }
}
