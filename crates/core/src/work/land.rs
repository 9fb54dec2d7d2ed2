//! `merge`: lands a worktree's commits on its base in the main copy. This is the one door into a main copy.
//! The project's hooks are not run: they may be tracked files that the agent wrote, and here they would run unconfined.

use super::standing::Standing;
use super::{Report, merging};
use crate::config::GitDir;
use crate::git::{self, Git, refs};
use crate::system::paths;
use crate::worktree::{Locked, base};
use crate::{Error, Result, text};

/// What an agent is told where it may not merge.
pub(super) fn other_ways(worktree: &Locked) -> Report {
    let branch =
        if worktree.kind() == GitDir::Shared { worktree.current_branch() } else { worktree.record.branch.clone() };
    let text = format!(
        "Not merged: `{}` does not set allow_merge = true. Either push with `git push -u {} HEAD` and open a pull request, \
         or let the user run `opencode-relay merge {}`, or `git merge {branch}` in the main copy.",
        worktree.project_id,
        worktree.setup.config.worktree.remote,
        worktree.label()
    );
    Report::not_done(text, Vec::new())
}

pub(super) fn land(worktree: &mut Locked) -> Result<Report> {
    worktree.publish()?;
    let standing = Standing::of(worktree.setup, worktree)?;
    let not_merged = |why: String, files| Ok(Report::not_done(format!("Not merged: {why}."), files));
    let uncommitted = standing.uncommitted()?;
    if !uncommitted.is_empty() {
        return not_merged(
            format!("these files are not committed: {}. Commit them first", text::some_of(&uncommitted, 10)),
            uncommitted,
        );
    }
    let main = worktree.main_repository()?;
    let name = base::branch_name(&worktree.record.base).unwrap_or_default();
    let target = refs::branch(name);
    let (Some(work), Ok(old)) = (standing.head, main.refname_to_id(&target)) else {
        return not_merged(
            format!("its base, {}, is no branch of the main copy. Push it instead", worktree.base_label()),
            Vec::new(),
        );
    };
    if git::merged::is_merged(&standing.own, work, old) {
        return Ok(Report::done(format!("{name} already has all of this work."), Vec::new()));
    }
    // The agent may only be looking at one of the user's branches.
    let is_own_work = match worktree.kind() {
        GitDir::Private => worktree.record.published == Some(work.to_string()),
        GitDir::Shared => refs::head_branch(&standing.own)
            .is_some_and(|branch| worktree.is_agents_branch(&standing.own, &main, &branch)),
    };
    if !is_own_work {
        return not_merged(
            worktree
                .record
                .held_back
                .clone()
                .unwrap_or_else(|| "HEAD is not on this worktree's branch".into())
                .trim_end_matches('.')
                .into(),
            Vec::new(),
        );
    }

    let git = Git::at(&worktree.record.main_copy);
    let checked_out = refs::checked_out_in(&main, &target);
    if checked_out.as_ref().is_some_and(|git_dir| paths::resolve(git_dir) != paths::resolve(main.path())) {
        return not_merged(
            format!("{name} is checked out in another of the user's worktrees. Ask the user to merge there"),
            Vec::new(),
        );
    }
    if !main.is_bare() && !git.is_clean()? {
        return not_merged(
            "the main copy is not clean. Ask the user to commit or stash their changes there".into(),
            Vec::new(),
        );
    }
    let new = if git::contains(&main, work, old) {
        work
    } else {
        merging::fetch_blobs(&git, &main, main.merge_base(old, work).ok(), [old, work])?;
        let mut merged = merging::commits(&main, old, work)?;
        let conflicts = merging::conflicts(&merged)?;
        if !conflicts.is_empty() {
            let files = text::some_of(&conflicts, 20);
            return not_merged(
                format!("it conflicts with {name} in: {files}. Use update, and resolve them in the worktree"),
                conflicts,
            );
        }
        merging::commit(
            &git,
            merged.write_tree_to(&main)?,
            [old, work],
            &format!("Merge branch '{}'", worktree.current_branch()),
        )?
    };

    // Not tied to the host's life: a checkout that stopped half-way would leave the main copy dirty.
    let program = git.without_hooks()?.patient();
    let program = match checked_out {
        Some(_) => {
            program.args(["merge", "--quiet", "--ff-only", "--no-overwrite-ignore", "--no-autostash", &new.to_string()])
        }
        None => {
            program.args(["update-ref", "-m", "merge by opencode-relay", &target, &new.to_string(), &old.to_string()])
        }
    };
    program.checked().map_err(|error: Error| error.during("not merged"))?;
    if checked_out.is_some() && !worktree.record.submodules.is_empty() {
        // Or the main copy would show a moved submodule as a change of the user's.
        git.without_hooks()?.patient().args(["submodule", "update", "--recursive", "--no-fetch"]).run()?;
    }
    tracing::info!(project = worktree.project_id, worktree = worktree.name, branch = name, "merged into the main copy");
    let (commits, _) = main.graph_ahead_behind(work, old)?;
    let text = format!(
        "Merged {} into {name} in the main copy, which is now at {}. Nothing was pushed.",
        text::count(commits, "commit"),
        git::short(new)
    );
    Ok(Report::done(text, Vec::new()))
}
