//! Checkpoints: what each turn changed in a worktree, kept so that it can be undone.
//!
//! One snapshot of the files and of git's state is kept, and a scan gives the changes since. `authorship` says whose
//! each one is. Nothing here is a git ref, so taking a checkpoint changes nothing in git, and no push can carry one.

pub(crate) mod contents;
pub(crate) mod coverage;
mod git_revert;
mod git_state;
pub(crate) mod journal;
pub(crate) mod listing;
pub(crate) mod objects;
mod prune;
mod revert;
pub(crate) mod scan;
mod settle;
pub(crate) mod snapshot;
mod storage;
pub(crate) mod undo;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::ByteSlice;

use sys::os::Stat;
use sys::{Result, files, paths};

use crate::model::context::Context;
use crate::model::worktree::Worktree;
use contents::Contents;
use scan::{Change, Copies};
use snapshot::Snapshot;

pub(crate) use git_state::heads_moved_since;
pub(crate) use settle::{Settled, settle};

fn snapshot_file(worktree: &Worktree) -> PathBuf {
    worktree.checkpoints().join("snapshot")
}

pub(crate) fn last_snapshot(worktree: &Worktree) -> Option<Arc<Snapshot>> {
    storage::load(&worktree.memory, &snapshot_file(worktree))
}

/// The files as they are now, with the new ones unread. It records nothing, and needs no lock.
pub(crate) fn look(context: &Context, worktree: &Worktree) -> Result<Snapshot> {
    Ok(scan::scan(context, worktree, last_snapshot(worktree).as_deref(), &Contents::of(worktree), Copies::None)?
        .snapshot)
}

/// Copies the small ones of these files, so that a change of the user's before the next scan can be told from the call's.
/// Returns them as `Call::left` has them.
pub(crate) fn keep_versions(worktree: &Worktree, files: &[PathBuf]) -> Vec<(String, u32, String)> {
    const MOST_FILES: usize = 20;
    const LARGEST_FILE: u64 = 1 << 20;

    let (contents, root) = (Contents::of(worktree), paths::resolve(&worktree.workdir));
    let is_covered = |file: &&PathBuf| {
        let name = file.strip_prefix(&root).map(paths::to_bytes);
        name.is_ok_and(|name| last_snapshot(worktree).is_some_and(|snapshot| snapshot.could_have(&name)))
    };
    let keep = |file: &PathBuf| {
        let found = file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?;
        let version = contents
            .take_in(file, &Stat::from(&found), |_| false)
            .ok()
            .filter(|version| version.why_unread().is_none())?;
        Some((file.display().to_string(), version.mode, version.blob(contents.format())?.to_string()))
    };
    files.iter().take(MOST_FILES).filter(is_covered).filter_map(keep).collect()
}

/// The commits and blobs that the checkpoints need from the project's store.
pub(crate) fn objects_needed(worktree: &Worktree) -> Result<BTreeSet<git2::Oid>> {
    let (journal, contents, mut needed) = (journal::Journal::of(worktree)?, Contents::of(worktree), BTreeSet::new());
    let snapshot = last_snapshot(worktree).unwrap_or_default();
    let mut versions: Vec<_> = snapshot.files().map(|(_, file)| file.version).collect();
    for checkpoint in &journal.checkpoints {
        let Some(changes) = files::unless_damaged(journal.changes(checkpoint.number).map(Some))? else {
            continue;
        };
        versions.extend(changes.files.iter().flat_map(|change| [change.before, change.after]).flatten());
        for state in changes.git.iter().flat_map(|change| [&change.before, &change.after]) {
            needed.extend(state.commits());
        }
    }
    versions.retain(|version| !version.is_folder() && !contents.has_copy(*version));
    needed.extend(versions.into_iter().filter_map(|version| version.blob(contents.format())));
    Ok(needed)
}

/// What to call these changes: the files, or else the folders. A `.git` folder is one name.
fn names_of(changes: &[Change]) -> Vec<String> {
    let has_files = changes.iter().any(|change| !change.is_folder());
    let named = changes.iter().filter(|change| !has_files || !change.is_folder()).map(|change| &change.path);
    let names: BTreeSet<_> =
        named.map(|path| &path[..path.find("/.git/").map_or(path.len(), |at| at + "/.git".len())]).collect();
    names.into_iter().map(|name| name.as_bstr().to_string()).collect()
}
