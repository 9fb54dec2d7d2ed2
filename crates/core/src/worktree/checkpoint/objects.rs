//! Hard links to a repository's object files, so that no `git gc` takes a commit or a blob from a checkpoint.
//!
//! A ref would do that too, but could be pushed, and would show in `git log --all`.

use std::io::ErrorKind as IoKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sys::os::Stat;
use sys::{At, Result, copy, files, paths};

use crate::model::worktree::Worktree;

/// Its time is that of the last linking.
const MARK: &str = "linked";
/// For file systems with coarse times.
const SLACK: Duration = Duration::from_secs(2);

pub(super) fn folder(worktree: &Worktree, git_dir: &Path) -> PathBuf {
    worktree.checkpoints().join("objects").join(paths::below(git_dir, &worktree.git_dir())).join("kept")
}

/// git's own folder, and ours.
fn places(worktree: &Worktree, git_dir: &Path) -> (PathBuf, PathBuf) {
    let common = if git_dir == worktree.git_dir() { worktree.common_dir() } else { git_dir.into() };
    (common.join("objects"), folder(worktree, git_dir))
}

/// The names of the object files in `from` that `to` lacks, in folders that have changed since that time.
fn lacking(from: &Path, to: &Path, since: SystemTime) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for holder in
        files::list(from)?.into_iter().filter(|entry| entry.file_name().len() == 2 || entry.file_name() == "pack")
    {
        if !files::is_folder(&holder) || holder.metadata().is_ok_and(|found| Stat::from(&found).changed_at() < since) {
            continue;
        }
        let inner = files::list(&holder.path())?.into_iter().map(|entry| paths::below(&entry.path(), from).to_owned());
        names.extend(inner.filter(|name| git::store::is_object_file(&paths::name_of(name)) && !to.join(name).exists()));
    }
    // A pack counts as present once its index is.
    names.sort_by_key(|name| name.extension().is_some_and(|ending| ending == "idx"));
    Ok(names)
}

pub(crate) fn keep(worktree: &Worktree, git_dir: &Path) -> Result<()> {
    let ((gits, ours), now) = (places(worktree, git_dir), SystemTime::now());
    let since =
        ours.join(MARK).metadata().and_then(|mark| mark.modified()).map_or(SystemTime::UNIX_EPOCH, |time| time - SLACK);
    let names = lacking(&gits, &ours, since)?;
    for name in &names {
        match files::in_parent(&ours.join(name), || std::fs::hard_link(gits.join(name), ours.join(name))) {
            // git has packed it meanwhile, and the next scan links that pack.
            Err(error) if error.kind() == IoKind::NotFound => {}
            // Only a shared git directory can be elsewhere or another user's, and a copy would be one of the whole repository.
            Err(error)
                if matches!(error.kind(), IoKind::CrossesDevices | IoKind::PermissionDenied | IoKind::Unsupported) =>
            {
                return Ok(());
            }
            other => other.at(&ours)?,
        }
    }
    if !names.is_empty() {
        std::fs::File::create(ours.join(MARK)).and_then(|mark| mark.set_modified(now)).at(&ours)?;
    }
    Ok(())
}

/// Gives git back what it has pruned.
pub(super) fn bring_back(worktree: &Worktree, git_dir: &Path) -> Result<()> {
    let (gits, ours) = places(worktree, git_dir);
    lacking(&ours, &gits, SystemTime::UNIX_EPOCH)?
        .iter()
        .try_for_each(|name| copy::link(&ours.join(name), &gits.join(name)).at(&gits))
}

/// Our links to files that git deleted before that time. Deleting a link sets the file's time of change.
pub(super) fn dropped_before(worktree: &Worktree, time: SystemTime) -> Result<Vec<PathBuf>> {
    let mut dropped = Vec::new();
    for (git_dir, _) in worktree.repositories() {
        let (gits, ours) = places(worktree, &git_dir);
        dropped.extend(lacking(&ours, &gits, SystemTime::UNIX_EPOCH)?.into_iter().rev().map(|name| ours.join(name)));
    }
    dropped.retain(|file| file.metadata().is_ok_and(|found| Stat::from(&found).changed_at() < time));
    Ok(dropped)
}
