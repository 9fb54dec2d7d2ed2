//! Finds the processes that are using a folder.

use std::path::{Path, PathBuf};

/// The working folders, programs and open files of the processes that we may look at.
pub(crate) struct OpenPaths(Vec<(PathBuf, u32)>);

impl OpenPaths {
    pub fn now() -> Self {
        let mut paths = list();
        paths.sort_unstable();
        Self(paths)
    }

    /// The id of a process that is inside `folder`.
    pub fn user_of(&self, folder: &Path) -> Option<u32> {
        let first = self.0.partition_point(|(path, _)| path.as_path() < folder);
        self.0.get(first).filter(|(path, _)| path.starts_with(folder)).map(|(_, id)| *id)
    }
}

#[cfg(target_os = "linux")]
fn list() -> Vec<(PathBuf, u32)> {
    use super::files::entries;

    let mut paths = Vec::new();
    for process in entries(Path::new("/proc")) {
        let Some(id) = process.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let folder = process.path();
        let mut links = vec![folder.join("cwd"), folder.join("exe")];
        // The host watches the folders that it has read, which is no work in them.
        if id != std::process::id() {
            links.extend(entries(&folder.join("fd")).map(|file| file.path()));
        }
        paths.extend(links.iter().filter_map(|link| Some((link.read_link().ok()?, id))));
    }
    paths
}

/// Windows has no `lsof`, and needs none: it refuses to rename a folder that is in use.
#[cfg(not(target_os = "linux"))]
fn list() -> Vec<(PathBuf, u32)> {
    let listing = super::program::Program::new("lsof").args(["-nPw", "-Fpn", "-d", "cwd,txt"]).run();
    let (mut paths, mut id) = (Vec::new(), 0);
    for line in listing.map(|output| output.text()).unwrap_or_default().lines() {
        match line.split_at_checked(1) {
            Some(("p", number)) => id = number.parse().unwrap_or(0),
            Some(("n", path)) => paths.push((path.into(), id)),
            _ => {}
        }
    }
    paths
}
