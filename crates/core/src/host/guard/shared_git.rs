//! With `git_dir = "shared"`, refs, stash and config are the main copy's own, and no kernel can tell
//! a good change to them from a bad one. This refuses the bad ones that are plain from the text.

use git2::Repository;

use bash::GitCall;
use git::refs;
use sys::paths;

use super::Judge;
use crate::model::config::GitDir;
use crate::model::worktree::Worktree;

pub(super) fn judge(judge: &mut Judge, calls: &[GitCall]) {
    let worktree = judge.bound.map(|bound| &bound.worktree);
    let Some(worktree) = worktree.filter(|worktree| worktree.kind() == GitDir::Shared && !calls.is_empty()) else {
        return;
    };
    let Ok(repository) = worktree.repository() else { return };
    let root = paths::resolve(&worktree.workdir);
    let is_here = |call: &&GitCall| {
        let folder = call.cwd.as_deref().map(paths::resolve);
        folder.is_some_and(|folder| folder.ancestors().find(|folder| folder.join(".git").exists()) == Some(&root))
    };
    let mut has_stashed = false;
    for call in calls.iter().filter(is_here) {
        if let Some(harm) = harm(call, worktree, &repository, &mut has_stashed) {
            return judge.object(format!(
                "`git {}` would {harm}, which this worktree shares with the main copy (worktree.git_dir is \"shared\"). \
                 Keep to your own branch, or ask the user.",
                call.subcommand
            ));
        }
    }
}

fn harm(call: &GitCall, worktree: &Worktree, repository: &Repository, has_stashed: &mut bool) -> Option<&'static str> {
    let args: Vec<_> = call.args.iter().map(|arg| arg.as_deref().unwrap_or("?")).collect();
    let operands: Vec<_> = args.iter().copied().filter(|arg| !arg.starts_with('-')).collect();
    let first = operands.first().copied().unwrap_or_default();
    let has = |flags: &[&str]| {
        let in_cluster = |arg: &str, flag: &str| {
            flag.len() == 2 && arg.starts_with('-') && !arg.starts_with("--") && arg.contains(&flag[1..])
        };
        args.iter().any(|arg| flags.iter().any(|flag| arg.split('=').next() == Some(flag) || in_cluster(arg, flag)))
    };
    let is_users = |name: &str| {
        let reference = if name.starts_with("refs/") { name.into() } else { refs::branch(name) };
        repository.find_reference(&reference).is_ok() && !worktree.is_agents_branch(repository, repository, &reference)
    };
    let (is_harmful, harm) = match call.subcommand.as_str() {
        "branch" => {
            let changed = if has(&["-f", "--force"]) && !has(&["-d", "-D", "-m", "--delete"]) {
                &operands[..operands.len().min(1)]
            } else {
                &operands
            };
            let changes = has(&["-d", "-D", "-f", "-m", "-M", "-C", "--delete", "--force", "--move"]);
            (changes && changed.iter().any(|name| is_users(name)), "change one of the user's branches")
        }
        "checkout" | "switch" => {
            let leaves_it_alone =
                has(&["-b", "-c", "-d", "-p", "--detach", "--"]) || operands.len() > 1 && !has(&["-B", "-C"]);
            (!leaves_it_alone && is_users(first), "put this worktree on one of the user's branches")
        }
        "update-ref" => (is_users(first), "move one of the user's refs"),
        "tag" => (has(&["-d", "-f", "--delete", "--force"]), "change a tag"),
        "stash" => {
            *has_stashed |= ["", "push", "save"].contains(&first) || has(&["-m"]);
            let is_own = *has_stashed || newest_stash_is_from(repository, &worktree.current_branch());
            (
                first == "clear" || ["pop", "drop"].contains(&first) && (!is_own || operands.len() > 1),
                "take someone else's entry from the stash",
            )
        }
        "config" => {
            let sets =
                operands.len() > 1 && !has(&["--get", "--get-all", "--get-regexp", "--get-urlmatch"]) && first != "get";
            let changes = sets || has(&["--unset", "--unset-all", "--remove-section"]);
            (
                changes && !has(&["--global", "--system", "--file", "-f"]),
                "change the settings (`git -c key=value …` does not)",
            )
        }
        "remote" => (["add", "remove", "rm", "rename", "set-url"].contains(&first), "change the remotes"),
        "reflog" => (["expire", "delete", "drop"].contains(&first), "drop entries from the reflogs and the stash"),
        "gc" => (has(&["--prune"]), "delete objects"),
        "prune" => (true, "delete objects"),
        "worktree" => (["remove", "move", "prune"].contains(&first), "change the list of worktrees"),
        _ => (false, ""),
    };
    is_harmful.then_some(harm)
}

fn newest_stash_is_from(repository: &Repository, branch: &str) -> bool {
    let stash = repository.find_reference("refs/stash").and_then(|stash| stash.peel_to_commit());
    stash.map_or(true, |stash| String::from_utf8_lossy(stash.message_bytes()).contains(&format!("n {branch}: ")))
}
