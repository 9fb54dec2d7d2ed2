//! Merges that touch no checkout. git makes them, so merge drivers and renamed folders count as in `git merge`.

use std::collections::BTreeSet;

use bstr::{BString, ByteSlice};
use git2::Oid;

use sys::{Error, Result};

use crate::Git;
use crate::index::{self, Staged};

/// The first version with `merge-tree --write-tree`.
pub const OLDEST_GIT: (u32, u32) = (2, 38);

/// The exit status for an option that git does not know.
const BAD_USAGE: i32 = 129;

#[derive(Clone)]
pub struct Merged {
    /// As `git merge` would leave the files, with conflict markers.
    pub tree: Oid,
    /// The index entries of the conflicts.
    pub unmerged: Vec<Staged>,
}

impl Merged {
    pub fn clean(tree: Oid) -> Self {
        Self { tree, unmerged: Vec::new() }
    }

    pub fn conflicts(&self) -> BTreeSet<BString> {
        self.unmerged.iter().map(|side| side.entry.path.clone()).collect()
    }
}

/// By what `git --version` prints.
pub fn is_too_old(version: &str) -> bool {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
    numbers.next().zip(numbers.next()).is_some_and(|found| found < OLDEST_GIT)
}

/// The two names of commits also label the conflict markers.
pub fn commits(git: &Git, ours: &str, theirs: &str) -> Result<Merged> {
    let output = git.slow(["merge-tree", "--write-tree", "-z", ours, theirs]).run()?;
    let mut fields = output.stdout.split_str("\0");
    let Some(tree) = fields.next().and_then(|hex| crate::id(hex.to_str().ok()?)) else {
        let (major, minor) = OLDEST_GIT;
        return Err(Error::git(match output.code() {
            Some(BAD_USAGE) => format!("merging needs git {major}.{minor} or later. Ask the user to upgrade git"),
            _ => format!("git merge-tree {}", output.failure()),
        }));
    };
    let unmerged: Vec<_> = fields.by_ref().map_while(index::parse_listed).collect();
    if output.succeeded() || output.code() == Some(1) && !unmerged.is_empty() {
        return Ok(Merged { tree, unmerged });
    }
    // As when the files of a folder went to several others: there is a conflict, but in no one file.
    let conflict = fields
        .filter(|field| field.starts_with(b"CONFLICT"))
        .last()
        .map(|text| text.trim().to_str_lossy().into_owned());
    Err(Error::git(format!("git cannot merge this by itself: {}", conflict.unwrap_or_else(|| output.failure()))))
}

/// Carries the changes from the commit `start` to the tree `changed` over to the tree `onto`, as `git stash pop` does.
pub fn carry_over(git: &Git, start: Oid, changed: Oid, onto: Oid) -> Result<Merged> {
    let git = (git.clone().with_setting("merge.directoryRenames", "false"))
        .with_setting("user.name", "opencode-relay")
        .with_setting("user.email", "opencode-relay");
    let commit = |tree: Oid| {
        git.id_from(["commit-tree", "--no-gpg-sign", "-m", "trial", "-p", &start.to_string(), &tree.to_string()])
    };
    commits(&git, &commit(changed)?.to_string(), &commit(onto)?.to_string())
}

/// Makes the commit for a real merge, with the user's identity and signature.
pub fn commit(git: &Git, tree: Oid, [ours, theirs]: [Oid; 2], message: &str) -> Result<Oid> {
    let signs = git.run(["config", "--type=bool", "commit.gpgsign"]).run()?.text() == "true";
    let [tree, ours, theirs] = [tree, ours, theirs].map(|id| id.to_string());
    git.id_from([
        "commit-tree",
        if signs { "-S" } else { "--no-gpg-sign" },
        "-m",
        message,
        "-p",
        &ours,
        "-p",
        &theirs,
        &tree,
    ])
}
