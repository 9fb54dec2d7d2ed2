//! The bytes behind versions: copies of our own, and for files that were never changed, git's blobs.

use std::collections::HashSet;
use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use git2::{ObjectFormat, Repository};

use super::snapshot::{Version, fingerprint};
use crate::Result;
use crate::error::At;
use crate::git::{self, tree};
use crate::system::os::Stat;
use crate::system::{files, paths};
use crate::worktree::Worktree;

/// A larger file is noticed when it changes, but not kept.
pub(crate) const LARGEST_FILE: u64 = 32 << 20;
/// For one scan. Each file counts as at least a disk block.
const MOST_AT_ONCE: u64 = 512 << 20;
const BLOCK: u64 = 4096;

pub(crate) struct Contents {
    folder: PathBuf,
    git_dirs: Vec<PathBuf>,
    format: std::sync::OnceLock<ObjectFormat>,
    written: AtomicU64,
}

impl Contents {
    pub fn of(worktree: &Worktree) -> Self {
        let git_dirs = worktree.repositories().into_iter().map(|(git_dir, _)| git_dir).collect();
        Self {
            folder: super::folder(worktree).join("contents"),
            git_dirs,
            format: Default::default(),
            written: AtomicU64::new(0),
        }
        .with_format(worktree)
    }

    /// The length of a recorded commit id tells it without opening the repository.
    fn with_format(self, worktree: &Worktree) -> Self {
        _ = worktree.record.base_commit.as_deref().and_then(git::id).map(|id| self.format.set(id.object_format()));
        self
    }

    pub fn format(&self) -> ObjectFormat {
        *self.format.get_or_init(|| self.repositories().first().map_or(ObjectFormat::Sha1, Repository::object_format))
    }

    pub fn repositories(&self) -> Vec<Repository> {
        self.git_dirs.iter().filter_map(|git_dir| git::open_git_dir(git_dir).ok()).collect()
    }

    pub fn bytes_written(&self) -> u64 {
        self.written.load(Ordering::Relaxed)
    }

    fn file(&self, version: Version) -> PathBuf {
        self.folder.join(name(version))
    }

    /// The version of a file or link, with its bytes unless it is too large or cannot be read.
    pub fn look_at(&self, path: &Path, stat: &Stat) -> (Version, Option<Vec<u8>>) {
        let unread = Version::new(stat.mode, &fingerprint(stat).to_le_bytes());
        let bytes = match stat.size {
            _ if unread.is_link() => path.read_link().ok().map(|target| paths::to_bytes(&target).into_owned()),
            0..=LARGEST_FILE => std::fs::read(path).ok(),
            _ => None,
        };
        (bytes.as_deref().map_or(unread, |bytes| self.version_of(stat.mode, bytes)), bytes)
    }

    pub fn version_of(&self, mode: u32, bytes: &[u8]) -> Version {
        let feed = |hasher: &mut dyn io::Write| {
            write!(hasher, "blob {}\0", bytes.len()).and_then(|()| hasher.write_all(bytes))
        };
        Version::new(mode, tree::digest(self.format(), feed).as_ref().map_or(&[], |id| id.as_bytes()))
    }

    /// Past the limit of one scan nothing more is kept, and undo then names the file.
    pub fn keep(&self, version: Version, bytes: &[u8]) -> Result<()> {
        let file = self.file(version);
        if file.exists() || self.bytes_written() > MOST_AT_ONCE {
            return Ok(());
        }
        self.written.fetch_add((bytes.len() as u64).max(BLOCK), Ordering::Relaxed);
        files::replace(&file, bytes, 0o600)
    }

    pub fn is_in(&self, repositories: &[Repository], version: Version) -> bool {
        let has = |repository: &Repository, id| {
            repository.odb().is_ok_and(|odb| odb.exists_ext(id, git2::OdbLookupFlags::NO_REFRESH))
        };
        version.blob(self.format()).is_some_and(|id| repositories.iter().any(|repository| has(repository, id)))
    }

    pub fn is_kept(&self, repositories: &[Repository], version: Version) -> bool {
        version.is_folder() || self.file(version).exists() || self.is_in(repositories, version)
    }

    /// A copy that a power cut spoilt counts as missing.
    pub fn read(&self, repositories: &[Repository], version: Version) -> Option<Vec<u8>> {
        let own =
            std::fs::read(self.file(version)).ok().filter(|bytes| self.version_of(version.mode, bytes) == version);
        let id = version.blob(self.format())?;
        own.or_else(|| {
            repositories.iter().find_map(|repository| Some(repository.find_blob(id).ok()?.content().to_vec()))
        })
    }

    /// Deletes every other copy. Returns the size of what is left.
    pub fn retain(&self, wanted: impl Iterator<Item = Version>) -> Result<u64> {
        let wanted: HashSet<_> = wanted.map(name).collect();
        let mut total = 0;
        for entry in files::entries(&self.folder) {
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
