//! The plugin's state, and the disk that worktrees take.

use std::time::Duration;

use sys::lock::{Lock, Mode};
use sys::{Result, files, os, text};

use super::Check;
use crate::actions::worktree_tool::{State, overview};
use crate::model::context::Context;
use crate::session::binding;

const LITTLE_SPACE: u64 = 1_000_000_000;
/// Stale worktrees that take less are not worth a warning.
const MUCH_TO_FREE: u64 = 1_000_000_000;

pub(super) fn state(check: &mut Check, context: &Context) -> Result<()> {
    let folder = &context.config.paths.state_dir;
    let probe = folder.join(format!("locks/doctor-{}", std::process::id()));
    let excludes = context.secure_state().and_then(|()| {
        let _held = Lock::attempt(&probe, Mode::Exclusive)?;
        Ok(Lock::attempt(&probe, Mode::Exclusive)?.is_none())
    });
    _ = files::remove(&probe);
    match excludes {
        Ok(true) => {}
        Ok(false) => check
            .problem(format!("locks in {} exclude nobody", folder.display()), "Put paths.state_dir on a local disk"),
        Err(error) => check.problem(error.to_string(), "Make paths.state_dir a folder of yours on a local disk"),
    }
    if cfg!(unix) && folder.metadata().is_ok_and(|folder| folder.is_dir() && os::Stat::from(&folder).mode & 0o077 != 0)
    {
        check.problem(
            format!("others can read {}, which holds environment values", folder.display()),
            "Give it mode 700",
        );
    }
    let sessions: Vec<_> = binding::sessions(context).collect();
    for session in sessions.iter().filter(|session| binding::read(context, session).is_err()) {
        check.warning(
            format!("{} is damaged or from a newer release", binding::file(context, session).display()),
            "Have that session call switch_project again, or delete the file. Its worktree is safe",
        );
    }
    if check.findings.is_empty() {
        let (bound, logs) = (text::count(sessions.len(), "bound session"), context.config.general.log_file.display());
        check.ok(format!("{} is private and can be locked; {bound}; logs are in {logs}", folder.display()));
    }
    Ok(())
}

pub(super) fn disk(check: &mut Check, context: &Context) -> Result<()> {
    let (worktrees, folders) = (overview::all(context)?, &context.config.paths);
    let free = files::free_space(&folders.worktree_root);
    let summary = format!(
        "{} in {}, {} of state{}",
        text::size(worktrees.iter().map(|worktree| worktree.bytes).sum()),
        text::count(worktrees.len(), "worktree"),
        text::size(files::disk_use(&folders.state_dir)),
        free.map(|free| format!(", {} free", text::size(free))).unwrap_or_default()
    );
    let tidy = "`opencode-relay cleanup --dry-run` shows what can go without loss";
    if free.is_some_and(|free| free < LITTLE_SPACE) {
        check.warning(summary, tidy)
    } else {
        check.ok(summary)
    }

    let is_stale = |seconds| context.config.worktree.is_stale(Duration::from_secs(seconds));
    let is_in_place = |state| matches!(state, State::Unfinished | State::Merged | State::Unused);
    let stale = worktrees.iter().filter(|worktree| is_stale(worktree.idle_seconds) && is_in_place(worktree.state));
    let bytes = stale.map(|worktree| worktree.bytes).sum();
    if bytes > MUCH_TO_FREE {
        check.warning(format!("stale worktrees take {}", text::size(bytes)), tidy);
    }
    for worktree in worktrees.iter().filter(|worktree| worktree.state == State::Broken) {
        check.warning(
            format!("the repository or the main copy of {} cannot be read", worktree.path.display()),
            format!("`opencode-relay status {}/{}` gives the cause", worktree.project_id, worktree.name),
        );
    }
    Ok(())
}
