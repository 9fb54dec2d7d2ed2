//! Whether a branch's work has arrived in another, by any kind of merge.

use git2::{Commit, Oid, Repository, Tree};

use crate::Result;
use crate::system::paths;

/// How far the base's history is searched for a squashed or rebased copy, and how many trial merges that may cost.
const MOST_COMMITS: usize = 20_000;
const MOST_TRIALS: usize = 200;

/// Keeps what trial merges write in memory, so that looking changes nothing.
pub(crate) fn keep_writes_in_memory(repository: &Repository) -> Result<()> {
    repository.odb()?.add_new_mempack_backend(1000)?;
    Ok(())
}

/// When in doubt, it has not.
pub(crate) fn is_merged(repository: &Repository, tip: Oid, base: Oid) -> bool {
    super::contains(repository, base, tip) || content_has_arrived(repository, tip, base).unwrap_or(false)
}

/// The work has arrived if merging it into the base, as that is now or was at some time, adds nothing.
fn content_has_arrived(repository: &Repository, tip: Oid, base: Oid) -> Result<bool> {
    let fork = repository.find_commit(repository.merge_base(tip, base)?)?;
    let (before, after) = (fork.tree()?, repository.find_commit(tip)?.tree()?);
    let diff = super::tree::diff(repository, &before, &after, &mut git2::DiffOptions::new())?;
    let changed: Vec<_> = diff
        .deltas()
        .filter_map(|delta| Some(paths::from_bytes(delta.new_file().path_bytes()?).into_owned()))
        .collect();
    // Commits that cancel out would pass for merged anywhere.
    if changed.is_empty() {
        return Ok(false);
    }
    let version = |tree: &Tree, path| tree.get_path(path).ok().map(|entry| (entry.id(), entry.filemode()));
    let touches_the_work = |commit: &Commit| -> Result<bool> {
        let (tree, parent) = (commit.tree()?, commit.parent(0)?.tree()?);
        Ok(changed.iter().any(|path| version(&tree, path) != version(&parent, path)))
    };

    let mut history = repository.revwalk()?;
    history.push(base)?;
    history.hide(fork.id())?;
    let commits = history.take(MOST_COMMITS).filter_map(|id| repository.find_commit(id.ok()?).ok());
    let candidates: Vec<_> = commits.filter(|commit| touches_the_work(commit).unwrap_or(false)).collect();
    // The merge is more likely soon after the fork than long after it.
    for commit in [repository.find_commit(base)?].iter().chain(candidates.iter().rev().take(MOST_TRIALS)) {
        let tree = commit.tree()?;
        // A trial merge reads whole trees, and cannot come out empty where a changed file is still as it was.
        if changed.iter().any(|path| version(&tree, path) == version(&before, path)) {
            continue;
        }
        let mut merged = repository.merge_trees(&before, &tree, &after, None)?;
        if !merged.has_conflicts() && merged.write_tree_to(repository)? == commit.tree_id() {
            return Ok(true);
        }
    }
    Ok(false)
}
