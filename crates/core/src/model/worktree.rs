//! Where a worktree lives, and what is recorded of it.
//!
//! ```text
//! <worktree_root>/<project>/<name>            the files
//! <worktree_root>/.relay/<project>/store      hard links to the main copy's objects
//! <worktree_root>/.relay/<project>/worktrees/<name>/
//!     record.json   .git (if private)   mirror/   draft/ (being made)   shelf/ (put away)
//! ```
//!
//! The files are always in exactly one of `draft`, `shelf` and their own place, and go from one to
//! another in one rename. So the disk says how far any step got, and the next caller goes on from there.

use std::path::{Path, PathBuf};

use git2::{Oid, Repository};
use serde::{Deserialize, Serialize};

use git::refs;
use sys::{Env, Error, Memory, Result, files, paths};

use super::config::GitDir;
use super::context::Context;

pub(crate) const RECORD_VERSION: u32 = 1;

pub(crate) const OWN_FOLDER: &str = ".relay";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// 0 where nothing is recorded.
    pub version: u32,
    pub main_copy: PathBuf,
    /// The linked worktree's directory inside the main copy's `.git`; none for a private git directory.
    pub shared_git_dir: Option<PathBuf>,
    /// The branch that the plugin made.
    pub branch: String,
    /// The full name of the ref that the work started from, or a commit.
    pub base: String,
    #[serde(with = "git::stored_id")]
    pub base_commit: Option<Oid>,
    pub created: u64,
    /// Where the plugin last put the branch in the main copy.
    #[serde(with = "git::stored_id")]
    pub published: Option<Oid>,
    /// The other names under which the agent has committed.
    pub own_branches: Vec<String>,
    /// Why the branch was last not published, so that this is said once.
    pub held_back: Option<String>,
    /// The steps that make it ready have yet to run, or were cut off.
    pub needs: Option<Preparation>,
    pub port: Option<u16>,
    pub submodules: Vec<Submodule>,
    /// Bare repositories on this machine that the main copy has as remotes.
    pub remotes_on_disk: Vec<PathBuf>,
    /// The one session that may write to it.
    pub holder: Option<String>,
    /// A hash of the key of the chat that it belongs to.
    pub chat: Option<String>,
    /// When it was discarded.
    pub discarded: Option<u64>,
    /// Whether it was last put away with files that no commit has.
    pub has_saved_files: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Preparation {
    FirstTime,
    Again,
}

#[derive(Clone, Debug)]
pub(crate) struct Worktree {
    /// For the programs that run on it.
    pub env: Env,
    pub memory: Memory,
    pub workdir: PathBuf,
    pub project_id: String,
    pub name: String,
    /// What the plugin keeps for the project.
    pub project_folder: PathBuf,
    /// What the plugin keeps for this worktree.
    pub own_folder: PathBuf,
    pub record: Record,
}

impl Worktree {
    pub fn named(context: &Context, project_id: &str, name: &str) -> Result<Self> {
        Self::at(context, &context.config.paths.worktree_root.join(project_id).join(name))
    }

    /// Everything follows from the path, so a worktree outlasts a change of `worktree_root`.
    pub fn at(context: &Context, workdir: &Path) -> Result<Self> {
        let parent = files::parent(workdir);
        let (project_id, name) = (paths::name_of(parent), paths::name_of(workdir));
        let project_folder = files::parent(parent).join(OWN_FOLDER).join(&project_id);
        let own_folder = project_folder.join("worktrees").join(&name);
        let mut worktree = Self {
            env: context.env.clone(),
            memory: context.memory.clone(),
            workdir: workdir.into(),
            project_id,
            name,
            project_folder,
            own_folder,
            record: Record::default(),
        };
        // A damaged record counts as none, and is made again from what is on disk.
        let record = files::read_record(&worktree.record_file(), RECORD_VERSION);
        worktree.record = files::unless_damaged(record)?.unwrap_or_default();
        if worktree.record.branch.is_empty() {
            worktree.record = Record::default();
        }
        Ok(worktree)
    }

    /// The project's worktrees, in place or put away, and any other folder that lies among them.
    pub fn names_in(context: &Context, project_id: &str) -> impl Iterator<Item = String> + use<> {
        let root = &context.config.paths.worktree_root;
        folder_names([root.join(project_id), root.join(OWN_FOLDER).join(project_id).join("worktrees")])
    }

    /// Every project that has worktrees, whether or not it is still a project.
    pub fn project_ids(context: &Context) -> impl Iterator<Item = String> + use<> {
        let root = &context.config.paths.worktree_root;
        folder_names([root.clone(), root.join(OWN_FOLDER)])
    }

    /// Its time of modification is the worktree's last use by a session.
    pub fn record_file(&self) -> PathBuf {
        self.own_folder.join("record.json")
    }

    pub fn draft(&self) -> PathBuf {
        self.own_folder.join("draft")
    }

    pub fn shelf(&self) -> PathBuf {
        self.own_folder.join("shelf")
    }

    pub fn checkpoints(&self) -> PathBuf {
        self.own_folder.join("checkpoints")
    }

    pub fn store(&self) -> PathBuf {
        self.project_folder.join("store")
    }

    pub fn is_recorded(&self) -> bool {
        self.record.version > 0
    }

    pub fn kind(&self) -> GitDir {
        if self.record.shared_git_dir.is_some() { GitDir::Shared } else { GitDir::Private }
    }

    /// Holds HEAD and the index.
    pub fn git_dir(&self) -> PathBuf {
        self.record.shared_git_dir.clone().unwrap_or_else(|| self.common_dir().join("worktrees").join(&self.name))
    }

    /// Holds objects, refs and config.
    pub fn common_dir(&self) -> PathBuf {
        match &self.record.shared_git_dir {
            Some(git_dir) => files::parent(files::parent(git_dir)).into(),
            None => self.own_folder.join(".git"),
        }
    }

    pub fn repository(&self) -> Result<Repository> {
        git::open_git_dir(&self.git_dir())
    }

    pub fn main_repository(&self) -> Result<Repository> {
        open_main_copy(&self.project_id, &self.record.main_copy)
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository().ok()?.refname_to_id("HEAD").ok()
    }

    /// `project/name`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.project_id, self.name)
    }

    /// The branch that is checked out, or the plugin's while HEAD is detached.
    pub fn current_branch(&self) -> String {
        let current = self.repository().ok().and_then(|repository| refs::head_branch(&repository));
        current.map_or_else(|| self.record.branch.clone(), |name| refs::short_name(&name).into())
    }
}

fn folder_names(parents: [PathBuf; 2]) -> impl Iterator<Item = String> {
    let folders = parents.iter().flat_map(|parent| files::entries(parent)).filter(files::is_folder);
    let names =
        folders.filter_map(|folder| folder.file_name().into_string().ok()).filter(|name| !name.starts_with('.'));
    names.collect::<std::collections::BTreeSet<_>>().into_iter()
}

pub(crate) fn open_main_copy(project_id: &str, folder: &Path) -> Result<Repository> {
    git::open(folder).map_err(|error| {
        let cause = if folder.is_dir() { error.to_string() } else { "its folder is gone".into() };
        Error::git(format!("the main copy of `{project_id}` cannot be opened ({cause})")).hint(
            "If it was moved, ask the user to correct its repo_path, or register its new folder under the same id",
        )
    })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Submodule {
    /// Its git directory, below that of the top: `modules/a`, or `modules/a/modules/b` when nested.
    pub git_dir: PathBuf,
    /// Its folder, below the worktree.
    pub path: PathBuf,
    /// The commit that was checked out first; empty if that is no longer known.
    pub pinned: String,
}
