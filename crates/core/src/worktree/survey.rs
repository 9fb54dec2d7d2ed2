//! Sorts a worktree's files into what can be had again and what has to be saved. It changes nothing.
//!
//! `git status` is not asked: it is silent on ignored files, on `assume-unchanged` ones, and on line
//! endings that it would normalise. A file counts as reproducible only if its very bytes are.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{Oid, Repository};

use git::ignore::Ignores;
use git::index::{self, Staged};
use git::{Git, checkout, conversions, tree};
use sys::os::{self, Stat};
use sys::{At, Result, files, parallel, paths};

use super::authorship::time_of;
use super::checkpoint::snapshot::Version;
use super::edited_output::{self, EditedOutput};
use super::include::Included;
use super::shelf::{Recipe, Recipes};
use super::{Locked, base, build_output};
use crate::model::config::GitDir;
use crate::model::worktree::Worktree;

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
    /// Those of the ignored files that lie among build output.
    pub edited_output: Vec<PathBuf>,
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
pub(crate) fn last_activity(worktree: &Worktree) -> Result<SystemTime> {
    let git_dir = worktree.git_dir();
    let marks = [worktree.record_file(), worktree.workdir.clone(), git_dir.join("HEAD"), git_dir.join("logs/HEAD")];
    let mut newest = marks
        .iter()
        .filter_map(|path| path.symlink_metadata().ok()?.modified().ok())
        .max()
        .unwrap_or(SystemTime::UNIX_EPOCH);
    let now = SystemTime::now();
    files::walk_readable(&worktree.workdir, |entry| {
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
    let scratch = worktree.context.env.scratch_folder()?;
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
        missing_on_purpose: if is_shelved { worktree.recipes()?.unwrap_or_default() } else { Recipes::new() },
        included: worktree.included().ok().flatten(),
        edited: EditedOutput::of(worktree)?,
        main_copy: &worktree.record.main_copy,
        scratch: scratch.path(),
        root: &root,
        staged: BTreeSet::new(),
        found: Survey::default(),
    };
    for (git_dir, folder) in &repositories {
        let git = match root.exists() {
            true => Git::on_files(&worktree.env, git_dir, &root.join(folder), confinement.as_ref()),
            false => Git::on_git_dir(&worktree.env, git_dir, confinement.as_ref()),
        };
        surveyor.look_at(&git, folder)?;
    }
    if is_shelved {
        let half_returned = worktree.half_returned()?;
        surveyor.found.changed.retain(|path| !half_returned.contains_key(path));
    }
    if worktree.kind() == GitDir::Shared {
        let mut own = differing_from_base(worktree)?;
        own.extend(surveyor.staged.iter().cloned());
        surveyor.found.keep_on_disk(&root, &own);
    }
    surveyor.found.changed.append(&mut surveyor.staged);
    Ok(surveyor.found)
}

/// Only the main copy has a shared worktree's commits, and the user may replace it with a fresh clone.
fn differing_from_base(worktree: &Worktree) -> Result<BTreeSet<PathBuf>> {
    let repository = worktree.repository()?;
    let Ok(head) = repository.refname_to_id("HEAD") else { return Ok(BTreeSet::new()) };
    let fork = || repository.merge_base(head, base::commit_of(&repository, &worktree.record.base)?).ok();
    let start = worktree.record.base_commit.or_else(fork);
    let tree = |commit| repository.find_commit(commit).and_then(|commit| commit.tree());
    let diff = repository.diff_tree_to_tree(start.and_then(|id| tree(id).ok()).as_ref(), Some(&tree(head)?), None)?;
    Ok(diff
        .deltas()
        .filter_map(|delta| delta.new_file().path_bytes())
        .map(|name| paths::from_bytes(name).into_owned())
        .collect())
}

struct Surveyor<'a> {
    root: &'a Path,
    main_copy: &'a Path,
    scratch: &'a Path,
    /// Each with the commit that it has checked out.
    submodules: BTreeMap<PathBuf, Option<Oid>>,
    missing_on_purpose: Recipes,
    included: Option<Included>,
    edited: EditedOutput,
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
        let ignores = Ignores::of(&git.env, &repository, &git.folder)?;
        let is_ignored =
            |path: &Path, is_folder| ignores.is_ignored(&paths::to_bytes(paths::below(path, folder)), is_folder);
        // A shelf that has lost a `.gitignore` may have lost a `!` rule with it.
        let has_all_rules =
            !self.missing_on_purpose.keys().any(|path| path.ends_with(".gitignore") && !self.root.join(path).exists());

        let mut present = Vec::new();
        let unreadable = files::walk_readable(&git.folder, |entry| {
            let (full, metadata) = (entry.path(), entry.metadata().at(&entry.path())?);
            let path = paths::below(&full, self.root).to_owned();
            if metadata.is_dir() {
                let holds_tracked =
                    tracked.range(path.clone()..).next().is_some_and(|(next, _)| next.starts_with(&path));
                let is_output = !holds_tracked
                    && has_all_rules
                    && build_output::is_known(&full)
                    && self.note_output(&path, &metadata, &is_ignored)?;
                return Ok(!is_output && !self.submodules.contains_key(&path));
            }
            match tracked.get(&path) {
                Some(staged) => present.push((path, *staged, metadata)),
                None if path == folder.join(".git") || !metadata.is_file() && !metadata.is_symlink() => {}
                None => self.note_untracked(is_ignored(&path, false), has_all_rules, path, &metadata),
            }
            Ok(false)
        })?;
        // What cannot be looked at may be work.
        for path in unreadable.iter().map(|full| paths::below(full, self.root).to_owned()) {
            if is_ignored(&path, true) { self.found.ignored.push(path) } else { self.found.untracked.push(path) }
        }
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
        let differing =
            tracked.iter().filter(|(path, staged)| committed.remove(*path) != Some(&staged.entry) || staged.stage > 0);
        self.staged.extend(differing.map(|(path, _)| path.clone()));
        self.staged.extend(committed.into_keys());
        Ok(())
    }

    /// False if it is no output after all: a `!` rule un-ignores something in it, a part of it cannot be read, or it holds a
    /// repository, as after `pip install -e git+…`.
    fn note_output(
        &mut self,
        folder: &Path,
        metadata: &Metadata,
        is_ignored: &dyn Fn(&Path, bool) -> bool,
    ) -> Result<bool> {
        // A folder may also ignore itself from within, and then each entry has to be asked about.
        let is_ignored_whole = is_ignored(folder, true);
        let (mut is_output, mut inside) = (is_ignored_whole || is_ignored(&folder.join("any"), false), Vec::new());
        let unreadable = files::walk_readable(&self.root.join(folder), |entry| {
            let name = paths::below(&entry.path(), self.root).to_owned();
            is_output &= entry.file_name() != ".git"
                && (is_ignored_whole || files::is_folder(entry) || is_ignored(&name, false));
            if is_output && !files::is_folder(entry) {
                inside.push((name, edited_output::time_of_file(&entry.metadata().at(&entry.path())?)));
            }
            Ok(is_output)
        })?;
        if !is_output || !unreadable.is_empty() {
            return Ok(false);
        }
        let edited = self.edited.among(&inside, metadata.created().map_or(0, time_of));
        let kept: BTreeSet<_> = edited.iter().map(|name| edited_output::unit_of(name)).collect();
        let mut pending = vec![folder.to_owned()];
        while let Some(path) = pending.pop() {
            let full = self.root.join(&path);
            match kept.range(path.clone()..).next().filter(|next| next.starts_with(&path)) {
                Some(next) if *next == path => {}
                Some(_) => pending.extend(files::list(&full)?.iter().map(|entry| path.join(entry.file_name()))),
                None => {
                    let found = full.symlink_metadata().at(&full)?;
                    self.found.spare_bytes +=
                        if found.is_dir() { files::disk_use(&full) } else { os::disk_use(&found) };
                    self.found.build_output.push(path);
                }
            }
        }
        self.found.ignored.extend(edited.iter().cloned());
        self.found.edited_output.extend(edited.into_iter().filter(|name| !self.edited.is_noted(name)));
        Ok(true)
    }

    fn note_untracked(&mut self, is_ignored: bool, has_all_rules: bool, path: PathBuf, metadata: &Metadata) {
        let is_copy = || {
            let is_listed = self.included.as_ref().is_some_and(|included| included.lists(&path, false));
            is_listed && have_same_content(&self.root.join(&path), &self.main_copy.join(&path))
        };
        if is_ignored && has_all_rules && build_output::is_known_file(&path) && !self.edited.is_noted(&path) {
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
            staged.stage == 0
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

fn have_same_content(a: &Path, b: &Path) -> bool {
    let (Ok(first), Ok(second)) = (a.symlink_metadata(), b.symlink_metadata()) else { return false };
    let id = |path, metadata| tree::blob_id(git2::ObjectFormat::Sha256, path, metadata).ok();
    let is_comparable = first.file_type() == second.file_type()
        && (first.is_file() || first.is_symlink())
        && first.len() == second.len();
    is_comparable && id(a, &first).is_some_and(|first| Some(first) == id(b, &second))
}
