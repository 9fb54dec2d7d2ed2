//! Sessions: who is calling, and which worktree they are bound to.

pub(crate) mod activity;
pub(crate) mod binding;
pub(crate) mod switch;
pub(crate) mod turn;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use switch::Switched;

use sys::lock::Lock;
use sys::{Error, ErrorKind, Result, files, paths};

use crate::authorship::Log;
use crate::policy::{Policy, Zone};
use crate::sandbox::Sandbox;
use crate::setup::Setup;
use crate::worktree::Worktree;
use crate::worktree::hooks::{Environment, WORKTREE_VARIABLE, variable_in};
use crate::{Major, hypa, output};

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
    /// Whose names for tools and their arguments its calls have.
    pub major: Major,
}

pub(crate) struct Session {
    pub setup: Arc<Setup>,
    /// The letters and digits of the session's id, which name its files.
    pub id: String,
    /// The same for the session whose binding it shares.
    pub root: String,
    pub directory: PathBuf,
    pub shell: Option<PathBuf>,
    /// While calls are only rehearsed: a throwaway copy of the record of what the session has seen.
    pub rehearsal: Option<PathBuf>,
}

pub(crate) struct Bound {
    pub worktree: Worktree,
    pub binding: binding::Binding,
    /// Why the session may no longer change the worktree, if it may not.
    pub loss: Option<String>,
}

impl Bound {
    pub fn new(session: &Session, worktree: Worktree, binding: binding::Binding) -> Self {
        Self { loss: loss(session, &worktree), worktree, binding }
    }

    pub fn needs_entering(&self) -> bool {
        self.loss.is_none() && !self.worktree.is_ready()
    }

    pub fn variables(&self) -> Environment {
        let mut variables = self.binding.env.clone();
        variables.append(&mut self.worktree.variables());
        variables
    }

    pub fn variable(bound: Option<&Self>, name: &str) -> Option<String> {
        variable_in(&bound.map(Self::variables).unwrap_or_default(), name)
    }
}

fn loss(session: &Session, worktree: &Worktree) -> Option<String> {
    let fate = match (&worktree.record.holder, worktree.record.discarded) {
        (_, Some(_)) => "was discarded",
        (Some(holder), _) if *holder != session.root => "was taken over by another session",
        _ => return None,
    };
    Some(format!(
        "The worktree {} {fate}, so this session cannot change it. Call switch_project: with worktree \"{}\" to get it back, or without for another",
        worktree.label(),
        worktree.name
    ))
}

/// The key of the chat that this process serves, if a chat bridge started it.
pub(crate) fn chat() -> Option<String> {
    std::env::var("CC_SESSION_KEY").ok().filter(|key| !key.is_empty())
}

/// The key names a person, and other agents can read a worktree's record.
pub(crate) fn chat_mark() -> Option<String> {
    chat().map(|key| format!("{:x}", <sha2::Sha256 as sha2::Digest>::digest(key)))
}

/// A terminal session sees every worktree, and a chat its own.
pub(crate) fn may_see(setup: &Setup, worktree: &Worktree) -> bool {
    setup.config.worktree.share_between_chats || chat_mark().is_none_or(|mark| worktree.record.chat == Some(mark))
}

/// The command line gives a person rights that an agent lacks, such as merging. Where no sandbox stops an agent, this does.
pub(crate) fn require_person() -> Result<()> {
    match std::env::var_os(WORKTREE_VARIABLE) {
        Some(_) => {
            Err(Error::input("this command is for the user, at a terminal. An agent has the plugin's own tools for it"))
        }
        None => Ok(()),
    }
}

/// Keeps notes for the start of a root session's next turn.
pub(crate) fn leave_notes(setup: &Setup, session: &str, notes: &[String]) {
    if !notes.is_empty() {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let (file, text) =
            (setup.state(binding::SESSIONS).join(session).join("notes").join(now.to_string()), notes.join("\n"));
        _ = files::write(&file, &text)
            .inspect_err(|error| tracing::error!(session, %error, text, "a note was not kept"));
    }
}

impl Caller {
    pub(crate) fn is_subagent(&self) -> bool {
        self.root_session_id.as_ref().is_some_and(|root| plain_id(root).ok() != plain_id(&self.session_id).ok())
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
        Ok(Self { setup, id, root, directory, shell: caller.shell.clone(), rehearsal: None })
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

    /// Where relative paths start.
    pub fn base<'a>(&'a self, worktree: Option<&'a Worktree>) -> &'a Path {
        worktree.map_or(&self.directory, |worktree| &worktree.workdir)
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
        if binding.is_none() && !turn::has_looked_at_binding(&self.id) {
            binding = binding::revive(&self.setup, &self.root)?;
        }
        binding.map(|binding| Ok(Bound::new(self, Worktree::at(&binding.workdir)?, binding))).transpose()
    }

    pub fn worktree(&self) -> Result<Option<Worktree>> {
        Ok(self.bound()?.map(|bound| bound.worktree))
    }

    /// The binding, with the worktree brought back first if that is needed.
    pub fn ready(&self) -> Result<Option<Bound>> {
        match self.bound()? {
            Some(bound) if bound.needs_entering() => Ok(Some(turn::enter(self, bound, true, &|_| {})?.0)),
            other => Ok(other),
        }
    }

    pub fn policy<'a>(&'a self, bound: Option<&'a Bound>) -> Policy<'a> {
        let policy = Policy::new(&self.setup, &self.directory, bound.map(|bound| &bound.worktree))
            .lending([(output::saved::folder(self), Zone::Readable), (hypa::storage(self), Zone::Open)]);
        match bound {
            Some(bound) if !bound.binding.env.is_empty() => policy.with_caches_of(&bound.binding.env),
            _ => policy,
        }
    }

    pub fn sandbox(&self) -> Sandbox {
        match self.rehearsal {
            Some(_) => Sandbox::of_machine(&self.setup),
            None => Sandbox::of_shell(&self.setup, self.shell.as_deref()),
        }
    }

    /// A file of the plugin's for this very session, subagent or not.
    pub fn own_file(&self, name: &str) -> PathBuf {
        self.setup.state(binding::SESSIONS).join(&self.id).join(name)
    }

    /// A file that the root session shares with its subagents.
    pub fn family_file(&self, name: &str) -> PathBuf {
        self.setup.state(binding::SESSIONS).join(&self.root).join(name)
    }

    /// Where its calls are logged.
    pub fn log(&self, worktree: Option<&Worktree>) -> Log {
        worktree.map_or_else(|| Log::in_folder(&self.family_file("")), Log::of)
    }

    pub fn leave_notes(&self, notes: &[String]) {
        leave_notes(&self.setup, &self.root, notes);
    }
}
