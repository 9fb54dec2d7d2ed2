//! A commit's files as a flat list, in the order of git's index.

use std::collections::{BTreeMap, BTreeSet};

use bstr::{BStr, BString, ByteSlice};
use git2::{Diff, DiffOptions, ObjectFormat, Oid, Repository, Tree};
use serde::{Deserialize, Serialize};
use sha1::Digest;

use sys::{Error, Result};

pub const FILE: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const LINK: u32 = 0o120000;
pub const GITLINK: u32 = 0o160000;
pub const FOLDER: u32 = 0o040000;

/// git's own `core.maxTreeDepth` on Windows; a path this deep is longer than Linux allows.
const MOST_DEPTH: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "StoredEntry", try_from = "StoredEntry")]
pub struct Entry {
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

pub struct Folder {
    pub path: BString,
    pub id: Oid,
    /// How many entries lie anywhere below it, and how many folders directly in it.
    pub entries: usize,
    pub folders: usize,
}

#[derive(Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The root first, and each folder before those inside it.
    pub folders: Vec<Folder>,
}

/// Refuses names that would lead out of a checkout or into its `.git`, as git does.
pub fn list(repository: &Repository, commit: Oid) -> Result<Listing> {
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

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit_str("/").next().unwrap_or(path)
}

/// The repository's hash of whatever `feed` writes.
pub fn digest(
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
pub fn blob_id(format: ObjectFormat, path: &std::path::Path, file: &std::fs::Metadata) -> std::io::Result<Oid> {
    digest(format, |hasher| {
        if file.is_symlink() {
            let target = path.read_link()?;
            let target = sys::paths::to_bytes(&target);
            write!(hasher, "blob {}\0", target.len())?;
            return hasher.write_all(&target);
        }
        write!(hasher, "blob {}\0", file.len())?;
        std::io::copy(&mut std::fs::File::open(path)?, hasher).map(drop)
    })
}

/// The paths at which two trees differ, other than as two folders. libgit2's own diff reads both trees whole.
pub fn changed_paths(repository: &Repository, from: Oid, to: Oid) -> Result<BTreeSet<BString>> {
    let (mut changed, mut pending) = (BTreeSet::new(), vec![(BString::from(""), from, to)]);
    while let Some((folder, from, to)) = pending.pop() {
        if from == to {
            continue;
        }
        let (from, to) = (repository.find_tree(from)?, repository.find_tree(to)?);
        let path_of = |name: &[u8]| BString::from([&folder, name].concat());
        for old in &from {
            match to.get_name_bytes(old.name_bytes()) {
                Some(new) if (old.id(), old.filemode()) == (new.id(), new.filemode()) => {}
                Some(new) if [&old, &new].iter().all(|entry| entry.filemode() as u32 == FOLDER) => {
                    pending.push((path_of(&[old.name_bytes(), b"/"].concat()), old.id(), new.id()));
                }
                _ => _ = changed.insert(path_of(old.name_bytes())),
            }
        }
        changed.extend(
            to.iter()
                .filter(|new| from.get_name_bytes(new.name_bytes()).is_none())
                .map(|new| path_of(new.name_bytes())),
        );
    }
    Ok(changed)
}

/// A file, link or submodule at which two trees differ.
pub struct Difference {
    pub path: BString,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

pub fn differences(repository: &Repository, from: Oid, to: Oid) -> Result<Vec<Difference>> {
    let (from, to) = (repository.find_tree(from)?, repository.find_tree(to)?);
    let mut by_path = BTreeMap::<BString, [Option<Entry>; 2]>::new();
    // A file that becomes a link comes as two deltas.
    for delta in diff(repository, &from, &to, &mut DiffOptions::new())?.deltas() {
        for (side, file) in [delta.old_file(), delta.new_file()].iter().enumerate().filter(|(_, file)| file.exists()) {
            let path = BString::from(file.path_bytes().unwrap_or_default());
            let entry = Entry { path: path.clone(), id: file.id(), mode: file.mode().into() };
            by_path.entry(path).or_default()[side] = Some(entry);
        }
    }
    Ok(by_path.into_iter().map(|(path, [old, new])| Difference { path, old, new }).collect())
}

/// The folders that lead to a path, outermost first.
pub fn parents(path: &[u8]) -> impl DoubleEndedIterator<Item = &BStr> {
    (0..path.len()).filter(|end| path[*end] == b'/').map(|end| path[..end].as_bstr())
}

/// Whether `path` is one of `others`, lies in one, or holds one.
pub fn meets(path: &[u8], others: &BTreeSet<BString>) -> bool {
    let inside = BString::from([path, b"/"].concat());
    parents(path).chain([path.as_bstr()]).any(|outer| others.contains(outer))
        || others.range::<BString, _>(&inside..).next().is_some_and(|next| next.starts_with(&inside))
}

/// A diff that costs what the change does, whatever the size of the trees.
pub fn diff<'a>(repository: &'a Repository, from: &Tree, to: &Tree, options: &mut DiffOptions) -> Result<Diff<'a>> {
    let changed = changed_paths(repository, from.id(), to.id())?;
    if changed.is_empty() {
        return Ok(repository.diff_tree_to_tree(None, None, None)?);
    }
    for path in changed {
        options.pathspec(Vec::from(path))?;
    }
    Ok(repository.diff_tree_to_tree(Some(from), Some(to), Some(options.disable_pathspec_match(true)))?)
}
