//! Sessions: who is calling, and which worktree they are bound to.

pub(crate) mod binding;
pub mod mailbox;
pub(crate) mod output;
pub(crate) mod read_check;
pub(crate) mod running_turn;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sys::lock::Lock;
use sys::{Env, Error, ErrorKind, Result, files, paths};

use crate::access::policy::{Policy, Zone};
use crate::access::sandbox::Sandbox;
use crate::model::caller::{Caller, plain_id};
use crate::model::context::Context;
use crate::model::variables::{Variables, variable_in};
use crate::model::worktree::Worktree;
use crate::worktree::authorship::Log;
use output::hypa;

pub(crate) struct Session {
    pub context: Arc<Context>,
    /// The letters and digits of the session's id, which name its files.
    pub id: String,
    /// The same for the session whose binding it shares.
    pub root: String,
    pub directory: PathBuf,
    pub shell: Option<PathBuf>,
    /// In a dry run: a throwaway copy of the record of what the session has seen.
    pub dry_run_ledger: Option<PathBuf>,
}

pub(crate) struct Bound {
    pub worktree: Worktree,
    pub binding: binding::Binding,
    pub loss: Option<Loss>,
}

impl Bound {
    pub fn new(session: &Session, worktree: Worktree, binding: binding::Binding) -> Self {
        Self { loss: Loss::of(session, &worktree), worktree, binding }
    }

    pub fn needs_entering(&self) -> bool {
        self.loss.is_none() && !self.worktree.is_ready()
    }

    pub fn variables(&self) -> Variables {
        let mut variables = self.binding.env.clone();
        variables.append(&mut self.worktree.variables());
        variables
    }

    pub fn variable(env: &Env, bound: Option<&Self>, name: &str) -> Option<String> {
        variable_in(env, &bound.map(Self::variables).unwrap_or_default(), name)
    }
}

/// Why a session may no longer change its worktree.
#[derive(Clone, Copy)]
pub(crate) enum Loss {
    Discarded,
    TakenOver,
}

impl Loss {
    pub fn of(session: &Session, worktree: &Worktree) -> Option<Self> {
        match (&worktree.record.holder, worktree.record.discarded) {
            (_, Some(_)) => Some(Self::Discarded),
            (Some(holder), _) if *holder != session.root => Some(Self::TakenOver),
            _ => None,
        }
    }

    pub fn error(self, worktree: &Worktree) -> Error {
        let fate = match self {
            Self::Discarded => "was discarded",
            Self::TakenOver => "was taken over by another session",
        };
        let name = &worktree.name;
        Error::input(format!("The worktree {} {fate}, so this session cannot change it", worktree.label()))
            .hint(format!("Call switch_project: with worktree \"{name}\" to get it back, or without for another"))
    }
}

/// Keeps notes for the start of a root session's next turn.
pub(crate) fn leave_notes(context: &Context, session: &str, notes: &[String]) {
    if !notes.is_empty() {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (file, text) =
            (context.state(binding::SESSIONS).join(session).join("notes").join(now.to_string()), notes.join("\n"));
        _ = files::write(&file, &text)
            .inspect_err(|error| tracing::error!(session, %error, text, "a note was not kept"));
    }
}

impl Session {
    pub fn of(caller: &Caller) -> Result<Self> {
        Self::with(caller.runtime.context()?, caller)
    }

    pub fn with(context: Arc<Context>, caller: &Caller) -> Result<Self> {
        let id = plain_id(&caller.session_id)?;
        let root = caller.root_session_id.as_deref().map_or_else(|| Ok(id.clone()), plain_id)?;
        let directory = paths::absolute(
            caller.directory.as_ref().unwrap_or(&context.config.general.home),
            &context.home,
            &context.home,
        );
        Ok(Self { context, id, root, directory, shell: caller.shell.clone(), dry_run_ledger: None })
    }

    /// For a tool that only a root session may use. `action` completes "a subagent cannot …".
    pub fn for_project_tool(caller: &Caller, action: &str) -> Result<Self> {
        let session = Self::of(caller)?;
        session.require_served()?;
        if session.is_subagent() {
            return Err(Error::input(format!("a subagent cannot {action}"))
                .hint("Finish here, and leave that to the main session"));
        }
        session.context.secure_state()?;
        Ok(session)
    }

    pub fn require_served(&self) -> Result<()> {
        if self.is_served() {
            return Ok(());
        }
        Err(Error::input(
            "projects are off for this session: general.enabled is false, or its directory is outside general.home",
        ))
    }

    pub fn is_served(&self) -> bool {
        self.context.serves(&self.directory)
    }

    /// Where relative paths start.
    pub fn base<'a>(&'a self, worktree: Option<&'a Worktree>) -> &'a Path {
        worktree.map_or(&self.directory, |worktree| &worktree.workdir)
    }

    pub fn is_subagent(&self) -> bool {
        self.id != self.root
    }

    /// Held, shared, by each of the root session's subagents while it runs.
    pub fn subagents_lock(&self) -> PathBuf {
        self.context.state("locks/subagents").join(&self.root)
    }

    pub fn require_no_subagents(&self) -> Result<()> {
        if Lock::is_held(&self.subagents_lock()) {
            return Err(Error::new(ErrorKind::Busy, "a subagent is still at work here")
                .hint("Wait for its result, then try again"));
        }
        Ok(())
    }

    /// The binding as it stands; the worktree may be put away.
    pub fn bound(&self) -> Result<Option<Bound>> {
        let mut binding = binding::read(&self.context, &self.root)?;
        // No cleanup can retire a binding while its turn runs, and the turn's start has looked.
        if binding.is_none() && !running_turn::has_looked_at_binding(self) {
            binding = binding::revive(&self.context, &self.root)?;
        }
        binding.map(|binding| Ok(Bound::new(self, Worktree::at(&self.context, &binding.workdir)?, binding))).transpose()
    }

    pub fn worktree(&self) -> Result<Option<Worktree>> {
        Ok(self.bound()?.map(|bound| bound.worktree))
    }

    pub fn policy<'a>(&'a self, bound: Option<&'a Bound>) -> Policy<'a> {
        let policy = Policy::new(&self.context, &self.directory, bound.map(|bound| &bound.worktree))
            .lending([(output::saved::folder(self), Zone::Readable), (hypa::storage(self), Zone::Open)]);
        match bound {
            Some(bound) if !bound.binding.env.is_empty() => policy.with_caches_of(&bound.binding.env),
            _ => policy,
        }
    }

    pub fn sandbox(&self) -> Sandbox {
        match self.dry_run_ledger {
            Some(_) => Sandbox::of_machine(&self.context),
            None => Sandbox::of_shell(&self.context, self.shell.as_deref()),
        }
    }

    /// A file of the plugin's for this very session, subagent or not.
    pub fn own_file(&self, name: &str) -> PathBuf {
        self.context.state(binding::SESSIONS).join(&self.id).join(name)
    }

    /// A file that the root session shares with its subagents.
    pub fn family_file(&self, name: &str) -> PathBuf {
        self.context.state(binding::SESSIONS).join(&self.root).join(name)
    }

    /// Where its calls are logged.
    pub fn log(&self, worktree: Option<&Worktree>) -> Log {
        worktree.map_or_else(|| Log::in_folder(&self.family_file("")), Log::of)
    }

    pub fn leave_notes(&self, notes: &[String]) {
        leave_notes(&self.context, &self.root, notes);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
