//! Trial merges, and the commit for a real one.

use git2::{Index, IndexEntry, IndexTime, Oid, Repository, Signature, Tree};

use crate::git::{Git, tree};
use crate::system::paths;
use crate::{Error, Result};

/// Merges `base` into files that are not committed, as if they were committed on `head`.
pub(super) fn with_files(repository: &Repository, head: Option<Oid>, files: &Tree, base: Oid) -> Result<Index> {
    let parent = head.map(|head| repository.find_commit(head)).transpose()?;
    let nobody = Signature::new("opencode-relay", "opencode-relay", &git2::Time::new(0, 0))?;
    let when = parent.as_ref().map_or(nobody, |parent| parent.committer().to_owned());
    let ours = repository.commit(None, &when, &when, "trial", files, &Vec::from_iter(&parent))?;
    commits(repository, ours, base)
}

pub(super) fn commits(repository: &Repository, ours: Oid, theirs: Oid) -> Result<Index> {
    Ok(repository.merge_commits(&repository.find_commit(ours)?, &repository.find_commit(theirs)?, None)?)
}

pub(super) fn conflicts(merged: &Index) -> Result<Vec<String>> {
    let path = |conflict: git2::IndexConflict| {
        Some(String::from_utf8_lossy(&conflict.our.or(conflict.their).or(conflict.ancestor)?.path).into_owned())
    };
    Ok(merged.conflicts()?.flatten().filter_map(path).collect())
}

/// The merged tree as git would leave it in a checkout: text with conflict markers, and otherwise whichever side exists.
pub(super) fn with_markers(repository: &Repository, mut merged: Index, their_name: &str) -> Result<Oid> {
    let conflicts = merged.conflicts()?.collect::<std::result::Result<Vec<_>, _>>()?;
    for git2::IndexConflict { ancestor, our, their } in &conflicts {
        for side in [ancestor, our, their].into_iter().flatten() {
            _ = merged.conflict_remove(&paths::from_bytes(&side.path));
        }
    }
    for git2::IndexConflict { ancestor, our, their } in conflicts {
        let content = |side: &Option<IndexEntry>| match side {
            Some(entry) if matches!(entry.mode, tree::FILE | tree::EXECUTABLE) => {
                Some(repository.find_blob(entry.id).ok().filter(|blob| !blob.is_binary())?.content().to_vec())
            }
            _ => None,
        };
        let marked = content(&our).zip(content(&their)).map(|(ours, theirs)| {
            crate::git::merge_text(&content(&ancestor).unwrap_or_default(), &ours, &theirs, their_name)
        });
        let Some(kept) = our.or(their) else { continue };
        let id = marked.flatten().map_or(Ok(kept.id), |(text, _)| repository.blob(&text))?;
        let before = merged.len();
        merged.add(&index_entry(kept.path.clone(), kept.mode, id))?;
        if merged.len() != before + 1 {
            let path = String::from_utf8_lossy(&kept.path);
            return Err(Error::git(format!(
                "{path} is a file on one side and a folder on the other. Commit, then use `git merge`"
            )));
        }
    }
    Ok(merged.write_tree_to(repository)?)
}

/// Made by git, so that it has the user's identity and signature.
pub(super) fn commit(git: &Git, tree: Oid, parents: [Oid; 2], message: &str) -> Result<Oid> {
    let signs = git.run(["config", "--type=bool", "commit.gpgsign"]).run()?.text() == "true";
    let parents = parents.iter().flat_map(|parent| ["-p".into(), parent.to_string()]);
    super::printed_id(
        git.slow(["commit-tree", "-m", message]).args(signs.then_some("-S")).args(parents).arg(tree.to_string()),
    )
}

/// In a partial clone, has git fetch the blobs that a merge of these commits will read.
pub(super) fn fetch_blobs(git: &Git, repository: &Repository, fork: Option<Oid>, tips: [Oid; 2]) -> Result<()> {
    let is_partial = repository.config()?.entries(Some("promisor$"))?.next().is_some();
    for tip in tips.iter().filter(|_| is_partial) {
        if let Some(fork) = fork {
            git.slow(["diff", "--shortstat", "--no-ext-diff", &fork.to_string(), &tip.to_string()]).checked()?;
        }
    }
    Ok(())
}

fn index_entry(path: Vec<u8>, mode: u32, id: Oid) -> IndexEntry {
    let (ctime, mtime) = (IndexTime::new(0, 0), IndexTime::new(0, 0));
    IndexEntry {
        ctime,
        mtime,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}
