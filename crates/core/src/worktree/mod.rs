//! Worktrees: where one lives, what is recorded of it, and the right to change it.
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

mod adopt;
pub(crate) mod base;
mod create;
mod enter;
pub(crate) mod fetch;
mod git_dir;
pub(crate) mod hooks;
pub(crate) mod include;
pub(crate) mod mirror;
pub(crate) mod name;
pub(crate) mod ports;
mod publish;
mod push;
mod recover;
pub(crate) mod remove;
pub(crate) mod shelf;
pub(crate) mod spare;
pub(crate) mod submodules;

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::time::Duration;

use git2::Repository;
use serde::{Deserialize, Serialize};

use git::refs;
use sys::confinement::Confinement;
use sys::lock::{Lock, Mode};
use sys::{Error, Result, files, paths};

use crate::Progress;
use crate::config::GitDir;
use crate::project::Project;
use crate::setup::Setup;

const RECORD_VERSION: u32 = 1;
pub(crate) const OWN_FOLDER: &str = ".relay";
/// Long enough for another process's checkout and `on_create`.
const PATIENCE: Duration = Duration::from_secs(900);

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
    pub base_commit: Option<String>,
    pub created: u64,
    /// Where the plugin last put the branch in the main copy.
    pub published: Option<String>,
    /// The other names under which the agent has committed.
    pub own_branches: Vec<String>,
    /// Why the branch was last not published, so that this is said once.
    pub held_back: Option<String>,
    /// The steps that make it ready have yet to run, or were cut off.
    pub needs: Option<Readying>,
    pub port: Option<u16>,
    pub submodules: Vec<submodules::Submodule>,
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
pub(crate) enum Readying {
    FirstTime,
    Again,
}

#[derive(Clone, Debug)]
pub(crate) struct Worktree {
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
    pub fn named(setup: &Setup, project_id: &str, name: &str) -> Result<Self> {
        Self::at(&setup.config.paths.worktree_root.join(project_id).join(name))
    }

    /// Everything follows from the path, so a worktree outlasts a change of `worktree_root`.
    pub fn at(workdir: &Path) -> Result<Self> {
        let parent = files::parent(workdir);
        let (project_id, name) = (paths::name_of(parent), paths::name_of(workdir));
        let project_folder = files::parent(parent).join(OWN_FOLDER).join(&project_id);
        let own_folder = project_folder.join("worktrees").join(&name);
        let mut worktree =
            Self { workdir: workdir.into(), project_id, name, project_folder, own_folder, record: Record::default() };
        // A damaged record counts as none, and is made again from what is on disk.
        let record = files::read_record(&worktree.record_file(), RECORD_VERSION);
        worktree.record = files::unless_damaged(record)?.unwrap_or_default();
        if worktree.record.branch.is_empty() {
            worktree.record = Record::default();
        }
        Ok(worktree)
    }

    /// The project's worktrees, in place or put away, and any other folder that lies among them.
    pub fn names_in(setup: &Setup, project_id: &str) -> impl Iterator<Item = String> + use<> {
        let root = &setup.config.paths.worktree_root;
        folder_names([root.join(project_id), root.join(OWN_FOLDER).join(project_id).join("worktrees")])
    }

    /// Every project that has worktrees, whether or not it is still a project.
    pub fn project_ids(setup: &Setup) -> impl Iterator<Item = String> + use<> {
        let root = &setup.config.paths.worktree_root;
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

    /// Whether a tool can work in it as it is.
    pub fn is_ready(&self) -> bool {
        self.is_recorded()
            && self.record.needs.is_none()
            && files::exists(&self.workdir.join(".git"))
            && !self.has_unfinished_change()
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

    pub fn head(&self) -> Option<String> {
        Some(self.repository().ok()?.refname_to_id("HEAD").ok()?.to_string())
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

    fn lock_file(&self, setup: &Setup, purpose: &str) -> PathBuf {
        setup.state("locks").join(purpose).join(&self.project_id).join(&self.name)
    }

    /// Held, shared, by every turn that runs in the worktree.
    pub fn use_lock(&self, setup: &Setup) -> PathBuf {
        self.lock_file(setup, "use")
    }

    pub fn mark_in_use(&self, setup: &Setup) -> Result<Lock> {
        Lock::wait(&self.use_lock(setup), Mode::Shared, PATIENCE, "cleaning up this worktree")
    }

    pub fn lock<'a>(&self, setup: &'a Setup, progress: Progress<'a>) -> Result<Locked<'a>> {
        let lock = Lock::wait(&self.lock_file(setup, "change"), Mode::Exclusive, PATIENCE, "this worktree")?;
        self.locked_by(lock, setup, progress)
    }

    /// The right to change a worktree that no turn is using; `None` if one is.
    pub fn lock_if_idle<'a>(&self, setup: &'a Setup) -> Result<Option<Locked<'a>>> {
        let Some(lock) = Lock::attempt(&self.lock_file(setup, "change"), Mode::Exclusive)? else { return Ok(None) };
        let Some(idle) = Lock::attempt(&self.use_lock(setup), Mode::Exclusive)? else { return Ok(None) };
        let mut locked = self.locked_by(lock, setup, &|_| {})?;
        locked.locks.push(idle);
        Ok(Some(locked))
    }

    fn locked_by<'a>(&self, lock: Lock, setup: &'a Setup, progress: Progress<'a>) -> Result<Locked<'a>> {
        let worktree = Self::at(&self.workdir)?;
        let (id, main_copy) = (worktree.project_id.clone(), worktree.record.main_copy.clone());
        let project = setup.project(&id).cloned().unwrap_or_else(|| Project::plain(&setup.config, id, None, main_copy));
        Ok(Locked {
            saved: worktree.record.clone(),
            worktree,
            setup,
            project,
            progress,
            notes: Vec::new(),
            locks: vec![lock],
        })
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
        Error::git(format!(
            "the main copy of `{project_id}` cannot be opened ({cause}). If it was moved, ask the user to correct its \
             repo_path, or register its new folder under the same id"
        ))
    })
}

/// A worktree that only this process may change, for as long as this value lives.
pub(crate) struct Locked<'a> {
    worktree: Worktree,
    saved: Record,
    pub setup: &'a Setup,
    pub project: Project,
    pub progress: Progress<'a>,
    /// What was done or went wrong, for the agent.
    pub notes: Vec<String>,
    locks: Vec<Lock>,
}

impl Locked<'_> {
    pub fn save(&mut self) -> Result<()> {
        self.record.version = RECORD_VERSION;
        if self.record != self.saved {
            files::write_record(&self.record_file(), &self.record)?;
            self.saved = self.record.clone();
        }
        Ok(())
    }

    /// For programs that the plugin runs on the worktree, which may also write to `also`.
    pub fn confinement(&self, also: &[PathBuf]) -> Result<Option<Confinement>> {
        crate::sandbox::confine_to(self.setup, self, also)
    }

    /// Turns the failure of a step that the worktree can do without into a note.
    pub fn attempt(&mut self, step: &str, run: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = run(self) {
            tracing::warn!(worktree = self.name, step, kind = ?error.kind, "step failed");
            self.notes.push(format!("Could not {step}: {error}"));
        }
    }

    /// A folder for work in progress, empty and not yet made.
    pub fn scratch(&self, purpose: &str) -> Result<PathBuf> {
        let folder = self.own_folder.join(format!("scratch-{purpose}"));
        files::remove(&folder).map(|()| folder)
    }
}

impl Deref for Locked<'_> {
    type Target = Worktree;

    fn deref(&self) -> &Worktree {
        &self.worktree
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut Worktree {
        &mut self.worktree
    }
}
