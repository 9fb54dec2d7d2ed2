//! Stores a snapshot as a whole one and a patch to it, so that a small change to a huge tree is a small write.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::BString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use sys::os::Stat;
use sys::{At, Memory, Result, files};

use super::snapshot::Snapshot;

/// A snapshot can be made again, so one of a later format is simply dropped.
const FORMAT: u32 = 2;
const KEPT_IN_MEMORY: usize = 4;
/// A patch holds at most one in this many of the files.
const PATCH_SHARE: usize = 8;

#[derive(Serialize, Deserialize)]
struct Patch {
    /// When the whole one was taken. A patch to any other is left over, and counts for nothing.
    applies_to: Option<SystemTime>,
    removed: Vec<BString>,
    /// With only the folders that differ.
    changed: Snapshot,
}

#[derive(Clone)]
struct Loaded {
    file: PathBuf,
    stats: [Option<Stat>; 2],
    whole: Arc<Snapshot>,
    patched: Arc<Snapshot>,
}

/// The newest first.
#[derive(Default)]
struct Snapshots(Vec<Loaded>);

pub(super) fn load(memory: &Memory, file: &Path) -> Option<Arc<Snapshot>> {
    Some(load_both(memory, file)?.patched)
}

fn load_both(memory: &Memory, file: &Path) -> Option<Loaded> {
    let stats = stats(file);
    if let Some(known) = memory.lock::<Snapshots>().0.iter().find(|known| known.file == file && known.stats == stats) {
        return Some(known.clone());
    }
    // In this order, a save in between gives the newer snapshot and not an older one.
    let (patch, whole) = (read::<Patch>(&patch_file(file)), Arc::new(read::<Snapshot>(file)?));
    let apply = |Patch { removed, mut changed, .. }| {
        let mut folders = whole.folders.clone();
        removed.iter().for_each(|path| _ = folders.remove(path));
        folders.append(&mut changed.folders);
        Arc::new(Snapshot { folders, ..changed })
    };
    let patched = patch.filter(|patch| patch.applies_to == whole.taken).map_or_else(|| whole.clone(), apply);
    Some(remember(memory, Loaded { file: file.into(), stats, whole, patched }))
}

pub(super) fn save(memory: &Memory, snapshot: Snapshot, file: &Path) -> Result<Arc<Snapshot>> {
    let patched = Arc::new(snapshot);
    let whole =
        match load_both(memory, file).and_then(|Loaded { whole, .. }| Some((small_patch(&whole, &patched)?, whole))) {
            Some((patch, whole)) => write(&patch_file(file), &patch).map(|()| whole)?,
            None => write(file, &patched).and_then(|()| files::remove(&patch_file(file))).map(|()| patched.clone())?,
        };
    Ok(remember(memory, Loaded { file: file.into(), stats: stats(file), whole, patched }).patched)
}

/// A scan shares each folder that it has not changed with the snapshot that it started from.
fn small_patch(whole: &Snapshot, now: &Snapshot) -> Option<Patch> {
    let mut changed = now.clone();
    changed.folders.retain(|path, folder| whole.folders.get(path).is_none_or(|old| !Arc::ptr_eq(old, folder)));
    let size = |snapshot: &Snapshot| snapshot.folders.values().map(|folder| folder.files.len() + 1).sum::<usize>();
    let removed = whole.folders.keys().filter(|path| !now.folders.contains_key(*path)).cloned();
    (size(&changed) * PATCH_SHARE <= size(now)).then(|| Patch {
        applies_to: whole.taken,
        removed: removed.collect(),
        changed,
    })
}

fn patch_file(file: &Path) -> PathBuf {
    file.with_extension("patch")
}

fn stats(file: &Path) -> [Option<Stat>; 2] {
    [file, &patch_file(file)].map(|file| Some(Stat::from(&file.metadata().ok()?)))
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let (format, value): (u32, T) = decode(std::fs::read(file).ok()?)?;
    (format <= FORMAT).then_some(value)
}

/// Format 2 only added lists at the end, and a zero is an empty list.
pub(super) fn decode<T: DeserializeOwned>(mut bytes: Vec<u8>) -> Option<T> {
    if !bytes.is_empty() {
        bytes.extend([0; 2]);
    }
    postcard::from_bytes(&bytes).ok()
}

fn write(file: &Path, value: &impl Serialize) -> Result<()> {
    files::write(file, postcard::to_stdvec(&(FORMAT, value)).map_err(std::io::Error::other).at(file)?)
}

fn remember(memory: &Memory, loaded: Loaded) -> Loaded {
    let all = &mut memory.lock::<Snapshots>().0;
    all.retain(|known| known.file != loaded.file);
    all.insert(0, loaded.clone());
    all.truncate(KEPT_IN_MEMORY);
    loaded
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::worktree::checkpoint::snapshot::FolderState;

    proptest! {
        #![proptest_config(relay_testing::seeded(30))]

        #[test]
        fn another_process_loads_what_was_saved(steps in prop::collection::vec((0..50u8, any::<Option<u64>>()), 1..25)) {
            let folder = tempfile::tempdir().unwrap();
            let mut memory = Memory::default();
            let file = folder.path().join("snapshot");
            let folders = (0..40u8).map(|n| (n.to_string().into(), Arc::default())).collect();
            let mut snapshot = Snapshot { folders, ..Snapshot::default() };
            for (step, (name, fingerprint)) in steps.into_iter().enumerate() {
                let name = BString::from(name.to_string());
                snapshot.folders.remove(&name);
                snapshot.folders.extend(fingerprint.map(|fingerprint| (name, Arc::new(FolderState { fingerprint, ..FolderState::default() }))));
                snapshot.taken = Some(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(step as u64));
                let (wanted, old_patch) = (postcard::to_stdvec(&snapshot).unwrap(), std::fs::read(patch_file(&file)));
                save(&memory, snapshot, &file).unwrap();
                // As a kill leaves it, between writing a whole one and removing the patch.
                if let (false, Ok(old_patch)) = (patch_file(&file).exists(), old_patch) {
                    files::write(&patch_file(&file), old_patch).unwrap();
                }
                memory = Memory::default();
                snapshot = Snapshot::clone(&load(&memory, &file).unwrap());
                prop_assert_eq!(postcard::to_stdvec(&snapshot).unwrap(), wanted);
            }
        }
    }
}
