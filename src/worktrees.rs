//! The `worktree` tool, with a typed result.

use napi_derive::napi;
use relay_core::Actor;
use relay_core::worktree_tool::{self, Action};

use crate::boundary::{Result, to_js};
use crate::session::session_call;

session_call!(WorktreeRequest {
    #[napi(ts_type = "'status' | 'diff' | 'update' | 'checkpoints' | 'undo' | 'redo' | 'merge' | 'discard'")]
    pub action: String,
    #[doc = "Another worktree than the session's: its name, or `project/name`."]
    pub name: Option<String>,
    #[doc = "For `diff`: show the lines of the files at or below these."]
    pub paths: Option<Vec<String>>,
    #[doc = "For `update`: leave markers to resolve, instead of changing nothing."]
    pub leave_conflicts: Option<bool>,
    #[doc = "For `undo`: go back to just before this one."]
    pub checkpoint: Option<u32>,
});

#[napi(object, object_from_js = false)]
pub struct WorktreeStatus {
    pub branch: String,
    pub base: String,
    pub ahead: u32,
    pub behind: u32,
    pub is_pushed: bool,
    pub is_merged: bool,
    /// The files that would conflict with the base. Absent if that cannot be told.
    pub conflicts: Option<Vec<String>>,
}

#[napi(object, object_from_js = false)]
pub struct WorktreeReport {
    /// Short, and fit for a chat.
    pub text: String,
    /// False if the action changed nothing, for the reason in `text`.
    pub is_done: bool,
    /// The files that have changed, were changed, or stand in the way.
    pub files: Vec<String>,
    /// For `status`.
    pub status: Option<WorktreeStatus>,
}

/// Reports on the session's worktree, or updates, undoes, merges or discards it.
#[napi(catch_unwind)]
pub fn worktree(call: WorktreeRequest) -> Result<WorktreeReport> {
    let caller = call.caller();
    let action = Action::named(&call.action, call.paths.unwrap_or_default(), call.leave_conflicts, call.checkpoint)
        .map_err(to_js)?;
    let worktree_tool::Report { text, is_done, files, status, .. } =
        worktree_tool::act_on_worktree(Actor::Agent(&caller), call.name.as_deref(), &action, &|_| {}).map_err(to_js)?;
    let convert = |worktree_tool::Status { branch, base, ahead, behind, is_pushed, is_merged, conflicts, .. }| {
        WorktreeStatus { branch, base, ahead: ahead as u32, behind: behind as u32, is_pushed, is_merged, conflicts }
    };
    Ok(WorktreeReport { text, is_done, files, status: status.map(convert) })
}
