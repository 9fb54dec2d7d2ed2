//! Where a worktree stands: against its base, and with its uncommitted files taken in.

use std::path::Path;

use bstr::{BString, ByteSlice};
use git2::build::TreeUpdateBuilder;
use git2::{AttrCheckFlags, Diff, DiffFindOptions, FileMode, Index, IndexEntryExtendedFlag, Oid, Repository, Tree};

use super::spare_index::SpareIndex;
use crate::Result;
use crate::checkpoint::snapshot::{self, Snapshot, Version};
use crate::checkpoint::{self, contents::LARGEST_FILE};
use crate::cleanup::history;
use crate::error::At;
use crate::git::{self, Git, merged, tree};
use crate::sandbox::Confinement;
use crate::setup::Setup;
use crate::system::paths;
use crate::worktree::{Worktree, base};

/// Looking changes nothing: the repository sees the main copy's newest objects, and keeps its own writes in memory.
pub(crate) struct Standing<'a> {
    pub setup: &'a Setup,
    pub worktree: &'a Worktree,
    pub own: Repository,
    pub main: Repository,
    pub head: Option<Oid>,
    /// Where the base is now.
    pub base: Option<Oid>,
    /// Where the work left the base.
    pub fork: Option<Oid>,
}

impl<'a> Standing<'a> {
    pub fn of(setup: &'a Setup, worktree: &'a Worktree) -> Result<Self> {
        let main = worktree.main_repository()?;
        let own = history::open_beside(&worktree.git_dir(), &main)?;
        let head = own.refname_to_id("HEAD").ok();
        let started_at = worktree.record.base_commit.as_deref().and_then(git::id);
        let in_main = base::newest(&main, &worktree.record.base).or(started_at);
        // The agent may have fetched what the main copy has not.
        let remote = base::branch_name(&worktree.record.base)
            .map(|name| format!("refs/remotes/{}/{name}", setup.config.worktree.remote));
        let fetched = remote.and_then(|name| base::commit_of(&own, &name));
        let base =
            fetched.filter(|fetched| in_main.is_some_and(|known| git::contains(&own, *fetched, known))).or(in_main);
        let fork = head.zip(base).and_then(|(head, base)| own.merge_base(head, base).ok()).or(started_at);
        Ok(Self { setup, worktree, own, main, head, base, fork })
    }

    /// How many commits HEAD has that the base lacks, and the other way round.
    pub fn ahead_and_behind(&self) -> Result<(usize, usize)> {
        match (self.head, self.base) {
            (Some(head), Some(base)) => Ok(self.own.graph_ahead_behind(head, base)?),
            (Some(head), None) => {
                let mut commits = self.own.revwalk()?;
                commits.push(head)?;
                Ok((commits.count(), 0))
            }
            (None, _) => Ok((0, 0)),
        }
    }

    /// Whether there were commits, and the base has them, by any kind of merge.
    pub fn is_merged(&self) -> bool {
        let Some(head) = self.head.filter(|head| self.worktree.record.base_commit != Some(head.to_string())) else {
            return false;
        };
        history::bases(self.setup, self.worktree, &self.own, &self.main)
            .into_iter()
            .any(|base| merged::is_merged(&self.own, head, base))
    }

    pub fn tree_of(&self, commit: Option<Oid>) -> Result<Tree<'_>> {
        Ok(match commit {
            Some(commit) => self.own.find_commit(commit)?.tree()?,
            None => self.own.find_tree(self.own.treebuilder(None)?.write()?)?,
        })
    }

    pub fn diff(&self, from: &Tree, to: &Tree) -> Result<Diff<'_>> {
        let mut diff = tree::diff(&self.own, from, to)?;
        // A partial clone may lack the blobs to compare.
        _ = diff.find_similar(Some(DiffFindOptions::new().renames(true)));
        Ok(diff)
    }

    /// The tree that `git add -A` and a commit would give. The worktree has to be in its place.
    pub fn files(&self) -> Result<Tree<'_>> {
        let id = match self.files_without_git()? {
            Some(id) => id,
            None => {
                let confinement = Confinement::of_worktree(self.setup, self.worktree, &[])?;
                let git = Git::on_files(&self.worktree.git_dir(), &self.worktree.workdir, confinement.as_ref());
                SpareIndex::with_all_files(&git)?.write_tree()?
            }
        };
        Ok(self.own.find_tree(id)?)
    }

    /// The submodules that have uncommitted changes, which no tree shows.
    pub fn dirty_submodules(&self) -> Result<Vec<String>> {
        let (worktree, mut dirty) = (self.worktree, Vec::new());
        for (git_dir, folder) in worktree
            .repositories()
            .into_iter()
            .skip(1)
            .filter(|(_, folder)| worktree.workdir.join(folder).join(".git").exists())
        {
            let confinement = Confinement::of_worktree(self.setup, worktree, &[])?;
            let git = Git::on_files(&git_dir, &worktree.workdir.join(&folder), confinement.as_ref());
            dirty.extend(
                (!git.slow(["status", "--porcelain"]).run()?.stdout.is_empty()).then(|| folder.display().to_string()),
            );
        }
        Ok(dirty)
    }

    /// `None` where a filter, line endings or the kind of index make git's word necessary.
    fn files_without_git(&self) -> Result<Option<Oid>> {
        let (worktree, format) = (self.worktree, self.own.object_format());
        let (index, snapshot) = std::thread::scope(|scope| {
            let snapshot = scope.spawn(|| checkpoint::look(self.setup, worktree));
            (Index::open_ext(&worktree.git_dir().join("index"), format), snapshot.join())
        });
        let snapshot = snapshot.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let has_modes = self.own.config()?.get_bool("core.filemode").unwrap_or(true);
        let Some(mut index) = index.ok().filter(|index| has_modes && !index.has_conflicts()) else { return Ok(None) };
        let Some(differences) = differences(&index, &snapshot, format) else { return Ok(None) };

        let mut attributes = git::open_git_dir(&worktree.git_dir())?;
        attributes.set_workdir(&worktree.workdir, false)?;
        let (mut removals, mut additions) = (TreeUpdateBuilder::new(), TreeUpdateBuilder::new());
        for (path, version) in differences {
            let name = paths::from_bytes(&path);
            let file = worktree.workdir.join(&name);
            let Some(version) = version else {
                // Hidden files are not in the snapshot, and stay as the index has them.
                if file.symlink_metadata().is_err()
                    || paths::resolve_parent(&file) != paths::resolve(&worktree.workdir).join(&name)
                    || file.is_dir()
                {
                    removals.remove(Vec::from(path))?;
                }
                continue;
            };
            let is_converted = ["filter", "ident", "working-tree-encoding"].iter().any(|attribute| {
                !matches!(attributes.get_attr_bytes(&name, attribute, AttrCheckFlags::default()), Ok(None))
            });
            let Some(bytes) = content(&file, version)?.filter(|bytes| !is_converted && !bytes.contains_str("\r\n"))
            else {
                return Ok(None);
            };
            let mode = match version.git_mode() {
                tree::LINK => FileMode::Link,
                tree::EXECUTABLE => FileMode::BlobExecutable,
                _ => FileMode::Blob,
            };
            additions.upsert(Vec::from(path), self.own.blob(&bytes)?, mode)?;
        }
        // An untouched index knows its tree, but a changed one makes libgit2 read every folder's.
        let apply = |id, mut changes: TreeUpdateBuilder| changes.create_updated(&self.own, &self.own.find_tree(id)?);
        let staged = index.write_tree_to(&self.own);
        Ok(staged.and_then(|id| apply(id, removals)).and_then(|id| apply(id, additions)).ok())
    }
}

/// Each path whose file differs from the index, with its version unless it is missing.
fn differences(
    index: &Index,
    snapshot: &Snapshot,
    format: git2::ObjectFormat,
) -> Option<Vec<(BString, Option<Version>)>> {
    let (mut missing, mut differing, mut matched) = (Vec::new(), Vec::new(), 0);
    let mut folder: Option<(&BString, &std::sync::Arc<snapshot::Folder>)> = None;
    for entry in index.iter() {
        let flags = IndexEntryExtendedFlag::from_bits_retain(entry.flags_extended);
        let is_assumed_unchanged = entry.flags & 0x8000 != 0;
        if entry.mode == tree::GITLINK || flags.is_intent_to_add() || flags.is_skip_worktree() || is_assumed_unchanged {
            return None;
        }
        // The index keeps a folder's files mostly together.
        let (parent, name) = snapshot::split(&entry.path);
        if folder.is_none_or(|(known, _)| known != parent) {
            folder = snapshot.folders.get_key_value(parent);
        }
        let found = folder.and_then(|(_, folder)| Some(folder.files[folder.position(name)?].version));
        matched += usize::from(found.is_some());
        match found {
            Some(version) if version.blob(format) == Some(entry.id) && version.git_mode() == entry.mode => {}
            Some(_) => differing.push((entry.path.into(), found)),
            None => missing.push((entry.path.into(), None)),
        }
    }
    let mut untracked = snapshot.folders.values().map(|folder| folder.files.len()).sum::<usize>() - matched;
    let mut files = snapshot.files();
    while let Some((folder, file)) = files.next().filter(|_| untracked > 0) {
        let path = snapshot::join(folder, &file.name);
        if index.get_path(&paths::from_bytes(&path), 0).is_none() {
            differing.push((path, Some(file.version)));
            untracked -= 1;
        }
    }
    missing.append(&mut differing);
    Some(missing)
}

fn content(file: &Path, version: Version) -> Result<Option<Vec<u8>>> {
    if version.is_link() {
        return Ok(Some(paths::to_bytes(&file.read_link().at(file)?).into_owned()));
    }
    Ok(file.metadata().is_ok_and(|found| found.len() <= LARGEST_FILE).then(|| std::fs::read(file).ok()).flatten())
}
