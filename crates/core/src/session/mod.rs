//! Sessions: who is calling, and which worktree they are bound to.

pub(crate) mod binding;
pub(crate) mod switch;
pub(crate) mod turn;

use std::path::PathBuf;
use std::sync::Arc;

pub use switch::Switched;

use crate::policy::Policy;
use crate::sandbox::Sandbox;
use crate::setup::Setup;
use crate::system::lock::Lock;
use crate::system::{files, paths};
use crate::worktree::Worktree;
use crate::worktree::hooks::Environment;
use crate::{Error, ErrorKind, Result};

const LONGEST_ID: usize = 128;

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub session_id: String,
    /// For a subagent, the session at the top of its chain of parents.
    pub root_session_id: Option<String>,
    /// Where the host runs the session. `general.home` if absent.
    pub directory: Option<PathBuf>,
    /// The shell that the host starts for commands.
    pub shell: Option<PathBuf>,
}

pub(crate) struct Session {
    pub setup: Arc<Setup>,
    /// The letters and digits of the session's id, which name its files.
    pub id: String,
    /// The same for the session whose binding it shares.
    pub root: String,
    pub directory: PathBuf,
    pub shell: Option<PathBuf>,
}

pub(crate) struct Bound {
    pub worktree: Worktree,
    pub binding: binding::Binding,
}

impl Bound {
    pub fn variables(&self) -> Environment {
        let mut variables = self.binding.env.clone();
        variables.append(&mut self.worktree.variables());
        variables
    }
}

pub(crate) fn plain_id(session_id: &str) -> Result<String> {
    let id: String = session_id.chars().filter(char::is_ascii_alphanumeric).collect();
    if id.is_empty() || id.len() > LONGEST_ID || id.eq_ignore_ascii_case("projects") {
        return Err(Error::input(format!(
            "a session id needs 1 to {LONGEST_ID} letters or digits, and cannot be `projects`"
        )));
    }
    Ok(id)
}

impl Session {
    pub fn of(caller: &Caller) -> Result<Self> {
        Self::with(Setup::current()?, caller)
    }

    fn with(setup: Arc<Setup>, caller: &Caller) -> Result<Self> {
        let id = plain_id(&caller.session_id)?;
        let root = caller.root_session_id.as_deref().map_or_else(|| Ok(id.clone()), plain_id)?;
        let directory =
            paths::absolute(caller.directory.as_ref().unwrap_or(&setup.config.general.home), &setup.home, &setup.home);
        Ok(Self { setup, id, root, directory, shell: caller.shell.clone() })
    }

    /// For a tool that only a root session may use. `deed` completes "a subagent cannot …".
    pub fn for_project_tool(caller: &Caller, deed: &str) -> Result<Self> {
        let session = Self::of(caller)?;
        session.require_served()?;
        if session.is_subagent() {
            return Err(Error::input(format!(
                "a subagent cannot {deed}. Finish here, and leave that to the main session"
            )));
        }
        session.setup.secure_state()?;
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
        self.setup.serves(&self.directory)
    }

    pub fn is_subagent(&self) -> bool {
        self.id != self.root
    }

    /// Held, shared, by each of the root session's subagents while it runs.
    fn subagents_lock(&self) -> PathBuf {
        self.setup.state("locks/subagents").join(&self.root)
    }

    pub fn require_no_subagents(&self) -> Result<()> {
        if Lock::is_held(&self.subagents_lock()) {
            return Err(Error::new(
                ErrorKind::Busy,
                "a subagent is still at work here. Wait for its result, then try again",
            ));
        }
        Ok(())
    }

    /// The binding as it stands; the worktree may be put away.
    pub fn bound(&self) -> Result<Option<Bound>> {
        let mut binding = binding::read(&self.setup, &self.root)?;
        // No cleanup can retire a binding while its turn runs, and the turn's start has looked.
        if binding.is_none() && !turn::is_running(&self.id) {
            binding = binding::revive(&self.setup, &self.root)?;
        }
        binding.map(|binding| Ok(Bound { worktree: Worktree::at(&binding.workdir)?, binding })).transpose()
    }

    pub fn worktree(&self) -> Result<Option<Worktree>> {
        Ok(self.bound()?.map(|bound| bound.worktree))
    }

    /// The binding, with the worktree brought back first if that is needed.
    pub fn ready(&self) -> Result<Option<Bound>> {
        match self.bound()? {
            Some(bound) if !bound.worktree.is_ready() => turn::enter(self, bound, &|_| {}).map(Some),
            other => Ok(other),
        }
    }

    pub fn policy<'a>(&'a self, bound: Option<&'a Bound>) -> Policy<'a> {
        let policy = Policy::new(&self.setup, &self.directory, bound.map(|bound| &bound.worktree));
        match bound {
            Some(bound) if !bound.binding.env.is_empty() => policy.with_caches_of(&bound.binding.env),
            _ => policy,
        }
    }

    pub fn sandbox(&self) -> Sandbox {
        Sandbox::of_shell(&self.setup, self.shell.as_deref())
    }

    /// A file of the plugin's for this very session, subagent or not.
    pub fn own_file(&self, name: &str) -> PathBuf {
        self.setup.state(binding::SESSIONS).join(&self.id).join(name)
    }

    /// Keeps notes for the start of the root session's next turn.
    pub fn leave_notes(&self, notes: &[String]) {
        let folder = self.setup.state(binding::SESSIONS).join(&self.root).join("notes");
        if !notes.is_empty() {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
            _ = files::write(&folder.join(now.to_string()), notes.join("\n"));
        }
    }
}
