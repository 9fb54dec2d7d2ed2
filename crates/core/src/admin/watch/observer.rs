//! Looks at the watched files again and again, and notes each change with its time.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use sys::os::Stat;
use sys::stamp::is_too_fresh;
use sys::{At, Error, Result, files};

use super::Audit;
use super::files::Hashes;
use crate::session::read_check::watched;

/// A file's time can be this much behind the clock.
const TICK: Duration = Duration::from_millis(12);
const SHORTEST_REST: Duration = Duration::from_millis(50);

pub(super) type Period = RangeInclusive<SystemTime>;

pub(super) struct ObservedChange {
    pub name: String,
    /// `None` for a deletion.
    pub hash: Option<String>,
    pub content: Vec<u8>,
    /// It happened at some point in this.
    pub period: Period,
}

struct Seen {
    path: PathBuf,
    /// `None` while it is too fresh to show the next change.
    stat: Option<Stat>,
    hash: String,
}

pub(super) struct Observer<'a> {
    audit: &'a Audit,
    seen: BTreeMap<String, Seen>,
    last_look: SystemTime,
    rests_until: Instant,
    /// What the settings name and is not being watched, and why.
    pub gaps: Vec<String>,
}

impl<'a> Observer<'a> {
    pub fn new(audit: &'a Audit) -> Result<Self> {
        let (last_look, rests_until) = (SystemTime::now(), Instant::now());
        let mut observer = Self { audit, seen: BTreeMap::new(), last_look, rests_until, gaps: Vec::new() };
        (observer.seen, observer.gaps) = observer.survey()?;
        Ok(observer)
    }

    pub fn hashes(&self) -> Hashes {
        self.seen.iter().map(|(name, seen)| (name.clone(), seen.hash.clone())).collect()
    }

    pub fn content(&self, name: &str) -> Result<Vec<u8>> {
        Ok(self.seen.get(name).map(|seen| files::read(&seen.path)).transpose()?.flatten().unwrap_or_default())
    }

    /// Looking takes at most a tenth of the time, however many files there are.
    pub fn has_rested(&self) -> bool {
        Instant::now() >= self.rests_until
    }

    /// The changes since the last look that succeeded.
    pub fn look(&mut self) -> Result<Vec<ObservedChange>> {
        let (began, timer) = (SystemTime::now(), Instant::now());
        let survey = self.survey();
        self.rests_until = Instant::now() + SHORTEST_REST.max(timer.elapsed() * 10);
        let (now, mut changes) = (survey?.0, Vec::new());
        for (name, seen) in &now {
            if self.seen.get(name).is_none_or(|before| before.hash != seen.hash) {
                let (period, content) = (self.time_of(&seen.path), files::read(&seen.path)?.unwrap_or_default());
                changes.push(ObservedChange { name: name.clone(), hash: Some(seen.hash.clone()), content, period });
            }
        }
        for (name, seen) in self.seen.iter().filter(|(name, _)| !now.contains_key(*name)) {
            changes.push(ObservedChange {
                name: name.clone(),
                hash: None,
                content: Vec::new(),
                period: self.time_of(&seen.path),
            });
        }
        (self.seen, self.last_look) = (now, began);
        Ok(changes)
    }

    fn time_of(&self, path: &Path) -> Period {
        let nearest = path.ancestors().find_map(|found| Some((found, Stat::from(&found.metadata().ok()?))));
        let since_last_look = self.last_look..=SystemTime::now();
        let Some((found, stat)) = nearest else { return since_last_look };
        let latest = stat.changed_at() + if stat.changed.1 == 0 { Duration::from_secs(2) } else { TICK };
        if latest < self.last_look {
            // It came or went with a folder that was renamed.
            since_last_look
        } else if found == path {
            stat.changed_at()..=latest
        } else {
            // A deletion shows in its folder's time, which something else may have moved on since.
            self.last_look..=latest
        }
    }

    fn survey(&self) -> Result<(BTreeMap<String, Seen>, Vec<String>)> {
        let audit = self.audit;
        let found =
            watched::search(audit.settings.watched_files.iter().map(String::as_str), &audit.project, &audit.home)?;
        if found.is_cut_short {
            let (files, entries) = (watched::MOST_FILES, watched::MOST_ENTRIES);
            return Err(Error::input(format!("watched_files matches over {files} files, or searches over {entries}"))
                .hint("Make its globs narrower"));
        }
        let mut all = BTreeMap::new();
        for path in found.files {
            let name = audit.name_of(&path);
            let seen = files::optional(see(&path, self.seen.get(&name))).at(&path)?;
            all.extend(seen.map(|seen| (name, seen)));
        }
        Ok((all, found.gaps))
    }
}

fn see(path: &Path, before: Option<&Seen>) -> std::io::Result<Seen> {
    let stat = Some(Stat::from(&path.metadata()?)).filter(|stat| !is_too_fresh(stat, SystemTime::now()));
    let hash = match before.filter(|before| stat.is_some() && before.stat == stat) {
        Some(before) => before.hash.clone(),
        None => {
            let mut hasher = Sha256::new();
            std::io::copy(&mut std::fs::File::open(path)?, &mut hasher)?;
            format!("{:x}", hasher.finalize())
        }
    };
    Ok(Seen { path: path.into(), stat, hash })
}
