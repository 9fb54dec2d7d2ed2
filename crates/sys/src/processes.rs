//! Finds the processes that are using a folder.

use std::path::{Path, PathBuf};

use crate::{Env, Result};

/// The working folders, programs and open files of the processes that we may look at.
pub struct OpenPaths(Result<Vec<(PathBuf, u32)>>);

impl OpenPaths {
    pub fn now(env: &Env) -> Self {
        Self(list(env).map(|mut paths| {
            paths.sort_unstable();
            paths
        }))
    }

    /// Why any folder may be in use, if the processes could not be listed.
    pub fn doubt(&self) -> Option<String> {
        self.0.as_ref().err().map(|error| format!("it is not known whether a process is running in it ({error})"))
    }

    /// The id of a process that is inside `folder`.
    pub fn user_of(&self, folder: &Path) -> Option<u32> {
        let paths = self.0.as_ref().ok()?;
        let first = paths.partition_point(|(path, _)| path.as_path() < folder);
        paths.get(first).filter(|(path, _)| path.starts_with(folder)).map(|(_, id)| *id)
    }
}

#[cfg(target_os = "linux")]
fn list(_: &Env) -> Result<Vec<(PathBuf, u32)>> {
    use crate::At;
    use crate::files::{self, entries};

    let (mut paths, own) = (Vec::new(), Path::new("/proc/self"));
    // Where it is not mounted, it lists as empty.
    own.read_link().at(own)?;
    for process in files::list(Path::new("/proc"))? {
        let Some(id) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let folder = process.path();
        let mut links = vec![folder.join("cwd"), folder.join("exe")];
        // The host watches the folders that it has read, which is no work in them.
        if id != std::process::id() {
            links.extend(entries(&folder.join("fd")).map(|file| file.path()));
        }
        paths.extend(links.iter().filter_map(|link| Some((link.read_link().ok()?, id))));
    }
    Ok(paths)
}

/// Windows needs no list: it refuses to rename a folder that is in use.
#[cfg(windows)]
fn list(_: &Env) -> Result<Vec<(PathBuf, u32)>> {
    Ok(Vec::new())
}

#[cfg(not(any(target_os = "linux", windows)))]
fn list(env: &Env) -> Result<Vec<(PathBuf, u32)>> {
    // macOS has it in a folder that is not on cron's PATH.
    let lsof = Some("/usr/sbin/lsof").filter(|file| Path::new(file).exists()).unwrap_or("lsof");
    let listing = crate::program::Program::new(env, lsof).args(["-nPw", "-Fpn", "-d", "cwd,txt"]).run()?;
    // It exits with 1 for any process that it may not look at, but always finds this one.
    if listing.code().is_none() || listing.stdout.is_empty() {
        return Err(crate::Error::new(crate::ErrorKind::System, format!("lsof {}", listing.failure())));
    }
    let (mut paths, mut id) = (Vec::new(), 0);
    for line in listing.text().lines() {
        match line.split_at_checked(1) {
            Some(("p", number)) => id = number.parse().unwrap_or(0),
            Some(("n", path)) => paths.push((path.into(), id)),
            _ => {}
        }
    }
    Ok(paths)
}
