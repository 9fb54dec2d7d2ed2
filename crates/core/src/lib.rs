//! All of opencode-relay's logic. `docs/architecture.md` is the map.

pub mod audit;
mod authorship;
mod checkpoint;
mod cleanup;
mod config;
mod context;
mod dialogs;
pub mod doctor;
mod edits;
mod guard;
mod host;
mod hypa;
pub mod init;
mod install;
mod log;
pub mod mailbox;
mod opencode;
pub mod opencode2;
mod output;
mod permissions;
mod policy;
mod project;
mod sandbox;
mod session;
mod setup;
mod tools;
mod wildcard;
pub mod work;
mod worktree;

pub use sys::{Error, ErrorKind, Result};

pub use cleanup::{Cleaned, Cleanup, Outcome, cleanup_worktrees};
pub use config::{Effect, PermissionRule, SCHEMA as CONFIG_SCHEMA};
pub use context::inject;
pub use dialogs::{Dialog, DialogDefinition, dialog, dialog_definitions};
pub use guard::{
    Args, Finished, Revised, ToolCall, Verdict, Waiting, after_tool, guard, guard_at_once, rehearsal, tool_failed,
};
pub use host::{HostConfig, configure_host, serves_one_run};
pub use hypa::{Offer, Rewrite, RewriteOutcome, RewriteRecord, hypa_offer, record_hypa_options, rewrite};
pub use log::log_panics;
pub use opencode2::Major;
pub use output::{Compressed, Ran, compress};
pub use permissions::Permissions;
pub use project::{ProjectSummary, Registered, Registration, list_projects, register_project};
pub use sandbox::{Issuer, ShellEnvironment, shell_environment};
pub use session::switch::{Left, leave_project, switch_project};
pub use session::turn::{begin_turn, end_session, end_turn, forget_session, session_compacted, take_notes};
pub use session::{Caller, Switched};
pub use tools::{ToolDefinition, run_tool, tool_definitions};
pub use work::Actor;
pub use worktree::spare::{SPARE_COMMAND, make_spare};

/// Told, in a few words, what a slow call is doing.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);
