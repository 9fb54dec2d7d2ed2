//! Takes a file from another checkout, which is several times faster than unpacking its blob.
//! The bytes are hashed on their way, so nothing rests on that checkout being clean or unconverted.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use sys::paths;

use crate::tree::{self, Entry};

const CHUNK: usize = 256 << 10;
/// A checkout that is on another branch, or not in memory, is soon tried only once in this many files.
const PATIENCE: usize = 32;

pub(super) struct SourceCheckout<'a> {
    root: Option<&'a Path>,
    buffer: Vec<u8>,
    /// Files since the last hit.
    misses: usize,
}

impl<'a> SourceCheckout<'a> {
    pub fn new(root: Option<&'a Path>) -> Self {
        Self { root, buffer: Vec::new(), misses: 0 }
    }

    /// Returns whether `target`, which is empty, now holds the entry's bytes. If not, it is empty again.
    pub fn copy(&mut self, entry: &Entry, target: &mut File) -> io::Result<bool> {
        self.misses += 1;
        let Some(root) = self.root.filter(|_| self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE)) else {
            return Ok(false);
        };
        self.buffer.resize(CHUNK, 0);
        let mut written = 0;
        let copied = tree::digest(entry.id.object_format(), |hasher| {
            let source = open(&root.join(paths::from_bytes(&entry.path)))?;
            let size =
                Some(source.metadata()?).filter(|found| found.is_file()).ok_or(io::ErrorKind::InvalidInput)?.len();
            write!(hasher, "blob {size}\0")?;
            while written < size {
                let length = Some(read_from_memory(&source, &mut self.buffer, written)?).filter(|length| *length > 0);
                let chunk = &self.buffer[..length.ok_or(io::ErrorKind::UnexpectedEof)?];
                written += chunk.len() as u64;
                hasher.write_all(chunk)?;
                target.write_all(chunk)?;
            }
            Ok(())
        });
        let is_same = copied.is_ok_and(|id| id == entry.id);
        if is_same {
            self.misses = 0;
        } else if written > 0 {
            target.set_len(0).and_then(|()| target.rewind())?;
        }
        Ok(is_same)
    }
}

/// Without blocking, in case a pipe has the file's name.
#[cfg(target_os = "linux")]
fn open(path: &Path) -> io::Result<File> {
    std::os::unix::fs::OpenOptionsExt::custom_flags(File::options().read(true), libc::O_NONBLOCK | libc::O_NOFOLLOW)
        .open(path)
}

/// From a disk, one pack is read faster than many files. Not every file system can tell.
#[cfg(target_os = "linux")]
fn read_from_memory(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    use rustix::io::{Errno, ReadWriteFlags, preadv2};

    match preadv2(file, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => std::os::unix::fs::FileExt::read_at(file, buffer, offset),
        other => Ok(other?),
    }
}

#[cfg(not(target_os = "linux"))]
fn open(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn read_from_memory(_: &File, _: &mut [u8], _: u64) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
