//! Shows that a host is running, and lets other processes wake it.
//!
//! The sign of life is a lock, which the kernel drops when the host dies. The doorbell is a named
//! pipe on which a thread sleeps, so waiting costs nothing. Where there are no such pipes it is a
//! plain file, whose length is polled.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sys::lock::{Lock, Mode};
use sys::{At, Memory, Result, files};

use super::{Mailbox, random_id};

const POLL: Duration = Duration::from_millis(250);

pub(super) type OnRing = Arc<dyn Fn() + Send + Sync>;

/// Starts the id of each of this process's couriers.
struct ProcessId(String);

fn process_id(memory: &Memory) -> Arc<ProcessId> {
    memory.get_or_make(|| ProcessId(random_id()))
}

pub(super) fn new_courier_id(memory: &Memory) -> String {
    format!("{}{}", process_id(memory).0, random_id())
}

pub(super) fn is_in_this_process(memory: &Memory, courier: &str) -> bool {
    courier.starts_with(&process_id(memory).0)
}

pub(super) struct Presence {
    lock_file: PathBuf,
    lock: Option<Lock>,
    is_closed: Arc<AtomicBool>,
}

fn lock_file(mailbox: &Mailbox, courier: &str) -> PathBuf {
    mailbox.folder("couriers").join(courier)
}

fn bell_of(lock_file: &Path) -> PathBuf {
    lock_file.with_extension("bell")
}

impl Presence {
    pub fn begin(mailbox: &Mailbox, courier: &str, on_ring: Option<OnRing>) -> Result<Self> {
        mailbox.context.secure_state()?;
        let lock_file = lock_file(mailbox, courier);
        let lock = Some(Lock::wait(&lock_file, Mode::Exclusive, Duration::from_secs(1), "the mailbox")?);
        let presence = Self { lock_file, lock, is_closed: Arc::default() };
        if let Some(on_ring) = on_ring {
            let path = bell_of(&presence.lock_file);
            make_pipe(&path);
            let bell = File::options().read(true).write(true).create(true).truncate(false).open(&path).at(&path)?;
            let is_closed = presence.is_closed.clone();
            let thread = std::thread::Builder::new().name("relay-doorbell".into());
            thread.spawn(move || listen(bell, &is_closed, &*on_ring)).at(&path)?;
        }
        Ok(presence)
    }

    /// False once the state folder has been moved or emptied.
    pub fn stands_in(&self, mailbox: &Mailbox, courier: &str) -> bool {
        self.lock_file == lock_file(mailbox, courier) && self.lock_file.exists()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        let bell = bell_of(&self.lock_file);
        press(&bell);
        _ = std::fs::remove_file(bell);
        self.lock.take().into_iter().for_each(Lock::discard);
    }
}

fn listen(mut bell: File, is_closed: &AtomicBool, on_ring: &dyn Fn()) {
    let mut rings = [0; 4096];
    loop {
        let heard = bell.read(&mut rings);
        if is_closed.load(Ordering::SeqCst) {
            return;
        }
        match heard {
            Ok(1..) => on_ring(),
            _ => std::thread::sleep(POLL),
        }
    }
}

pub(super) fn ring(mailbox: &Mailbox, courier: &str) {
    press(&bell_of(&lock_file(mailbox, courier)));
}

/// Opened for reading too, so that a listener's death raises no SIGPIPE. A full pipe is ringing already.
fn press(bell: &Path) {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    _ = options.read(true).append(true).open(bell).and_then(|mut bell| bell.write(b"!"));
}

#[cfg(unix)]
fn make_pipe(path: &Path) {
    if let Ok(path) = std::ffi::CString::new(path.as_os_str().as_encoded_bytes()) {
        // SAFETY: the string outlives the call.
        unsafe { libc::mkfifo(path.as_ptr(), 0o600) };
    }
}

#[cfg(not(unix))]
fn make_pipe(_: &Path) {}

/// Asks for a shared lock, so that two who look at once do not take each other for the host.
pub(super) fn is_alive(mailbox: &Mailbox, courier: &str) -> bool {
    // A host that cannot be looked at counts as alive: a dead one's files are deleted, and its mail is given again.
    files::optional(File::open(lock_file(mailbox, courier)))
        .map_or(true, |file| file.is_some_and(|file| file.try_lock_shared().is_err()))
}

/// Removes the files of a host that was killed, and says whether it is dead.
pub(super) fn sweep_if_dead(mailbox: &Mailbox, courier: &str) -> bool {
    let is_dead = !is_alive(mailbox, courier);
    if is_dead {
        let lock_file = lock_file(mailbox, courier);
        _ = std::fs::remove_file(bell_of(&lock_file));
        _ = files::remove(&lock_file);
    }
    is_dead
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_plain_file_rings_where_there_are_no_pipes() {
        let bell = tempfile::NamedTempFile::new().unwrap();
        let (file, (tell, heard)) = (bell.reopen().unwrap(), mpsc::channel());
        let listener = std::thread::spawn(move || {
            let is_closed = AtomicBool::new(false);
            listen(file, &is_closed, &|| {
                is_closed.store(true, Ordering::SeqCst);
                tell.send(()).unwrap();
            });
        });
        press(bell.path());
        assert!(heard.recv_timeout(Duration::from_secs(60)).is_ok());
        listener.join().unwrap();
    }
}
