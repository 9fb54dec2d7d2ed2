//! The tree of a worktree's files as they are, from its index and one scan.

use std::collections::HashMap;
use std::path::Path;

use bstr::BString;
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Index, ObjectFormat, Oid, Repository};

use crate::Result;
use crate::checkpoint::snapshot::{self, Snapshot, Version};
use crate::checkpoint::{self, contents::LARGEST_FILE};
use crate::error::At;
use crate::git::index_file::{self, Item, Parsed};
use crate::git::{conversions, tree};
use crate::setup::Setup;
use crate::system::{files, paths};
use crate::worktree::Worktree;

/// Written to `own`, whose working folder is the worktree. `None` where a filter, line endings or the kind of index make git's word necessary.
pub(super) fn without_git(setup: &Setup, worktree: &Worktree, own: &Repository) -> Result<Option<Oid>> {
    let (index_path, format) = (worktree.git_dir().join("index"), own.object_format());
    let has_modes = own.config()?.get_bool("core.filemode").unwrap_or(true);
    let bytes = files::read(&index_path)?.unwrap_or_default();
    let is_simple = |index: &Parsed| has_modes && index.items.iter().all(Item::is_ordinary);
    let Some(index) = index_file::parse(&bytes, format).filter(is_simple) else { return Ok(None) };

    let (mut removals, mut additions) = (TreeUpdateBuilder::new(), TreeUpdateBuilder::new());
    for (path, version) in differences(&index, &checkpoint::look(setup, worktree)?, format) {
        let name = paths::from_bytes(&path);
        let file = worktree.workdir.join(&name);
        let Some(version) = version else {
            // git would take its rules from the index.
            if name.ends_with(".gitattributes") {
                return Ok(None);
            }
            // Hidden files are not in the snapshot, and stay as the index has them.
            if file.symlink_metadata().is_err()
                || paths::resolve_parent(&file) != paths::resolve(&worktree.workdir).join(&name)
                || file.is_dir()
            {
                removals.remove(Vec::from(path))?;
            }
            continue;
        };
        let Some(bytes) = content(&file, version)?.filter(|bytes| conversions::is_verbatim(own, &name, bytes)) else {
            return Ok(None);
        };
        let mode = match version.git_mode() {
            tree::LINK => FileMode::Link,
            tree::EXECUTABLE => FileMode::BlobExecutable,
            _ => FileMode::Blob,
        };
        additions.upsert(Vec::from(path), own.blob(&bytes)?, mode)?;
    }
    let apply = |id, mut changes: TreeUpdateBuilder| changes.create_updated(own, &own.find_tree(id)?);
    let staged = index.tree.map_or_else(|| Index::open_ext(&index_path, format)?.write_tree_to(own), Ok);
    Ok(staged.and_then(|id| apply(id, removals)).and_then(|id| apply(id, additions)).ok())
}

/// Each path whose file differs from the index, with its version unless it is missing.
fn differences(index: &Parsed, snapshot: &Snapshot, format: ObjectFormat) -> Vec<(BString, Option<Version>)> {
    let (mut differing, mut tracked) = (Vec::new(), HashMap::<_, usize>::new());
    for items in index.items.chunk_by(|a, b| snapshot::split(&a.path).0 == snapshot::split(&b.path).0) {
        let (parent, first) = snapshot::split(&items[0].path);
        let (folder, count) = (snapshot.folders.get(parent), tracked.entry(parent).or_default());
        // Both are in order, so this is a merge.
        let files = folder.map_or(&[][..], |folder| &folder.files);
        let mut files = files[files.partition_point(|file| file.name.as_slice() < first)..].iter().peekable();
        for item in items {
            let name = snapshot::split(&item.path).1;
            while files.next_if(|file| file.name.as_slice() < name).is_some() {}
            let found = files.next_if(|file| file.name == name).map(|file| file.version);
            *count += usize::from(found.is_some());
            if found.is_none_or(|version| version.blob(format) != Some(item.id) || version.git_mode() != item.mode()) {
                differing.push(((*item.path).into(), found));
            }
        }
    }
    for (parent, folder) in &snapshot.folders {
        if tracked.get(bstr::BStr::new(parent)) != Some(&folder.files.len()) {
            let all = folder.files.iter().map(|file| (snapshot::join(parent, &file.name), Some(file.version)));
            differing.extend(all.filter(|(path, _)| index.find(path).is_none()));
        }
    }
    differing
}

fn content(file: &Path, version: Version) -> Result<Option<Vec<u8>>> {
    if version.is_link() {
        return Ok(Some(paths::to_bytes(&file.read_link().at(file)?).into_owned()));
    }
    Ok(file.metadata().is_ok_and(|found| found.len() <= LARGEST_FILE).then(|| std::fs::read(file).ok()).flatten())
}
