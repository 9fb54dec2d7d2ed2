//! Compares a worktree, with its uncommitted files, to its base.

use std::cell::OnceCell;

use git2::{Diff, DiffFindOptions, DiffOptions, Index, Oid, Repository, Tree};

use git::{Git, merged, tree};
use sys::confinement::Confinement;
use sys::{Result, files, paths};

use super::files_tree::{self, Wanted};
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::{base, git_history};

/// Comparing changes nothing: the repository sees the main copy's newest objects, and keeps its own writes in memory.
pub(crate) struct Comparison<'a> {
    pub context: &'a Context,
    pub worktree: &'a Worktree,
    pub own: Repository,
    pub main: Repository,
    pub head: Option<Oid>,
    /// Where the base is now.
    pub base: Option<Oid>,
    /// Where the work left the base.
    pub fork: Option<Oid>,
    trial: OnceCell<Trial>,
}

/// A temporary folder for what git has to write in order to answer a question.
struct Trial {
    folder: tempfile::TempDir,
    confinement: Option<Confinement>,
}

impl<'a> Comparison<'a> {
    pub fn of(context: &'a Context, worktree: &'a Worktree) -> Result<Self> {
        let main = worktree.main_repository()?;
        let mut own = git_history::open_beside(&worktree.git_dir(), &main)?;
        if worktree.workdir.is_dir() {
            // Attributes come from the files. libgit2 would read the whole index for each diff.
            own.set_workdir(&worktree.workdir, false)?;
            own.set_index(&mut Index::new_ext(own.object_format())?)?;
        }
        let head = own.refname_to_id("HEAD").ok();
        let started_at = worktree.record.base_commit;
        let in_main = base::newest(&main, &worktree.record.base).or(started_at);
        let remote = base::on_remote(&worktree.record.base, &context.config.worktree.remote);
        let fetched = remote.and_then(|name| base::fetched_by_agent(&own, &main, &name));
        let base =
            fetched.filter(|fetched| in_main.is_some_and(|known| git::contains(&own, *fetched, known))).or(in_main);
        let fork = head.zip(base).and_then(|(head, base)| own.merge_base(head, base).ok()).or(started_at);
        Ok(Self { context, worktree, own, main, head, base, fork, trial: OnceCell::new() })
    }

    fn trial(&self) -> Result<&Trial> {
        if let Some(trial) = self.trial.get() {
            return Ok(trial);
        }
        let folder = self.context.env.scratch_folder()?;
        let objects = folder.path().join("objects");
        let sources =
            [&self.own, &self.main].map(|source| paths::to_bytes(&source.commondir().join("objects")).into_owned());
        files::write(&objects.join("info/alternates"), sources.join(&b'\n'))?;
        files::make_folder(&objects.join("pack"))?;
        self.own.odb()?.add_disk_alternate(&objects.to_string_lossy())?;
        let confinement = crate::access::sandbox::confine_to(self.context, self.worktree, &[folder.path().into()])?;
        Ok(self.trial.get_or_init(|| Trial { folder, confinement }))
    }

    pub fn trial_folder(&self) -> Result<&std::path::Path> {
        Ok(self.trial()?.folder.path())
    }

    /// A git that fetches nothing, and whose new objects `own` sees until this is dropped.
    pub fn trial_git(&self) -> Result<Git<'_>> {
        let (Trial { folder, confinement }, git_dir) = (self.trial()?, self.worktree.git_dir());
        let git = match self.worktree.workdir.is_dir() {
            true => Git::on_files(&self.worktree.env, &git_dir, &self.worktree.workdir, confinement.as_ref()),
            false => Git::on_files(&self.worktree.env, &git_dir, folder.path(), confinement.as_ref()),
        };
        Ok(git
            .with_variable("GIT_OBJECT_DIRECTORY", folder.path().join("objects"))
            .with_variable("GIT_NO_LAZY_FETCH", "1"))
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
        let Some(head) = self.head.filter(|head| self.worktree.record.base_commit != Some(*head)) else {
            return false;
        };
        git_history::bases(self.context, self.worktree, &self.own, &self.main)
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
        self.diff_with(from, to, DiffOptions::new().max_size(files_tree::LARGEST_READ as i64))
    }

    pub fn diff_with(&self, from: &Tree, to: &Tree, options: &mut DiffOptions) -> Result<Diff<'_>> {
        let mut diff = tree::diff(&self.own, from, to, options)?;
        // A partial clone may lack the blobs to compare.
        _ = diff.find_similar(Some(DiffFindOptions::new().renames(true)));
        Ok(diff)
    }

    /// The files as they are. For a worktree that is put away, its last commit's.
    pub(super) fn files(&self, wanted: Wanted) -> Result<Tree<'_>> {
        if !self.worktree.workdir.is_dir() {
            return self.tree_of(self.head);
        }
        Ok(self.own.find_tree(files_tree::build(self, wanted)?)?)
    }

    /// The files and submodules that differ from HEAD.
    pub fn uncommitted(&self) -> Result<Vec<String>> {
        let diff = self.diff(&self.tree_of(self.head)?, &self.files(Wanted::NONE)?)?;
        let files = diff.deltas().filter_map(|delta| Some(delta.new_file().path()?.display().to_string()));
        Ok(files.chain(self.dirty_submodules()?).collect())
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
            let confinement = crate::access::sandbox::confine_to(self.context, worktree, &[])?;
            let git = Git::on_files(&worktree.env, &git_dir, &worktree.workdir.join(&folder), confinement.as_ref());
            dirty.extend(
                (!git.slow(["status", "--porcelain"]).checked()?.stdout.is_empty())
                    .then(|| folder.display().to_string()),
            );
        }
        Ok(dirty)
    }
}
