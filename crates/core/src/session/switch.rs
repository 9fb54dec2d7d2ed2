//! Binding a session to a worktree, and leaving it.

use std::path::PathBuf;

use serde::Serialize;

use super::binding::{self, Binding};
use super::{Caller, Session, turn};
use crate::setup::Setup;
use crate::worktree::Worktree;
use crate::{ErrorKind, Progress, Result, project};

#[derive(Debug, Serialize)]
pub struct Switched {
    pub workdir: PathBuf,
    pub project_id: String,
    pub project_name: String,
    pub branch: String,
    /// What was done and what went wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Left {
    pub left_project: Option<String>,
    pub workdir_preserved: Option<PathBuf>,
    pub branch_preserved: Option<String>,
    pub note: String,
}

pub fn switch_project(caller: &Caller, project_id: &str, progress: Progress) -> Result<Switched> {
    let mut session = Session::for_project_tool(caller, "switch projects")?;
    session.require_no_subagents()?;
    project::finish_interrupted_moves(&session.setup)?;
    if session.setup.project(project_id).is_none() {
        session.setup = Setup::fresh()?;
    }
    let setup = &*session.setup;
    let project = project::find(setup, project_id)?;
    let previous = previous_worktree(&session)?;
    let worktree = match &previous {
        Some(previous) if previous.project_id == project.id => previous.clone(),
        _ => Worktree::named(setup, &project.id, &session.id)?,
    };

    let in_use = worktree.mark_in_use(setup)?;
    let mut locked = worktree.lock(setup, progress)?;
    locked.enter()?;
    let (env, failures) = locked.on_switch_environment()?;
    let binding = Binding {
        version: 0,
        project_id: project.id.clone(),
        project_name: project.name.clone(),
        workdir: locked.workdir.clone(),
        worktree_branch: locked.current_branch(),
        env,
    };
    binding::write(setup, &session.id, &binding)?;
    let mut notes = [std::mem::take(&mut locked.notes), failures].concat();
    drop(locked);

    if let Some(previous) = previous.filter(|previous| previous.workdir != worktree.workdir) {
        notes.extend(turn::finish_in(&session, &previous));
    }
    turn::move_to(&session, Some((worktree.workdir, in_use)));
    tracing::info!(session = session.id, project = project.id, "switched");
    let Binding { project_id, project_name, workdir, worktree_branch: branch, .. } = binding;
    Ok(Switched { workdir, project_id, project_name, branch, notes })
}

/// A damaged binding is about to be replaced, so it counts as none.
fn previous_worktree(session: &Session) -> Result<Option<Worktree>> {
    session.worktree().or_else(|error| if error.kind == ErrorKind::State { Ok(None) } else { Err(error) })
}

pub fn leave_project(caller: &Caller) -> Result<Left> {
    let session = Session::for_project_tool(caller, "leave the project")?;
    session.require_no_subagents()?;
    let worktree = previous_worktree(&session)?;
    let notes = worktree.as_ref().map(|worktree| turn::finish_in(&session, worktree)).unwrap_or_default();
    binding::remove(&session.setup, &session.id)?;
    turn::move_to(&session, None);
    let Some(worktree) = worktree else {
        let note = "This session is in no project.".into();
        return Ok(Left { left_project: None, workdir_preserved: None, branch_preserved: None, note });
    };
    tracing::info!(session = session.id, project = worktree.project_id, "left");
    let kept = "The worktree is kept as it is, and switch_project returns to it.".to_owned();
    Ok(Left {
        branch_preserved: Some(worktree.current_branch()),
        left_project: Some(worktree.project_id),
        workdir_preserved: Some(worktree.workdir),
        note: [vec![kept], notes].concat().join(" "),
    })
}
