//! The git primitives that the rest is built from.
//!
//! libgit2 reads and writes objects and refs. The `git` program does the network, and whatever
//! libgit2 gets wrong: merges, filters, sparse and split indexes, partial clones. `checkout` and `index`
//! make that choice, so no caller has to.

pub(crate) mod checkout;
mod cli;
pub(crate) mod conversions;
pub(crate) mod ignore;
pub(crate) mod index;
pub(crate) mod index_file;
mod lookalike;
pub(crate) mod merge;
pub(crate) mod merged;
pub(crate) mod packed_refs;
pub(crate) mod refs;
pub(crate) mod settings;
pub(crate) mod store;
pub(crate) mod switch_files;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod transaction;
pub(crate) mod transfer;
pub(crate) mod tree;

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::Once;

use git2::{ObjectFormat, Oid, Repository, RepositoryOpenFlags};

pub(crate) use cli::Git;

use crate::Result;
use crate::error::At;
use crate::system::files;
use crate::system::os::Stat;

/// Without `NO_SEARCH` it also looks in the folders above.
pub(crate) fn open_with(path: &Path, flags: RepositoryOpenFlags) -> std::result::Result<Repository, git2::Error> {
    static TUNE: Once = Once::new();
    // SAFETY: every repository is opened through here, so no other thread is using libgit2 yet.
    // git does not hash an object again on reading it either.
    TUNE.call_once(|| unsafe { git2::opts::strict_hash_verification(false) });
    Repository::open_ext(path, flags, [] as [&OsStr; 0])
}

/// Opens the repository whose root is exactly `folder`.
pub(crate) fn open(folder: &Path) -> Result<Repository> {
    Ok(open_with(folder, RepositoryOpenFlags::NO_SEARCH)?)
}

/// Opens a git directory for its refs and objects, wherever its files are at present.
pub(crate) fn open_git_dir(git_dir: &Path) -> Result<Repository> {
    Ok(open_with(git_dir, RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::BARE | RepositoryOpenFlags::NO_DOTGIT)?)
}

pub(crate) fn remotes(repository: &Repository) -> Result<Vec<String>> {
    Ok(repository.remotes()?.iter_bytes().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}

/// An object id that was stored as text.
pub(crate) fn id(hex: &str) -> Option<Oid> {
    match hex.len() {
        40 => Oid::from_str_ext(hex, ObjectFormat::Sha1).ok(),
        64 => Oid::from_str_ext(hex, ObjectFormat::Sha256).ok(),
        _ => None,
    }
}

pub(crate) fn short(id: Oid) -> String {
    id.to_string()[..10].to_owned()
}

/// Whether `commit` is `tip` or in its history.
pub(crate) fn contains(repository: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repository.graph_descendant_of(tip, commit).unwrap_or(false)
}

/// Whether a merge, rebase or the like has stopped half-way.
pub(crate) fn is_mid_operation(git_dir: &Path) -> bool {
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply", "sequencer"]
        .iter()
        .any(|name| git_dir.join(name).exists())
}

/// A three-way merge of text. `None` for binary data, or if both sides have changed the same lines.
pub(crate) fn merge_text(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let [ancestor, ours, theirs] = [ancestor, ours, theirs].map(|side| {
        let mut input = git2::MergeFileInput::new();
        input.content(side);
        (!side.contains(&0)).then_some(input)
    });
    let merged = git2::merge_file(&ancestor?, &ours?, &theirs?, None).ok()?;
    merged.is_automergeable().then(|| merged.content().to_vec())
}

/// Rewrites `config` or `packed-refs` under git's own lock. Callers exclude each other.
///
/// The lock is a second name of our draft, so one that a kill left behind can be told from git's.
pub(crate) fn rewrite_locked(file: &Path, change: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
    let (draft, lock) = (file.with_extension("relay"), file.with_extension("lock"));
    let inode = |path: &Path| path.symlink_metadata().ok().map(|file| Stat::from(&file).inode);
    if inode(&draft).is_some() && inode(&draft) == inode(&lock) {
        files::remove(&lock)?;
    }
    files::write(&draft, "")?;
    let rewritten = fs::hard_link(&draft, &lock).at(&lock).and_then(|()| {
        let written =
            change().and_then(|content| fs::write(&lock, content).and_then(|()| fs::rename(&lock, file)).at(file));
        written.inspect_err(|_| _ = fs::remove_file(&lock))
    });
    files::remove(&draft).and(rewritten)
}
