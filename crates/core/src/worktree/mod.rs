//! A worktree's life: making it, keeping it in step, checkpoints, putting it away, and the right to change it.

mod adopt;
pub(crate) mod authorship;
pub(crate) mod base;
pub(crate) mod build_output;
pub(crate) mod checkpoint;
mod create;
pub(crate) mod edited_output;
mod enter;
pub(crate) mod fetch;
mod git_dir;
pub(crate) mod git_history;
pub(crate) mod hooks;
pub(crate) mod include;
pub(crate) mod mirror;
pub(crate) mod name;
pub(crate) mod ports;
mod publish;
mod push;
mod recover;
pub(crate) mod remove;
pub(crate) mod removed;
pub(crate) mod shelf;
pub(crate) mod spare;
pub(crate) mod submodules;
pub(crate) mod survey;

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::time::Duration;

use sys::confinement::Confinement;
use sys::lock::{Lock, Mode};
use sys::{Result, files};

use crate::model::Progress;
use crate::model::context::Context;
use crate::model::project::Project;
use crate::model::worktree::{RECORD_VERSION, Record, Worktree};

/// Long enough for another process's checkout and `on_create`.
const PATIENCE: Duration = Duration::from_secs(900);

impl Worktree {
    /// Whether a tool can work in it as it is.
    pub fn is_ready(&self) -> bool {
        self.is_recorded()
            && self.record.needs.is_none()
            && files::exists(&self.workdir.join(".git"))
            && !self.has_unfinished_change()
    }

    fn lock_file(&self, context: &Context, purpose: &str) -> PathBuf {
        context.state("locks").join(purpose).join(&self.project_id).join(&self.name)
    }

    /// Held, shared, by every turn that runs in the worktree.
    pub fn use_lock(&self, context: &Context) -> PathBuf {
        self.lock_file(context, "use")
    }

    pub fn mark_in_use(&self, context: &Context) -> Result<Lock> {
        Lock::wait(&self.use_lock(context), Mode::Shared, PATIENCE, "cleaning up this worktree")
    }

    pub fn lock<'a>(&self, context: &'a Context, progress: Progress<'a>) -> Result<Locked<'a>> {
        let lock = Lock::wait(&self.lock_file(context, "change"), Mode::Exclusive, PATIENCE, "this worktree")?;
        self.locked_by(lock, context, progress)
    }

    /// The right to change a worktree that no turn is using; `None` if one is.
    pub fn lock_if_idle<'a>(&self, context: &'a Context) -> Result<Option<Locked<'a>>> {
        let Some(lock) = Lock::attempt(&self.lock_file(context, "change"), Mode::Exclusive)? else { return Ok(None) };
        let Some(idle) = Lock::attempt(&self.use_lock(context), Mode::Exclusive)? else { return Ok(None) };
        let mut locked = self.locked_by(lock, context, &|_| {})?;
        locked.locks.push(idle);
        Ok(Some(locked))
    }

    fn locked_by<'a>(&self, lock: Lock, context: &'a Context, progress: Progress<'a>) -> Result<Locked<'a>> {
        let worktree = Self::at(context, &self.workdir)?;
        let (id, main_copy) = (worktree.project_id.clone(), worktree.record.main_copy.clone());
        let project =
            context.project(&id).cloned().unwrap_or_else(|| Project::plain(&context.config, id, None, main_copy));
        Ok(Locked {
            saved: worktree.record.clone(),
            worktree,
            context,
            project,
            progress,
            notes: Vec::new(),
            locks: vec![lock],
        })
    }
}

/// A worktree that only this process may change, for as long as this value lives.
pub(crate) struct Locked<'a> {
    worktree: Worktree,
    saved: Record,
    pub context: &'a Context,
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
        crate::access::sandbox::confine_to(self.context, self, also)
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
