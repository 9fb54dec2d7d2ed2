//! `merge`: lands a worktree's commits on its base in the main copy. This is the one door into a main copy.
//! The project's hooks are not run: they may be tracked files that the agent wrote, and here they would run unconfined.
//! For the same reason the merge itself, with its merge drivers, is made in the worktree.

use git2::{Oid, Repository};

use git::switch_files::FileSwitch;
use git::transaction::Transaction;
use git::transfer::Transfer;
use git::{Git, index, merge, merged, refs};
use sys::{Result, files, paths, text};

use super::Report;
use super::comparison::Comparison;
use crate::model::config::GitDir;
use crate::worktree::{Locked, base};

/// What an agent is told where it may not merge.
pub(super) fn other_ways(worktree: &Locked) -> Report {
    let branch =
        if worktree.kind() == GitDir::Shared { worktree.current_branch() } else { worktree.record.branch.clone() };
    let text = format!(
        "Not merged: `{}` does not set allow_merge = true. Either push with `git push -u {} HEAD` and open a pull request, \
         or let the user run `opencode-relay merge {}`, or `git merge {branch}` in the main copy.",
        worktree.project_id,
        worktree.context.config.worktree.remote,
        worktree.label()
    );
    Report::not_done(text, Vec::new())
}

fn not_merged(why: impl std::fmt::Display, files: Vec<String>) -> Report {
    Report::not_done(format!("Not merged: {why}."), files)
}

pub(super) fn land(worktree: &mut Locked) -> Result<Report> {
    worktree.publish()?;
    let _landing = worktree.lock_main_copy()?;
    let main = worktree.main_repository()?;
    let name = base::branch_name(&worktree.record.base).unwrap_or_default().to_owned();
    let old = main.refname_to_id(&refs::branch(&name)).ok();
    // This comes after reading the base, so that the worktree has the objects of that very commit.
    worktree.refresh_mirrors()?;
    let comparison = Comparison::of(worktree.context, worktree)?;
    let uncommitted = comparison.uncommitted()?;
    if !uncommitted.is_empty() {
        let why = format!("these files are not committed: {}. Commit them first", text::some_of(&uncommitted, 10));
        return Ok(not_merged(why, uncommitted));
    }
    let (Some(work), Some(old)) = (comparison.head, old) else {
        let why = format!("its base, {}, is no branch of the main copy. Push it instead", worktree.base_label());
        return Ok(not_merged(why, Vec::new()));
    };
    if merged::is_merged(&comparison.own, work, old) {
        return Ok(Report::done(format!("{name} already has all of this work."), Vec::new()));
    }
    if let Some(why) = obstacle(&comparison, &name, work) {
        return Ok(not_merged(why, Vec::new()));
    }
    let new = match merge_commit(worktree, &main, [old, work])? {
        Ok(commit) => commit,
        Err(conflicts) => {
            let files = text::some_of(&conflicts, 20);
            let why = format!("it conflicts with {name} in: {files}. Use update, and resolve them in the worktree");
            return Ok(not_merged(why, conflicts));
        }
    };
    let (commits, _) = main.graph_ahead_behind(work, old)?;
    let done = format!(
        "Merged {} into {name} in the main copy, which is now at {}. Nothing was pushed.",
        text::count(commits, "commit"),
        git::short(new)
    );
    move_branch(worktree, &main, &name, [old, new], done).map_err(|error| error.during("not merged"))
}

fn obstacle(Comparison { worktree, own, main, .. }: &Comparison, name: &str, work: Oid) -> Option<String> {
    // The agent may only be looking at one of the user's branches.
    let is_own_work = match worktree.kind() {
        GitDir::Private => worktree.record.published == Some(work),
        GitDir::Shared => refs::head_branch(own).is_some_and(|branch| worktree.is_agents_branch(own, main, &branch)),
    };
    if !is_own_work {
        let held_back = worktree.record.held_back.as_deref().map(|note| note.trim_end_matches('.'));
        return Some(held_back.unwrap_or("HEAD is not on this worktree's branch").into());
    }
    let checkout = refs::checked_out_in(main, &refs::branch(name))?;
    if paths::resolve(&checkout) != paths::resolve(main.path()) {
        return Some(format!("{name} is checked out in another of the user's worktrees. Ask the user to merge there"));
    }
    git::is_mid_operation(main.path())
        .then(|| "a merge, rebase or bisect is under way in the main copy. Ask the user to finish it".into())
}

/// The commit that the base is to move to, which is then in the main copy; or else the files that conflict.
fn merge_commit(worktree: &Locked, main: &Repository, [old, work]: [Oid; 2]) -> Result<Result<Oid, Vec<String>>> {
    if git::contains(main, work, old) {
        return Ok(Ok(work));
    }
    let confinement = worktree.confinement(&[])?;
    let git = Git::on_files(&worktree.env, &worktree.git_dir(), &worktree.workdir, confinement.as_ref()).syncing();
    // The base's attributes count, as they would for a merge in the main copy.
    let git = git.with_variable("GIT_ATTR_SOURCE", old.to_string());
    let merged = merge::commits(&git, &old.to_string(), &work.to_string())?;
    if !merged.unmerged.is_empty() {
        return Ok(Err(merged.conflicts().iter().map(ToString::to_string).collect()));
    }
    // With the main copy's settings, but beside its tree: no object may reach the main copy before those that it refers to.
    let users = Git::at(&worktree.env, &worktree.record.main_copy).syncing();
    let users = users.with_variable("GIT_OBJECT_DIRECTORY", worktree.common_dir().join("objects"));
    let commit =
        merge::commit(&users, merged.tree, [old, work], &format!("Merge branch '{}'", worktree.current_branch()))?;
    Transfer::plan(&worktree.env, &worktree.repository()?, main, commit)?.send(&worktree.scratch("pack")?)?;
    Ok(Ok(commit))
}

/// With the files and the index, if the branch is checked out.
fn move_branch(worktree: &Locked, main: &Repository, name: &str, [old, new]: [Oid; 2], done: String) -> Result<Report> {
    let (branch, git_dir) = (refs::branch(name), main.path());
    let mut transaction = Transaction::begin("merge", &worktree.landing_plan(), &git_dir.join("relay-staging"))?;
    let git = Git::on_files(&worktree.env, git_dir, &worktree.record.main_copy, None).without_hooks()?;
    let mut switch = None;
    if refs::checked_out_in(main, &branch).is_some() {
        transaction.lock_index(git_dir)?;
        let trees = [main.find_commit(old)?.tree_id(), main.find_commit(new)?.tree_id()];
        let staged = index::read(&git, main)?;
        let switch = switch.insert(FileSwitch::between(&git, main, &staged, trees)?);
        switch.in_the_way.extend(staged.into_iter().filter(|staged| staged.stage > 0).map(|staged| staged.entry.path));
        if !switch.in_the_way.is_empty() {
            let files: Vec<_> = switch.in_the_way.iter().map(ToString::to_string).collect();
            let why = format!(
                "the main copy is not clean in files that the merge needs: {}. Ask the user to commit, stash or move them",
                text::some_of(&files, 20)
            );
            return Ok(not_merged(why, files));
        }
        let index_copy = transaction.work_folder().join("index");
        switch.stage(&index::working_on_copy(&git, &git_dir.join("index"), &index_copy)?, &mut transaction)?;
        transaction.replace_index(git_dir, &index_copy)?;
    }
    transaction.move_ref(git_dir, &branch, Some(old.to_string()), Some(new.to_string()));
    transaction.commit(&worktree.env, None, switch.as_ref().map(|_| &git).as_slice())?;
    tracing::info!(project = worktree.project_id, worktree = worktree.name, branch = name, "merged into the main copy");
    let note = switch.and_then(|switch| {
        // As after `git merge`. The reflog has it too, so a failure costs nothing.
        if !refs::uses_reftable(main) {
            _ = files::write(&git_dir.join("ORIG_HEAD"), format!("{old}\n"));
        }
        super::update_submodules(&git, &switch.differences)
    });
    Ok(Report::done([Some(done), note].into_iter().flatten().collect::<Vec<_>>().join("\n"), Vec::new()))
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
