//! The project tools, with typed results. They block until done; `runTool` does the same work on another thread.

use napi_derive::napi;

use crate::boundary::{RUNTIME, Result, text, to_js};
use crate::session::{Session, session_call};

#[napi(object, object_from_js = false)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    /// A line for each unfinished worktree.
    pub worktrees: Vec<String>,
}

#[napi(catch_unwind)]
pub fn list_projects() -> Result<Vec<Project>> {
    let convert =
        |relay_core::ProjectSummary { id, name, description, worktrees }| Project { id, name, description, worktrees };
    Ok(relay_core::list_projects(&RUNTIME).map_err(to_js)?.into_iter().map(convert).collect())
}

session_call!(Switch {
    pub project_id: String,
    #[doc = "A name, to start or resume a piece of work."]
    pub worktree: Option<String>,
});

#[napi(object, object_from_js = false)]
pub struct Switched {
    pub workdir: String,
    pub project_id: String,
    pub project_name: String,
    pub branch: String,
    /// What was done and what went wrong, briefly.
    pub notes: Vec<String>,
}

impl From<relay_core::Switched> for Switched {
    fn from(relay_core::Switched { workdir, project_id, project_name, branch, notes }: relay_core::Switched) -> Self {
        Self { workdir: text(workdir), project_id, project_name, branch, notes }
    }
}

/// Binds the session to its own worktree of a project, making that or bringing it back first.
#[napi(catch_unwind)]
pub fn switch_project(call: Switch) -> Result<Switched> {
    relay_core::switch_project(&call.caller(), &call.project_id, call.worktree.as_deref(), &|_| {})
        .map(Into::into)
        .map_err(to_js)
}

session_call!(Registration {
    #[doc = "A repository's root folder, or a URL to clone."]
    pub dir: String,
    #[doc = "The default is the folder's name."]
    pub id: Option<String>,
    pub name: Option<String>,
    #[doc = "`false` registers a folder where it lies."]
    #[napi(js_name = "move")]
    pub move_into_workspace: Option<bool>,
});

/// Makes a repository a project, and switches to it.
#[napi(catch_unwind)]
pub fn register_project(call: Registration) -> Result<Switched> {
    let (caller, move_into_workspace) = (call.caller(), call.move_into_workspace);
    let request = relay_core::Registration { dir: call.dir, id: call.id, name: call.name, move_into_workspace };
    relay_core::register_project(&caller, &request, &|_| {}).map(|registered| registered.switched.into()).map_err(to_js)
}

/// Only `note` is set if the session was in no project.
#[napi(object, object_from_js = false)]
pub struct Left {
    pub left_project: Option<String>,
    pub workdir_preserved: Option<String>,
    pub branch_preserved: Option<String>,
    pub note: String,
}

/// Unbinds the session. Its worktree is kept.
#[napi(catch_unwind)]
pub fn leave_project(session: Session) -> Result<Left> {
    let relay_core::Left { left_project, workdir_preserved, branch_preserved, note } =
        relay_core::leave_project(&session.caller()).map_err(to_js)?;
    Ok(Left { left_project, workdir_preserved: workdir_preserved.map(text), branch_preserved, note })
}

session_call!(CleanupRequest {
    #[doc = "Report the same, and change nothing."]
    pub dry_run: Option<bool>,
});

#[napi(string_enum = "snake_case")]
pub enum CleanupOutcome {
    Removed,
    PutAway,
    Kept,
    Skipped,
}

#[napi(object, object_from_js = false)]
pub struct Cleaned {
    pub project_id: String,
    pub name: String,
    pub outcome: CleanupOutcome,
    /// Why, or what was saved.
    pub detail: String,
    pub freed_bytes: i64,
}

/// Removes stale worktrees that are merged or unused, and puts the other stale ones away.
#[napi(catch_unwind)]
pub fn cleanup_worktrees(call: CleanupRequest) -> Result<Vec<Cleaned>> {
    let convert = |relay_core::Cleaned { project_id, name, outcome, detail, freed_bytes }| {
        let outcome = match outcome {
            relay_core::Outcome::Removed => CleanupOutcome::Removed,
            relay_core::Outcome::PutAway => CleanupOutcome::PutAway,
            relay_core::Outcome::Kept => CleanupOutcome::Kept,
            relay_core::Outcome::Skipped => CleanupOutcome::Skipped,
        };
        Cleaned { project_id, name, outcome, detail, freed_bytes: freed_bytes as i64 }
    };
    let cleanup =
        relay_core::cleanup_worktrees(relay_core::Actor::Agent(&call.caller()), call.dry_run.unwrap_or(false), &|_| {})
            .map_err(to_js)?;
    Ok(cleanup.worktrees.into_iter().map(convert).collect())
}
