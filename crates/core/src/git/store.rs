//! A project's object store: hard links to the main copy's object files.
//!
//! Worktrees borrow from the store, not from the main copy, so neither `git gc` there nor its
//! deletion takes anything away from them. git-lfs finds `lfs/objects` beside an alternate by itself.

use std::fs::File;
use std::io::ErrorKind as IoKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;

use crate::Result;
use crate::error::At;
use crate::system::os::Stat;
use crate::system::stamp::is_too_fresh;
use crate::system::{copy, files, parallel, paths};

/// git follows alternates this deep.
const MOST_ALTERNATES: usize = 6;
const MOST_PASSES: usize = 5;

/// Links whatever the repository at `common` has and `store` lacks.
pub(crate) fn fill(store: &Path, common: &Path) -> Result<()> {
    files::make_folder(&store.join("objects/pack"))?;
    for _ in 0..MOST_PASSES {
        let folders = source_folders(common)?;
        let (packs, loose): (Vec<_>, Vec<_>) = folders.iter().partition(|(_, name)| name.ends_with("pack"));
        // A repack writes the pack and then deletes the loose files, so in this order nothing slips between.
        let mut whole =
            parallel::map(&loose, 64, || Ok(()), |(), (source, name)| link_folder(source, &store.join(name)))?;
        for (source, name) in packs {
            whole.push(link_folder(source, &store.join(name))?);
        }
        if !whole.contains(&false) {
            break;
        }
    }
    tracing::debug!(store = %store.display(), "object store filled");
    Ok(())
}

/// The store's files that the repository no longer has.
pub(crate) fn orphans(store: &Path, common: &Path) -> Result<Vec<PathBuf>> {
    let (sources, objects) = (object_folders(common), store.join("objects"));
    let mut orphans = Vec::new();
    files::walk(&objects, |entry| {
        let path = entry.path();
        if !files::is_folder(entry) && !sources.iter().any(|source| source.join(paths::below(&path, &objects)).exists())
        {
            orphans.push(path);
        }
        Ok(true)
    })?;
    Ok(orphans)
}

/// The repository's own object folder and those that it borrows from.
fn object_folders(common: &Path) -> Vec<PathBuf> {
    let mut folders = vec![common.join("objects")];
    for index in 0..MOST_ALTERNATES {
        let Some(folder) = folders.get(index).cloned() else { break };
        let list = std::fs::read(folder.join("info/alternates")).unwrap_or_default();
        let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
        folders.extend(lines.map(|line| folder.join(paths::from_bytes(line))));
    }
    folders
}

/// Each folder that holds object files, with its name in the store.
fn source_folders(common: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut folders = Vec::new();
    for objects in object_folders(common) {
        let holders =
            files::entries(&objects).filter(|entry| entry.file_name().len() == 2 || entry.file_name() == "pack");
        folders.extend(holders.map(|entry| (entry.path(), Path::new("objects").join(entry.file_name()))));
    }
    for first in files::entries(&common.join("lfs/objects")).filter(files::is_folder) {
        let seconds = files::entries(&first.path()).filter(files::is_folder);
        folders.extend(seconds.map(|second| (second.path(), paths::below(&second.path(), common).to_owned())));
    }
    Ok(folders)
}

/// False if a file vanished meanwhile. A folder that is done carries its source's change time, and is then skipped.
fn link_folder(source: &Path, target: &Path) -> Result<bool> {
    let Ok(stat) = source.metadata().map(|folder| Stat::from(&folder)) else { return Ok(false) };
    let mark = target.metadata().ok().map(|folder| Stat::from(&folder).modified);
    match mark {
        Some(mark) if mark == stat.changed => return Ok(true),
        Some(_) => {}
        None => files::make_folder(target)?,
    }
    let can_be_marked = !is_too_fresh(&stat, SystemTime::now());
    let names = files::optional(std::fs::read_dir(source)).at(source)?.into_iter().flatten().flatten();
    let mut names: Vec<_> =
        names.filter_map(|entry| entry.file_name().into_string().ok()).filter(|name| is_object_file(name)).collect();
    // A pack counts as present once its index is.
    names.sort_by_key(|name| name.ends_with(".idx"));
    for name in names.iter().filter(|name| mark.is_none() || !target.join(name).exists()) {
        match copy::link(&source.join(name), &target.join(name)) {
            Err(error) if error.kind() == IoKind::NotFound => return Ok(false),
            other => other.at(&target.join(name))?,
        }
    }
    if can_be_marked {
        _ = File::open(target).and_then(|folder| folder.set_modified(stat.changed_at()));
    }
    Ok(true)
}

fn is_object_file(name: &str) -> bool {
    match name.rsplit_once('.') {
        Some((stem, ending)) => {
            let is_draft = stem.starts_with('.') || stem.starts_with("tmp");
            !is_draft
                && !stem.starts_with("multi-pack-index")
                && ["pack", "idx", "rev", "promisor", "mtimes"].contains(&ending)
        }
        None => name.bytes().all(|byte| byte.is_ascii_hexdigit()),
    }
}
