//! Finds what has changed in a worktree since a snapshot, and makes the next one.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use bstr::BString;
use serde::{Deserialize, Serialize};

use git::tree;
use sys::os::Stat;
use sys::stamp::is_too_fresh;
use sys::{Error, ErrorKind, Result, parallel, paths};

use super::contents::Contents;
use super::coverage::{Cover, Coverage};
use super::listing::{self, FolderListing};
use super::snapshot::{File, FolderState, NotKept, Snapshot, Version, fingerprint, join, split};
use crate::model::context::Context;
use crate::model::worktree::Worktree;

/// With more changed files than this it pays to ask git whether it has their bytes already.
const MANY_FILES: usize = 100;
/// About this many files make a share of work that is worth a thread.
const FILES_PER_BATCH: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub path: BString,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Change {
    /// Whether it concerns no file, only a folder.
    pub fn is_folder(&self) -> bool {
        self.before.iter().chain(&self.after).all(|version| version.is_folder())
    }
}

pub(crate) struct Scan {
    pub snapshot: Snapshot,
    /// Each with the time at which it happened, as far as the file system tells.
    pub changes: Vec<(Change, SystemTime)>,
    /// What is gone without having been covered, with its folder's time.
    pub vanished: Vec<(BString, NotKept, SystemTime)>,
    /// Whether a version was not copied because git has its blob.
    pub rests_on_git: bool,
    /// Whether the snapshot differs from the one given, if only in fingerprints.
    pub is_news: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Copies {
    Keep,
    None,
}

/// Which folders a pass lists although nothing in them has changed.
#[derive(Clone, Copy, PartialEq)]
enum Recheck {
    Nothing,
    /// An ignored file may have been added by force.
    Ignored,
    /// The ignore rules have changed.
    Everything,
}

struct Scanner<'a> {
    root: &'a Path,
    coverage: Coverage<'a>,
    now: SystemTime,
    earlier: Option<&'a Snapshot>,
    ignored_inodes: OnceCell<HashSet<u64>>,
    scan: Scan,
    /// Files to read: the path, its `stat`, what it was, and whether a difference counts as a change.
    unread: Vec<(BString, Stat, Option<Version>, bool)>,
}

/// With no `earlier` snapshot there are no changes, only a first one.
pub(crate) fn scan(
    context: &Context,
    worktree: &Worktree,
    earlier: Option<&Snapshot>,
    contents: &Contents,
    copies: Copies,
) -> Result<Scan> {
    if !worktree.workdir.is_dir() {
        return Err(Error::new(ErrorKind::State, format!("{} is gone", worktree.workdir.display()))
            .hint("Call switch_project to get it back"));
    }
    let coverage = Coverage::new(context, worktree);
    let (exclude_files, indexes) = coverage.rules();
    let mut snapshot = earlier.map_or_else(|| coverage.seed(), |earlier| Ok(earlier.clone()))?;
    let recheck = match earlier {
        Some(earlier) if earlier.exclude_files != exclude_files => Recheck::Everything,
        Some(earlier) if earlier.indexes != indexes => Recheck::Ignored,
        _ => Recheck::Nothing,
    };
    (snapshot.exclude_files, snapshot.indexes, snapshot.taken) = (exclude_files, indexes, Some(SystemTime::now()));
    let scan = Scan { snapshot, changes: Vec::new(), vanished: Vec::new(), rests_on_git: false, is_news: false };
    let mut scanner = Scanner {
        root: &worktree.workdir,
        coverage,
        now: SystemTime::now(),
        earlier,
        ignored_inodes: OnceCell::new(),
        scan,
        unread: Vec::new(),
    };
    scanner.pass(recheck, contents, copies)?;
    if earlier.is_none() {
        scanner.scan.changes.clear();
    } else if scanner.scan.changes.iter().any(|(change, _)| split(&change.path).1 == b".gitignore") {
        scanner.pass(Recheck::Everything, contents, copies)?;
    }
    scanner.scan.changes = merged(scanner.scan.changes);
    let Snapshot { folders, left_out, .. } = &mut scanner.scan.snapshot;
    left_out.retain(|path, _| {
        let (parent, name) = split(path);
        folders.get(parent).is_some_and(|folder| folder.ignored.iter().any(|ignored| ignored == name))
    });
    Ok(scanner.scan)
}

/// One change for each path, in order. A file that became a folder was noted twice.
fn merged(mut changes: Vec<(Change, SystemTime)>) -> Vec<(Change, SystemTime)> {
    changes.sort_by(|a, b| a.0.path.cmp(&b.0.path));
    changes.dedup_by(|(later, _), (first, _)| {
        let is_same = later.path == first.path;
        if is_same {
            first.after = later.after;
        }
        is_same
    });
    changes.retain(|(change, _)| change.before != change.after);
    changes
}

impl Scanner<'_> {
    fn pass(&mut self, recheck: Recheck, contents: &Contents, copies: Copies) -> Result<()> {
        let known: Vec<_> = self.scan.snapshot.folders.iter().collect();
        let files: usize = known.iter().map(|(_, folder)| folder.files.len() + 2).sum();
        let root = self.root;
        let look = |(): &mut (), (path, folder): &(&BString, &Arc<FolderState>)| {
            let full = root.join(paths::from_bytes(path));
            let is_due = recheck == Recheck::Everything || recheck == Recheck::Ignored && !folder.ignored.is_empty();
            let files = folder.files.iter().map(|file| (file.name.as_slice(), file.fingerprint));
            let is_due = is_due || !listing::is_unchanged(&full, folder.fingerprint, files);
            let listing = is_due.then(|| listing::list(&full)).flatten();
            Ok(listing.map(|listing| ((*path).clone(), listing)))
        };
        let listings = parallel::map(&known, (known.len() * FILES_PER_BATCH / files.max(1)).max(1), || Ok(()), look)?;
        for (path, listing) in listings.into_iter().flatten() {
            // Parents come first, so this folder was already dropped if its parent is gone.
            if self.scan.snapshot.folders.contains_key(&path) {
                let mut pending = vec![(path, listing, true)];
                while let Some((path, listing, counts)) = pending.pop() {
                    pending.extend(self.compare(path, listing, recheck, counts)?);
                }
            }
        }
        self.read_files(contents, copies)
    }

    /// Brings one folder up to date, and returns the new folders in it. What was merely ignored until
    /// now does not count as a change: undo would delete it.
    fn compare(
        &mut self,
        path: BString,
        listing: FolderListing,
        recheck: Recheck,
        counts: bool,
    ) -> Result<Vec<(BString, FolderListing, bool)>> {
        self.scan.is_news = true;
        let old = self.scan.snapshot.folders.remove(&path);
        let (time, mode) = (listing.stat.changed_at(), listing.stat.mode);
        let before = old.as_ref().map(|old| Version::new(old.mode, &[]));
        let old = old.unwrap_or_default();
        let mut new = FolderState { fingerprint: self.fingerprint(&listing.stat), mode, ..FolderState::default() };

        let remains = |name: &BString, is_folder| {
            let found = listing.entries.binary_search_by(|(found, _)| found.cmp(name)).ok();
            found
                .map(|index| Version::new(listing.entries[index].1.mode, &[]))
                .is_some_and(|now| if is_folder { now.is_folder() } else { now.is_file() || now.is_link() })
        };
        for file in old.files.iter().filter(|file| !remains(&file.name, false)) {
            self.note(join(&path, &file.name), Some(file.version), None, time);
        }
        for name in old.folders.iter().filter(|name| !remains(name, true)) {
            self.drop_folder(join(&path, name), Some(time));
        }
        for name in old.ignored.iter().filter(|name| !remains(name, true) && !remains(name, false)) {
            self.note_vanished(join(&path, name), time);
        }
        if counts && !path.is_empty() {
            self.note(path.clone(), before, Some(Version::new(mode, &[])), time);
        }

        let mut found_folders = Vec::new();
        for (name, stat) in listing.entries.into_iter().filter(|(name, _)| !path.is_empty() || name != ".git") {
            let kind = Version::new(stat.mode, &[]);
            let known_file = old.position(&name).map(|index| &old.files[index]).filter(|_| !kind.is_folder());
            if let Some(file) =
                known_file.filter(|file| file.fingerprint == fingerprint(&stat) && recheck != Recheck::Everything)
            {
                new.files.push(File { version: Version { mode: stat.mode, ..file.version }, ..file.clone() });
                continue;
            }
            let inner = join(&path, &name);
            let is_known = known_file.is_some() || kind.is_folder() && old.folders.binary_search(&name).is_ok();
            let was_ignored = old.ignored.binary_search(&name).is_ok();
            // The first format had no `.git` in it.
            let is_unseen_git = name == ".git" && self.earlier.is_some_and(|earlier| earlier.repositories.is_empty());
            let counts =
                counts && !was_ignored && (is_known || !is_unseen_git && !self.was_ignored_elsewhere(&inner, &stat));
            let is_covered = match (is_known, was_ignored) {
                _ if !kind.is_folder() && !kind.is_file() && !kind.is_link() => continue,
                (true, _) if recheck != Recheck::Everything => true,
                (_, true) if !self.may_be_covered_now(&inner, kind, recheck)? => false,
                _ => self.covers(&inner, kind)?,
            };
            let is_new_folder = is_covered && kind.is_folder() && !is_known;
            let listing = is_new_folder.then(|| listing::list(&self.root.join(paths::from_bytes(&inner)))).flatten();
            let is_unreadable = is_new_folder && listing.is_none();
            if is_unreadable {
                // This folder's fingerprint will not change when the unreadable one becomes readable.
                new.fingerprint = 0;
                self.scan.snapshot.left_out.insert(inner.clone(), NotKept::Unreadable);
            }
            if !is_covered || is_unreadable {
                self.drop_folder(inner, None);
                new.ignored.push(name);
                new.ignored_inodes.push(stat.inode);
            } else if kind.is_folder() {
                new.folders.push(name);
                found_folders.extend(listing.map(|listing| (inner, listing, counts)));
            } else {
                let blank = || File { name, fingerprint: 0, version: kind, before_users_change: None };
                new.files.push(known_file.cloned().unwrap_or_else(blank));
                if known_file.is_none_or(|file| file.fingerprint != fingerprint(&stat)) {
                    self.unread.push((inner, stat, known_file.map(|file| file.version), counts));
                }
            }
        }
        self.scan.snapshot.folders.insert(path, Arc::new(new));
        Ok(found_folders)
    }

    fn may_be_covered_now(&mut self, path: &BString, kind: Version, recheck: Recheck) -> Result<bool> {
        Ok(match recheck {
            _ if self.scan.snapshot.left_out.get(path) == Some(&NotKept::Unreadable) => true,
            Recheck::Nothing => false,
            Recheck::Ignored => self.coverage.is_tracked(path, kind.is_folder())?,
            Recheck::Everything => true,
        })
    }

    fn covers(&mut self, path: &BString, kind: Version) -> Result<bool> {
        let cover = self.coverage.cover(path, kind.is_folder())?;
        if cover == Cover::Not(NotKept::TooManyFiles) {
            self.scan.snapshot.left_out.insert(path.clone(), NotKept::TooManyFiles);
        } else {
            self.scan.snapshot.left_out.remove(path);
        }
        Ok(cover == Cover::Covered)
    }

    fn note_vanished(&mut self, path: BString, time: SystemTime) {
        if !self.coverage.is_hidden(&path) {
            let reason = self.scan.snapshot.left_out.get(&path).copied().unwrap_or(NotKept::BuildOutput);
            self.scan.vanished.push((path, reason, time));
        }
    }

    /// As after `mv node_modules old`. A new file may get a deleted one's inode, but not its time of birth.
    fn was_ignored_elsewhere(&self, path: &[u8], stat: &Stat) -> bool {
        let born = || self.root.join(paths::from_bytes(path)).symlink_metadata().and_then(|found| found.created()).ok();
        self.earlier.is_some_and(|earlier| {
            let inodes = self.ignored_inodes.get_or_init(|| {
                earlier.folders.values().flat_map(|folder| folder.ignored_inodes.iter().copied()).collect()
            });
            inodes.contains(&stat.inode) && born().is_some_and(|born| Some(born) < earlier.taken)
        })
    }

    /// With no time of deletion, the folder has only stopped being covered.
    fn drop_folder(&mut self, path: BString, deleted: Option<SystemTime>) {
        let mut pending = vec![path];
        while let Some(path) = pending.pop() {
            let Some(folder) = self.scan.snapshot.folders.remove(&path) else { continue };
            pending.extend(folder.folders.iter().map(|name| join(&path, name)));
            if let Some(time) = deleted {
                folder.files.iter().for_each(|file| self.note(join(&path, &file.name), Some(file.version), None, time));
                folder.ignored.iter().for_each(|name| self.note_vanished(join(&path, name), time));
                self.note(path, Some(Version::new(folder.mode, &[])), None, time);
            }
        }
    }

    fn read_files(&mut self, contents: &Contents, copies: Copies) -> Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        let asks_git = unread.len() > MANY_FILES && copies == Copies::Keep;
        self.scan.rests_on_git |= asks_git;
        if copies == Copies::Keep {
            // If there is not room for all, small files get it first, and dependencies that nobody ignored last.
            let mut is_output = |path: &[u8]| tree::parents(path).any(|folder| self.coverage.is_build_folder(folder));
            unread.sort_by_cached_key(|(path, stat, ..)| (asks_git && is_output(path), stat.size));
        }
        let (root, open) = (self.root, || Ok(if asks_git { contents.repositories() } else { Vec::new() }));
        let versions = parallel::map(&unread, 32, open, |repositories, (path, stat, before, _)| {
            let full = root.join(paths::from_bytes(path));
            match (copies, before) {
                (Copies::None, Some(_)) => Ok(contents.look_at(&full, stat)),
                (_, None) if copies == Copies::None || !contents.has_room() => {
                    Ok(Version::unread(stat, NotKept::NoRoom))
                }
                _ => contents.take_in(&full, stat, |version| {
                    before.is_some_and(|before| before.id == version.id) || contents.is_in(repositories, version)
                }),
            }
        })?;
        for ((path, stat, before, counts), version) in unread.into_iter().zip(versions) {
            let fingerprint = self.fingerprint(&stat);
            if let Some(file) = self.scan.snapshot.file_mut(&path) {
                (file.version, file.fingerprint) = (version, fingerprint);
            }
            if counts {
                self.note(path, before, Some(version), stat.changed_at());
            }
        }
        Ok(())
    }

    fn fingerprint(&self, stat: &Stat) -> u64 {
        if is_too_fresh(stat, self.now) || stat.changed_at() > self.now && stat.changed_at() <= SystemTime::now() {
            0
        } else {
            fingerprint(stat)
        }
    }

    fn note(&mut self, path: BString, before: Option<Version>, after: Option<Version>, time: SystemTime) {
        if before != after {
            self.scan.changes.push((Change { path, before, after }, time));
        }
    }
}
