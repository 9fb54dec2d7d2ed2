//! Whether a branch's work has arrived in another, by any kind of merge.

use git2::{Oid, Repository, Tree};

use sys::{Result, paths};

/// How far the base's history is searched for a squashed or rebased copy, and how many trial merges that may cost.
const MOST_COMMITS: usize = 20_000;
const MOST_TRIALS: usize = 200;

/// Keeps what trial merges write in memory, so that looking changes nothing.
pub fn keep_writes_in_memory(repository: &Repository) -> Result<()> {
    repository.odb()?.add_new_mempack_backend(1000)?;
    Ok(())
}

/// When in doubt, it has not.
pub fn is_merged(repository: &Repository, tip: Oid, base: Oid) -> bool {
    crate::contains(repository, base, tip) || content_has_arrived(repository, tip, base).unwrap_or(false)
}

/// The work has arrived if merging it adds nothing to the base, as that is now or was at some time since the fork.
///
/// Only first parents were ever the base. A side branch may have the same content, and lose it again in its merge.
fn content_has_arrived(repository: &Repository, tip: Oid, base: Oid) -> Result<bool> {
    let fork = repository.find_commit(repository.merge_base(tip, base)?)?;
    let (before, after) = (fork.tree()?, repository.find_commit(tip)?.tree()?);
    let changed = crate::tree::differences(repository, before.id(), after.id())?;
    let version = |tree: &Tree, path: &[u8]| {
        tree.get_path(&paths::from_bytes(path)).ok().map(|entry| (entry.id(), entry.filemode()))
    };
    let count_same =
        |a: &Tree, b: &Tree| changed.iter().filter(|at| version(a, &at.path) == version(b, &at.path)).count();
    // Commits that cancel out would pass for merged anywhere, and work that the base has taken back is not in it.
    let newest = repository.find_commit(base)?;
    if count_same(&newest.tree()?, &before) == changed.len() {
        return Ok(false);
    }

    let mut history = repository.revwalk()?;
    history.push(base)?;
    history.hide(fork.id())?;
    history.simplify_first_parent()?;
    let mut candidates = Vec::new();
    for id in history.take(MOST_COMMITS) {
        let commit = repository.find_commit(id?)?;
        if commit.parent_count() > 0 && count_same(&commit.tree()?, &commit.parent(0)?.tree()?) < changed.len() {
            candidates.push(commit);
        }
    }
    // The merge is more likely soon after the fork than long after it.
    for commit in [newest].iter().chain(candidates.iter().rev().take(MOST_TRIALS)) {
        let tree = commit.tree()?;
        // A trial merge reads whole trees, and cannot come out empty where a changed file is still as it was.
        if count_same(&tree, &before) > 0 || !crate::contains(repository, commit.id(), fork.id()) {
            continue;
        }
        if count_same(&tree, &after) == changed.len() {
            return Ok(true);
        }
        let mut merged = repository.merge_trees(&before, &tree, &after, None)?;
        if !merged.has_conflicts() && merged.write_tree_to(repository)? == commit.tree_id() {
            return Ok(true);
        }
    }
    Ok(false)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use relay_testing::Repo;

    /// `bad` has changed line 1, and `old` is a branch from before that.
    const START: &str =
        "seq 20 > f; git add f; git commit -qm start; git switch -qc old; echo end >> f; git commit -qam old
        git switch -q main; sed -i 1s/.*/bad/ f; git commit -qam bad; git switch -qc work";
    const EDIT: &str = "sed -i 9s/.*/mine/ f; git commit -qam mine";
    const REVERT: &str = "git revert --no-edit HEAD";
    const SQUASH: &str = "git merge -q --squash work; git commit -qm squash";

    #[test]
    fn only_the_bases_own_history_proves_a_merge() {
        let cases = [
            (EDIT, "git merge -q work", true),
            (EDIT, SQUASH, true),
            (EDIT, &format!("git merge -q old; {SQUASH}"), true),
            (EDIT, &format!("git merge -q old; {SQUASH}; sed -i s/mine/later/ f; git commit -qam later"), true),
            (EDIT, &format!("git switch -qc side; {SQUASH}; git switch -q main; git merge -q --no-ff side"), true),
            (
                EDIT,
                &format!(
                    "git switch -qc side; {SQUASH}; git switch -q main; git merge -q old; git merge -qs ours side"
                ),
                false,
            ),
            (EDIT, &format!("{SQUASH}; git revert --no-edit HEAD"), false),
            (EDIT, "git merge -q old", false),
            (REVERT, "git merge -q old", false),
            (REVERT, "git switch -q old; git merge -q main; git switch -q main; git merge -q old", false),
            (REVERT, &format!("git merge -q old; {SQUASH}"), true),
            (&format!("{EDIT}; {REVERT}"), "git merge -q old", false),
        ];
        let verdict = |work, in_base| {
            let repo = Repo::init();
            repo.sh(&format!("{START}; {work}; git switch -q main; {in_base}"));
            let [work, main] = ["work", "main"].map(|name| crate::id(&repo.id(name)).unwrap());
            is_merged(&crate::open(&repo.root).unwrap(), work, main)
        };
        let wrong: Vec<_> = cases.iter().filter(|(work, in_base, wanted)| verdict(work, in_base) != *wanted).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
