//! Works out how to take changes back without touching what was changed since, and writes the result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::Repository;

use super::contents::Contents;
use super::scan::Change;
use super::snapshot::{Version, split};
use crate::Result;
use crate::error::At;
use crate::system::os::{self, Stat};
use crate::system::{files, paths};

/// Why a file was left as it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spared {
    /// The same lines were changed since. Holds what the file would have gone back to.
    ChangedSince(Option<Version>),
    TooLarge,
}

pub(super) struct Reverter<'a> {
    root: PathBuf,
    contents: &'a Contents,
    repositories: Vec<Repository>,
    planned: BTreeMap<BString, Change>,
    pub spared: BTreeMap<BString, Spared>,
}

impl<'a> Reverter<'a> {
    pub fn new(workdir: &Path, contents: &'a Contents) -> Self {
        Self {
            root: paths::resolve(workdir),
            contents,
            repositories: contents.repositories(),
            planned: BTreeMap::new(),
            spared: BTreeMap::new(),
        }
    }

    pub fn read(&self, version: Version) -> Option<Vec<u8>> {
        self.contents.read(&self.repositories, version)
    }

    /// What is on disk, kept so that redo can bring it back. Below a link there is nothing of the worktree's.
    fn on_disk(&self, path: &[u8]) -> Result<Option<Version>> {
        let full = self.root.join(paths::from_bytes(path));
        let Some(found) = full.symlink_metadata().ok().filter(|_| paths::resolve_parent(&full) == full) else {
            return Ok(None);
        };
        let stat = Stat::from(&found);
        if !found.is_file() && !found.is_symlink() {
            return Ok(Some(Version::new(stat.mode, &[])));
        }
        let (version, bytes) = self.contents.look_at(&full, &stat);
        bytes.map(|bytes| self.contents.keep(version, &bytes)).transpose()?;
        Ok(Some(version))
    }

    fn present(&self, path: &[u8]) -> Result<Option<Version>> {
        self.planned.get(path.as_bstr()).map_or_else(|| self.on_disk(path), |change| Ok(change.after))
    }

    /// Plans to take one checkpoint's changes back, on top of those planned so far.
    pub fn take_back(&mut self, changes: &[Change]) -> Result<()> {
        for Change { path, before, after } in changes {
            let now = self.present(path)?;
            if now == *before || self.spared.contains_key(path) && now != *after {
                continue;
            }
            let is_kept = |version: &Option<Version>| {
                version.is_none_or(|version| self.contents.is_kept(&self.repositories, version))
            };
            let wanted = match (now, *before, *after) {
                _ if !is_kept(&now) || !is_kept(before) => Err(Spared::TooLarge),
                _ if now == *after => Ok(*before),
                // A folder is only a place for files, which are judged one by one.
                (Some(now), before, after)
                    if now.is_folder() && before.iter().chain(&after).all(|other| other.is_folder()) =>
                {
                    continue;
                }
                (Some(now), Some(before), Some(after)) => {
                    self.merge(now, before, after)?.map(Some).ok_or(Spared::ChangedSince(Some(before)))
                }
                _ => Err(Spared::ChangedSince(*before)),
            };
            match wanted {
                Ok(wanted) => {
                    self.planned
                        .entry(path.clone())
                        .or_insert(Change { path: path.clone(), before: now, after: None })
                        .after = wanted
                }
                Err(reason) => _ = self.spared.insert(path.clone(), reason),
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
        let Some((merged, true)) = crate::git::merge_text(&ancestor, &ours, &theirs, "undo") else { return Ok(None) };
        let version = self.contents.version_of(mode, &merged);
        self.contents.keep(version, &merged).map(|()| Some(version))
    }

    /// The changes to make, less those for which something else is in the way.
    pub fn plan(&mut self) -> Result<Vec<Change>> {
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
            if !files::entries(&self.root.join(paths::from_bytes(&path))).all(goes) {
                self.planned.remove(&path);
                self.spared.extend(after.map(|_| (path, Spared::ChangedSince(after))));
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
                self.spared.insert(path, Spared::ChangedSince(after));
            }
        }
        Ok(self.planned.values().filter(|change| change.before != change.after).cloned().collect())
    }

    /// Makes each change whose path is still as it was, or half-way there, so that it can be run again after a kill.
    pub fn apply(&self, changes: &[Change]) -> Result<()> {
        let full = |change: &Change| self.root.join(paths::from_bytes(&change.path));
        let same_kind = |change: &Change| {
            change.before.zip(change.after).is_some_and(|(a, b)| a.is_folder() == b.is_folder() && !b.is_link())
        };
        for change in changes.iter().filter(|change| change.before.is_some_and(Version::is_folder)) {
            if self.on_disk(&change.path)? == change.before {
                _ = change.before.map(|folder| os::set_mode(&full(change), folder.mode & 0o7777 | 0o700));
            }
        }
        for change in changes.iter().rev().filter(|change| !same_kind(change)) {
            match (self.on_disk(&change.path)?, change.before) {
                (Some(now), Some(before)) if now.is_folder() && before.is_folder() => {
                    _ = std::fs::remove_dir(full(change))
                }
                (Some(now), Some(before)) if now == before => std::fs::remove_file(full(change)).at(&full(change))?,
                _ => {}
            }
        }
        for (change, after) in changes.iter().filter_map(|change| Some((change, change.after?))) {
            let (path, now) = (full(change), self.on_disk(&change.path)?);
            if paths::resolve_parent(&path) == path && (now.is_none() || now == change.before && same_kind(change)) {
                self.write(&path, after)?;
            }
        }
        // Last, since a read-only folder takes no entries.
        for change in changes.iter().rev() {
            if let Some(after) = change.after.filter(|after| after.is_folder())
                && self.on_disk(&change.path)?.is_some_and(Version::is_folder)
            {
                os::set_mode(&full(change), after.mode & 0o7777).at(&full(change))?;
            }
        }
        Ok(())
    }

    fn write(&self, path: &Path, version: Version) -> Result<()> {
        if version.is_folder() {
            return files::make_folder(path);
        }
        let bytes = self
            .read(version)
            .ok_or_else(|| std::io::Error::other("its earlier content is no longer kept"))
            .at(path)?;
        if version.is_link() {
            return files::in_parent(path, || os::symlink(&paths::from_bytes(&bytes), path)).at(path);
        }
        files::replace(path, bytes, version.mode & 0o777)?;
        os::set_mode(path, version.mode & 0o7777).at(path)
    }
}
