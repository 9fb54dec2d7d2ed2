//! Moves a repository into the workspace, in steps that the next caller can finish after a kill.
//!
//! The registry entry goes first. The target then appears in one rename, so its presence tells a
//! move that has to be finished from one that has to be undone.

use std::io::ErrorKind as IoKind;
use std::path::{Path, PathBuf};

use git::{Git, remote};
use sys::os::Stat;
use sys::{At, Error, ErrorKind, Result, copy, files, paths};

use super::registry::{Registry, RegistryEntry};
use crate::model::context::Context;

/// Returns what the user should know about the move.
pub(crate) fn relocate(
    context: &Context,
    registry: &mut Registry,
    entry: RegistryEntry,
    source: &Path,
) -> Result<Vec<String>> {
    let target = entry.repo_path.clone();
    registry.entries.push(RegistryEntry { moving_from: Some(source.into()), ..entry });
    registry.save()?;
    let moved = carry(source, &target);
    let notes = settle(context, registry);
    moved.map_err(|error| error.during("the repository was not moved, and is still where it was"))?;
    notes
}

/// Finishes or undoes the moves that were cut off.
pub(crate) fn finish_interrupted_moves(context: &Context) -> Result<()> {
    if super::registry::read(&context.config)?.iter().any(|entry| entry.moving_from.is_some()) {
        settle(context, &mut Registry::lock(&context.config)?)?;
    }
    Ok(())
}

pub(crate) fn settle(context: &Context, registry: &mut Registry) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    while let Some(index) = registry.entries.iter().position(|entry| entry.moving_from.is_some()) {
        let entry = &mut registry.entries[index];
        let (source, target) = (entry.moving_from.take().unwrap_or_default(), entry.repo_path.clone());
        if target.try_exists().at(&target)? {
            notes.extend(remove_original(&source, &target));
            notes.extend(repair(context, &source, &target).err().map(|error| format!("After the move, {error}.")));
        } else {
            files::remove(&beside(&target, "arriving"))?;
            registry.entries.remove(index);
        }
        registry.save()?;
    }
    Ok(notes)
}

fn beside(folder: &Path, purpose: &str) -> PathBuf {
    folder.with_file_name(format!(".{}.relay-{purpose}", paths::name_of(folder)))
}

fn carry(source: &Path, target: &Path) -> Result<()> {
    files::make_folder(files::parent(target))?;
    match std::fs::rename(source, target) {
        Err(error) if error.kind() == IoKind::CrossesDevices => {}
        other => return other.at(source),
    }
    let (draft, before) = (beside(target, "arriving"), inventory(source)?);
    copy::folder(source, &draft)?;
    if inventory(source)? != before {
        return Err(Error::new(ErrorKind::Busy, "it changed while it was being copied")
            .hint("Stop what writes to it, then try again"));
    }
    // The original is deleted next, so the copy has to survive a power cut.
    #[cfg(unix)]
    // SAFETY: `sync` takes no arguments and cannot fail.
    unsafe {
        libc::sync()
    };
    files::rename(&draft, target)?;
    files::sync(files::parent(target))?;
    // If this fails the original stays, and `settle` says so.
    _ = std::fs::rename(source, beside(source, "moved"));
    Ok(())
}

fn inventory(folder: &Path) -> Result<Vec<(PathBuf, Stat)>> {
    let mut all = Vec::new();
    files::walk(folder, |entry| {
        all.push((entry.path(), Stat::from(&entry.metadata().at(&entry.path())?)));
        Ok(true)
    })?;
    all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(all)
}

/// An original that still has its name may have been worked in since, so it is never deleted.
fn remove_original(source: &Path, target: &Path) -> Option<String> {
    let leftover = beside(source, "moved");
    let left = if files::remove(&leftover).is_err() { &leftover } else { source };
    left.exists().then(|| format!("{} is complete, but the original remains at {}.", target.display(), left.display()))
}

/// Mends what referred to the old place: linked worktrees, and remotes given by a relative path.
fn repair(context: &Context, source: &Path, target: &Path) -> Result<()> {
    let (git, repository) = (Git::at(&context.env, target), git::open(target)?);
    if repository.commondir().join("worktrees").is_dir() {
        // Linked worktrees inside the repository's folder have moved with it.
        let links = files::list(&repository.commondir().join("worktrees"))?.into_iter();
        let carried = links.filter_map(|admin| {
            let link = std::fs::read(admin.path().join("gitdir")).ok()?;
            let link = paths::from_bytes(link.trim_ascii_end()).into_owned();
            Some(target.join(link.parent()?.strip_prefix(source).ok()?)).filter(|folder| folder.exists())
        });
        git.run(["worktree", "repair"]).args(carried).checked()?;
    }
    for name in git::remotes(&repository)? {
        let key = format!("remote.{name}.url");
        let Ok(url) = repository.config()?.get_string(&key) else { continue };
        let folder = remote::local_path(&url, source, &context.home).filter(|_| url.starts_with(".."));
        if let Some(folder) = folder.filter(|folder| folder.exists()) {
            git.run(["config", &key]).arg(folder).checked()?;
        }
    }
    Ok(())
}
