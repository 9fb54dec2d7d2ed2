//! Tells cheaply whether any of some files or folders has changed.

use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use crate::os::Stat;

/// Take it before reading what it covers. The default one counts as changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    paths: Vec<PathBuf>,
    digest: Option<u64>,
}

impl Stamp {
    pub fn take(paths: Vec<PathBuf>) -> Self {
        Self { digest: digest(&paths), paths }
    }

    pub fn holds(&self) -> bool {
        self.digest.is_some() && self.digest == digest(&self.paths)
    }
}

fn digest(paths: &[PathBuf]) -> Option<u64> {
    let (mut hasher, now) = (Xxh3::new(), SystemTime::now());
    for path in paths {
        let stat = path.metadata().ok().map(|file| Stat::from(&file));
        if stat.is_some_and(|stat| is_too_fresh(&stat, now)) {
            return None;
        }
        stat.hash(&mut hasher);
    }
    Some(hasher.finish())
}

/// File times move in ticks, so a file changed within the current tick can change again unseen.
pub fn is_too_fresh(stat: &Stat, now: SystemTime) -> bool {
    let tick = if stat.changed.1 == 0 { Duration::from_secs(2) } else { Duration::from_millis(12) };
    let changed = stat.changed_at();
    changed + tick > now && changed < now + tick
}
