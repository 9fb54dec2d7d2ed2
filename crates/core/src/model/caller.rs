//! Who is calling.

use std::path::PathBuf;

use sys::{Error, Result};

use super::host_names::Major;
use super::runtime::Runtime;

#[derive(Clone)]
pub struct Caller {
    pub runtime: Runtime,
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

impl Caller {
    /// A root session of opencode 1, in the default directory.
    pub fn new(runtime: &Runtime, session_id: &str) -> Self {
        let (root_session_id, directory, shell, major) = Default::default();
        Self { runtime: runtime.clone(), session_id: session_id.into(), root_session_id, directory, shell, major }
    }

    pub(crate) fn is_subagent(&self) -> bool {
        self.root_session_id.as_ref().is_some_and(|root| plain_id(root).ok() != plain_id(&self.session_id).ok())
    }
}

const LONGEST_ID: usize = 128;

pub(crate) fn plain_id(session_id: &str) -> Result<String> {
    let id: String = session_id.chars().filter(char::is_ascii_alphanumeric).collect();
    if id.is_empty() || id.len() > LONGEST_ID || id.eq_ignore_ascii_case("projects") {
        return Err(Error::input(format!(
            "a session id needs 1 to {LONGEST_ID} letters or digits, and cannot be `projects`"
        )));
    }
    Ok(id)
}

/// Who is asking.
#[derive(Clone, Copy)]
pub enum Actor<'a> {
    Agent(&'a Caller),
    /// A person at a terminal, who sees every worktree and needs no `allow_merge`.
    User(&'a Runtime),
}

impl<'a> Actor<'a> {
    pub(crate) fn runtime(self) -> &'a Runtime {
        match self {
            Self::Agent(caller) => &caller.runtime,
            Self::User(runtime) => runtime,
        }
    }
}
