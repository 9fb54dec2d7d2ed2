//! Carrying a piece of work to a merge: the `worktree` tool's actions, for an agent and for a terminal.

mod base_merge;
pub(crate) mod comparison;
mod files_tree;
mod history;
mod land;
pub(crate) mod overview;
mod status;
pub(crate) mod target;
mod update;

use std::path::PathBuf;

use serde::Serialize;

use git::{Git, tree};
use sys::processes::OpenPaths;
use sys::{Error, ErrorKind, Result, paths, text};

use super::cleanup;
use crate::model::caller::Actor;
use crate::model::context::Context;
use crate::model::runtime::Runtime;
use crate::model::worktree::Worktree;
use crate::model::{Progress, chat};
use crate::session::{self, Session, binding, read_check, running_turn};
use crate::worktree::{Locked, checkpoint, survey};
use comparison::Comparison;

pub use overview::{Overview, State, list_worktrees};
pub use status::{FileChange, Overlap, Status};
pub use update::OnConflict;

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Status,
    /// With no paths, only a summary.
    Diff {
        /// Also gives `Report::patch`.
        is_to_apply: bool,
        paths: Vec<String>,
    },
    Checkpoints,
    Update(OnConflict),
    /// The last turn that changed files, or all from that checkpoint on.
    Undo {
        checkpoint: Option<u32>,
    },
    Redo,
    Merge,
    Discard,
}

impl Action {
    pub const NAMES: &[&str] = &["status", "diff", "update", "checkpoints", "undo", "redo", "merge", "discard"];

    /// From the `worktree` tool's arguments. Those that the action does not take are ignored.
    pub fn named(
        name: &str,
        paths: Vec<String>,
        leave_conflicts: Option<bool>,
        checkpoint: Option<u32>,
    ) -> Result<Self> {
        Ok(match name {
            "status" => Self::Status,
            "diff" => Self::Diff { paths, is_to_apply: false },
            "update" if leave_conflicts == Some(true) => Self::Update(OnConflict::LeaveMarkers),
            "update" => Self::Update(OnConflict::ChangeNothing),
            "checkpoints" => Self::Checkpoints,
            // Some models fill in every argument, with 0 for none.
            "undo" => Self::Undo { checkpoint: checkpoint.filter(|number| *number > 0) },
            "redo" => Self::Redo,
            "merge" => Self::Merge,
            "discard" => Self::Discard,
            _ => return Err(Error::input(format!("the action has to be one of {}", Self::NAMES.join(", ")))),
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    /// Short, and fit for a chat.
    pub text: String,
    /// False if the action changed nothing because of what `text` says.
    pub is_done: bool,
    /// The files that were changed, or that stand in the way.
    pub files: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// The exact bytes for `git apply`, with binary files. `text` then holds only what was left out.
    #[serde(skip)]
    pub patch: Option<Vec<u8>>,
}

impl Report {
    fn done(text: String, files: Vec<String>) -> Self {
        Self { text, is_done: true, files, status: None, patch: None }
    }

    fn not_done(text: String, files: Vec<String>) -> Self {
        Self { is_done: false, ..Self::done(text, files) }
    }
}

/// `name` is a worktree's name or `project/name`. Without it: an agent's own worktree, or the one that a user is in.
pub fn act_on_worktree(actor: Actor, name: Option<&str>, action: &Action, progress: Progress) -> Result<Report> {
    let only_reads = matches!(action, Action::Status | Action::Diff { .. } | Action::Checkpoints);
    let session = match actor {
        Actor::Agent(caller) if only_reads => {
            Some(Session::of(caller).and_then(|session| session.require_served().map(|()| session))?)
        }
        Actor::Agent(caller) => {
            Some(Session::for_project_tool(caller, "do that; it has status, diff and checkpoints")?)
        }
        Actor::User(_) if only_reads => None,
        Actor::User(runtime) => chat::require_person(&runtime.env).map(|()| None)?,
    };
    let context = session.as_ref().map_or_else(|| actor.runtime().context(), |session| Ok(session.context.clone()))?;
    let (worktree, is_own) = target::find(&context, session.as_ref(), name)?;
    // An interrupted change is ended first, or its half-written files would be reported as work.
    if only_reads
        && worktree.was_cut_off()
        && let Some(mut locked) = worktree.lock_if_idle(&context)?
    {
        locked.recover()?;
        locked.record.holder.iter().for_each(|holder| session::leave_notes(&context, holder, &locked.notes));
    }
    match action {
        Action::Status => status::status(&Comparison::of(&context, &worktree)?, &|other| {
            session.is_none() || chat::may_see(&context, other)
        }),
        Action::Diff { paths, is_to_apply } => status::diff(
            &Comparison::of(&context, &worktree)?,
            paths,
            *is_to_apply,
            if session.is_some() { status::LONGEST_PATCH } else { usize::MAX },
        ),
        Action::Checkpoints => history::checkpoints(&worktree),
        _ => change(&context, session.as_ref(), &worktree, is_own, action, progress),
    }
}

/// Where a worktree's files are. One that was put away is brought back.
pub fn worktree_path(runtime: &Runtime, name: Option<&str>, progress: Progress) -> Result<PathBuf> {
    let context = runtime.context()?;
    let (worktree, _) = target::find(&context, None, name)?;
    if !worktree.workdir.is_dir() {
        let mut locked = worktree.lock(&context, progress)?;
        locked.record.discarded = None;
        locked.enter()?;
    }
    Ok(worktree.workdir)
}

fn change(
    context: &Context,
    session: Option<&Session>,
    worktree: &Worktree,
    is_own: bool,
    action: &Action,
    progress: Progress,
) -> Result<Report> {
    let busy =
        || Error::new(ErrorKind::Busy, format!("a turn is running in {}", worktree.label())).hint("Wait for it to end");
    if let Some(session) = session.filter(|_| is_own) {
        session.require_no_subagents()?;
    }
    let mut locked =
        if is_own { worktree.lock(context, progress)? } else { worktree.lock_if_idle(context)?.ok_or_else(busy)? };
    locked.recover()?;
    if *action == Action::Merge && session.is_some() && !locked.project.allow_merge {
        locked.attempt("update the branch in the main copy", Locked::publish);
        return Ok(land::other_ways(&locked));
    }
    if *action == Action::Discard {
        let owner = session.filter(|_| is_own);
        return discard(locked, owner);
    }
    if locked.record.discarded.is_some() {
        return Err(
            Error::input(format!("{} was discarded", worktree.label())).hint("Switch to it to get it back first")
        );
    }
    if !locked.is_ready() {
        locked.enter()?;
    }
    if *action != Action::Merge {
        let settled = checkpoint::settle(&locked)?;
        // This scan takes in the user's changes, so the holder's next scan would not report them.
        if let Some(holder) = &locked.record.holder {
            session::leave_notes(
                context,
                holder,
                read_check::users_changes_note(context, &settled.changed_by_user).as_slice(),
            );
        }
    }
    let asker = session.map(|session| session.root.as_str());
    let mut report = match action {
        Action::Undo { checkpoint } => history::undo(&mut locked, asker, *checkpoint),
        Action::Redo => history::redo(&mut locked, asker),
        Action::Update(on_conflict) => update::update(&mut locked, asker, *on_conflict),
        _ => land::land(&mut locked),
    }?;
    if *action != Action::Merge && report.is_done {
        locked.attempt("look at the files again", |locked| checkpoint::settle(locked).map(drop));
    }
    // A scan does not report what an action changed, so the holder gets a note.
    if let Some(holder) = locked.record.holder.as_ref().filter(|_| !is_own && report.is_done) {
        session::leave_notes(
            context,
            holder,
            &[format!("Outside this session, in {}: {}", worktree.label(), report.text)],
        );
    }
    report.text = [vec![report.text], std::mem::take(&mut locked.notes)].concat().join("\n");
    Ok(report)
}

/// Puts the worktree away and marks it, so that cleanup removes it once `stale_days` have passed.
fn discard(mut locked: Locked, owner: Option<&Session>) -> Result<Report> {
    let label = locked.label();
    if let Some(obstacle) = cleanup::obstacle(&locked, &OpenPaths::now(&locked.env)) {
        return Ok(Report::not_done(format!("{label} was not discarded: {obstacle}."), Vec::new()));
    }
    if !locked.is_recorded() {
        locked.adopt()?;
    }
    if locked.workdir.is_dir() {
        locked.attempt("update the branch in the main copy", Locked::publish);
        let survey = survey::survey(&locked)?;
        locked.shelve(&survey)?;
    }
    let now = locked.context.clock.unix_time();
    locked.record.discarded.get_or_insert(now);
    locked.save()?;
    if let Some(session) = owner {
        binding::remove(&session.context, &session.id)?;
        running_turn::move_to(session, None);
    }
    let period = match locked.context.config.worktree.stale_days {
        0 => "Until the next cleanup".into(),
        days => format!("For {}", text::count(days as usize, "day")),
    };
    let unbound = if owner.is_some() { " This session is now in no project." } else { "" };
    let text = format!(
        "Discarded {label}. {period}, switching to the worktree `{}` brings it back with all its work.{unbound}",
        locked.name
    );
    Ok(Report::done(text, Vec::new()))
}

/// Checks out the commits that submodules have moved to. Returns a note if one stays where it is.
fn update_submodules(git: &Git, changes: &[tree::Difference]) -> Option<String> {
    let is_submodule = |entry: &Option<tree::Entry>| entry.as_ref().is_some_and(|entry| entry.mode == tree::GITLINK);
    let moved = changes.iter().filter(|change| is_submodule(&change.old) && is_submodule(&change.new));
    let moved: Vec<_> = moved.map(|change| paths::from_bytes(&change.path).into_owned()).collect();
    if moved.is_empty() {
        return None;
    }
    let update = git.slow(["--literal-pathspecs", "submodule", "update", "--recursive", "--"]).args(moved);
    let error = update.checked().err()?;
    Some(format!(
        "A submodule stays at its old commit, and `git status` shows it: {}",
        text::one_line(&error.to_string())
    ))
}
