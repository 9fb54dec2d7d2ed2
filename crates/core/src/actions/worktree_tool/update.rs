//! `update`: merges the base into a worktree, whole or not at all. Uncommitted work never leaves the disk for a stash.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::ByteSlice;
use git2::Oid;

use git::settings::Settings;
use git::switch_files::FileSwitch;
use git::transaction::Transaction;
use git::{Git, index, merge, refs, tree};
use sys::{Error, Result, paths, text};

use super::Report;
use super::base_merge::BaseMerge;
use super::comparison::Comparison;
use super::files_tree::Wanted;
use crate::worktree::authorship::Log;
use crate::worktree::{Locked, fetch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnConflict {
    ChangeNothing,
    LeaveMarkers,
}

/// `session` is the one that asks, if an agent does.
pub(super) fn update(worktree: &mut Locked, session: Option<&str>, on_conflict: OnConflict) -> Result<Report> {
    let git_dir = worktree.git_dir();
    if git::is_mid_operation(&git_dir) {
        return Err(
            Error::input("a merge, rebase or bisect is under way in the worktree").hint("Finish or abort it first")
        );
    }
    if worktree.project.fetch {
        let settings = Settings::of(&Git::at(&worktree.env, &worktree.record.main_copy))?;
        let failures = fetch::fetch(worktree.context, &worktree.project, &settings, worktree.progress)?;
        worktree.notes.extend(failures);
    }
    worktree.refresh_mirrors()?;
    let comparison = Comparison::of(worktree.context, worktree)?;
    let (label, (_, behind)) = (worktree.base_label(), comparison.ahead_and_behind()?);
    let (Some(head), Some(base), 1..) = (comparison.head, comparison.base, behind) else {
        return Ok(Report::done(format!("Already up to date with {label}."), Vec::new()));
    };

    let mut transaction = worktree.begin("update")?;
    transaction.lock_index(&git_dir)?;
    let confinement = worktree.confinement(&[transaction.work_folder()])?;
    let git = Git::on_files(&worktree.env, &git_dir, &worktree.workdir, confinement.as_ref());
    let index_copy = transaction.work_folder().join("index");
    let merged = BaseMerge::of(
        &comparison,
        &git.clone().syncing(),
        [head, base],
        &comparison.files(Wanted::NONE)?,
        &index_copy,
    )?;
    let conflicts = merged.conflicts();
    if !conflicts.is_empty() && on_conflict == OnConflict::ChangeNothing {
        let text = format!(
            "{label} conflicts with this work in: {}. Nothing was changed. With leave_conflicts, update leaves markers in those files to resolve.",
            text::some_of(&conflicts, 20)
        );
        return Ok(Report::not_done(text, conflicts));
    }
    let staged = index::read_file(&merged.git, &index_copy, comparison.own.object_format())?;
    let switch = FileSwitch::between(&merged.git, &comparison.own, &staged, [merged.files_before, merged.files.tree])?;
    if !switch.in_the_way.is_empty() {
        return Err(Error::input(format!(
            "{label} would overwrite files that exist here, ignored or hidden from `git status`: {}. \
             Nothing was changed",
            text::some_of(&Vec::from_iter(&switch.in_the_way), 10)
        ))
        .hint("Move them, then update"));
    }
    switch.stage(&merged.git, &mut transaction).map_err(|error| error.during("nothing was changed"))?;
    stage_index(&comparison, &merged, &index_copy, &mut transaction)?;
    let is_committed = stage_commit(&comparison, &merged, [head, base], &mut transaction)?;
    drop(comparison);

    let submodules = Log::of(worktree).during_action(session, || {
        transaction.commit(&worktree.env, confinement.as_ref(), &[&git])?;
        Ok(super::update_submodules(&git, &switch.differences))
    })?;
    worktree.notes.extend(submodules);
    if is_committed {
        worktree.record.base_commit = Some(base);
        worktree.attempt("record the new base", Locked::save);
        worktree.attempt("update the branch in the main copy", Locked::publish);
    }
    worktree.notes.extend(unmarked_conflicts(&worktree.workdir, &conflicts, &label, base));
    let brought = format!("Brought in {} from {label}", text::count(behind, "commit"));
    let files = text::some_of(&conflicts, 20);
    Ok(match (conflicts.is_empty(), is_committed) {
        (true, _) => {
            let changed: Vec<_> = switch.differences.iter().map(|change| change.path.to_string()).collect();
            let count = text::count(changed.len(), "file");
            Report::done(format!("{brought}, changing {count}. Uncommitted work is kept."), changed)
        }
        (false, true) => Report::done(
            format!("{brought}. Resolve the conflict markers, where your side comes first, in: {files}."),
            conflicts,
        ),
        (false, false) => Report::done(
            format!("Merging {label} stopped at conflicts in: {files}. Resolve them, then `git add` and `git commit`."),
            conflicts,
        ),
    })
}

/// The copy of the index holds the merged files by now. Where they are not staged, it goes back to what is.
fn stage_index(
    comparison: &Comparison,
    merged: &BaseMerge,
    index_copy: &Path,
    transaction: &mut Transaction,
) -> Result<()> {
    let (own, BaseMerge { committed, staged, files, git, .. }) = (&comparison.own, merged);
    let edit = |changes: &[tree::Difference]| {
        let added = changes.iter().filter_map(|change| Some((change.new.as_ref()?, 0)));
        index::edit(git, own.object_format(), changes.iter().map(|change| &change.path), added)
    };
    edit(&tree::differences(own, files.tree, staged.tree)?)?;
    // What is staged and conflicts is unstaged if the file has it too, since the file gets the markers.
    let (in_index, in_files) = (staged.conflicts(), files.conflicts());
    let mut unstaged = tree::differences(own, staged.tree, committed.tree)?;
    unstaged.retain(|change| in_index.contains(&change.path) && in_files.contains(&change.path));
    edit(&unstaged)?;
    // If it has not, the index is the only place of that work, and keeps it.
    let only_staged = staged.unmerged.iter().filter(|side| side.stage == 2 && !in_files.contains(&side.entry.path));
    index::edit(git, own.object_format(), [], only_staged.map(|side| (&side.entry, 0)))?;

    let unmerged: BTreeSet<_> = committed.conflicts();
    index::edit(git, own.object_format(), &unmerged, committed.unmerged.iter().map(|side| (&side.entry, side.stage)))?;
    transaction.replace_index(&comparison.worktree.git_dir(), index_copy)
}

/// Returns whether HEAD moves. If the commits conflict, a merge is left under way instead.
fn stage_commit(
    comparison: &Comparison,
    merged: &BaseMerge,
    [head, base]: [Oid; 2],
    transaction: &mut Transaction,
) -> Result<bool> {
    let (worktree, git_dir) = (comparison.worktree, comparison.worktree.git_dir());
    let message = format!("Merge {} into {}", worktree.base_label(), worktree.current_branch());
    if !merged.committed.unmerged.is_empty() {
        transaction.write(&git_dir.join("MERGE_MSG"), Some(format!("{message}\n").as_bytes()), 0o666)?;
        transaction.write(&git_dir.join("MERGE_HEAD"), Some(format!("{base}\n").as_bytes()), 0o666)?;
        return Ok(false);
    }
    let commit = match git::contains(&comparison.own, base, head) {
        true => base,
        false => merge::commit(&merged.git, merged.committed.tree, [head, base], &message)?,
    };
    let name = refs::head_branch(&comparison.own).unwrap_or_else(|| "HEAD".into());
    transaction.move_ref(&git_dir, &name, Some(head.to_string()), Some(commit.to_string()));
    Ok(true)
}

fn unmarked_conflicts(workdir: &Path, conflicts: &[String], label: &str, base: Oid) -> Option<String> {
    let has_markers = |path: &&String| {
        let text = std::fs::read(workdir.join(paths::from_bytes(path.as_bytes())));
        text.is_ok_and(|text| text.lines().any(|line| line.starts_with(b"<<<<<<<")))
    };
    let unmarked: Vec<_> = conflicts.iter().filter(|path| !has_markers(path)).collect();
    (!unmarked.is_empty()).then(|| {
        format!(
            "These have no markers, being binary, or moved or deleted on one side: {}. Yours is kept, or {label}'s where you had none. Compare with `git show {}:PATH`.",
            text::some_of(&unmarked, 20),
            git::short(base)
        )
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
