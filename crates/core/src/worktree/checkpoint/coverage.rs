//! Which files checkpoints cover, in the worktree and its submodules: all but ignored dependencies and build output.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};

use git::ignore::Ignores;
use git::{Git, checkout, index, tree};
use sys::os::Stat;
use sys::{Result, files, paths};

use super::snapshot::{self, File, NotKept, Snapshot, Version, fingerprint};
use crate::access::policy::Policy;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::build_output;

/// An ignored folder with more entries than this is taken for a cache or a data set.
pub(crate) const MOST_IGNORED_ENTRIES: usize = 5000;
/// Changes with what is covered, so that a snapshot of an earlier release is looked through again.
const EDITION: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cover {
    Covered,
    /// By `deny_paths`. A copy of such a file could be read, and its name is not shown.
    Hidden,
    Not(NotKept),
}

/// Opens what it needs on first use: most scans find no new name to ask about.
pub(super) struct Coverage<'a> {
    context: &'a Context,
    worktree: &'a Worktree,
    repositories: Vec<Part>,
    policy: Option<(Policy<'a>, PathBuf)>,
    is_build_folder: HashMap<BString, bool>,
}

/// The worktree itself, or a submodule.
struct Part {
    git_dir: PathBuf,
    /// Its folder with a final slash; empty at the top.
    prefix: BString,
    ignores: Option<Ignores>,
    tracked: Option<Vec<BString>>,
}

impl<'a> Coverage<'a> {
    pub fn new(context: &'a Context, worktree: &'a Worktree) -> Self {
        let part = |(git_dir, folder): (PathBuf, PathBuf)| {
            let prefix = snapshot::join(&paths::to_bytes(&folder), b"");
            Part { git_dir, prefix, ignores: None, tracked: None }
        };
        let repositories =
            worktree.repositories().into_iter().filter(|(git_dir, _)| git_dir.exists()).map(part).collect();
        let hides = !context.config.guard.deny_paths.is_empty();
        let policy =
            hides.then(|| (Policy::new(context, &context.home, Some(worktree)), paths::resolve(&worktree.workdir)));
        Self { context, worktree, repositories, policy, is_build_folder: HashMap::new() }
    }

    /// Fingerprints of the exclude files, and of the indexes.
    pub fn rules(&self) -> (u64, u64) {
        let print = |file: PathBuf| file.metadata().map_or(0, |file| fingerprint(&Stat::from(&file)));
        let users = self.context.folder_from("XDG_CONFIG_HOME", ".config").join("git/ignore");
        let excludes = [self.worktree.common_dir().join("info/exclude"), users, self.context.config_file.clone()];
        let indexes = self.repositories.iter().map(|part| print(part.git_dir.join("index")));
        (excludes.into_iter().map(print).fold(EDITION, u64::wrapping_add), indexes.fold(0, u64::wrapping_add))
    }

    pub fn is_hidden(&self, path: &[u8]) -> bool {
        self.policy.as_ref().is_some_and(|(policy, root)| policy.is_denied(&root.join(paths::from_bytes(path))))
    }

    pub fn cover(&mut self, path: &[u8], is_folder: bool) -> Result<Cover> {
        let (parent, name) = snapshot::split(path);
        let is_repository = is_folder && name == b".git";
        if self.is_hidden(path) {
            return Ok(Cover::Hidden);
        }
        if !is_repository && (is_in_repository(path) || !self.is_ignored(path, is_folder)?) {
            return Ok(Cover::Covered);
        }
        let full = self.worktree.workdir.join(paths::from_bytes(path));
        let is_output = if is_folder { self.is_build_folder(path) } else { build_output::is_known_file(&full) };
        let reason = if is_output || tree::parents(path).any(|folder| self.is_build_folder(folder)) {
            NotKept::BuildOutput
        } else if is_folder
            && (is_repository || parent.is_empty() || !self.is_ignored(parent, true)?)
            && is_crowded(&full)?
        {
            NotKept::TooManyFiles
        } else {
            return Ok(Cover::Covered);
        };
        Ok(if self.is_tracked(path, is_folder)? { Cover::Covered } else { Cover::Not(reason) })
    }

    pub fn is_build_folder(&mut self, path: &[u8]) -> bool {
        if let Some(known) = self.is_build_folder.get(path.as_bstr()) {
            return *known;
        }
        let is_known = build_output::is_known(&self.worktree.workdir.join(paths::from_bytes(path)));
        *self.is_build_folder.entry(path.into()).or_insert(is_known)
    }

    fn part_of(&self, path: &[u8]) -> usize {
        self.repositories.iter().rposition(|part| path.starts_with(&part.prefix)).unwrap_or(0)
    }

    pub fn is_ignored(&mut self, path: &[u8], is_folder: bool) -> Result<bool> {
        let index = self.part_of(path);
        let Some(part) = self.repositories.get_mut(index) else { return Ok(false) };
        let ignores = match &mut part.ignores {
            Some(ignores) => ignores,
            empty => {
                let root = self.worktree.workdir.join(paths::from_bytes(&part.prefix));
                empty.insert(Ignores::of(&self.worktree.env, &git::open_git_dir(&part.git_dir)?, &root)?)
            }
        };
        Ok(ignores.is_ignored(&path[part.prefix.len()..], is_folder))
    }

    pub fn is_tracked(&mut self, path: &[u8], is_folder: bool) -> Result<bool> {
        let index = self.part_of(path);
        if self.repositories.get(index).is_some_and(|part| part.tracked.is_none()) {
            let staged = self.staged(&self.repositories[index])?;
            self.repositories[index].tracked = Some(staged.into_iter().map(|staged| staged.entry.path).collect());
        }
        let Some(Part { prefix, tracked: Some(tracked), .. }) = self.repositories.get(index) else { return Ok(false) };
        let name = &path[prefix.len()..];
        let first_from = |start: &[u8]| tracked.get(tracked.partition_point(|tracked| tracked.as_bytes() < start));
        let inside = [name, b"/"].concat();
        Ok(first_from(name).is_some_and(|found| found == name)
            || is_folder && first_from(&inside).is_some_and(|found| found.starts_with(&inside)))
    }

    fn staged(&self, part: &Part) -> Result<Vec<index::Staged>> {
        let confinement = crate::access::sandbox::confine_to(self.context, self.worktree, &[])?;
        let git = Git::on_git_dir(&self.worktree.env, &part.git_dir, confinement.as_ref());
        index::read(&git, &git.open()?)
    }

    /// What a first scan starts from: the tracked names, and for files that are still as our own
    /// checkout wrote them, their ids, so that they need not be read.
    pub fn seed(&self) -> Result<Snapshot> {
        let mut seed = Snapshot::default();
        seed.folders.insert("".into(), Arc::default());
        for part in &self.repositories {
            let known = match as_checked_out(&part.git_dir) {
                Some(known) => known,
                None => self.staged(part)?.into_iter().map(|staged| (staged.entry, 0)).collect(),
            };
            for (entry, fingerprint) in known.into_iter().filter(|(entry, _)| entry.mode != tree::GITLINK) {
                let path = [part.prefix.as_bytes(), &entry.path].concat();
                if !self.is_hidden(&path) {
                    let (folder, name) = snapshot::split(&path);
                    let version = Version::new(entry.mode, entry.id.as_bytes());
                    add_folder(&mut seed, folder).files.push(File {
                        name: name.into(),
                        fingerprint,
                        version,
                        before_users_change: None,
                    });
                }
            }
        }
        for folder in seed.folders.values_mut().map(Arc::make_mut) {
            folder.files.sort_by(|a, b| a.name.cmp(&b.name));
            folder.folders.sort();
        }
        Ok(seed)
    }
}

/// Whether it is, or lies in, the `.git` of a submodule or of a repository within the worktree.
pub(crate) fn is_in_repository(path: &[u8]) -> bool {
    path.split_str("/").any(|name| name == b".git")
}

fn is_crowded(folder: &Path) -> Result<bool> {
    let mut count = 0;
    files::walk_readable(folder, |entry| {
        count += 1;
        Ok(count <= MOST_IGNORED_ENTRIES && files::is_folder(entry) && !build_output::is_known(&entry.path()))
    })?;
    Ok(count > MOST_IGNORED_ENTRIES)
}

fn as_checked_out(git_dir: &Path) -> Option<Vec<(tree::Entry, u64)>> {
    let file = Some(git_dir.join(checkout::AS_CHECKED_OUT)).filter(|file| file.exists())?;
    let entries = index::read_own(&file, git::open_git_dir(git_dir).ok()?.object_format())?;
    Some(entries.into_iter().map(|(entry, stat)| (entry, fingerprint(&stat))).collect())
}

fn add_folder<'a>(seed: &'a mut Snapshot, path: &bstr::BStr) -> &'a mut snapshot::FolderState {
    let (mut missing, mut rest) = (Vec::new(), path);
    while !seed.folders.contains_key(rest) {
        missing.push(rest);
        rest = snapshot::split(rest).0;
    }
    for folder in missing.into_iter().rev() {
        let (parent, name) = snapshot::split(folder);
        seed.folders.get_mut(parent).into_iter().for_each(|parent| Arc::make_mut(parent).folders.push(name.into()));
        seed.folders.insert(folder.into(), Arc::default());
    }
    Arc::make_mut(seed.folders.entry(path.into()).or_default())
}
