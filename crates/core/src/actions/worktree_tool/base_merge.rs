//! What merging the base into a worktree gives, worked out without touching it. `update` writes it, and `status` foretells it.
//!
//! The commits are merged first. What is staged, and what is only on disk, is then carried over to the result.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::BString;
use git2::{Oid, Tree};

use git::merge::{self, Merged};
use git::{Git, index, refs, tree};
use sys::{Error, Result};

use super::comparison::Comparison;
use crate::worktree::base;

pub(super) struct BaseMerge<'a> {
    pub committed: Merged,
    pub staged: Merged,
    /// What is staged, with the files on disk at the paths that the merge touches.
    pub files_before: Oid,
    pub files: Merged,
    /// Works on a copy of the index that holds `files_before`.
    pub git: Git<'a>,
}

impl<'a> BaseMerge<'a> {
    /// `work` is `Comparison::files`, and `index_copy` a place that `git` may write to.
    pub fn of(
        comparison: &Comparison,
        git: &Git<'a>,
        [head, base]: [Oid; 2],
        work: &Tree,
        index_copy: &Path,
    ) -> Result<Self> {
        let (own, head_tree) = (&comparison.own, comparison.tree_of(Some(head))?.id());
        let committed = merge::commits(git, "HEAD", &name_of(comparison, base))?;
        let git = index::working_on_copy(git, &comparison.worktree.git_dir().join("index"), index_copy)?;
        let staged_before = git.id_from(["write-tree"]).map_err(|error| match index::read(&git, own) {
            Ok(all) if all.iter().any(|staged| staged.stage > 0) => {
                Error::input("the index has unresolved conflicts").hint("Resolve them first")
            }
            _ => error,
        })?;
        let carry_over = |tree| merge::carry_over(&git, head, tree, committed.tree);
        let staged =
            if staged_before == head_tree { Merged::clean(committed.tree) } else { carry_over(staged_before)? };

        let mut touched = tree::changed_paths(own, head_tree, committed.tree)?;
        touched.append(&mut tree::changed_paths(own, staged_before, staged.tree)?);
        let files_before = match stage_touched_files(comparison, &git, staged_before, work, &touched)? {
            true => git.id_from(["write-tree"])?,
            false => staged_before,
        };
        let files = if files_before == staged_before { staged.clone() } else { carry_over(files_before)? };
        Ok(Self { committed, staged, files_before, files, git })
    }

    pub fn conflicts(&self) -> Vec<String> {
        let all = [&self.committed, &self.staged, &self.files].into_iter().flat_map(Merged::conflicts);
        all.collect::<BTreeSet<_>>().iter().map(ToString::to_string).collect()
    }
}

/// A name for the conflict markers, if one means this very commit in the worktree.
fn name_of(comparison: &Comparison, commit: Oid) -> String {
    let base = &comparison.worktree.record.base;
    let names = [Some(base.clone()), base::on_remote(base, &comparison.context.config.worktree.remote)];
    let means_it = |name: &String| {
        !name.starts_with('-') && comparison.own.revparse_single(name).is_ok_and(|found| found.id() == commit)
    };
    let mut short = names.iter().flatten().map(|name| refs::short_name(name).to_owned());
    short.find(means_it).unwrap_or_else(|| commit.to_string())
}

/// Returns whether there were any. No other file is read or stored, however large it is.
fn stage_touched_files(
    comparison: &Comparison,
    git: &Git,
    staged: Oid,
    work: &Tree,
    touched: &BTreeSet<BString>,
) -> Result<bool> {
    let (own, unread) = (&comparison.own, comparison.own.blob(super::files_tree::UNREAD)?);
    let unstaged = tree::differences(own, staged, work.id())?;
    let (mut met, others): (Vec<_>, Vec<_>) = unstaged.iter().partition(|change| tree::meets(&change.path, touched));
    if met.iter().any(|change| change.new.is_none()) {
        // The file may only have been renamed, which git sees if it gets the new one too.
        met.extend(
            others.iter().filter(|new| new.old.is_none() && new.new.as_ref().is_some_and(|new| new.id != unread)),
        );
    }
    // Submodules are brought along afterwards.
    met.retain(|change| change.new.as_ref().is_none_or(|new| new.mode != git::tree::GITLINK));
    let (removed, present): (Vec<&tree::Difference>, Vec<_>) = met.iter().partition(|change| change.new.is_none());
    index::edit(git, own.object_format(), removed.iter().map(|change| &change.path), [])?;
    if !present.is_empty() {
        let names: Vec<u8> = present.iter().flat_map(|change| change.path.iter().copied().chain([0])).collect();
        let add = git.slow(["-c", "core.safecrlf=false", "update-index", "--add", "--replace", "-z", "--stdin"]);
        add.input(names).checked()?;
    }
    Ok(!met.is_empty())
}
