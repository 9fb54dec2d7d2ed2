//! A project's object store: hard links to the main copy's object files.
//!
//! Worktrees borrow from the store, not from the main copy, so neither `git gc` there nor its
//! deletion takes anything away from them. git-lfs finds `lfs/objects` beside an alternate by itself.

use std::fs::File;
use std::io::ErrorKind as IoKind;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;

use sys::os::Stat;
use sys::stamp::is_too_fresh;
use sys::{At, Error, ErrorKind, Result, copy, files, parallel, paths};

/// git follows alternates this deep.
const MOST_ALTERNATES: usize = 6;
const MOST_PASSES: usize = 5;

/// Links whatever the repository at `common` has and `store` lacks.
pub fn fill(store: &Path, common: &Path) -> Result<()> {
    files::make_folder(&store.join("objects/pack"))?;
    until_whole(common, || {
        let folders = source_folders(common)?;
        let (packs, loose): (Vec<_>, Vec<_>) = folders.iter().partition(|(_, name)| name.ends_with("pack"));
        // A repack writes the pack and then deletes the loose files, so in this order nothing slips between.
        let mut whole =
            parallel::map(&loose, 64, || Ok(()), |(), (source, name)| link_folder(source, &store.join(name)))?;
        for (source, name) in packs {
            whole.push(link_folder(source, &store.join(name))?);
        }
        Ok(!whole.contains(&false))
    })
    .inspect(|()| tracing::debug!(store = %store.display(), "object store filled"))
}

fn until_whole(common: &Path, pass: impl Fn() -> Result<bool>) -> Result<()> {
    for _ in 0..MOST_PASSES {
        if pass()? {
            return Ok(());
        }
    }
    let cause = format!("object files in {} kept vanishing while they were being linked", common.display());
    Err(Error::new(ErrorKind::Busy, cause).hint("Try again when `git gc` there has ended"))
}

/// Waits until the disk has all that is in the store.
pub fn sync(store: &Path) -> Result<()> {
    files::walk(store, |entry| files::sync(&entry.path()).map(|()| true))
}

/// The store's files that the repository no longer has.
pub fn orphans(store: &Path, common: &Path) -> Result<Vec<PathBuf>> {
    let (sources, objects) = (object_folders(common)?, store.join("objects"));
    // With one of these out of reach, the store may hold the only copy of what the repository's refs need.
    sources.iter().try_for_each(|source| std::fs::read_dir(source).map(drop).at(source))?;
    let mut orphans = Vec::new();
    files::walk(&objects, |entry| {
        let (path, mut is_needed) = (entry.path(), files::is_folder(entry));
        for twin in sources.iter().map(|source| source.join(paths::below(&path, &objects))) {
            is_needed = is_needed || twin.try_exists().at(&twin)?;
        }
        orphans.extend((!is_needed).then_some(path));
        Ok(true)
    })?;
    Ok(orphans)
}

/// The repository's own object folder and those that it borrows from.
fn object_folders(common: &Path) -> Result<Vec<PathBuf>> {
    let (mut folders, mut done) = (vec![common.join("objects")], 0);
    for _ in 0..MOST_ALTERNATES {
        for index in std::mem::replace(&mut done, folders.len())..done {
            let (folder, list) = (folders[index].clone(), folders[index].join("info/alternates"));
            let list = files::read(&list)?.unwrap_or_default();
            let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            folders.extend(lines.map(|line| folder.join(paths::from_bytes(line))));
        }
    }
    Ok(folders)
}

/// Each folder that holds object files, with its name in the store.
fn source_folders(common: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut folders = Vec::new();
    for objects in object_folders(common)? {
        let holders = files::list(&objects)?
            .into_iter()
            .filter(|entry| entry.file_name().len() == 2 || entry.file_name() == "pack");
        folders.extend(holders.map(|entry| (entry.path(), Path::new("objects").join(entry.file_name()))));
    }
    for first in files::list(&common.join("lfs/objects"))?.into_iter().filter(files::is_folder) {
        let seconds = files::list(&first.path())?.into_iter().filter(files::is_folder);
        folders.extend(seconds.map(|second| (second.path(), paths::below(&second.path(), common).to_owned())));
    }
    Ok(folders)
}

/// False if a file vanished meanwhile. A folder that is done carries its source's change time, and is then skipped.
fn link_folder(source: &Path, target: &Path) -> Result<bool> {
    let Some(folder) = files::optional(source.metadata()).at(source)? else { return Ok(false) };
    let stat = Stat::from(&folder);
    let mark = target.metadata().ok().map(|folder| Stat::from(&folder).modified);
    match mark {
        Some(mark) if mark == stat.changed => return Ok(true),
        Some(_) => {}
        None => files::make_folder(target)?,
    }
    let can_be_marked = !is_too_fresh(&stat, SystemTime::now());
    let names = files::list(source)?.into_iter();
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

pub fn is_object_file(name: &str) -> bool {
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_source_that_cannot_be_listed_neither_fills_a_store_nor_makes_orphans() {
        type Spoil = fn(&Path);
        let looped: Spoil = |path| std::os::unix::fs::symlink(path, path).unwrap();
        let dangling: Spoil = |path| std::os::unix::fs::symlink("/no/such/folder", path).unwrap();
        let unmounted: Spoil = |path| files::write(path, "/no/such/folder\n").unwrap();
        // The path that is spoilt, and whether `fill` and `orphans` still succeed.
        let cases = [
            ("unrelated", looped, (true, true)),
            ("objects", looped, (false, false)),
            ("objects/ab", looped, (false, false)),
            ("objects/cd", dangling, (false, true)),
            ("objects/info/alternates", looped, (false, false)),
            ("objects/info/alternates", unmounted, (true, false)),
        ];
        for (name, spoil, wanted) in cases {
            let folder = tempfile::tempdir().unwrap();
            let (store, common) = (folder.path().join("store"), folder.path().join("git"));
            files::write(&common.join("objects/ab/cdef"), "").unwrap();
            files::make_folder(&common.join("objects/info")).unwrap();
            fill(&store, &common).unwrap();
            files::remove(&common.join(name)).unwrap();
            spoil(&common.join(name));
            let found = orphans(&store, &common);
            assert_eq!((fill(&store, &common).is_ok(), found.is_ok()), wanted, "{name}");
            assert_eq!(found.unwrap_or_default(), [] as [PathBuf; 0], "{name}");
        }
    }
}
