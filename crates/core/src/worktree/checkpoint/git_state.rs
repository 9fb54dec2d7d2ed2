//! What a checkpoint knows of a repository: HEAD, the branches, the index, an unfinished merge or rebase, and the stash.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use git2::{ObjectFormat, Oid};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use git::{Git, index, index_file, packed_refs, refs, tree};
use sys::os::Stat;
use sys::stamp::Stamp;
use sys::{At, Result, copy, files, paths};

use super::contents::Contents;
use super::snapshot::{Version, fingerprint};
use crate::model::config::GitDir;
use crate::model::worktree::Worktree;
use crate::worktree::Locked;
use crate::worktree::authorship::{Head, Time, time_of};

const OPERATION_FILES: [&str; 11] = [
    "MERGE_HEAD",
    "MERGE_MSG",
    "MERGE_MODE",
    "MERGE_AUTOSTASH",
    "SQUASH_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "REBASE_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
];
const STASH: &str = "refs/stash";

/// By their paths below a git directory.
pub(crate) type Files = BTreeMap<String, Version>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct GitState {
    /// As `refs::value` gives it.
    pub head: String,
    /// Ids by full name.
    pub branches: BTreeMap<String, String>,
    /// A hash of its entries, under which the file is kept.
    pub index: Option<u64>,
    pub operation: Files,
    /// Its ref and its log, below the common directory. Empty where the stash is the user's.
    pub stash: Files,
}

impl GitState {
    pub fn branch(&self) -> Option<&str> {
        self.head.strip_prefix(refs::SYMBOLIC)
    }

    pub fn commit(&self) -> Option<Oid> {
        git::id(self.branch().map_or(Some(&self.head), |name| self.branches.get(name))?)
    }

    /// Those of the branches and of HEAD.
    pub fn commits(&self) -> impl Iterator<Item = Oid> + Clone {
        self.branches.values().filter_map(|id| git::id(id)).chain(self.commit())
    }

    pub fn has_same_head(&self, other: &Self) -> bool {
        self.head == other.head && self.commit() == other.commit()
    }
}

/// A state, with the fingerprints that show whether it is still current.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observed {
    /// The git directory, below the worktree's own.
    pub name: PathBuf,
    stamp: Stamp,
    index_print: u64,
    pub state: GitState,
}

/// Of the branches, it has only those that changed, and HEAD's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GitChange {
    pub name: PathBuf,
    pub before: GitState,
    pub after: GitState,
}

impl GitChange {
    /// `is_agents` says whether a branch that HEAD was not on counts.
    pub fn between(name: &Path, before: &GitState, after: &GitState, is_agents: impl Fn(&str) -> bool) -> Option<Self> {
        let counts = |branch: &str| {
            [before.branch(), after.branch()].contains(&Some(branch))
                || before.branches.get(branch) != after.branches.get(branch) && is_agents(branch)
        };
        let narrowed = |state: &GitState| {
            let branches =
                state.branches.iter().filter(|(name, _)| counts(name)).map(|(name, id)| (name.clone(), id.clone()));
            GitState { branches: branches.collect(), ..state.clone() }
        };
        Some(Self { name: name.into(), before: narrowed(before), after: narrowed(after) })
            .filter(|change| change.before != change.after)
    }
}

pub(super) fn index_file(worktree: &Locked, hash: u64) -> PathBuf {
    indexes(worktree).join(format!("{hash:016x}"))
}

pub(super) fn indexes(worktree: &Locked) -> PathBuf {
    worktree.checkpoints().join("indexes")
}

pub(super) fn git_dir(worktree: &Locked, name: &Path) -> PathBuf {
    worktree.git_dir().join(name).components().collect()
}

pub(super) fn common_dir(worktree: &Locked, name: &Path) -> PathBuf {
    if name.as_os_str().is_empty() { worktree.common_dir() } else { git_dir(worktree, name) }
}

/// Whether the user's own git shares its refs.
pub(super) fn is_shared(worktree: &Locked, name: &Path) -> bool {
    worktree.kind() == GitDir::Shared && name.as_os_str().is_empty()
}

/// Each of the worktree's repositories as it is now.
pub(super) fn observe_all(worktree: &Locked, earlier: &[Observed], contents: &Contents) -> Result<Vec<Observed>> {
    let git_dirs = worktree.repositories().into_iter().filter(|(git_dir, _)| git_dir.join("HEAD").exists());
    let observe = |(git_dir, _): (PathBuf, _)| {
        let name = paths::below(&git_dir, &worktree.git_dir()).to_owned();
        match earlier.iter().find(|known| known.name == name) {
            Some(known) if known.stamp.holds() => Ok(known.clone()),
            known => observe(worktree, &name, known, contents),
        }
    };
    git_dirs.map(observe).collect()
}

pub(super) fn observe(
    worktree: &Locked,
    name: &Path,
    known: Option<&Observed>,
    contents: &Contents,
) -> Result<Observed> {
    let (git_dir, common) = (git_dir(worktree, name), common_dir(worktree, name));
    // git renames each new value into its folder.
    let stamp = Stamp::take([refs::storage(&common)?, vec![git_dir.clone(), git_dir.join("reftable")]].concat());
    let repository = git::open_git_dir(&git_dir)?;
    let has_stash = !is_shared(worktree, name);
    let listed = packed_refs::of(&repository, |name| name.starts_with("refs/heads/") || has_stash && name == STASH)?;
    let mut branches: BTreeMap<_, _> =
        packed_refs::parse(listed).into_iter().map(|(name, id)| (name, id.to_string())).collect();
    let mut stash = Files::new();
    if let Some(newest) = branches.remove(STASH) {
        stash = keep_files(&common, &["logs/refs/stash"], contents)?;
        stash.insert(STASH.into(), contents.keep(tree::FILE, format!("{newest}\n").as_bytes())?);
    }

    let index_path = git_dir.join("index");
    // It leaves out the time of change, which our own hard link moves.
    let index_print =
        Stat::of(&index_path).at(&index_path)?.map_or(0, |stat| fingerprint(&Stat { changed: (0, 0), ..stat }));
    let index = match known.filter(|known| known.index_print == index_print) {
        Some(known) => known.state.index,
        None => keep_index(worktree, &git_dir, &index_path, contents)?,
    };
    let head = refs::value(&repository, "HEAD")?.unwrap_or_default();
    let state = GitState { head, branches, index, operation: keep_files(&git_dir, &OPERATION_FILES, contents)?, stash };
    Ok(Observed { name: name.into(), stamp, index_print, state })
}

fn keep_files(folder: &Path, names: &[&str], contents: &Contents) -> Result<Files> {
    let (mut pending, mut kept): (Vec<_>, _) = (names.iter().map(|name| folder.join(name)).collect(), Files::new());
    while let Some(path) = pending.pop() {
        match files::optional(path.symlink_metadata()).at(&path)? {
            Some(found) if found.is_dir() => pending.extend(files::list(&path)?.iter().map(|entry| entry.path())),
            Some(found) if found.is_file() => {
                let name = String::from_utf8_lossy(&paths::to_bytes(paths::below(&path, folder))).into_owned();
                kept.extend(
                    files::read(&path)?
                        .map(|bytes| contents.keep(tree::FILE, &bytes))
                        .transpose()?
                        .map(|version| (name, version)),
                );
            }
            _ => {}
        }
    }
    Ok(kept)
}

/// git never writes an index in place, so a hard link keeps this version.
pub(super) fn keep_index(worktree: &Locked, git_dir: &Path, file: &Path, contents: &Contents) -> Result<Option<u64>> {
    let draft = indexes(worktree).join("draft");
    files::remove(&draft)?;
    if files::optional(copy::link(file, &draft)).at(file)?.is_none() {
        return Ok(None);
    }
    let hash = hash_of_index(worktree, git_dir, &draft, contents.format())?;
    // The newer one has the better `stat` data. Renaming does nothing if both are one file.
    files::rename(&draft, &index_file(worktree, hash)).and_then(|()| files::remove(&draft))?;
    contents.sync_later(index_file(worktree, hash));
    Ok(Some(hash))
}

/// It leaves out the `stat` data, which every `git status` may change.
pub(super) fn hash_of_index(worktree: &Locked, git_dir: &Path, file: &Path, format: ObjectFormat) -> Result<u64> {
    let mut hasher = Xxh3::new();
    let mut add = |path: &[u8], id: Oid, mode: u32, stage: u8| {
        [path, &[0, stage], &mode.to_le_bytes(), id.as_bytes()].iter().for_each(|part| hasher.update(part));
    };
    match index_file::parse(&std::fs::read(file).at(file)?, format) {
        Some(index) => index.items.iter().for_each(|item| add(&item.path, item.id, item.mode(), item.stage())),
        None => {
            let confinement = worktree.confinement(&[])?;
            let all = index::read_file(&Git::on_git_dir(&worktree.env, git_dir, confinement.as_ref()), file, format)?;
            all.iter().for_each(|staged| add(&staged.entry.path, staged.entry.id, staged.entry.mode, staged.stage));
        }
    }
    Ok(hasher.digest())
}

pub(super) fn head_of(name: &Path, value: String, commit: Option<Oid>) -> Head {
    Head { repository: name.display().to_string(), value, commit: commit.map(|id| id.to_string()) }
}

/// One that cannot be read is left out, and the next scan then goes by its time alone.
pub(crate) fn heads_moved_since(worktree: &Worktree, start: Time) -> Vec<Head> {
    let moved = |(git_dir, _): (PathBuf, _)| {
        time_of_head(&git_dir).filter(|time| time_of(*time) >= start)?;
        let (repository, top) = (git::open_git_dir(&git_dir).ok()?, worktree.git_dir());
        let value = refs::value(&repository, "HEAD").ok()??;
        Some(head_of(paths::below(&git_dir, &top), value, repository.refname_to_id("HEAD").ok()))
    };
    worktree.repositories().into_iter().filter_map(moved).collect()
}

/// When HEAD last moved, or `git gc` last rewrote its log.
pub(super) fn time_of_head(git_dir: &Path) -> Option<SystemTime> {
    let time = |name| git_dir.join(name).metadata().and_then(|found| found.modified()).ok();
    ["HEAD", "logs/HEAD", "reftable/tables.list"].into_iter().filter_map(time).max()
}
