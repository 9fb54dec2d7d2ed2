//! What a cleanup did, as data and as a line for each worktree.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use sys::text;

use crate::worktree::git_history::History;
use crate::worktree::spare;
use crate::worktree::survey::Survey;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It was merged or unused, and is gone with its branch.
    Removed,
    /// Its folder is gone, and its work comes back at the next switch.
    PutAway,
    /// It is not stale, or was put away before.
    Kept,
    /// It is in use, locked or foreign, or something failed.
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Cleaned {
    pub project_id: String,
    pub name: String,
    pub outcome: Outcome,
    /// Why, or what was saved.
    pub detail: String,
    pub freed_bytes: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Cleanup {
    pub is_dry_run: bool,
    pub worktrees: Vec<Cleaned>,
    pub pruned_sessions: usize,
    /// From the projects' object stores.
    pub trimmed_bytes: u64,
    /// What failed, other than in one worktree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

impl fmt::Display for Cleanup {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = |Cleaned { project_id, name, outcome, detail, freed_bytes }: &Cleaned| {
            let what = match outcome {
                Outcome::Removed if name == spare::NAME => {
                    format!("removed, {detail}; {} freed", text::size(*freed_bytes))
                }
                Outcome::Removed => format!("removed with its branch, {detail}; {} freed", text::size(*freed_bytes)),
                Outcome::PutAway => format!("put away, {} freed; saved {detail}", text::size(*freed_bytes)),
                Outcome::Kept => format!("kept, {detail}"),
                Outcome::Skipped => format!("skipped, {detail}"),
            };
            text::one_line(&format!("{project_id}/{name}: {what}"))
        };
        let mut lines =
            Vec::from_iter(self.is_dry_run.then(|| "Dry run: nothing was changed. A real run would give:".to_owned()));
        lines.extend(self.worktrees.iter().map(line));
        lines.extend(self.worktrees.is_empty().then(|| "There are no worktrees.".into()));
        let is_any_put_away = self.worktrees.iter().any(|worktree| worktree.outcome == Outcome::PutAway);
        lines.extend(is_any_put_away.then(|| "A switch to a worktree that was put away brings it back.".into()));
        lines.extend(
            (self.pruned_sessions > 0)
                .then(|| format!("Pruned {}.", text::count(self.pruned_sessions, "session record"))),
        );
        lines.extend(
            (self.trimmed_bytes > 0).then(|| format!("Freed {} of old git objects.", text::size(self.trimmed_bytes))),
        );
        lines.extend(self.problems.iter().map(|problem| text::one_line(problem)));
        f.write_str(&lines.join("\n"))
    }
}

pub(super) fn saved(survey: &Survey, history: &History) -> String {
    let kinds = [
        ("changed", survey.changed.iter().collect::<Vec<_>>()),
        ("untracked", survey.untracked.iter().collect()),
        ("ignored", survey.ignored.iter().collect()),
    ];
    let describe = |(kind, paths): &(&str, Vec<&PathBuf>)| {
        let names: BTreeSet<_> = paths.iter().map(|path| path.display().to_string()).collect();
        format!("{} ({})", text::count(paths.len(), &format!("{kind} file")), text::some_of(&Vec::from_iter(names), 3))
    };
    let files = kinds.iter().filter(|(_, paths)| !paths.is_empty()).map(describe);
    let all: Vec<_> =
        files.chain((!history.unmerged.is_empty()).then(|| text::some_of(&history.unmerged, 5))).collect();
    if all.is_empty() { "a file that changed just now".into() } else { all.join(", ") }
}
