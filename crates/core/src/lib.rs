//! All of opencode-relay's logic. `docs/architecture.md` is the map.

mod access;
mod actions;
mod admin;
mod host;
#[cfg(test)]
mod layers;
mod model;
mod session;
#[cfg(all(test, target_os = "linux"))]
mod testing;
mod worktree;
pub use sys::{Error, ErrorKind, Result};

pub use actions::cleanup::{Cleaned, Cleanup, Outcome, cleanup_worktrees};
pub use actions::list_projects::{ProjectSummary, list_projects};
pub use actions::prompt::inject;
pub use actions::register::{Registered, Registration, register_project};
pub use actions::switch::{Left, Switched, leave_project, switch_project};
pub use actions::turn::{
    begin_turn, end_session, end_turn, forget_session, publish_commits, session_compacted, take_notes,
};
pub use actions::worktree_tool;
pub use admin::{doctor, init, watch};
pub use host::configure::{HostConfig, configure_host, serves_one_run};
pub use host::dialogs::{Dialog, DialogDefinition, dialog, dialog_definitions};
pub use host::guard::{Finished, Revised, Verdict, Waiting, after_tool, dry_run, guard, guard_at_once, tool_failed};
pub use host::opencode2;
pub use host::shell_environment::{Issuer, ShellEnvironment, shell_environment};
pub use host::tools::{ToolDefinition, run_tool, tool_definitions};
pub use host::turn_steps::{SessionEvent, TurnStep, TurnSteps};
pub use model::Progress;
pub use model::caller::{Actor, Caller};
pub use model::config::{Effect, PermissionRule, SCHEMA as CONFIG_SCHEMA};
pub use model::host_names::Major;
pub use model::log::log_panics;
pub use model::permissions::HostPermissions;
pub use model::runtime::Runtime;
pub use model::tool_call::{Args, ToolCall};
pub use session::mailbox;
pub use session::output::hypa::{
    Offer, Rewrite, RewriteOutcome, RewriteRecord, hypa_offer, record_hypa_options, rewrite,
};
pub use session::output::request::{SentResult, without_repeats};
pub use session::output::{Compressed, Ran, compress};
pub use worktree::spare::{SPARE_COMMAND, make_spare};
