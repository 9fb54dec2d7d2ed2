//! The bytes behind versions: copies of our own, and git's blobs, which `objects` keeps from being pruned.

use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use git2::{ObjectFormat, Repository};
use parking_lot::Mutex;

use git::tree;
use sys::os::Stat;
use sys::{At, Result, files, paths};

use super::objects;
use super::snapshot::{NotKept, Version};
use crate::model::worktree::Worktree;

/// A larger file is noticed when it changes, but not kept.
pub(crate) const LARGEST_FILE: u64 = 32 << 20;
/// For one scan. Each file counts as at least a disk block.
pub(crate) const MOST_AT_ONCE: u64 = 512 << 20;
const BLOCK: u64 = 4096;

pub(crate) struct Contents {
    folder: PathBuf,
    /// Each git directory, with the folder that keeps its objects.
    git_dirs: Vec<(PathBuf, PathBuf)>,
    format: std::sync::OnceLock<ObjectFormat>,
    written: AtomicU64,
    unsynced: Mutex<Vec<PathBuf>>,
}

impl Contents {
    pub fn of(worktree: &Worktree) -> Self {
        let with_kept = |(git_dir, _): (PathBuf, _)| (git_dir.clone(), objects::folder(worktree, &git_dir));
        let git_dirs = worktree.repositories().into_iter().map(with_kept).collect();
        // The length of a recorded commit id tells it without opening the repository.
        let format = worktree.record.base_commit.map(|id| id.object_format().into());
        let (folder, (written, unsynced)) = (worktree.checkpoints().join("contents"), Default::default());
        Self { folder, git_dirs, format: format.unwrap_or_default(), written, unsynced }
    }

    pub fn format(&self) -> ObjectFormat {
        *self.format.get_or_init(|| self.repositories().first().map_or(ObjectFormat::Sha1, Repository::object_format))
    }

    /// They also see the objects that git has pruned.
    pub fn repositories(&self) -> Vec<Repository> {
        let open = |(git_dir, kept): &(PathBuf, PathBuf)| {
            let repository = git::open_git_dir(git_dir).ok()?;
            if kept.exists() {
                repository.odb().ok()?.add_disk_alternate(&kept.to_string_lossy()).ok()?;
            }
            Some(repository)
        };
        self.git_dirs.iter().filter_map(open).collect()
    }

    pub fn bytes_written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    fn file(&self, version: Version) -> PathBuf {
        self.folder.join(name(version))
    }

    /// The version of a file or link. No file is ever in memory whole.
    pub fn look_at(&self, path: &Path, stat: &Stat) -> Version {
        if stat.size > LARGEST_FILE {
            return Version::unread(stat, NotKept::TooLarge);
        }
        self.pass_through(path, stat, &mut |_| true).unwrap_or_else(|_| Version::unread(stat, NotKept::Unreadable))
    }

    /// The same, keeping a copy unless `is_safe` says that none is needed.
    pub fn take_in(&self, path: &Path, stat: &Stat, is_safe: impl Fn(Version) -> bool) -> Result<Version> {
        let version = self.look_at(path, stat);
        if version.why_unread().is_some() || is_safe(version) {
            return Ok(version);
        }
        if self.has_copy(version) {
            self.sync_copy(version);
            return Ok(version);
        }
        if !self.has_room() {
            return Ok(Version::unread(stat, NotKept::NoRoom));
        }
        // The file may have changed since that look, so the copy is named by what it really holds.
        let (mut draft, mut written) = (files::draft_of(&self.file(version), b"", 0o600)?, Ok(()));
        let copied = self.pass_through(path, stat, &mut |chunk| {
            written = draft.write_all(chunk);
            written.is_ok()
        });
        written.at(&self.folder)?;
        let Ok(version) = copied else { return Ok(Version::unread(stat, NotKept::Unreadable)) };
        draft.persist(self.file(version)).map_err(|failure| failure.error).at(&self.folder)?;
        self.note_copy(version, stat.size);
        Ok(version)
    }

    pub fn has_room(&self) -> bool {
        self.bytes_written() < MOST_AT_ONCE
    }

    /// Hashes as many bytes as `stat` says, which is also right for a log that has grown since.
    fn pass_through(&self, path: &Path, stat: &Stat, take: &mut dyn FnMut(&[u8]) -> bool) -> io::Result<Version> {
        if Version::new(stat.mode, &[]).is_link() {
            let target = paths::to_bytes(&path.read_link()?).into_owned();
            take(&target);
            return Ok(self.version_of(stat.mode, &target));
        }
        let id = tree::digest(self.format(), |hasher| {
            write!(hasher, "blob {}\0", stat.size)?;
            let (mut file, mut left) = (std::fs::File::open(path)?, stat.size as usize);
            let mut buffer = vec![0; left.min(256 << 10)];
            while left > 0 {
                let length = left.min(buffer.len());
                file.read_exact(&mut buffer[..length])?;
                hasher.write_all(&buffer[..length])?;
                left -= if take(&buffer[..length]) { length } else { left };
            }
            Ok(())
        })?;
        Ok(Version::new(stat.mode, id.as_bytes()))
    }

    pub fn version_of(&self, mode: u32, bytes: &[u8]) -> Version {
        let feed = |hasher: &mut dyn io::Write| {
            write!(hasher, "blob {}\0", bytes.len()).and_then(|()| hasher.write_all(bytes))
        };
        Version::new(mode, tree::digest(self.format(), feed).as_ref().map_or(&[], |id| id.as_bytes()))
    }

    pub fn keep(&self, mode: u32, bytes: &[u8]) -> Result<Version> {
        let version = self.version_of(mode, bytes);
        if !self.has_copy(version) {
            files::replace(&self.file(version), bytes, 0o600)?;
            self.note_copy(version, bytes.len() as u64);
        }
        Ok(version)
    }

    fn note_copy(&self, version: Version, size: u64) {
        self.written.fetch_add(size.max(BLOCK), Ordering::Relaxed);
        self.sync_copy(version);
    }

    /// One that was made at a call's end is not synced until something refers to it.
    pub fn sync_copy(&self, version: Version) {
        self.sync_later(self.file(version));
    }

    pub fn sync_later(&self, file: PathBuf) {
        self.unsynced.lock().push(file);
    }

    /// Comes before anything that refers to the new copies is stored.
    pub fn sync(&self) -> Result<()> {
        files::sync_all(&std::mem::take(&mut *self.unsynced.lock()))
    }

    pub fn has_copy(&self, version: Version) -> bool {
        self.file(version).exists()
    }

    pub fn is_in(&self, repositories: &[Repository], version: Version) -> bool {
        let has = |repository: &Repository, id| {
            repository.odb().is_ok_and(|odb| odb.exists_ext(id, git2::OdbLookupFlags::NO_REFRESH))
        };
        version.blob(self.format()).is_some_and(|id| repositories.iter().any(|repository| has(repository, id)))
    }

    /// Damaged bytes count as missing.
    pub fn read(&self, repositories: &[Repository], version: Version) -> Option<Vec<u8>> {
        let (is_sound, id) =
            (|bytes: &Vec<u8>| self.version_of(version.mode, bytes) == version, version.blob(self.format())?);
        let blobs =
            repositories.iter().filter_map(|repository| Some(repository.find_blob(id).ok()?.content().to_vec()));
        std::fs::read(self.file(version)).into_iter().chain(blobs).find(is_sound)
    }

    /// Deletes every other copy. Returns the size of what is left.
    pub fn retain(&self, wanted: &[Version]) -> Result<u64> {
        let wanted: HashSet<_> = wanted.iter().copied().map(name).collect();
        let mut total = 0;
        for entry in files::list(&self.folder)? {
            if entry.file_name().to_str().is_some_and(|name| wanted.contains(name)) {
                total += entry.metadata().at(&entry.path())?.len().max(BLOCK);
            } else {
                files::remove(&entry.path())?;
            }
        }
        Ok(total)
    }
}

fn name(version: Version) -> String {
    version.id[..20].iter().fold(String::with_capacity(40), |mut name, byte| {
        _ = write!(name, "{byte:02x}");
        name
    })
}
