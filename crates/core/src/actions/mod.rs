//! What a user or an agent can ask for, and what happens around each turn.

pub(crate) mod activity;
pub(crate) mod cleanup;
pub(crate) mod list_projects;
pub(crate) mod prompt;
pub(crate) mod register;
pub(crate) mod switch;
pub(crate) mod turn;
pub mod worktree_tool;
