//! Writes a commit's files into a folder, with the same result as git and on several threads.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use git2::{Oid, Repository};
use serde::{Deserialize, Serialize};

use sys::os::{self, Stat};
use sys::{At, Result, files, parallel, paths};

use crate::conversions::Conversions;
use crate::settings::Settings;
use crate::source_checkout::SourceCheckout;
use crate::tree::{self, Entry, Listing};
use crate::{Git, index};

/// A hard link to the index as we wrote it. Its `stat` data mark the files that hold exactly their stored bytes.
pub const AS_CHECKED_OUT: &str = "relay-checked-out";

/// What a checkout can draw on, besides git's objects.
#[derive(Default)]
pub struct Reusable<'a> {
    /// Files that are in the folder already, with their stored bytes, in the index's order.
    pub present: Vec<(Entry, Stat)>,
    /// Another checkout of the repository, most of whose files are likely to be the same.
    pub source_checkout: Option<&'a Path>,
}

/// A checkout, but for the steps that need its own git directory.
#[derive(Serialize, Deserialize)]
pub struct LaidOut {
    /// The files that git has to write, since it may convert them.
    left_to_git: Vec<Entry>,
    pub gitlinks: Vec<Entry>,
    /// Of the settings and attribute files outside the commit that decide which those are.
    pub rules: u64,
    pub files: usize,
    pub bytes: u64,
}

/// Fills `git`'s folder and index with `commit`.
pub fn check_out(git: &Git, settings: &Settings, commit: Oid, reusable: Reusable) -> Result<LaidOut> {
    let repository = git.open()?;
    if only_git_can(settings) {
        tracing::debug!(%commit, folder = %git.folder.display(), "checking out with git");
        git.slow(["read-tree", "--reset", "-u", "--no-recurse-submodules", &commit.to_string()]).checked()?;
        let present = index::read(git, &repository)?.into_iter().filter(|staged| !staged.is_skipped);
        let gitlinks = present.map(|staged| staged.entry).filter(|entry| entry.mode == tree::GITLINK).collect();
        return Ok(LaidOut { left_to_git: Vec::new(), gitlinks, rules: 0, files: 0, bytes: 0 });
    }
    finish(git, lay_out(git, settings, commit, reusable, &repository.path().join("index"))?)
}

pub fn only_git_can(settings: &Settings) -> bool {
    cfg!(windows)
        || settings.is_partial_clone()
        || settings.flag("core.sparsecheckout") == Some(true)
        || settings.flag("core.symlinks") == Some(false)
}

/// Writes the files that need no conversion, and an index. It only reads the repository, and runs no program.
pub fn lay_out(git: &Git, settings: &Settings, commit: Oid, reusable: Reusable, index_file: &Path) -> Result<LaidOut> {
    let repository = git.open()?;
    let listing = tree::list(&repository, commit)?;
    tracing::debug!(%commit, files = listing.entries.len(), folder = %git.folder.display(), "checking out");
    let conversions = Conversions::find(&repository, settings, &listing.entries)?;
    let mut stats = keep_what_fits(&git.folder, &listing, reusable.present, &conversions)?;
    let is_missing =
        |index: &usize| stats[*index] == Stat::default() && !conversions.might_change(&listing.entries[*index]);
    let missing: Vec<_> = (0..stats.len()).filter(is_missing).collect();
    let written = write_files(
        git,
        &missing.iter().map(|index| &listing.entries[*index]).collect::<Vec<_>>(),
        reusable.source_checkout,
    )?;
    missing.into_iter().zip(written).for_each(|(index, stat)| stats[index] = stat);
    index::write(index_file, repository.object_format(), &listing, &stats)?;

    let those = |is_wanted: &dyn Fn(&Entry) -> bool| {
        listing.entries.iter().filter(|entry| is_wanted(entry)).cloned().collect::<Vec<_>>()
    };
    let left_to_git = those(&|entry| conversions.might_change(entry));
    Ok(LaidOut {
        gitlinks: those(&|entry| entry.mode == tree::GITLINK),
        rules: Conversions::outer_rules(&repository, settings),
        files: listing.entries.len() - left_to_git.len(),
        bytes: stats.iter().map(|stat| stat.size).sum(),
        left_to_git,
    })
}

/// For files that are laid out in `git`'s folder, with their index in its git directory.
pub fn finish(git: &Git, laid_out: LaidOut) -> Result<LaidOut> {
    if let Some(git_dir) = &git.git_dir {
        _ = fs::hard_link(git_dir.join("index"), git_dir.join(AS_CHECKED_OUT));
    }
    write_converted(git, laid_out.left_to_git.iter(), &[]).map(|()| laid_out)
}

pub fn outer_rules(repository: &Repository, settings: &Settings) -> u64 {
    Conversions::outer_rules(repository, settings)
}

/// Deletes the present files that the listing does not want as they are. Returns the others' `Stat` for each entry.
fn keep_what_fits(
    root: &Path,
    listing: &Listing,
    present: Vec<(Entry, Stat)>,
    conversions: &Conversions,
) -> Result<Vec<Stat>> {
    let (mut stats, mut next) = (vec![Stat::default(); listing.entries.len()], 0);
    for (old, stat) in present {
        next += listing.entries[next..].iter().take_while(|entry| entry.path < old.path).count();
        let is_file = matches!(old.mode, tree::FILE | tree::EXECUTABLE);
        if is_file
            && listing.entries.get(next) == Some(&old)
            && stat != Stat::default()
            && !conversions.might_change(&old)
        {
            stats[next] = stat;
            continue;
        }
        let path = root.join(paths::from_bytes(&old.path));
        files::remove(&path)?;
        _ = path.ancestors().skip(1).take_while(|folder| *folder != root).try_for_each(fs::remove_dir);
    }
    Ok(stats)
}

/// Where letter case does not count, two names can be one file. git checks out only one of them too.
fn collision_is_fine<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(T::default()) } else { Err(error) })
}

/// Writes the entries' stored bytes, and the folders that they need.
pub fn write_files(git: &Git, entries: &[&Entry], source_checkout: Option<&Path>) -> Result<Vec<Stat>> {
    // git rereads a file that is as new as the index, in case it changed within the same second.
    let modified = SystemTime::now() - Duration::from_secs(1);
    let write = |(repository, source_checkout): &mut (Repository, SourceCheckout), entry: &&Entry| {
        let path = git.folder.join(paths::from_bytes(&entry.path));
        let stored = |file: &mut fs::File| {
            let odb = repository.odb().map_err(io::Error::other)?;
            file.write_all(odb.read(entry.id).map_err(|error| io::Error::other(error.message()))?.data())
        };
        match entry.mode {
            tree::GITLINK => files::make_folder(&path).map(|()| Stat::default()),
            tree::LINK => files::make_folder(files::parent(&path)).map(|()| Stat::default()),
            mode => {
                let mut create = || {
                    let options = || {
                        os::with_mode(if mode == tree::EXECUTABLE { 0o777 } else { 0o666 })
                            .write(true)
                            .create_new(true)
                            .open(&path)
                    };
                    let mut file = files::in_parent(&path, options)?;
                    if !source_checkout.copy(entry, &mut file)? {
                        stored(&mut file)?;
                    }
                    file.set_modified(modified)?;
                    Ok(Stat::from(&file.metadata()?))
                };
                collision_is_fine(create()).at(&path)
            }
        }
    };
    let start = || Ok((git.open()?, SourceCheckout::new(source_checkout)));
    let mut stats = parallel::map(entries, (entries.len() / 32).clamp(1, 128), start, write)?;

    // Links come last, so that none can stand in for a folder.
    let repository = entries.iter().any(|entry| entry.mode == tree::LINK).then(|| git.open()).transpose()?;
    for (entry, stat) in entries.iter().zip(&mut stats).filter(|(entry, _)| entry.mode == tree::LINK) {
        let (path, target) = (
            git.folder.join(paths::from_bytes(&entry.path)),
            repository.as_ref().map(|found| found.find_blob(entry.id)).transpose()?,
        );
        let link = |target: git2::Blob| {
            os::symlink(&paths::from_bytes(target.content()), &path).and_then(|()| path.symlink_metadata())
        };
        *stat = collision_is_fine(target.map(link).transpose())
            .at(&path)?
            .map(|link| Stat::from(&link))
            .unwrap_or_default();
    }
    Ok(stats)
}

/// Has git write these entries from the index, filters and all. With no `options`, in place.
pub fn write_converted<'a>(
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
