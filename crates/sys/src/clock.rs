//! The time by which things grow old and expire.
//!
//! Whatever orders events against a file's own times asks the system, as the kernel does when it stamps them.

use std::path::Path;
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// How far it is ahead of the system's, so that a test need not wait.
    pub ahead: Duration,
}

impl Clock {
    pub fn unix_time(self) -> u64 {
        self.since(SystemTime::UNIX_EPOCH).as_secs()
    }

    pub fn since(self, time: SystemTime) -> Duration {
        (SystemTime::now() + self.ahead).duration_since(time).unwrap_or_default()
    }

    /// The time since a file was last modified.
    pub fn age(self, path: &Path) -> Option<Duration> {
        Some(self.since(path.symlink_metadata().ok()?.modified().ok()?))
    }
}
