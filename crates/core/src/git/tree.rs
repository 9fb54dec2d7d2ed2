//! A commit's files as a flat list, in the order of git's index.

use bstr::{BString, ByteSlice};
use git2::{ObjectFormat, Oid, Repository};
use serde::{Deserialize, Serialize};
use sha1::Digest;

use crate::{Error, Result};

pub(crate) const FILE: u32 = 0o100644;
pub(crate) const EXECUTABLE: u32 = 0o100755;
pub(crate) const LINK: u32 = 0o120000;
pub(crate) const GITLINK: u32 = 0o160000;
pub(crate) const FOLDER: u32 = 0o040000;

/// git's own `core.maxTreeDepth` on Windows; a path this deep is longer than Linux allows.
const MOST_DEPTH: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "StoredEntry", try_from = "StoredEntry")]
pub(crate) struct Entry {
    pub path: BString,
    pub id: Oid,
    pub mode: u32,
}

type StoredEntry = (BString, Vec<u8>, u32);

impl From<Entry> for StoredEntry {
    fn from(Entry { path, id, mode }: Entry) -> Self {
        (path, id.as_bytes().into(), mode)
    }
}

impl TryFrom<StoredEntry> for Entry {
    type Error = git2::Error;

    fn try_from((path, id, mode): StoredEntry) -> std::result::Result<Self, git2::Error> {
        Ok(Self { path, id: Oid::from_bytes(&id)?, mode })
    }
}

pub(crate) struct Folder {
    pub path: BString,
    pub id: Oid,
    /// How many entries lie anywhere below it, and how many folders directly in it.
    pub entries: usize,
    pub folders: usize,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// The root first, and each folder before those inside it.
    pub folders: Vec<Folder>,
}

/// Refuses names that would lead out of a checkout or into its `.git`, as git does.
pub(crate) fn list(repository: &Repository, commit: Oid) -> Result<Listing> {
    let root = repository.find_commit(commit)?.tree()?;
    let mut listing = Listing::default();
    listing.folders.push(Folder { path: "".into(), id: root.id(), entries: 0, folders: 0 });
    // For each open folder: its tree, the next position in it, its place in `folders`, its first entry.
    let mut open = vec![(root, 0, 0, 0)];
    while let Some((tree, position, folder, first)) = open.last_mut() {
        let folder = &mut listing.folders[*folder];
        let Some(entry) = tree.get(*position) else {
            folder.entries = listing.entries.len() - *first;
            open.pop();
            continue;
        };
        *position += 1;
        let (name, id, mode) = (entry.name_bytes(), entry.id(), entry.filemode() as u32);
        let path = BString::from(if folder.path.is_empty() {
            name.to_vec()
        } else {
            [&folder.path, &b"/"[..], name].concat()
        });
        let is_unsafe =
            matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.eq_ignore_ascii_case(b".git");
        drop(entry);
        if is_unsafe || open.len() > MOST_DEPTH {
            return Err(Error::git(format!("the commit holds the path {path:?}, which git refuses to check out")));
        }
        if mode == FOLDER {
            folder.folders += 1;
            open.push((repository.find_tree(id)?, 0, listing.folders.len(), listing.entries.len()));
            listing.folders.push(Folder { path, id, entries: 0, folders: 0 });
        } else {
            listing.entries.push(Entry { path, id, mode });
        }
    }
    Ok(listing)
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").next().unwrap_or(path)
}

/// The repository's hash of whatever `feed` writes.
pub(crate) fn digest(
    format: ObjectFormat,
    feed: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>,
) -> std::io::Result<Oid> {
    let bytes = if format == ObjectFormat::Sha1 {
        let mut hasher = sha1::Sha1::new();
        feed(&mut hasher).map(|()| hasher.finalize().to_vec())
    } else {
        let mut hasher = sha2::Sha256::new();
        feed(&mut hasher).map(|()| hasher.finalize().to_vec())
    };
    Oid::from_bytes(&bytes?).map_err(std::io::Error::other)
}

/// The id that a file's exact bytes, or a link's target, have as a blob.
pub(crate) fn blob_id(format: ObjectFormat, path: &std::path::Path, file: &std::fs::Metadata) -> std::io::Result<Oid> {
    digest(format, |hasher| {
        if file.is_symlink() {
            let target = path.read_link()?;
            let target = crate::system::paths::to_bytes(&target);
            write!(hasher, "blob {}\0", target.len())?;
            return hasher.write_all(&target);
        }
        write!(hasher, "blob {}\0", file.len())?;
        std::io::copy(&mut std::fs::File::open(path)?, hasher).map(drop)
    })
}
