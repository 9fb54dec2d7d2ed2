//! A worktree's transactions, and the end of those that a kill cut off, there or in its main copy.

use std::path::PathBuf;
use std::time::Duration;

use git::transaction::{self, Transaction};
use sys::Result;
use sys::lock::{Lock, Mode};

use super::{Locked, PATIENCE};
use crate::model::worktree::Worktree;

impl Worktree {
    fn change_plan(&self) -> PathBuf {
        self.own_folder.join("change")
    }

    /// That of a merge into the main copy, from any of the project's worktrees.
    pub fn landing_plan(&self) -> PathBuf {
        self.project_folder.join("landing")
    }

    /// Also true while a change is under way, which the worktree's lock tells apart.
    pub fn has_unfinished_change(&self) -> bool {
        transaction::was_cut_off(&self.change_plan())
    }

    pub fn was_cut_off(&self) -> bool {
        self.has_unfinished_change() || transaction::was_cut_off(&self.landing_plan())
    }
}

impl Locked<'_> {
    /// For a change to the worktree's own files.
    pub fn begin(&self, action: &str) -> Result<Transaction> {
        Transaction::begin(action, &self.change_plan(), &self.own_folder.join("staging"))
    }

    pub fn recover(&mut self) -> Result<()> {
        if self.has_unfinished_change() {
            let note = transaction::recover(&self.change_plan(), &self.env, self.confinement(&[])?.as_ref())?;
            self.notes.extend(note);
        }
        if transaction::was_cut_off(&self.landing_plan()) {
            self.attempt("end an interrupted merge in the main copy", |this| {
                match this.lock_main_copy_within(Duration::ZERO) {
                    // That merge is still running.
                    Err(error) if error.kind == sys::ErrorKind::Busy => Ok(()),
                    other => other.map(drop),
                }
            });
        }
        Ok(())
    }

    /// The right to merge into the main copy, where no earlier merge is then left half done.
    pub fn lock_main_copy(&mut self) -> Result<Lock> {
        self.lock_main_copy_within(PATIENCE)
    }

    fn lock_main_copy_within(&mut self, patience: Duration) -> Result<Lock> {
        let file = self.context.state("locks/merge").join(&self.project_id);
        let lock = Lock::wait(&file, Mode::Exclusive, patience, "a merge into the main copy")?;
        let note = transaction::recover(&self.landing_plan(), &self.env, None)?;
        self.notes.extend(note);
        Ok(lock)
    }
}
