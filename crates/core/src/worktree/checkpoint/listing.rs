//! Looks at one folder. While nothing in it has changed, that costs a `stat` for each file and no listing.

use std::path::Path;

use bstr::BString;

use sys::os::Stat;
use sys::{files, paths};

use super::snapshot::fingerprint;

pub(crate) struct FolderListing {
    pub stat: Stat,
    /// Sorted.
    pub entries: Vec<(BString, Stat)>,
}

/// `None` if it is no folder, or cannot be read.
pub(crate) fn list(folder: &Path) -> Option<FolderListing> {
    let stat = Stat::from(&folder.symlink_metadata().ok().filter(|found| found.is_dir())?);
    let mut entries: Vec<(BString, Stat)> = Vec::new();
    for entry in std::fs::read_dir(folder).ok()? {
        let entry = entry.ok()?;
        // An entry that cannot be looked at must not pass for deleted.
        if let Some(found) = files::optional(entry.metadata()).ok()? {
            entries.push((paths::to_bytes(entry.file_name().as_ref()).into_owned().into(), Stat::from(&found)));
        }
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Some(FolderListing { stat, entries })
}

/// Compares the fingerprints of a folder and of its files. It asks by name within the open folder,
/// which saves the kernel a walk down the whole path.
#[cfg(unix)]
pub(crate) fn is_unchanged<'a>(path: &Path, known: u64, mut files: impl Iterator<Item = (&'a [u8], u64)>) -> bool {
    use rustix::fs::{AtFlags, Mode, OFlags};

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    let print = |found: rustix::fs::Stat| {
        fingerprint(&Stat {
            changed: (found.st_ctime as i64, found.st_ctime_nsec as u32),
            modified: (found.st_mtime as i64, found.st_mtime_nsec as u32),
            inode: found.st_ino as u64,
            size: found.st_size as u64,
            ..Stat::default()
        })
    };
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let Ok(folder) = rustix::fs::open(path, flags, Mode::empty()) else { return false };
    rustix::fs::fstat(&folder).map(print) == Ok(known)
        && files
            .all(|(name, known)| rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).map(print) == Ok(known))
}

#[cfg(not(unix))]
pub(crate) fn is_unchanged<'a>(path: &Path, known: u64, mut files: impl Iterator<Item = (&'a [u8], u64)>) -> bool {
    let print = |path: &Path| path.symlink_metadata().ok().map(|found| fingerprint(&Stat::from(&found)));
    print(path) == Some(known) && files.all(|(name, known)| print(&path.join(paths::from_bytes(name))) == Some(known))
}
