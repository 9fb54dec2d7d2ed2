//! Sorts a worktree's files into what can be had again and what has to be saved. It changes nothing.
//!
//! `git status` is not asked: it is silent on ignored files, on `assume-unchanged` ones, and on line
//! endings that it would normalise. A file counts as reproducible only if its very bytes are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{Oid, Repository};

use super::build_output;
use crate::Result;
use crate::checkpoint::snapshot::Version;
use crate::config::GitDir;
use crate::error::At;
use crate::git::index::{self, Staged};
use crate::git::{self, Git, checkout, conversions, tree};
use crate::system::os::{self, Stat};
use crate::system::{files, parallel, paths};
use crate::worktree::include::Included;
use crate::worktree::shelf::{Recipe, Recipes};
use crate::worktree::{Locked, Worktree, base};

const QUICK_TO_READ: u64 = 1 << 20;

pub(crate) struct Reproducible {
    pub path: PathBuf,
    pub recipe: Recipe,
    pub stat: Stat,
}

/// Every path is relative to the worktree.
#[derive(Default)]
pub(crate) struct Survey {
    pub reproducible: Vec<Reproducible>,
    pub build_output: Vec<PathBuf>,
    /// Tracked files that are edited, deleted or staged.
    pub changed: BTreeSet<PathBuf>,
    pub untracked: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    /// The disk space of the reproducible files and the build output.
    pub spare_bytes: u64,
}

impl Survey {
    pub fn has_work(&self) -> bool {
        !self.changed.is_empty() || !self.untracked.is_empty() || !self.ignored.is_empty()
    }

    fn keep_on_disk(&mut self, root: &Path, kept: &BTreeSet<PathBuf>) {
        for file in self.reproducible.extract_if(.., |file| kept.contains(&file.path)) {
            let size = root.join(file.path).symlink_metadata().map_or(0, |file| os::disk_use(&file));
            self.spare_bytes = self.spare_bytes.saturating_sub(size);
        }
    }
}

/// When anyone last worked in it: a session, or a person with an editor or with git.
pub(super) fn last_activity(worktree: &Worktree) -> Result<SystemTime> {
    let git_dir = worktree.git_dir();
    let marks = [worktree.record_file(), worktree.workdir.clone(), git_dir.join("HEAD"), git_dir.join("logs/HEAD")];
    let mut newest = marks
        .iter()
        .filter_map(|path| path.symlink_metadata().ok()?.modified().ok())
        .max()
        .unwrap_or(SystemTime::UNIX_EPOCH);
    let now = SystemTime::now();
    files::walk(&worktree.workdir, |entry| {
        // A date in the future, as archives sometimes carry, is no sign of work.
        let modified = entry.metadata().and_then(|file| file.modified()).ok().filter(|time| *time <= now);
        newest = newest.max(modified.unwrap_or(newest));
        Ok(files::is_folder(entry) && !build_output::is_known(&entry.path()))
    })?;
    Ok(newest)
}

pub(crate) fn survey(worktree: &Locked) -> Result<Survey> {
    let is_shelved = worktree.shelf().exists();
    let root = if is_shelved { worktree.shelf() } else { worktree.workdir.clone() };
    let scratch = tempfile::tempdir().at(&std::env::temp_dir())?;
    let confinement = worktree.confinement(&[scratch.path().into()])?;
    let is_real_folder = |folder: &Path| {
        paths::resolve(&root.join(folder)) == paths::resolve(&root).join(folder) && root.join(folder).is_dir()
    };
    let mut repositories = worktree.repositories();
    repositories
        .retain(|(git_dir, folder)| folder.as_os_str().is_empty() || git_dir.exists() && is_real_folder(folder));
    let head_of = |git_dir: &Path| git::open_git_dir(git_dir).ok()?.refname_to_id("HEAD").ok();
    let mut surveyor = Surveyor {
        submodules: repositories.iter().skip(1).map(|(git_dir, folder)| (folder.clone(), head_of(git_dir))).collect(),
        missing_on_purpose: if is_shelved { worktree.recipes()? } else { Recipes::new() },
        included: worktree.included().ok().flatten(),
        main_copy: &worktree.record.main_copy,
        scratch: scratch.path(),
        root: &root,
        staged: BTreeSet::new(),
        found: Survey::default(),
    };
    for (git_dir, folder) in &repositories {
        let git = match root.exists() {
            true => Git::on_files(git_dir, &root.join(folder), confinement.as_ref()),
            false => Git::on_git_dir(git_dir, confinement.as_ref()),
        };
        surveyor.look_at(&git, folder)?;
    }
    if is_shelved {
        let half_returned = worktree.half_returned()?;
        surveyor.found.changed.retain(|path| !half_returned.contains_key(path));
    }
    if worktree.kind() == GitDir::Shared {
        let mut own = differing_from_base(worktree);
        own.extend(surveyor.staged.iter().cloned());
        surveyor.found.keep_on_disk(&root, &own);
    }
    surveyor.found.changed.append(&mut surveyor.staged);
    Ok(surveyor.found)
}

/// Only the main copy has a shared worktree's commits, and the user may replace it with a fresh clone.
fn differing_from_base(worktree: &Worktree) -> BTreeSet<PathBuf> {
    let differing = || {
        let repository = worktree.repository().ok()?;
        let head = repository.refname_to_id("HEAD").ok()?;
        let fork = || repository.merge_base(head, base::commit_of(&repository, &worktree.record.base)?).ok();
        let start = worktree.record.base_commit.as_deref().and_then(git::id).or_else(fork);
        let tree = |commit| repository.find_commit(commit).and_then(|commit| commit.tree()).ok();
        let diff = repository.diff_tree_to_tree(start.and_then(tree).as_ref(), tree(head).as_ref(), None).ok()?;
        let names = diff.deltas().filter_map(|delta| delta.new_file().path_bytes());
        Some(names.map(|name| paths::from_bytes(name).into_owned()).collect())
    };
    differing().unwrap_or_default()
}

struct Surveyor<'a> {
    root: &'a Path,
    main_copy: &'a Path,
    scratch: &'a Path,
    /// Each with the commit that it has checked out.
    submodules: BTreeMap<PathBuf, Option<Oid>>,
    missing_on_purpose: Recipes,
    included: Option<Included>,
    /// Where the index differs from HEAD.
    staged: BTreeSet<PathBuf>,
    found: Survey,
}

impl Surveyor<'_> {
    /// One repository, which lies at `folder` below the root.
    fn look_at(&mut self, git: &Git, folder: &Path) -> Result<()> {
        let mut repository = git.open()?;
        let staged = index::read(git, &repository)?;
        let mut tracked: BTreeMap<_, _> =
            staged.iter().map(|staged| (folder.join(paths::from_bytes(&staged.entry.path)), staged)).collect();
        let moved = self
            .submodules
            .iter()
            .filter(|(path, head)| tracked.get(*path).is_some_and(|staged| **head != Some(staged.entry.id)));
        self.found.changed.extend(moved.map(|(path, _)| path.clone()));
        self.note_staged_changes(&repository, folder, &tracked)?;
        if !self.root.exists() {
            return Ok(());
        }
        repository.set_workdir(&git.folder, false)?;
        let is_ignored = |path: &Path| repository.is_path_ignored(paths::below(path, folder)).unwrap_or(false);

        let mut present = Vec::new();
        files::walk(&git.folder, |entry| {
            let (full, metadata) = (entry.path(), entry.metadata().at(&entry.path())?);
            let path = paths::below(&full, self.root).to_owned();
            if metadata.is_dir() {
                let holds_tracked =
                    tracked.range(path.clone()..).next().is_some_and(|(next, _)| next.starts_with(&path));
                let is_output = !holds_tracked
                    && build_output::is_known(&full)
                    && holds_only_output(&full, |inner| is_ignored(paths::below(inner, self.root)));
                if is_output {
                    self.found.spare_bytes += files::disk_use(&full);
                    self.found.build_output.push(path.clone());
                }
                return Ok(!is_output && !self.submodules.contains_key(&path));
            }
            match tracked.get(&path) {
                Some(staged) => present.push((path, *staged, metadata)),
                None if path == folder.join(".git") || !metadata.is_file() && !metadata.is_symlink() => {}
                None => self.note_untracked(is_ignored(&path), path, &metadata),
            }
            Ok(false)
        })?;
        present.iter().for_each(|(path, ..)| _ = tracked.remove(path));
        let is_deleted = |(path, staged): &(PathBuf, &Staged)| {
            !staged.is_skipped && staged.entry.mode != tree::GITLINK && !self.missing_on_purpose.contains_key(path)
        };
        let deleted: Vec<_> = tracked.into_iter().filter(is_deleted).map(|(path, _)| path).collect();
        self.found.changed.extend(deleted);
        self.compare(git, &repository, present)
    }

    fn note_staged_changes(
        &mut self,
        repository: &Repository,
        folder: &Path,
        tracked: &BTreeMap<PathBuf, &Staged>,
    ) -> Result<()> {
        let head = repository
            .refname_to_id("HEAD")
            .ok()
            .map(|head| tree::list(repository, head))
            .transpose()?
            .unwrap_or_default();
        let mut committed: BTreeMap<_, _> =
            head.entries.iter().map(|entry| (folder.join(paths::from_bytes(&entry.path)), entry)).collect();
        let differing = tracked
            .iter()
            .filter(|(path, staged)| committed.remove(*path) != Some(&staged.entry) || staged.is_conflict);
        self.staged.extend(differing.map(|(path, _)| path.clone()));
        self.staged.extend(committed.into_keys());
        Ok(())
    }

    fn note_untracked(&mut self, is_ignored: bool, path: PathBuf, metadata: &Metadata) {
        let is_copy = || {
            let is_listed = self.included.as_ref().is_some_and(|included| included.lists(&path, false));
            is_listed && have_same_content(&self.root.join(&path), &self.main_copy.join(&path))
        };
        if is_ignored && build_output::is_known_file(&path) {
            self.found.spare_bytes += os::disk_use(metadata);
            self.found.build_output.push(path);
        } else if is_copy() {
            // It stays on the shelf, but is no reason to keep the worktree.
        } else if is_ignored {
            self.found.ignored.push(path);
        } else {
            self.found.untracked.push(path);
        }
    }

    /// Against the stored bytes first, and where those differ, against what git's filters make of them.
    fn compare(
        &mut self,
        git: &Git,
        repository: &Repository,
        present: Vec<(PathBuf, &Staged, Metadata)>,
    ) -> Result<()> {
        let (format, odb) = (repository.object_format(), repository.odb()?);
        let hash = |(): &mut (), (path, _, metadata): &(PathBuf, &Staged, Metadata)| {
            Ok((metadata.is_file() || metadata.is_symlink())
                .then(|| tree::blob_id(format, &self.root.join(path), metadata).ok())
                .flatten())
        };
        let ids = parallel::map(&present, 64, || Ok(()), hash)?;
        let is_candidate = |staged: &Staged, metadata: &Metadata| {
            let mode = Version::new(Stat::from(metadata).mode, &[]).git_mode();
            !staged.is_conflict
                && !staged.is_skipped
                && (mode == staged.entry.mode || cfg!(windows))
                && odb.exists(staged.entry.id)
        };
        // Most differing files are simply edited, and then git need not be started.
        let is_verbatim = |path: &Path, staged: &Staged, metadata: &Metadata| {
            let bytes =
                (metadata.is_file() && metadata.len() <= QUICK_TO_READ).then(|| std::fs::read(self.root.join(path)));
            let name = paths::from_bytes(&staged.entry.path);
            bytes.is_some_and(|bytes| bytes.is_ok_and(|bytes| conversions::is_verbatim(repository, &name, &bytes)))
        };
        let differing = present.iter().zip(&ids).filter(|((path, staged, metadata), id)| {
            **id != Some(staged.entry.id) && is_candidate(staged, metadata) && !is_verbatim(path, staged, metadata)
        });
        let fresh = tempfile::tempdir_in(self.scratch).at(self.scratch)?;
        let mut prefix = std::ffi::OsString::from("--prefix=");
        prefix.extend([fresh.path().as_os_str(), "/".as_ref()]);
        // If a filter fails, its files are saved like edited ones.
        let is_filtered =
            checkout::write_converted(git, differing.map(|((_, staged, _), _)| &staged.entry), &[&prefix]).is_ok();

        for ((path, staged, metadata), id) in present.into_iter().zip(ids) {
            let is_converted = id != Some(staged.entry.id);
            let matches_filtered = || {
                is_filtered
                    && have_same_content(
                        &self.root.join(&path),
                        &fresh.path().join(paths::from_bytes(&staged.entry.path)),
                    )
            };
            // A filter's own store, such as that of LFS, may be pruned of what was never committed.
            if is_candidate(staged, &metadata) && (!is_converted || !self.staged.contains(&path) && matches_filtered())
            {
                let stat = Stat::from(&metadata);
                self.found.spare_bytes += os::disk_use(&metadata);
                self.found.reproducible.push(Reproducible {
                    path,
                    recipe: Recipe { permissions: stat.mode & 0o7777, is_converted },
                    stat,
                });
            } else {
                self.found.changed.insert(path);
            }
        }
        Ok(())
    }
}

/// False if a `!` rule spares something in the folder, or if it holds a repository, as after `pip install -e git+…`.
fn holds_only_output(folder: &Path, is_ignored: impl Fn(&Path) -> bool) -> bool {
    // A folder may also ignore itself from within, and then each entry has to be asked about.
    let is_ignored_whole = is_ignored(folder);
    let mut is_output = true;
    let walked = files::walk(folder, |entry| {
        let needs_asking = !is_ignored_whole && !files::is_folder(entry);
        is_output &= entry.file_name() != ".git" && (!needs_asking || is_ignored(&entry.path()));
        Ok(is_output)
    });
    is_output && walked.is_ok() && (is_ignored_whole || is_ignored(&folder.join("any")))
}

fn have_same_content(a: &Path, b: &Path) -> bool {
    let (Ok(first), Ok(second)) = (a.symlink_metadata(), b.symlink_metadata()) else { return false };
    let id = |path, metadata| tree::blob_id(git2::ObjectFormat::Sha256, path, metadata).ok();
    let is_comparable = first.file_type() == second.file_type()
        && (first.is_file() || first.is_symlink())
        && first.len() == second.len();
    is_comparable && id(a, &first).is_some_and(|first| Some(first) == id(b, &second))
}
