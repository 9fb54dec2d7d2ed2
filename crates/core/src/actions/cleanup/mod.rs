//! Frees disk and loses nothing: a stale worktree is put away, and removed only if it then holds no work.

mod prune;
mod report;
mod trim;

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use git::refs;
use sys::processes::OpenPaths;
use sys::{Result, files, paths, text};

use crate::model::caller::Actor;
use crate::model::config::GitDir;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::model::{Progress, chat, project};
use crate::session::{self, Session};
use crate::worktree::{Locked, git_history, removed, spare, survey};

pub use report::{Cleaned, Cleanup, Outcome};

struct Sweep<'a> {
    context: &'a Context,
    open_paths: OpenPaths,
    is_dry_run: bool,
}

type Fate = (Outcome, String, u64);

fn skipped(reason: impl Into<String>) -> Fate {
    (Outcome::Skipped, reason.into(), 0)
}

pub fn cleanup_worktrees(actor: Actor, is_dry_run: bool, progress: Progress) -> Result<Cleanup> {
    let context = &match actor {
        Actor::Agent(caller) => Session::for_project_tool(caller, "clean up worktrees")?.context,
        Actor::User(runtime) => chat::require_person(&runtime.env).and_then(|()| runtime.context())?,
    };
    context.secure_state()?;
    if !is_dry_run {
        project::finish_interrupted_moves(context)?;
    }
    let sweep = Sweep { context, open_paths: OpenPaths::now(&context.env), is_dry_run };
    let (mut cleanup, mut going) = (Cleanup { is_dry_run, ..Cleanup::default() }, HashSet::new());
    for project_id in Worktree::project_ids(context) {
        if let Some(freed_bytes) = spare::expire(context, &project_id, is_dry_run) {
            let (project_id, name, detail) = (project_id.clone(), spare::NAME.into(), "not needed".into());
            cleanup.worktrees.push(Cleaned { project_id, name, outcome: Outcome::Removed, detail, freed_bytes });
        }
        for name in Worktree::names_in(context, &project_id) {
            // Cleanup loses nothing, so any chat may run it, but it learns no name that is not its own.
            let is_visible =
                Worktree::named(context, &project_id, &name).is_ok_and(|worktree| chat::may_see(context, &worktree));
            let shown = if is_visible || chat::chat(&context.env).is_none() {
                name.clone()
            } else {
                "(not this chat's)".into()
            };
            progress(&format!("Looking at {project_id}/{shown}"));
            let fate = Worktree::named(context, &project_id, &name).and_then(|worktree| {
                let fate = sweep.decide(&worktree)?;
                going.extend((is_dry_run && fate.0 == Outcome::Removed).then_some(worktree.workdir));
                Ok(fate)
            });
            let (outcome, detail, freed_bytes) =
                fate.unwrap_or_else(|error| skipped(format!("left as it is: {error}")));
            let detail = if shown == name { detail } else { "details withheld".into() };
            cleanup.worktrees.push(Cleaned {
                project_id: project_id.clone(),
                name: shown,
                outcome,
                detail,
                freed_bytes,
            });
        }
        if !is_dry_run {
            match trim::trim(context, &project_id) {
                Ok(freed) => cleanup.trimmed_bytes += freed,
                Err(error) => {
                    cleanup.problems.push(format!("Could not free the old git objects of {project_id}: {error}"))
                }
            }
        }
    }
    for project in context.projects.iter().filter(|_| !is_dry_run) {
        let failure = removed::expire(context, &project.main_copy).err();
        cleanup.problems.extend(
            failure.map(|error| {
                format!("Could not drop the old refs under {} in {}: {error}", removed::PREFIX, project.id)
            }),
        );
    }
    let dead = prune::dead_sessions(context, &going);
    cleanup.pruned_sessions = dead.len();
    if !is_dry_run {
        prune::prune(context, &dead)?;
    }
    Ok(cleanup)
}

/// For `end_of_session = "cleanup"`. It never removes: the session may go on with its next message.
pub(crate) fn put_away(context: &Context, worktree: &Worktree) -> Result<Vec<String>> {
    let Some(mut locked) = worktree.lock_if_idle(context)?.filter(|locked| locked.is_ready()) else {
        return Ok(Vec::new());
    };
    if obstacle(&locked, &OpenPaths::now(&context.env)).is_none() {
        locked.attempt("put the worktree away", |locked| locked.shelve(&survey::survey(locked)?));
    }
    Ok(locked.notes)
}

/// Why a worktree that no turn is using still has to stay in place.
pub(crate) fn obstacle(worktree: &Worktree, open_paths: &OpenPaths) -> Option<String> {
    if worktree.is_locked_by_user() {
        return Some("it is locked".into());
    }
    let Some(user) = open_paths.user_of(&paths::resolve(&worktree.workdir)) else { return open_paths.doubt() };
    Some(format!("process {user} is running in it"))
}

impl Sweep<'_> {
    fn decide(&self, worktree: &Worktree) -> Result<Fate> {
        let foreign = || Ok(skipped("the plugin did not make it"));
        if !worktree.own_folder.exists() && !worktree.workdir.exists() {
            return Ok(skipped("another process has just removed it"));
        }
        if !worktree.is_recorded() && !worktree.looks_like_ours(self.context) {
            return foreign();
        }
        let Some(mut locked) = worktree.lock_if_idle(self.context)? else {
            return Ok(skipped("a turn is running in it"));
        };
        let is_leftover =
            !locked.is_recorded() && !locked.workdir.exists() && files::list(&locked.own_folder)?.is_empty();
        if locked.draft().exists() || is_leftover {
            let freed = files::disk_use(&locked.own_folder);
            if !self.is_dry_run {
                locked.remove(None)?;
            }
            return Ok((Outcome::Removed, "it was never finished".into(), freed));
        }
        if !locked.is_recorded() {
            let Some(record) = locked.inferred_record(self.context, &locked.project) else { return foreign() };
            locked.record = record;
        } else if !self.is_dry_run {
            locked.follow_main_copy()?;
            locked.recover()?;
            locked.record.holder.iter().for_each(|holder| session::leave_notes(self.context, holder, &locked.notes));
        }
        if let Some(reason) = obstacle(&locked, &self.open_paths) {
            return Ok(skipped(reason));
        }
        if let Some(discarded) = locked.record.discarded.filter(|_| !locked.workdir.exists()) {
            return self.expire(locked, Duration::from_secs(self.context.clock.unix_time().saturating_sub(discarded)));
        }
        let idle = self.context.clock.since(survey::last_activity(&locked)?);
        if !self.context.config.worktree.is_stale(idle) && !locked.shelf().exists() {
            return Ok((Outcome::Kept, format!("last used {}", ago(idle)), 0));
        }
        self.clean(locked, idle)
    }

    /// A discarded worktree goes with whatever it holds. Its branch stays if the user has moved that.
    fn expire(&self, locked: Locked, age: Duration) -> Result<Fate> {
        if !self.context.config.worktree.is_stale(age) {
            return Ok((Outcome::Kept, format!("discarded {}, and still recoverable", ago(age)), 0));
        }
        let freed = files::disk_use(&locked.own_folder);
        let mut tips = match locked.git_dir().join("HEAD").exists() {
            true => git_history::examine(self.context, &locked)?.tips,
            false => BTreeSet::new(),
        };
        let tip = locked
            .main_repository()
            .ok()
            .and_then(|main| main.refname_to_id(&refs::branch(&locked.record.branch)).ok());
        tips.extend(tip);
        if !self.is_dry_run {
            if !tips.is_empty() {
                removed::keep(&locked, &tips)?;
            }
            let plugins = match locked.kind() {
                GitDir::Private => locked.record.published,
                GitDir::Shared => locked.head(),
            };
            locked.remove(tip.filter(|tip| plugins == Some(*tip)))?;
        }
        Ok((Outcome::Removed, with_way_back(format!("discarded {}", ago(age)), &tips), freed))
    }

    /// After `git worktree prune`, or with the main copy gone, nothing tells the work from the rest.
    fn clean_without_git_dir(&self, locked: Locked) -> Result<Fate> {
        locked.main_repository()?;
        if locked.workdir.exists() || locked.shelf().exists() || locked.own_folder.join(".git").exists() {
            return Ok(skipped("its git directory is gone. A switch to it makes that again"));
        }
        let detail = format!("its folder and git directory were deleted, and {} stays", locked.record.branch);
        if !self.is_dry_run {
            locked.remove(None)?;
        }
        Ok((Outcome::Kept, detail, 0))
    }

    fn clean(&self, mut locked: Locked, idle: Duration) -> Result<Fate> {
        if !locked.git_dir().join("HEAD").exists() {
            return self.clean_without_git_dir(locked);
        }
        if !self.is_dry_run {
            // A restore may have been killed after `on_create` had overwritten some of the saved files.
            locked.put_back_guarded_files()?;
        }
        let (survey, history) = (survey::survey(&locked)?, git_history::examine(self.context, &locked)?);
        let (was_shelved, has_files) = (locked.shelf().exists(), locked.shelf().exists() || locked.workdir.exists());
        let is_stale = self.context.config.worktree.is_stale(idle);
        let mut can_go = is_stale && !survey.has_work() && history.unmerged.is_empty();
        let becomes_spare = can_go && !was_shelved && spare::is_wanted_from(&locked, &survey);
        let whole = if can_go { files::disk_use(&locked.workdir) + files::disk_use(&locked.own_folder) } else { 0 };
        let kept = survey.reproducible.iter().filter(|_| becomes_spare).map(|file| file.stat.size).sum();
        if !self.is_dry_run {
            if !locked.is_recorded() {
                locked.adopt()?;
            }
            if !can_go && !was_shelved {
                locked.attempt("update the branch in the main copy", Locked::publish);
            }
            if has_files {
                let files_stay = survey::Survey::default();
                locked.shelve(if becomes_spare { &files_stay } else { &survey })?;
                // Now that nobody can reach the files, a second look sees whatever was saved during the first.
                can_go = can_go
                    && !survey::survey(&locked)?.has_work()
                    && git_history::examine(self.context, &locked)?.unmerged.is_empty();
            }
            if can_go {
                removed::keep(&locked, &history.tips)?;
            }
            if can_go && becomes_spare {
                _ = spare::recycle(&locked, &survey)
                    .inspect_err(|error| tracing::warn!(%error, "no spare checkout made"));
            }
            if can_go {
                locked.remove(history.published)?;
            }
        }
        Ok(match (can_go, was_shelved, has_files) {
            (true, ..) => (
                Outcome::Removed,
                if history.had_commits { with_way_back("merged".into(), &history.tips) } else { "unused".into() },
                whole.saturating_sub(kept),
            ),
            (false, true, _) => (Outcome::Kept, format!("put away earlier, last used {}", ago(idle)), 0),
            (false, _, false) => (
                Outcome::Kept,
                format!("its folder was deleted, but it still has {}", report::saved(&survey, &history)),
                0,
            ),
            (false, ..) => (Outcome::PutAway, report::saved(&survey, &history), survey.spare_bytes),
        })
    }
}

fn with_way_back(detail: String, tips: &BTreeSet<git2::Oid>) -> String {
    removed::way_back(tips).map_or_else(|| detail.clone(), |way| format!("{detail}; {way}"))
}

pub(crate) fn ago(time: Duration) -> String {
    const DAY: u64 = files::DAY.as_secs();
    match time.as_secs() {
        0..60 => "just now".into(),
        seconds @ 60..3600 => format!("{} ago", text::count(seconds as usize / 60, "minute")),
        seconds @ 3600..DAY => format!("{} ago", text::count(seconds as usize / 3600, "hour")),
        seconds => format!("{} ago", text::count((seconds / DAY) as usize, "day")),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
