//! Writes a commit's files into an empty folder, with the same result as git and on several threads.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::{Oid, Repository};

use super::conversions::Conversions;
use super::settings::Settings;
use super::tree::{self, Entry, Listing};
use super::{Git, index};
use crate::Result;
use crate::error::At;
use crate::system::os::{self, Stat};
use crate::system::{files, parallel, paths};

/// A second name for the index as we wrote it. Its `stat` data mark the files that hold exactly their stored bytes.
pub(crate) const AS_CHECKED_OUT: &str = "relay-checked-out";

/// Fills `git`'s folder and index with `commit`, and returns the commit's entries.
pub(crate) fn check_out(git: &Git, settings: &Settings, commit: Oid) -> Result<Vec<Entry>> {
    let repository = git.open()?;
    if only_git_can(settings) {
        tracing::debug!(%commit, folder = %git.folder.display(), "checking out with git");
        git.slow(["read-tree", "--reset", "-u", "--no-recurse-submodules", &commit.to_string()]).checked()?;
        let present = index::read(git, &repository)?.into_iter().filter(|staged| !staged.is_skipped);
        return Ok(present.map(|staged| staged.entry).collect());
    }
    let listing = tree::list(&repository, commit)?;
    tracing::debug!(%commit, files = listing.entries.len(), folder = %git.folder.display(), "checking out");
    let conversions = Conversions::find(&repository, settings, &listing.entries)?;
    make_folders(&git.folder, &listing)?;
    let stats = write_files(git, &listing.entries, |entry| !conversions.might_change(entry))?;
    index::write(repository.path(), repository.object_format(), &listing, &stats)?;
    _ = fs::hard_link(repository.path().join("index"), repository.path().join(AS_CHECKED_OUT));
    write_converted(git, listing.entries.iter().filter(|entry| conversions.might_change(entry)), &[])?;
    Ok(listing.entries)
}

fn only_git_can(settings: &Settings) -> bool {
    cfg!(windows)
        || settings.is_partial_clone()
        || settings.flag("core.sparsecheckout") == Some(true)
        || settings.flag("core.symlinks") == Some(false)
}

/// Before any link exists, so that none can stand in for a folder.
fn make_folders(root: &Path, listing: &Listing) -> Result<()> {
    for folder in listing.folders.iter().skip(1).filter(|folder| folder.entries > 0) {
        let path = root.join(paths::from_bytes(&folder.path));
        collision_is_fine(fs::create_dir(&path)).at(&path)?;
    }
    Ok(())
}

/// Where letter case does not count, two names can be one file. git checks out only one of them too.
fn collision_is_fine<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(T::default()) } else { Err(error) })
}

/// Writes the stored bytes of the `wanted` entries. The others get an empty `Stat`.
pub(crate) fn write_files(git: &Git, entries: &[Entry], wanted: impl Fn(&Entry) -> bool + Sync) -> Result<Vec<Stat>> {
    // git rereads a file that is as new as the index, in case it changed within the same second.
    let modified = SystemTime::now() - Duration::from_secs(1);
    let write = |repository: &mut Repository, entry: &Entry| {
        if !wanted(entry) {
            return Ok(Stat::default());
        }
        let path = git.folder.join(paths::from_bytes(&entry.path));
        if entry.mode == tree::GITLINK {
            return files::make_folder(&path).map(|()| Stat::default());
        }
        let odb = repository.odb()?;
        let blob = odb.read(entry.id).map_err(|error| crate::Error::from(error).during(&entry.path))?;
        collision_is_fine(files::in_parent(&path, || write_file(&path, entry.mode, blob.data(), modified))).at(&path)
    };
    parallel::map(entries, 128, || git.open(), write)
}

pub(crate) fn write_file(path: &Path, mode: u32, content: &[u8], modified: SystemTime) -> io::Result<Stat> {
    if mode == tree::LINK {
        os::symlink(&paths::from_bytes(content), path)?;
        return Ok(Stat::from(&path.symlink_metadata()?));
    }
    let permissions = if mode == tree::EXECUTABLE { 0o777 } else { 0o666 };
    let mut file = os::with_mode(permissions).write(true).create_new(true).open(path)?;
    file.write_all(content)?;
    file.set_modified(modified)?;
    Ok(Stat::from(&file.metadata()?))
}

/// Has git write these entries from the index, filters and all. With no `options`, in place.
pub(crate) fn write_converted<'a>(
    git: &Git,
    entries: impl Iterator<Item = &'a Entry>,
    options: &[&std::ffi::OsStr],
) -> Result<()> {
    let names: Vec<u8> = entries.flat_map(|entry| entry.path.iter().copied().chain([0])).collect();
    if !names.is_empty() {
        let options = if options.is_empty() { &["--index".as_ref()] } else { options };
        git.slow(["checkout-index", "--force", "-z", "--stdin"]).args(options).input(names).checked()?;
    }
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
#[path = "checkout_tests.rs"]
mod tests;
