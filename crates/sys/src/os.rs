//! What differs between Unix and Windows.

use std::fs::{Metadata, OpenOptions};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The parts of a file's metadata that show whether it has changed. Times are seconds and nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stat {
    pub changed: (i64, u32),
    pub modified: (i64, u32),
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub size: u64,
}

impl Stat {
    /// Of the entry itself, be it a link. `None` if there is none.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        Ok(super::files::optional(path.symlink_metadata())?.map(|found| Self::from(&found)))
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170000 == 0o040000
    }

    pub fn changed_at(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::new(self.changed.0.max(0) as u64, self.changed.1)
    }
}

pub use imp::*;

#[cfg(unix)]
mod imp {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};

    use super::*;

    impl From<&Metadata> for Stat {
        fn from(file: &Metadata) -> Self {
            Self {
                changed: (file.ctime(), file.ctime_nsec() as u32),
                modified: (file.mtime(), file.mtime_nsec() as u32),
                device: file.dev(),
                inode: file.ino(),
                mode: file.mode(),
                user: file.uid(),
                group: file.gid(),
                size: file.len(),
            }
        }
    }

    pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        std::os::unix::fs::symlink(target, link)
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        std::fs::set_permissions(path, PermissionsExt::from_mode(mode))
    }

    /// A plain `fsync`, as git uses. On macOS the standard library also empties the drive's cache, which takes far longer.
    pub fn sync(file: &std::fs::File) -> io::Result<()> {
        match rustix::fs::fsync(file) {
            // Some file systems cannot sync a folder.
            Err(rustix::io::Errno::INVAL) => Ok(()),
            other => Ok(other?),
        }
    }

    pub fn sync_path(path: &Path) -> io::Result<()> {
        sync(&std::fs::File::open(path)?)
    }

    /// By the file's own mode and owner.
    pub fn is_writable(path: &Path) -> bool {
        let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) else { return false };
        // SAFETY: `path` is a C string that outlives the call.
        unsafe { libc::access(path.as_ptr(), libc::W_OK) == 0 }
    }

    /// Options that create a file with `mode`, less the umask.
    pub fn with_mode(mode: u32) -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(mode);
        options
    }

    /// The bytes that deleting this name would free.
    pub fn disk_use(file: &Metadata) -> u64 {
        if file.is_file() && file.nlink() > 1 { 0 } else { file.blocks() * 512 }
    }
}

#[cfg(windows)]
mod imp {
    use super::*;

    impl From<&Metadata> for Stat {
        fn from(file: &Metadata) -> Self {
            let age = file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            let modified = age.map_or((0, 0), |age| (age.as_secs() as i64, age.subsec_nanos()));
            let mode = if file.is_dir() { 0o40755 } else { 0o100644 };
            Self { changed: modified, modified, mode, size: file.len(), ..Self::default() }
        }
    }

    pub fn symlink(target: &Path, link: &Path) -> io::Result<()> {
        if link.with_file_name(target).is_dir() {
            std::os::windows::fs::symlink_dir(target, link)
        } else {
            std::os::windows::fs::symlink_file(target, link)
        }
    }

    pub fn set_mode(_: &Path, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn sync(file: &std::fs::File) -> io::Result<()> {
        file.sync_all()
    }

    /// Windows syncs only what is open for writing, which a folder or a read-only file cannot be.
    pub fn sync_path(path: &Path) -> io::Result<()> {
        if path.is_dir() || !is_writable(path) { Ok(()) } else { sync(&OpenOptions::new().write(true).open(path)?) }
    }

    pub fn is_writable(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| !file.permissions().readonly())
    }

    pub fn with_mode(_: u32) -> OpenOptions {
        OpenOptions::new()
    }

    pub fn disk_use(file: &Metadata) -> u64 {
        file.len()
    }
}
