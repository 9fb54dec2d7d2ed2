//! Lists of worktrees: all of them for a terminal, and the unfinished ones for an agent.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;

use sys::lock::Lock;
use sys::{Result, files, parallel, text};

use super::comparison::Comparison;
use crate::actions::cleanup;
use crate::model::context::Context;
use crate::model::runtime::Runtime;
use crate::model::worktree::Worktree;
use crate::worktree::spare;

/// For each project.
const MOST_UNFINISHED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A turn is running in it.
    Busy,
    Unfinished,
    Merged,
    Unused,
    PutAway,
    Discarded,
    /// A checkout that was made ahead for the project's next worktree.
    Spare,
    /// Its repository or its main copy cannot be read.
    Broken,
}

#[derive(Debug, Serialize)]
pub struct Overview {
    pub project_id: String,
    pub name: String,
    pub path: PathBuf,
    pub branch: String,
    pub state: State,
    /// Those that the base lacks.
    pub commits: usize,
    /// `None` while it is put away.
    pub uncommitted_files: Option<usize>,
    pub idle_seconds: u64,
    pub bytes: u64,
}

impl Overview {
    /// Such as "2 commits, 1 uncommitted file".
    pub fn changes(&self) -> String {
        let commits = (self.commits > 0).then(|| text::count(self.commits, "commit"));
        let files =
            self.uncommitted_files.filter(|count| *count > 0).map(|count| text::count(count, "uncommitted file"));
        commits.into_iter().chain(files).collect::<Vec<_>>().join(", ")
    }

    pub fn age(&self) -> String {
        cleanup::ago(Duration::from_secs(self.idle_seconds))
    }

    pub fn size(&self) -> String {
        text::size(self.bytes)
    }
}

/// The plugin's worktrees of a project, the predecessor's included, most recently used first.
pub(crate) fn worktrees_of(context: &Context, project_id: &str) -> Vec<Worktree> {
    let with_record = |mut worktree: Worktree| {
        if !worktree.is_recorded() {
            let project = context.project(project_id).filter(|_| worktree.looks_like_ours(context))?;
            worktree.record = worktree.inferred_record(context, project)?;
        }
        (!worktree.draft().exists()).then_some(worktree)
    };
    let all =
        Worktree::names_in(context, project_id).filter_map(|name| Worktree::named(context, project_id, &name).ok());
    let mut worktrees: Vec<_> = all.filter_map(with_record).collect();
    worktrees.sort_by_cached_key(|worktree| idle(context, worktree));
    worktrees
}

fn idle(context: &Context, worktree: &Worktree) -> Duration {
    context.clock.age(&worktree.record_file()).or_else(|| context.clock.age(&worktree.workdir)).unwrap_or_default()
}

/// Without its size, and whether or not a turn is running.
fn overview(context: &Context, worktree: &Worktree) -> Overview {
    let look = || -> Result<_> {
        let comparison = Comparison::of(context, worktree)?;
        let is_merged = comparison.is_merged();
        let commits = if is_merged { 0 } else { comparison.ahead_and_behind()?.0 };
        if !worktree.workdir.is_dir() {
            return Ok((State::PutAway, commits, None));
        }
        let uncommitted = comparison.uncommitted()?.len();
        let state = match commits + uncommitted {
            0 if worktree.has_committed(&comparison.own) => State::Merged,
            0 => State::Unused,
            _ => State::Unfinished,
        };
        Ok((state, commits, Some(uncommitted)))
    };
    let (state, commits, uncommitted_files) = look().unwrap_or((State::Broken, 0, None));
    Overview {
        project_id: worktree.project_id.clone(),
        name: worktree.name.clone(),
        path: worktree.workdir.clone(),
        branch: worktree.current_branch(),
        state: if worktree.record.discarded.is_some() { State::Discarded } else { state },
        commits,
        uncommitted_files,
        idle_seconds: idle(context, worktree).as_secs(),
        bytes: 0,
    }
}

/// Every worktree of every project.
pub fn list_worktrees(runtime: &Runtime) -> Result<Vec<Overview>> {
    all(&*runtime.context()?)
}

pub(crate) fn all(context: &Context) -> Result<Vec<Overview>> {
    let worktrees: Vec<_> = Worktree::project_ids(context).flat_map(|id| worktrees_of(context, &id)).collect();
    let mut all = parallel::map(
        &worktrees,
        4,
        || Ok(()),
        |(), worktree| {
            let found = overview(context, worktree);
            let state = if Lock::is_held(&worktree.use_lock(context)) { State::Busy } else { found.state };
            Ok(Overview {
                state,
                bytes: files::disk_use(&worktree.workdir) + files::disk_use(&worktree.own_folder),
                ..found
            })
        },
    )?;
    for project_id in Worktree::project_ids(context) {
        let path = spare::folder(context, &project_id);
        all.extend(context.clock.age(&path).map(|age| Overview {
            project_id,
            name: spare::NAME.into(),
            branch: String::new(),
            state: State::Spare,
            commits: 0,
            uncommitted_files: None,
            idle_seconds: age.as_secs(),
            bytes: files::disk_use(&path),
            path,
        }));
    }
    Ok(all)
}

/// A line for each of the project's most recent unfinished worktrees among the wanted ones.
pub(crate) fn unfinished(context: &Context, project_id: &str, is_wanted: &dyn Fn(&Worktree) -> bool) -> Vec<String> {
    let visible = worktrees_of(context, project_id).into_iter().filter(is_wanted);
    let line = |worktree: Worktree| {
        let found = overview(context, &worktree);
        match (found.state, found.changes()) {
            (State::Unfinished, changes) => Some(format!("{}: {changes}", found.name)),
            (State::PutAway, changes) if !changes.is_empty() => Some(format!("{}: {changes}", found.name)),
            (State::PutAway, _) if worktree.record.has_saved_files => {
                Some(format!("{}: uncommitted files", found.name))
            }
            _ => None,
        }
    };
    visible.filter_map(line).take(MOST_UNFINISHED).collect()
}
