//! Drops the oldest checkpoints, and all that only they needed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sys::{Result, files};

use super::contents::Contents;
use super::journal::Journal;
use super::snapshot::{Snapshot, Version};
use super::{git_state, objects};
use crate::worktree::Locked;

/// The oldest go in batches, as each pruning looks at every copy.
const LEAST_KEPT: usize = 50;
const MOST_KEPT: usize = 60;
const MOST_BYTES: u64 = 1 << 30;
const BYTES_BETWEEN_PRUNINGS: u64 = 128 << 20;

pub(super) fn keep_within_bounds(
    worktree: &Locked,
    journal: &mut Journal,
    snapshot: &Snapshot,
    contents: &Contents,
) -> Result<()> {
    journal.bytes_since_pruning += contents.bytes_written();
    if journal.checkpoints.len() <= MOST_KEPT && journal.bytes_since_pruning < BYTES_BETWEEN_PRUNINGS {
        // Small amounts are not worth a write; the count of checkpoints bounds those.
        return if contents.bytes_written() > 1 << 20 { journal.save() } else { Ok(()) };
    }
    let mut kept = journal.checkpoints.len().min(LEAST_KEPT);
    loop {
        journal.checkpoints.drain(..journal.checkpoints.len() - kept);
        journal.bytes_since_pruning = 0;
        journal.save()?;
        if drop_unneeded(worktree, journal, snapshot, contents)? <= MOST_BYTES || kept <= 1 {
            return Ok(());
        }
        kept /= 2;
    }
}

/// Returns the size of what is left.
fn drop_unneeded(worktree: &Locked, journal: &Journal, snapshot: &Snapshot, contents: &Contents) -> Result<u64> {
    let numbers = journal.checkpoints.iter().map(|checkpoint| checkpoint.number);
    let changes = numbers.clone().map(|number| files::unless_damaged(journal.changes(number).map(Some)));
    let changes: Vec<_> = changes.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
    retain(&journal.changes_folder(), numbers.map(|number| journal.changes_folder().join(number.to_string())))?;

    let states = changes.iter().flat_map(|changes| &changes.git).flat_map(|change| [&change.before, &change.after]);
    let states = states.chain(snapshot.repositories.iter().map(|observed| &observed.state));
    let indexes = states.clone().filter_map(|state| state.index).map(|hash| git_state::index_file(worktree, hash));
    let index_bytes = retain(&git_state::indexes(worktree), indexes)?;

    let in_changes = changes.iter().flat_map(|changes| &changes.files).flat_map(|change| [change.before, change.after]);
    let present = snapshot
        .files()
        .flat_map(|(_, file)| [Some(file.version), file.before_users_change.as_deref().copied().flatten()]);
    let of_git = states.flat_map(|state| state.operation.values().chain(state.stash.values())).copied();
    let versions: Vec<_> = in_changes.chain(present).flatten().chain(of_git).collect();
    drop_objects(worktree, journal, &versions, contents)?;
    Ok(contents.retain(&versions)? + index_bytes)
}

fn retain(folder: &Path, wanted: impl Iterator<Item = PathBuf>) -> Result<u64> {
    let wanted: HashSet<_> = wanted.collect();
    let unwanted = files::list(folder)?.into_iter().map(|entry| entry.path()).filter(|file| !wanted.contains(file));
    unwanted.into_iter().try_for_each(|file| files::remove(&file))?;
    Ok(files::disk_use(folder))
}

/// No checkpoint has a commit that git had dropped before the oldest began. A file may still have such a blob's bytes.
fn drop_objects(worktree: &Locked, journal: &Journal, versions: &[Version], contents: &Contents) -> Result<()> {
    let Some(oldest) = journal.checkpoints.iter().map(|checkpoint| checkpoint.began).min() else { return Ok(()) };
    let dropped = objects::dropped_before(worktree, SystemTime::UNIX_EPOCH + Duration::from_nanos(oldest))?;
    if !dropped.is_empty() {
        let git_dirs = worktree.repositories().into_iter().filter(|(git_dir, _)| git_dir.exists());
        let (gits, all) = (
            git_dirs.map(|(git_dir, _)| git::open_git_dir(&git_dir)).collect::<Result<Vec<_>>>()?,
            contents.repositories(),
        );
        for version in
            versions.iter().filter(|version| !contents.has_copy(**version) && !contents.is_in(&gits, **version))
        {
            contents.read(&all, *version).map(|bytes| contents.keep(version.mode, &bytes)).transpose()?;
        }
        contents.sync()?;
    }
    dropped.iter().try_for_each(|file| files::remove(file))
}
