//! What the other layers speak of: the config, projects, a worktree's record, a caller and a tool call.

pub(crate) mod caller;
pub(crate) mod chat;
pub(crate) mod config;
pub(crate) mod context;
pub(crate) mod host_facts;
pub(crate) mod host_names;
pub(crate) mod install;
pub(crate) mod log;
pub(crate) mod patch;
pub(crate) mod permissions;
pub(crate) mod project;
pub(crate) mod runtime;
pub(crate) mod tool_call;
pub(crate) mod variables;
pub(crate) mod wildcard;
pub(crate) mod worktree;

/// Told, in a few words, what a slow call is doing.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
