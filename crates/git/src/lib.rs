//! The git primitives that the rest is built from.
//!
//! libgit2 reads and writes objects and refs. The `git` program does the network, and whatever
//! libgit2 gets wrong: merges, filters, sparse and split indexes, partial clones. `checkout` and `index`
//! make that choice, so no caller has to.

pub mod checkout;
mod cli;
pub mod conversions;
pub mod ignore;
pub mod index;
pub mod index_file;
pub mod merge;
pub mod merged;
pub mod packed_refs;
pub mod refs;
pub mod remote;
pub mod settings;
mod source_checkout;
pub mod store;
pub mod stored_id;
pub mod switch_files;
pub mod transaction;
pub mod transfer;
pub mod tree;

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::Once;

use git2::{ObjectFormat, Oid, Repository, RepositoryOpenFlags};

use sys::os::Stat;
use sys::{At, Result, files};

pub use cli::Git;

/// Without `NO_SEARCH` it also looks in the folders above.
pub fn open_with(path: &Path, flags: RepositoryOpenFlags) -> std::result::Result<Repository, git2::Error> {
    static TUNE: Once = Once::new();
    // SAFETY: every repository is opened through here, so no other thread is using libgit2 yet.
    // git does not hash an object again on reading it either.
    TUNE.call_once(|| unsafe { git2::opts::strict_hash_verification(false) });
    Repository::open_ext(path, flags, [] as [&OsStr; 0])
}

/// Opens the repository whose root is exactly `folder`.
pub fn open(folder: &Path) -> Result<Repository> {
    Ok(open_with(folder, RepositoryOpenFlags::NO_SEARCH)?)
}

/// Opens a git directory for its refs and objects, wherever its files are at present.
pub fn open_git_dir(git_dir: &Path) -> Result<Repository> {
    Ok(open_with(git_dir, RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::BARE | RepositoryOpenFlags::NO_DOTGIT)?)
}

pub fn remotes(repository: &Repository) -> Result<Vec<String>> {
    Ok(repository.remotes()?.iter_bytes().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}

/// An object id that was stored as text.
pub fn id(hex: &str) -> Option<Oid> {
    match hex.len() {
        40 => Oid::from_str_ext(hex, ObjectFormat::Sha1).ok(),
        64 => Oid::from_str_ext(hex, ObjectFormat::Sha256).ok(),
        _ => None,
    }
}

pub fn short(id: Oid) -> String {
    id.to_string()[..10].to_owned()
}

/// Whether `commit` is `tip` or in its history.
pub fn contains(repository: &Repository, tip: Oid, commit: Oid) -> bool {
    tip == commit || repository.graph_descendant_of(tip, commit).unwrap_or(false)
}

/// Whether a merge, rebase or the like has stopped half-way.
pub fn is_mid_operation(git_dir: &Path) -> bool {
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply", "sequencer"]
        .iter()
        .any(|name| git_dir.join(name).exists())
}

/// A three-way merge of text. `None` for binary data, or if both sides have changed the same lines.
pub fn merge_text(ancestor: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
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
/// The lock is a hard link to our draft, so one that a kill left behind can be told from git's.
pub fn rewrite_locked(file: &Path, change: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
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
