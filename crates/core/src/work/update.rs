//! `update`: merges the base into a worktree.
//!
//! The commit, the staged files and the uncommitted files are each merged in memory first. Only if all
//! three go through is anything written, and the uncommitted work never leaves the disk for a stash.

use std::path::Path;

use git2::{Index, Oid, Repository};

use super::spare_index::SpareIndex;
use super::standing::Standing;
use super::{Report, merging};
use crate::cleanup::history;
use crate::git::settings::Settings;
use crate::git::{self, Git, tree};
use crate::system::{files, paths};
use crate::worktree::{Locked, fetch};
use crate::{Error, Result, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnConflict {
    ChangeNothing,
    LeaveMarkers,
}

pub(super) fn update(worktree: &mut Locked, on_conflict: OnConflict) -> Result<Report> {
    if history::is_mid_operation(&worktree.git_dir()) {
        return Err(Error::input("a merge, rebase or bisect is under way in the worktree. Finish or abort it first"));
    }
    if worktree.project.fetch {
        let settings = Settings::of(&Git::at(&worktree.record.main_copy))?;
        let failures = fetch::fetch(worktree.setup, &worktree.project, &settings, worktree.progress)?;
        worktree.notes.extend(failures);
    }
    worktree.refresh_mirrors()?;
    let standing = Standing::of(worktree.setup, worktree)?;
    let (label, (_, behind)) = (worktree.base_label(), standing.ahead_and_behind()?);
    let (Some(head), Some(base), 1..) = (standing.head, standing.base, behind) else {
        return Ok(Report::done(format!("Already up to date with {label}."), Vec::new()));
    };
    let confinement = worktree.confinement(&[])?;
    let git = Git::on_files(&worktree.git_dir(), &worktree.workdir, confinement.as_ref());
    let own = git.open()?;
    merging::fetch_blobs(&git, &own, standing.fork, [head, base])?;
    drop(standing);

    let staged = SpareIndex::copy(&git)?
        .write_tree()
        .map_err(|error| error.during("the index has unresolved conflicts; resolve them first"))?;
    let index = SpareIndex::with_all_files(&git)?;
    let merges = Merges::new(&own, head, base, staged, index.write_tree()?)?;
    let conflicts = merges.conflicts()?;
    if !conflicts.is_empty() && on_conflict == OnConflict::ChangeNothing {
        let text = format!(
            "{label} conflicts with this work in: {}. Nothing was changed. With leave_conflicts, update leaves markers in those files to resolve.",
            text::some_of(&conflicts, 20)
        );
        return Ok(Report::not_done(text, conflicts));
    }
    let message = format!("Merge {label} into {}", worktree.current_branch());
    let Written { changed, is_committed } = merges.write(&git, &own, index, &label, &message)?;
    if is_committed {
        worktree.record.base_commit = Some(base.to_string());
        worktree.attempt("update the branch in the main copy", Locked::publish);
        worktree.save()?;
    }
    let has_markers = |path: &&String| {
        std::fs::read(worktree.workdir.join(path))
            .is_ok_and(|text| bstr::ByteSlice::contains_str(&text[..], "<<<<<<< HEAD"))
    };
    let unmarked: Vec<_> = conflicts.iter().filter(|path| !has_markers(path)).collect();
    if !unmarked.is_empty() {
        worktree.notes.push(format!(
            "These have no markers, being binary or deleted on one side: {}. Yours is kept, or {label}'s where you had none. Compare with `git show {}:PATH`.",
            text::some_of(&unmarked, 20),
            git::short(base)
        ));
    }
    let brought = format!("Brought in {} from {label}", text::count(behind, "commit"));
    Ok(match (conflicts.is_empty(), is_committed) {
        (true, _) => Report::done(
            format!("{brought}, changing {}. Uncommitted work is kept.", text::count(changed.len(), "file")),
            changed,
        ),
        (false, true) => Report::done(
            format!("{brought}. Resolve the conflict markers in: {}.", text::some_of(&conflicts, 20)),
            conflicts,
        ),
        (false, false) => {
            let files = text::some_of(&conflicts, 20);
            Report::done(
                format!(
                    "Merging {label} stopped at conflicts in: {files}. Resolve them, then `git add` and `git commit`."
                ),
                conflicts,
            )
        }
    })
}

struct Merges {
    head: Oid,
    base: Oid,
    files_before: Oid,
    committed: Index,
    staged: Index,
    files: Index,
}

struct Written {
    changed: Vec<String>,
    is_committed: bool,
}

impl Merges {
    fn new(own: &Repository, head: Oid, base: Oid, staged: Oid, files: Oid) -> Result<Self> {
        let merge = |tree| merging::with_files(own, Some(head), &own.find_tree(tree)?, base);
        Ok(Self {
            head,
            base,
            files_before: files,
            committed: merging::commits(own, head, base)?,
            staged: merge(staged)?,
            files: merge(files)?,
        })
    }

    fn conflicts(&self) -> Result<Vec<String>> {
        let mut all =
            [merging::conflicts(&self.committed)?, merging::conflicts(&self.staged)?, merging::conflicts(&self.files)?]
                .concat();
        all.sort();
        all.dedup();
        Ok(all)
    }

    /// Files, then the index, then HEAD. After a kill, the next update finds the base's changes already there.
    fn write(self, git: &Git, own: &Repository, index: SpareIndex, label: &str, message: &str) -> Result<Written> {
        let Self { head, base, files_before, mut committed, mut staged, files } = self;
        let unresolved = unresolved_entries(&committed);
        let commit = match committed.has_conflicts() {
            true => None,
            false if git::contains(own, base, head) => Some(base),
            false => Some(merging::commit(git, committed.write_tree_to(own)?, [head, base], message)?),
        };
        // What is staged and conflicts is unstaged. The file itself gets the markers.
        let staged_conflicts: Vec<_> = staged.conflicts()?.flatten().collect();
        for conflict in staged_conflicts {
            let Some(side) = conflict.our.or(conflict.their) else { continue };
            let path = paths::from_bytes(&side.path);
            if let Some(entry) = committed.get_path(&path, 0) {
                staged.conflict_remove(&path)?;
                staged.add(&entry)?;
            }
        }
        let staged = merging::with_markers(own, staged, label)?;
        let files_after = merging::with_markers(own, files, label)?;

        let diff = tree::diff(
            own,
            &own.find_tree(files_before)?,
            &own.find_tree(files_after)?,
            &mut git2::DiffOptions::new(),
        )?;
        let path_of =
            |delta: &git2::DiffDelta| paths::from_bytes(delta.new_file().path_bytes().unwrap_or_default()).into_owned();
        // git overwrites an ignored file without a word.
        let known = own.find_tree(files_before)?;
        let is_in_the_way = |delta: &git2::DiffDelta| {
            delta.status() == git2::Delta::Added && is_occupied(&git.folder, &known, &path_of(delta))
        };
        let in_the_way: Vec<_> =
            diff.deltas().filter(is_in_the_way).map(|delta| path_of(&delta).display().to_string()).collect();
        if !in_the_way.is_empty() {
            let files = text::some_of(&in_the_way, 10);
            return Err(Error::input(format!(
                "{label} adds files that exist here, ignored: {files}. Nothing was changed. Move them, then update"
            )));
        }

        // git writes each file anew, with the usual permissions.
        let kept_modes = diff
            .deltas()
            .filter(|delta| delta.old_file().mode() == delta.new_file().mode())
            .map(|delta| git.folder.join(path_of(&delta)));
        let modes: Vec<_> = kept_modes
            .filter_map(|file| {
                Some((file.symlink_metadata().ok().filter(|found| found.is_file())?.permissions(), file))
            })
            .collect();
        index
            .git([
                "read-tree",
                "-m",
                "-u",
                "--no-recurse-submodules",
                &files_before.to_string(),
                &files_after.to_string(),
            ])
            .checked()?;
        modes.into_iter().for_each(|(permissions, file)| _ = std::fs::set_permissions(file, permissions));
        index.git(["reset", "--quiet", &staged.to_string(), "--", ":/"]).checked()?;
        if !unresolved.is_empty() {
            index.git(["update-index", "-z", "--index-info"]).input(unresolved).checked()?;
        }
        git::rewrite_locked(&own.path().join("index"), || Ok(files::read(&index.file)?.unwrap_or_default()))?;
        match commit {
            Some(commit) => {
                _ = git
                    .slow([
                        "update-ref",
                        "-m",
                        &format!("merge {label}"),
                        "HEAD",
                        &commit.to_string(),
                        &head.to_string(),
                    ])
                    .checked()?
            }
            None => {
                files::write(&own.path().join("MERGE_MSG"), format!("{message}\n"))?;
                files::write(&own.path().join("MERGE_HEAD"), format!("{base}\n"))?;
            }
        }
        let moved_submodules = diff.deltas().filter(|delta| {
            u32::from(delta.new_file().mode()) == tree::GITLINK && delta.status() == git2::Delta::Modified
        });
        let moved_submodules: Vec<_> = moved_submodules.map(|delta| path_of(&delta)).collect();
        if !moved_submodules.is_empty() {
            // One with changes of its own stays where it is, and `git status` shows it.
            git.slow(["--literal-pathspecs", "submodule", "update", "--recursive", "--"])
                .args(moved_submodules)
                .run()?;
        }
        Ok(Written {
            changed: diff.deltas().map(|delta| path_of(&delta).display().to_string()).collect(),
            is_committed: commit.is_some(),
        })
    }
}

/// Whether writing a file at `path` would replace anything that `known` does not have.
fn is_occupied(root: &Path, known: &git2::Tree, path: &Path) -> bool {
    let is_unknown_file = |path: &Path| {
        root.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir()) && known.get_path(path).is_err()
    };
    let mut is_occupied = path.ancestors().any(is_unknown_file);
    if root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir()) {
        _ = files::walk(&root.join(path), |entry| {
            is_occupied |= is_unknown_file(paths::below(&entry.path(), root));
            Ok(!is_occupied)
        });
    }
    is_occupied
}

/// The input for `git update-index --index-info` that marks the conflicts as unresolved.
fn unresolved_entries(merged: &Index) -> Vec<u8> {
    let sides: Vec<_> = merged.iter().filter(|entry| entry.flags & 0x3000 != 0).collect();
    let line = |entry: &git2::IndexEntry, facts: String| [facts.as_bytes(), b"\t", &entry.path, b"\0"].concat();
    let removals = sides.iter().map(|entry| line(entry, format!("0 {}", entry.id)));
    removals
        .chain(
            sides.iter().map(|entry| line(entry, format!("{:o} {} {}", entry.mode, entry.id, entry.flags >> 12 & 3))),
        )
        .flatten()
        .collect()
}
