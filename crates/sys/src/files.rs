//! Reading, replacing and removing files so that a kill leaves each one whole or absent.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind as IoKind, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{At, Error, ErrorKind, Result, os};

pub const DAY: Duration = Duration::from_hours(24);
#[cfg(target_os = "linux")]
const MOST_SYNCED_SINGLY: usize = 200;

/// `None` for a file that does not exist.
pub fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), IoKind::NotFound | IoKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    optional(fs::read(path)).at(path)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    read(path)?.map(|bytes| parse_json(path, &bytes)).transpose()
}

fn parse_json<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::new(ErrorKind::State, format!("{} is damaged ({error})", path.display())))
}

/// Reads JSON that has a `version`. That is looked at first, since a later release's values would pass for damage.
pub fn read_record<T: DeserializeOwned>(path: &Path, known_version: u32) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        #[serde(default)]
        version: u32,
    }
    let Some(bytes) = read(path)? else { return Ok(None) };
    check_version(path, parse_json::<Versioned>(path, &bytes)?.version, known_version)?;
    parse_json(path, &bytes).map(Some)
}

/// For a record that can be made again: a damaged one counts as none. One that cannot be read is still an error.
pub fn unless_damaged<T>(record: Result<Option<T>>) -> Result<Option<T>> {
    match record {
        Err(error) if error.kind == ErrorKind::State => {
            tracing::warn!(%error, "a damaged record is made again");
            Ok(None)
        }
        other => other,
    }
}

/// Refuses a file that a later release wrote, rather than misread or overwrite it.
pub fn check_version(path: &Path, found: u32, known: u32) -> Result<()> {
    if found <= known {
        return Ok(());
    }
    let cause = format!("{} is from a newer opencode-relay-plugin", path.display());
    Err(Error::new(ErrorKind::Config, cause).hint("Upgrade the plugin"))
}

/// Whether there is an entry of that name, be it a dangling link.
pub fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// A folder's entries; none if it does not exist.
pub fn list(folder: &Path) -> Result<Vec<DirEntry>> {
    optional(fs::read_dir(folder)).at(folder)?.into_iter().flatten().collect::<io::Result<_>>().at(folder)
}

/// Those entries that can be read. Nothing may be deleted, published or allowed because one is missing here.
pub fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// Visits everything below `folder`, parents first, following no link. `visit` says whether to enter a folder.
pub fn walk(folder: &Path, mut visit: impl FnMut(&DirEntry) -> Result<bool>) -> Result<()> {
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in list(&folder)? {
            if visit(&entry)? && is_folder(&entry) {
                pending.push(entry.path());
            }
        }
    }
    Ok(())
}

/// The same, but goes on past a folder that cannot be listed. Returns those.
pub fn walk_readable(folder: &Path, mut visit: impl FnMut(&DirEntry) -> Result<bool>) -> Result<Vec<PathBuf>> {
    let (mut pending, mut unreadable) = (vec![folder.to_owned()], Vec::new());
    while let Some(folder) = pending.pop() {
        // A folder may show its names and still let nobody in.
        let is_closed = |entry: &DirEntry| optional(entry.metadata()).is_err();
        match list(&folder) {
            Ok(entries) if !entries.first().is_some_and(is_closed) => {
                for entry in entries {
                    if visit(&entry)? && is_folder(&entry) {
                        pending.push(entry.path());
                    }
                }
            }
            _ => unreadable.push(folder),
        }
    }
    Ok(unreadable)
}

/// Adds to the end of a file that only its owner may read.
pub fn append(path: &Path, content: &[u8]) -> Result<()> {
    in_parent(path, || os::with_mode(0o600).create(true).append(true).open(path)?.write_all(content)).at(path)
}

pub fn disk_use(folder: &Path) -> u64 {
    let mut total = 0;
    _ = walk_readable(folder, |entry| {
        total += entry.metadata().map_or(0, |file| os::disk_use(&file));
        Ok(true)
    });
    total
}

#[cfg(unix)]
pub fn free_space(folder: &Path) -> Option<u64> {
    let disk = folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
pub fn free_space(_: &Path) -> Option<u64> {
    None
}

pub fn touch(path: &Path) {
    _ = fs::File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).at(path)
}

/// A new folder gets mode 700; one that exists is left as it is.
pub fn make_private_folder(path: &Path) -> Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    make_folder(path)?;
    os::set_mode(path, 0o700).at(path)
}

/// Runs `create`, and once more after making the parent folder if that was missing.
pub fn in_parent<T>(path: &Path, create: impl Fn() -> io::Result<T>) -> io::Result<T> {
    match create() {
        Err(error) if error.kind() == IoKind::NotFound => {
            fs::create_dir_all(parent(path))?;
            create()
        }
        other => other,
    }
}

pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Replaces `path` in one step. A link in its place is replaced, not followed.
pub fn replace(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    draft_of(path, content.as_ref(), mode)?.persist(path).map(drop).map_err(|failure| failure.error).at(path)
}

/// The same for what records work: once this returns, it outlasts a power cut.
pub fn replace_synced(path: &Path, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    let draft = draft_of(path, content.as_ref(), mode)?;
    os::sync(draft.as_file()).at(path)?;
    draft.persist(path).map_err(|failure| failure.error).at(path)?;
    sync(parent(path))
}

/// Waits until the disk has a file's bytes, or a folder's names.
pub fn sync(path: &Path) -> Result<()> {
    os::sync_path(path).at(path)
}

/// Waits until the disk has these new files, and their names.
pub fn sync_all(files: &[PathBuf]) -> Result<()> {
    // One call for the whole file system also waits for others' writes, so it pays only for many files.
    #[cfg(target_os = "linux")]
    if let Some(folder) = files.get(MOST_SYNCED_SINGLY).map(|file| parent(file)) {
        return fs::File::open(folder).and_then(|open| Ok(rustix::fs::syncfs(open)?)).at(folder);
    }
    let folders: std::collections::BTreeSet<_> = files.iter().map(|file| parent(file)).collect();
    let is_file = |path: &&Path| path.symlink_metadata().is_ok_and(|found| found.is_file());
    files.iter().map(PathBuf::as_path).filter(is_file).chain(folders).try_for_each(|path| match os::sync_path(path) {
        // Only what its owner may read can be opened for this.
        Err(error) if error.kind() == IoKind::PermissionDenied => Ok(()),
        other => other.at(path),
    })
}

/// A file beside `path` that is to take its place.
pub fn draft_of(path: &Path, content: &[u8], mode: u32) -> Result<tempfile::NamedTempFile> {
    let create = |draft: &Path| os::with_mode(mode).write(true).create_new(true).open(draft);
    // git's own gc removes leftovers with this prefix from an object folder.
    let mut draft =
        in_parent(path, || tempfile::Builder::new().prefix("tmp_").make_in(parent(path), create)).at(path)?;
    draft.write_all(content).at(path).map(|()| draft)
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path, content, 0o666)
}

pub fn write_if_changed(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == content.as_ref()) { Ok(()) } else { write(path, content) }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, serde_json::to_vec_pretty(value).map_err(io::Error::other).at(path)?, 0o600)
}

pub fn write_record(path: &Path, value: &impl Serialize) -> Result<()> {
    replace_synced(path, serde_json::to_vec_pretty(value).map_err(io::Error::other).at(path)?, 0o600)
}

pub fn rename(from: &Path, to: &Path) -> Result<()> {
    in_parent(to, || fs::rename(from, to)).at(to)
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    let Some(file) = optional(path.symlink_metadata()).at(path)? else { return Ok(()) };
    if !file.is_dir() {
        return optional(fs::remove_file(path)).map(drop).at(path);
    }
    if fs::remove_dir_all(path).is_ok() {
        return Ok(());
    }
    // Go's module cache, for one, is made of read-only folders.
    _ = os::set_mode(path, 0o700);
    walk(path, |entry| Ok(is_folder(entry) && os::set_mode(&entry.path(), 0o700).is_ok()))?;
    optional(fs::remove_dir_all(path)).map(drop).at(path)
}
