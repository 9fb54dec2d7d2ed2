//! The variables that a session adds to the environment of its commands.

use std::collections::BTreeMap;

use sys::Env;

pub(crate) const WORKTREE_VARIABLE: &str = "OPENCODE_RELAY_WORKTREE";

pub(crate) type Variables = BTreeMap<String, String>;

/// The value that a command gets: the session's, or else this process's.
pub(crate) fn variable_in(env: &Env, variables: &Variables, name: &str) -> Option<String> {
    variables.get(name).cloned().or_else(|| env.text(name))
}
