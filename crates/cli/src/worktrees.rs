//! The subcommands that act on worktrees.

use clap::{Args, Subcommand};
use relay_core::worktree_tool::{self, Action, OnConflict, Overview, State};
use relay_core::{Actor, Result, Runtime};

use crate::screen::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, Screen, YELLOW};

#[derive(Args)]
pub struct Which {
    /// NAME or PROJECT/NAME; by default the worktree that you are in
    worktree: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the worktrees of all projects
    List,
    /// Print a worktree's folder, bringing it back first if it was put away
    Path(Which),
    /// Show where a worktree stands against its base
    Status(Which),
    /// Show everything that has changed since the base, committed or not
    Diff {
        #[command(flatten)]
        which: Which,
        /// Only these files or folders
        paths: Vec<String>,
        /// Only a summary
        #[arg(long, conflicts_with = "paths")]
        stat: bool,
    },
    /// Fetch, and bring the base into a worktree, keeping uncommitted work
    Update {
        #[command(flatten)]
        which: Which,
        /// On a conflict, leave markers to resolve instead of changing nothing
        #[arg(long)]
        leave_conflicts: bool,
    },
    /// Land a worktree's commits on its base in the main copy
    Merge(Which),
    /// List the recent turns that changed files
    Checkpoints(Which),
    /// Take back what the last changing turn did
    Undo {
        #[command(flatten)]
        which: Which,
        /// Go back to just before this checkpoint
        #[arg(long, value_name = "NUMBER")]
        to: Option<u32>,
    },
    /// Reverse the last undo
    Redo(Which),
    /// Remove a worktree, recoverably for stale_days
    Discard(Which),
    /// Remove stale worktrees that are merged or unused, and put the other stale ones away
    Cleanup {
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn run(runtime: &Runtime, command: Command, screen: &Screen) -> Result<bool> {
    let progress = |line: &str| screen.progress(line);
    let (which, action) = match command {
        Command::List => {
            progress("Looking at the worktrees");
            screen.result(&worktree_tool::list_worktrees(runtime)?, |all| list(all, screen));
            return Ok(true);
        }
        Command::Path(which) => {
            let path = worktree_tool::worktree_path(runtime, which.worktree.as_deref(), &progress)?;
            screen.result(&serde_json::json!({ "path": path }), |_| screen.line(&path.to_string_lossy()));
            return Ok(true);
        }
        Command::Cleanup { dry_run } => {
            screen.result(&relay_core::cleanup_worktrees(Actor::User(runtime), dry_run, &progress)?, |cleanup| {
                screen.line(&cleanup.to_string())
            });
            return Ok(true);
        }
        Command::Status(which) => (which, Action::Status),
        Command::Diff { which, stat: true, .. } => (which, Action::Diff { paths: Vec::new(), is_to_apply: false }),
        Command::Diff { which, paths, .. } => (
            which,
            Action::Diff {
                paths: if paths.is_empty() { vec![".".into()] } else { paths },
                is_to_apply: screen.is_piped(),
            },
        ),
        Command::Update { which, leave_conflicts: true } => (which, Action::Update(OnConflict::LeaveMarkers)),
        Command::Update { which, .. } => (which, Action::Update(OnConflict::ChangeNothing)),
        Command::Merge(which) => (which, Action::Merge),
        Command::Checkpoints(which) => (which, Action::Checkpoints),
        Command::Undo { which, to } => (which, Action::Undo { checkpoint: to }),
        Command::Redo(which) => (which, Action::Redo),
        Command::Discard(which) => (which, Action::Discard),
    };
    let report = worktree_tool::act_on_worktree(Actor::User(runtime), which.worktree.as_deref(), &action, &progress)?;
    screen.result(&report, |report| {
        if let Some(patch) = &report.patch {
            return screen.data(patch, &report.text);
        }
        for line in report.text.split_terminator('\n') {
            let style = match line.chars().next().filter(|_| matches!(action, Action::Diff { .. })) {
                _ if line.starts_with("diff --git") => BOLD,
                Some('+') => GREEN,
                Some('-') => RED,
                Some('@') => CYAN,
                _ => PLAIN,
            };
            screen.styled(&[(style, line)]);
        }
    });
    Ok(report.is_done)
}

fn list(all: &[Overview], screen: &Screen) {
    if all.is_empty() {
        return screen.line("There are no worktrees.");
    }
    let row = |worktree: &Overview| {
        let (style, state) = match worktree.state {
            State::Busy => (CYAN, "busy"),
            State::Unfinished => (YELLOW, "unfinished"),
            State::Merged => (GREEN, "merged"),
            State::Unused => (DIM, "unused"),
            State::PutAway => (DIM, "put away"),
            State::Discarded => (DIM, "discarded"),
            State::Spare => (DIM, "spare"),
            State::Broken => (RED, "broken"),
        };
        let name = format!("{}/{}", worktree.project_id, worktree.name);
        [
            (PLAIN, name),
            (style, state.into()),
            (PLAIN, worktree.changes()),
            (PLAIN, worktree.age()),
            (PLAIN, worktree.size()),
        ]
    };
    screen.table(["WORKTREE", "STATE", "CHANGES", "USED", "SIZE"], all.iter().map(row).collect());
}
