//! Binding a session to a worktree, and leaving it.

use std::path::PathBuf;

use serde::Serialize;

use sys::lock::Lock;
use sys::{Error, ErrorKind, Result, files};

use super::turn;
use crate::model::caller::Caller;
use crate::model::project::{self, Project};
use crate::model::worktree::Worktree;
use crate::model::{Progress, chat};
use crate::session::binding::{self, Binding};
use crate::session::{Loss, Session, running_turn};
use crate::worktree::{Locked, name};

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

/// `name` chooses a worktree. Without it the session gets its own, or the named one that it last had in the project.
pub fn switch_project(caller: &Caller, project_id: &str, name: Option<&str>, progress: Progress) -> Result<Switched> {
    let mut session = Session::for_project_tool(caller, "switch projects")?;
    session.require_no_subagents()?;
    project::finish_interrupted_moves(&session.context)?;
    if session.context.project(project_id).is_none() {
        session.context = caller.runtime.fresh_context()?;
    }
    let context = &*session.context;
    let project = project::find(context, project_id)?;
    let previous = previous_worktree(&session)?;
    let name = name.filter(|name| !name.trim().is_empty());
    let worktree = match name {
        Some(name) => name::resolve(context, project, name)?,
        None => unnamed(&session, project, previous.as_ref())?,
    };

    let mut locked = worktree.lock(context, progress)?;
    check_right_to(&session, &locked)?;
    let in_use = locked.mark_in_use(context)?;
    locked.record.discarded = None;
    if !locked.enter()? && name.is_none() && locked.name != session.id {
        let note = format!("Back in the worktree {}, which this session last had here.", locked.name);
        locked.notes.push(note);
    }
    take(&session, &mut locked)?;
    if locked.name != session.id {
        files::write_if_changed(&last_name_file(&session, project), &locked.name)?;
    }
    let (env, failures) = locked.on_switch_environment()?;
    let binding = Binding {
        version: 0,
        project_id: project.id.clone(),
        project_name: project.name.clone(),
        workdir: locked.workdir.clone(),
        worktree_branch: locked.current_branch(),
        env,
    };
    binding::write(context, &session.id, &binding)?;
    let mut notes = [std::mem::take(&mut locked.notes), failures].concat();
    drop(locked);

    if let Some(previous) = previous.filter(|previous| previous.workdir != worktree.workdir) {
        notes.extend(turn::finish_in(&session, &previous));
    }
    running_turn::move_to(&session, Some((worktree.workdir, in_use)));
    tracing::info!(session = session.id, project = project.id, "switched");
    let Binding { project_id, project_name, workdir, worktree_branch: branch, .. } = binding;
    Ok(Switched { workdir, project_id, project_name, branch, notes })
}

fn last_name_file(session: &Session, project: &Project) -> PathBuf {
    session.own_file("last-worktree").join(&project.id)
}

/// The worktree for a switch that names none. One that was discarded or taken over is left alone.
fn unnamed(session: &Session, project: &Project, previous: Option<&Worktree>) -> Result<Worktree> {
    let named = |name: &str| Worktree::named(&session.context, &project.id, name);
    let is_open = |worktree: &Worktree| Loss::of(session, worktree).is_none();
    let exists = |worktree: &Worktree| worktree.is_recorded() || worktree.workdir.exists();
    let last = std::fs::read_to_string(last_name_file(session, project)).ok().and_then(|name| named(&name).ok());
    let previous = previous.filter(|previous| previous.project_id == project.id).cloned();
    let mut known = [Some(named(&session.id)?), previous, last].into_iter().flatten();
    if let Some(worktree) = known.find(|worktree| exists(worktree) && is_open(worktree)) {
        return Ok(worktree);
    }
    let mut number = 1;
    loop {
        let worktree = named(&if number == 1 { session.id.clone() } else { format!("{}-{number}", session.id) })?;
        if is_open(&worktree) {
            return Ok(worktree);
        }
        number += 1;
    }
}

fn check_right_to(session: &Session, worktree: &Worktree) -> Result<()> {
    let is_holder = worktree.record.holder.as_ref().map_or(worktree.name == session.id, |holder| *holder == session.id);
    if is_holder || !worktree.is_recorded() && !worktree.workdir.exists() {
        return Ok(());
    }
    if !crate::model::chat::may_see(&session.context, worktree) {
        return Err(Error::input(format!("the name `{}` is taken, by work that is not this chat's", worktree.name))
            .hint("Choose another"));
    }
    if worktree.record.holder.is_some() && Lock::is_held(&worktree.use_lock(&session.context)) {
        let cause = format!("another session's turn is running in {}", worktree.label());
        return Err(Error::new(ErrorKind::Busy, cause).hint("Try again when it has ended"));
    }
    Ok(())
}

/// Makes the session the worktree's holder. A former holder that is still bound to it gets a note.
pub(super) fn take(session: &Session, worktree: &mut Locked) -> Result<()> {
    // The predecessor recorded no holder, and named each worktree after its session.
    let former = worktree.record.holder.replace(session.root.clone()).unwrap_or_else(|| worktree.name.clone());
    worktree.record.chat = worktree
        .record
        .chat
        .take()
        .filter(|_| former == session.root || chat::chat(&session.context.env).is_none())
        .or_else(|| chat::chat_mark(&session.context.env));
    worktree.save()?;
    let is_bound_here = || {
        binding::read(&session.context, &former)
            .ok()
            .flatten()
            .is_some_and(|binding| binding.workdir == worktree.workdir)
    };
    if former != session.root && is_bound_here() {
        crate::session::leave_notes(
            &session.context,
            &former,
            &[format!("Another session has taken over the worktree {}.", worktree.label())],
        );
    }
    Ok(())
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
    binding::remove(&session.context, &session.id)?;
    running_turn::move_to(&session, None);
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

#[cfg(all(test, target_os = "linux"))]
mod tests;
