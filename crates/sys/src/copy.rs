//! Copies that keep modes and times, by reflink where the file system has them.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use crate::{At, Result, files, os};

/// Copies a regular file to a name that does not exist yet.
pub fn file(from: &Path, to: &Path, metadata: &Metadata) -> io::Result<()> {
    // `fs::copy` sets the mode, and clones blocks through copy_file_range or clonefile.
    fs::copy(from, to)?;
    // Build tools compare times. Failing to keep one only costs a rebuild.
    _ = File::open(to).and_then(|copy| copy.set_modified(metadata.modified()?));
    Ok(())
}

/// Copies so that `to` appears whole or not at all.
pub fn atomically(from: &Path, to: &Path) -> io::Result<()> {
    let draft = draft_beside(to)?;
    fs::copy(from, &draft)?;
    draft.persist(to).map_err(|failure| failure.error)
}

/// An empty file that can be renamed to `path`, and is deleted otherwise.
pub fn draft_beside(path: &Path) -> io::Result<tempfile::TempPath> {
    let create = || tempfile::Builder::new().prefix("tmp_").tempfile_in(files::parent(path));
    files::in_parent(path, create).map(tempfile::NamedTempFile::into_temp_path)
}

/// Gives a file that never changes a second name, or copies it to another file system.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    match files::in_parent(to, || fs::hard_link(from, to)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) if error.kind() != io::ErrorKind::NotFound => atomically(from, to),
        other => other,
    }
}

/// Copies a folder as it is. Sockets and pipes, which hold no data, are left out.
pub fn folder(from: &Path, to: &Path) -> Result<()> {
    files::make_folder(to)?;
    let mut modes = vec![(to.to_owned(), from.metadata().at(from)?.permissions())];
    files::walk(from, |entry| {
        let source = entry.path();
        let target = to.join(crate::paths::below(&source, from));
        let metadata = entry.metadata().at(&source)?;
        if metadata.is_dir() {
            fs::create_dir(&target).at(&target)?;
            modes.push((target, metadata.permissions()));
        } else if metadata.is_symlink() {
            os::symlink(&fs::read_link(&source).at(&source)?, &target).at(&target)?;
        } else if metadata.is_file() {
            file(&source, &target, &metadata).at(&source)?;
        }
        Ok(true)
    })?;
    // Last, since a read-only folder takes no entries.
    modes.into_iter().rev().try_for_each(|(folder, mode)| fs::set_permissions(&folder, mode).at(&folder))
}
