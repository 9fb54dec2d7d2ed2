//! Brings in the source's hooks and `info/` files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use crate::Result;
use crate::error::At;
use crate::system::os::{self, Stat};
use crate::system::{files, paths};

/// The files, and the folders that change when one is added.
pub(super) fn list(common: &Path) -> Result<Vec<PathBuf>> {
    let mut found = ["hooks", "info/exclude", "info/attributes", "info/grafts"].map(|name| common.join(name)).to_vec();
    files::walk(&common.join("hooks"), |entry| {
        found.extend(Some(entry.path()).filter(|path| path.extension().is_none_or(|ending| ending != "sample")));
        Ok(true)
    })?;
    Ok(found)
}

/// `hashes` says what each file was when it last came in, which tells the agent's changes from the user's.
pub(super) fn bring_in(sources: &[PathBuf], from: &Path, to: &Path, hashes: &mut BTreeMap<PathBuf, u64>) -> Result<()> {
    let names = sources.iter().map(|source| paths::below(source, from).to_owned()).chain(hashes.keys().cloned());
    for name in names.collect::<std::collections::BTreeSet<_>>() {
        let (source, target) = (from.join(&name), to.join(&name));
        let (wanted, last) = (Content::of(&source), hashes.get(&name).copied());
        let is_agents = Content::of(&target).map(|content| content.hash()) != last
            || paths::resolve_parent(&target) != paths::resolve(to).join(&name);
        if is_agents || wanted.as_ref().map(Content::hash) == last || name == Path::new("hooks") {
            continue;
        }
        files::remove(&target)?;
        hashes.remove(&name);
        if let Some(content) = wanted {
            content.write(&target)?;
            hashes.extend(Content::of(&target).map(|written| (name, written.hash())));
        }
    }
    Ok(())
}

enum Content {
    File {
        bytes: Vec<u8>,
        is_executable: bool,
    },
    /// Absolute, since a link such as `../../scripts/hook` would lead nowhere from the private directory.
    Link(PathBuf),
}

impl Content {
    fn of(path: &Path) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        if file.is_symlink() {
            return Some(Self::Link(paths::resolve(path)));
        }
        let bytes = file.is_file().then(|| std::fs::read(path).ok())??;
        Some(Self::File { bytes, is_executable: Stat::from(&file).mode & 0o100 != 0 })
    }

    fn hash(&self) -> u64 {
        match self {
            Self::File { bytes, is_executable } => xxh3_64(bytes) ^ u64::from(*is_executable),
            Self::Link(target) => !xxh3_64(&paths::to_bytes(target)),
        }
    }

    fn write(&self, path: &Path) -> Result<()> {
        match self {
            Self::File { bytes, is_executable } => {
                files::replace(path, bytes, if *is_executable { 0o777 } else { 0o666 })
            }
            Self::Link(target) => files::in_parent(path, || os::symlink(target, path)).at(path),
        }
    }
}
