//! Works out how to take changes to files back without touching what was changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::Repository;

use git::transaction::Transaction;
use sys::os::{self, Stat};
use sys::{At, Result, files, paths};

use super::contents::Contents;
use super::coverage::is_in_repository;
use super::scan::Change;
use super::snapshot::{NotKept, Snapshot, Version, fingerprint, split};

/// Why a file was left as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LeftAlone {
    /// The same lines were changed since. Holds what the file would have gone back to.
    ChangedSince(Option<Version>),
    /// It belongs to a commit that stays.
    Committed,
    NotKept(NotKept),
}

pub(super) struct Reverter<'a> {
    root: PathBuf,
    snapshot: &'a Snapshot,
    contents: &'a Contents,
    repositories: Vec<Repository>,
    /// What was on disk at the first look, which the transaction checks again.
    seen: BTreeMap<BString, Option<(Stat, Version)>>,
    planned: BTreeMap<BString, Change>,
    pub left_alone: BTreeMap<BString, LeftAlone>,
}

impl<'a> Reverter<'a> {
    pub fn new(workdir: &Path, snapshot: &'a Snapshot, contents: &'a Contents) -> Self {
        let (seen, planned, left_alone) = Default::default();
        Self {
            root: paths::resolve(workdir),
            snapshot,
            contents,
            repositories: contents.repositories(),
            seen,
            planned,
            left_alone,
        }
    }

    pub fn read(&self, version: Version) -> Option<Vec<u8>> {
        self.contents.read(&self.repositories, version)
    }

    fn full(&self, path: &[u8]) -> PathBuf {
        self.root.join(paths::from_bytes(path))
    }

    /// What is on disk, kept so that redo can bring it back. Below a link there is nothing of the worktree's.
    fn on_disk(&mut self, path: &[u8]) -> Result<Option<Version>> {
        if !self.seen.contains_key(path.as_bstr()) {
            let (full, known) = (self.full(path), self.snapshot.file(path));
            let version = |stat: &Stat| match (Version::new(stat.mode, &[]), known) {
                (kind, _) if !kind.is_file() && !kind.is_link() => Ok(kind),
                (_, Some(file)) if file.fingerprint == fingerprint(stat) => Ok(file.version),
                (_, Some(file))
                    if file.version.why_unread().is_some_and(|why| file.version == Version::unread(stat, why)) =>
                {
                    Ok(file.version)
                }
                _ => self.contents.take_in(&full, stat, |version| known.is_some_and(|file| file.version == version)),
            };
            let seen = match Stat::of(&full).map(|stat| stat.filter(|_| paths::resolve_parent(&full) == full)) {
                Ok(stat) => stat.map(|stat| version(&stat).map(|version| (stat, version))).transpose()?,
                Err(_) => Some((Stat::default(), Version::unread(&Stat::default(), NotKept::Unreadable))),
            };
            self.seen.insert(path.into(), seen);
        }
        Ok(self.seen[path.as_bstr()].map(|(_, version)| version))
    }

    fn why_not_kept(&self, version: Option<Version>) -> Option<NotKept> {
        let version = version.filter(|version| !version.is_folder())?;
        version.why_unread().or_else(|| self.read(version).is_none().then_some(NotKept::Lost))
    }

    fn present(&mut self, path: &[u8]) -> Result<Option<Version>> {
        match self.planned.get(path.as_bstr()) {
            Some(change) => Ok(change.after),
            None => self.on_disk(path),
        }
    }

    /// Plans to take one checkpoint's changes back, on top of those planned so far. The paths in `stay` are left.
    pub fn take_back(&mut self, changes: &[Change], stay: &BTreeSet<BString>) -> Result<()> {
        for Change { path, before, after } in changes.iter().rev() {
            let now = self.present(path)?;
            if now == *before || self.left_alone.contains_key(path) && now != *after {
                continue;
            }
            let is_special = now
                .is_some_and(|now| !now.is_file() && !now.is_link() && !now.is_folder() && now.why_unread().is_none());
            let not_kept = self.why_not_kept(now.filter(|_| !is_special)).or_else(|| self.why_not_kept(*before));
            if let Some(reason) =
                stay.contains(path).then_some(LeftAlone::Committed).or(not_kept.map(LeftAlone::NotKept))
            {
                self.left_alone.insert(path.clone(), reason);
                continue;
            }
            let wanted = match (now, *before, *after) {
                _ if now == *after => Ok(*before),
                // A folder is only a place for files, which are judged one by one.
                (Some(now), before, after)
                    if now.is_folder() && before.iter().chain(&after).all(|other| other.is_folder()) =>
                {
                    continue;
                }
                (Some(now), Some(before), Some(after)) if !is_in_repository(path) => {
                    self.merge(now, before, after)?.map(Some).ok_or(LeftAlone::ChangedSince(Some(before)))
                }
                _ => Err(LeftAlone::ChangedSince(*before)),
            };
            match wanted {
                Ok(wanted) => {
                    self.planned
                        .entry(path.clone())
                        .or_insert(Change { path: path.clone(), before: now, after: None })
                        .after = wanted
                }
                Err(reason) => _ = self.left_alone.insert(path.clone(), reason),
            }
        }
        Ok(())
    }

    /// `now` without the change from `before` to `after`, if the two touch different lines.
    fn merge(&self, now: Version, before: Version, after: Version) -> Result<Option<Version>> {
        if ![now, before, after].iter().all(|version| version.is_file()) {
            return Ok(None);
        }
        let mode = if now.mode == after.mode { before.mode } else { now.mode };
        if now.id == after.id || before.id == after.id {
            return Ok(Some(Version { mode, id: if now.id == after.id { before.id } else { now.id } }));
        }
        let [Some(ancestor), Some(ours), Some(theirs)] = [after, now, before].map(|version| self.read(version)) else {
            return Ok(None);
        };
        git::merge_text(&ancestor, &ours, &theirs).map(|merged| self.contents.keep(mode, &merged)).transpose()
    }

    /// The changes to make, less those for which something else is in the way.
    pub fn plan(&mut self) -> Result<Vec<Change>> {
        self.keep_repositories_whole();
        // Children first, since a folder can go only if all in it does.
        for path in self.planned.keys().rev().cloned().collect::<Vec<_>>() {
            let Change { before, after, .. } = self.planned[&path];
            if !before.is_some_and(Version::is_folder) || after.is_some_and(Version::is_folder) {
                continue;
            }
            let goes = |entry: std::fs::DirEntry| {
                let inner = super::snapshot::join(&path, &paths::to_bytes(entry.file_name().as_ref()));
                self.planned.get(&inner).is_some_and(|change| change.after.is_none())
            };
            if !files::list(&self.full(&path)).is_ok_and(|entries| entries.into_iter().all(goes)) {
                self.planned.remove(&path);
                self.left_alone.extend(after.map(|_| (path, LeftAlone::ChangedSince(after))));
            }
        }
        for path in self.planned.keys().cloned().collect::<Vec<_>>() {
            let after = self.planned[&path].after;
            let (mut parent, mut is_blocked) = (split(&path).0, false);
            while after.is_some() && !parent.is_empty() && !is_blocked {
                is_blocked = self.present(parent)?.is_some_and(|found| !found.is_folder());
                parent = split(parent).0;
            }
            if is_blocked {
                self.planned.remove(&path);
                self.left_alone.insert(path, LeftAlone::ChangedSince(after));
            }
        }
        Ok(self.planned.values().filter(|change| change.before != change.after).cloned().collect())
    }

    /// Half of a `.git` folder is of no use, so one that cannot be taken back whole stays whole.
    fn keep_repositories_whole(&mut self) {
        let repository_of = |path: &BString| Some(BString::from(&path[..path.find("/.git/")? + "/.git".len()]));
        let staying: BTreeMap<_, _> =
            self.left_alone.iter().filter_map(|(path, reason)| Some((repository_of(path)?, *reason))).collect();
        self.planned.retain(|path, _| !staying.contains_key(&repository_of(path).unwrap_or_else(|| path.clone())));
        self.left_alone.retain(|path, _| repository_of(path).is_none());
        for (path, reason) in staying {
            self.left_alone.insert(
                path,
                if let LeftAlone::ChangedSince(_) = reason { LeftAlone::ChangedSince(None) } else { reason },
            );
        }
    }

    /// Adds the changes that `plan` gave to the transaction.
    pub fn stage(&self, changes: &[Change], transaction: &mut Transaction) -> Result<()> {
        let is_folder = |version: Option<Version>| version.is_some_and(Version::is_folder);
        let file_at = |change: &Change| self.seen[&change.path].map(|(stat, _)| stat).filter(|stat| !stat.is_folder());
        // A read-only folder takes no entries, so folders are opened first and get their modes last.
        let folders: BTreeSet<_> =
            changes.iter().flat_map(|change| [split(&change.path).0, change.path.as_bstr()]).collect();
        let mut modes = BTreeMap::new();
        for (path, full) in folders.into_iter().map(|path| (path, self.full(path))) {
            if let Some(found) =
                Stat::of(&full).at(&full)?.filter(|found| found.is_folder() && paths::resolve(&full) == full)
            {
                transaction.set_mode(&full, Some(found.mode), found.mode | 0o700);
                modes.insert(path, (Some(found.mode | 0o700), found.mode));
            }
        }
        for change in changes.iter().rev() {
            if is_folder(change.before) && !is_folder(change.after) {
                transaction.remove_folder(&self.full(&change.path))?;
                modes.remove(change.path.as_bstr());
            } else if file_at(change).is_some() && change.after.is_none_or(Version::is_folder) {
                transaction.replace(&self.full(&change.path), file_at(change), None)?;
            }
        }
        for (change, after) in changes.iter().filter_map(|change| Some((change, change.after?))) {
            if after.is_folder() {
                transaction.make_folder(&self.full(&change.path));
                modes.entry(change.path.as_bstr()).or_insert((None, 0)).1 = after.mode;
            } else {
                let draft = transaction.work_folder().join("file");
                self.write(&draft, after).map_err(|error| error.during(&change.path))?;
                transaction.replace(&self.full(&change.path), file_at(change), Some(&draft))?;
            }
        }
        modes.into_iter().rev().for_each(|(path, (old, new))| transaction.set_mode(&self.full(path), old, new));
        Ok(())
    }

    fn write(&self, path: &Path, version: Version) -> Result<()> {
        let bytes = self
            .read(version)
            .ok_or_else(|| std::io::Error::other("its earlier content is no longer kept"))
            .at(path)?;
        if version.is_link() {
            return os::symlink(&paths::from_bytes(&bytes), path).at(path);
        }
        files::replace(path, bytes, 0o600)?;
        os::set_mode(path, version.mode & 0o7777).at(path)
    }
}
