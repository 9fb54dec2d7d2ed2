//! Locks between processes. The kernel drops them when their holder dies, so none is ever stale.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::os::Stat;
use crate::{At, Error, ErrorKind, Result, files};

#[derive(Clone, Copy)]
pub enum Mode {
    Shared,
    Exclusive,
}

pub struct Lock {
    file: File,
    path: PathBuf,
}

impl Lock {
    pub fn attempt(path: &Path, mode: Mode) -> Result<Option<Self>> {
        loop {
            let open = || File::options().write(true).create(true).truncate(false).open(path);
            let file = files::in_parent(path, open).at(path)?;
            let outcome = match mode {
                Mode::Shared => file.try_lock_shared(),
                Mode::Exclusive => file.try_lock(),
            };
            match outcome {
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).at(path),
                Ok(()) => {}
            }
            // The previous holder may have discarded the file between our open and our lock.
            let inode = Stat::from(&file.metadata().at(path)?).inode;
            if path.metadata().is_ok_and(|named| Stat::from(&named).inode == inode) {
                return Ok(Some(Self { file, path: path.into() }));
            }
        }
    }

    /// `what` is the thing being waited for, as the error should name it.
    pub fn wait(path: &Path, mode: Mode, patience: Duration, what: &str) -> Result<Self> {
        let started = Instant::now();
        loop {
            if let Some(lock) = Self::attempt(path, mode)? {
                return Ok(lock);
            }
            if started.elapsed() > patience {
                return Err(Error::new(ErrorKind::Busy, format!("another process is busy with {what}"))
                    .hint("Try again shortly"));
            }
            pause(started);
        }
    }

    /// Whether anyone holds the lock. Creates nothing.
    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| {
            let held = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            _ = file.unlock();
            held
        })
    }

    /// Removes the file of an exclusive lock whose subject is gone.
    pub fn discard(self) {
        _ = fs::remove_file(&self.path);
    }
}

impl Drop for Lock {
    // Closing is not enough while a child that another thread forked still shares the descriptor.
    fn drop(&mut self) {
        _ = self.file.unlock();
    }
}

/// Sleeps between two polls: briefly at first, so that a short wait overshoots by little.
pub fn pause(waiting_since: Instant) {
    std::thread::sleep((waiting_since.elapsed() / 16).clamp(Duration::from_micros(50), Duration::from_millis(20)));
}
