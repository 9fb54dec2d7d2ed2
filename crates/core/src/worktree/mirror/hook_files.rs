//! Brings in the source's hooks and `info/` files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use sys::os::{self, Stat};
use sys::{At, Result, files, paths};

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
        // One that cannot be read is not gone, and a hook may be what holds back a bad push.
        let both = HookFile::of(&source).and_then(|wanted| Ok((wanted, HookFile::of(&target)?)));
        let Ok((wanted, present)) = both.inspect_err(|error| tracing::warn!(%error, "hook file not brought in")) else {
            continue;
        };
        let present = present.as_ref().map(HookFile::hash);
        // A file whose recorded hash was lost is kept in step again.
        if present == wanted.as_ref().map(HookFile::hash) {
            hashes.extend(present.map(|hash| (name.clone(), hash)));
        }
        let last = hashes.get(&name).copied();
        let is_agents = present != last || paths::resolve_parent(&target) != paths::resolve(to).join(&name);
        if is_agents || wanted.as_ref().map(HookFile::hash) == last || name == Path::new("hooks") {
            continue;
        }
        files::remove(&target)?;
        hashes.remove(&name);
        if let Some(content) = wanted {
            content.write(&target)?;
            hashes.extend(HookFile::of(&target)?.map(|written| (name, written.hash())));
        }
    }
    Ok(())
}

enum HookFile {
    File {
        bytes: Vec<u8>,
        is_executable: bool,
    },
    /// Absolute, since a link such as `../../scripts/hook` would lead nowhere from the private directory.
    Link(PathBuf),
}

impl HookFile {
    fn of(path: &Path) -> Result<Option<Self>> {
        let Some(file) = files::optional(path.symlink_metadata()).at(path)? else { return Ok(None) };
        if file.is_symlink() {
            return Ok(Some(Self::Link(paths::resolve(path))));
        }
        let bytes = if file.is_file() { files::read(path)? } else { None };
        Ok(bytes.map(|bytes| Self::File { bytes, is_executable: Stat::from(&file).mode & 0o100 != 0 }))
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

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_hook_outlasts_an_unreadable_source_and_follows_it_after_a_lost_record() {
        let folder = tempfile::tempdir().unwrap();
        let [from, to, aside] = ["from", "to", "aside"].map(|name| folder.path().join(name));
        let (hook, mut hashes) = (from.join("hooks/pre-push"), BTreeMap::new());
        let brought = |hashes: &mut BTreeMap<_, _>| {
            bring_in(std::slice::from_ref(&hook), &from, &to, hashes).unwrap();
            std::fs::read_to_string(to.join("hooks/pre-push")).unwrap()
        };
        files::write(&hook, "one").unwrap();
        assert_eq!(brought(&mut hashes), "one");
        files::rename(&from, &aside).unwrap();
        os::symlink(&from, &from).unwrap();
        assert_eq!(brought(&mut hashes), "one");
        files::remove(&from).and_then(|()| files::rename(&aside, &from)).unwrap();
        hashes.clear();
        brought(&mut hashes);
        files::write(&hook, "two").unwrap();
        assert_eq!(brought(&mut hashes), "two");
    }
}
