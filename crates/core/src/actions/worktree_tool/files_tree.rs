//! The tree of a worktree's files as they are. It exists only in memory, and a large file is in it unread.

use std::collections::{HashMap, HashSet};

use bstr::{BStr, BString, ByteSlice};
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Index, ObjectFormat, Oid};

use git::ignore::Ignores;
use git::index_file::{self, Item, Parsed};
use git::{conversions, tree};
use sys::os::Stat;
use sys::{Result, files, paths};

use super::comparison::Comparison;
use crate::worktree::checkpoint::snapshot::{self, Snapshot, Version, fingerprint};
use crate::worktree::checkpoint::{self};

pub(super) const LARGEST_READ: u64 = 4 << 20;
const MOST_READ: u64 = 8 << 20;
/// The content of a file that was not read, and of a repository within the worktree.
pub(super) const UNREAD: &[u8] = b"\0not read by opencode-relay";

/// The files to read before all others.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub includes: &'a dyn Fn(&[u8]) -> bool,
    /// Whatever their size.
    pub is_unlimited: bool,
}

impl Wanted<'_> {
    pub const NONE: Self = Wanted { includes: &|_| false, is_unlimited: false };
}

/// How the files differ from the tree `start`.
struct Uncommitted {
    start: Oid,
    removed: Vec<BString>,
    /// With their modes and ids.
    stored: Vec<(BString, u32, Oid)>,
    on_disk: Vec<OnDisk>,
}

struct OnDisk {
    path: BString,
    mode: u32,
    /// `None` for a repository.
    size: Option<u64>,
    is_tracked: bool,
}

/// The tree that `git add -A` and a commit would give, but for the files that are `UNREAD`.
pub(super) fn build(comparison: &Comparison, wanted: Wanted) -> Result<Oid> {
    if let Some(found) = by_scan(comparison)?
        && let Some(tree) = found.into_tree(comparison, wanted, OnConversion::GiveUp)?
    {
        return Ok(tree);
    }
    let tree = by_git(comparison)?.into_tree(comparison, wanted, OnConversion::AskGit)?;
    tree.ok_or_else(|| sys::Error::git("the files changed while they were being looked at").hint("Try again"))
}

/// What to do about a file that a filter or line endings may change on its way into git.
#[derive(PartialEq)]
enum OnConversion {
    GiveUp,
    AskGit,
}

impl Uncommitted {
    fn into_tree(mut self, comparison: &Comparison, wanted: Wanted, conversions: OnConversion) -> Result<Option<Oid>> {
        let (own, mut room, mut converted) = (&comparison.own, MOST_READ, Vec::new());
        let unread = own.blob(UNREAD)?;
        self.on_disk.sort_by_cached_key(|file| (!(wanted.includes)(&file.path), !file.is_tracked, file.size));
        for OnDisk { path, mode, size, is_tracked } in self.on_disk {
            let (name, is_free) = (paths::from_bytes(&path), wanted.is_unlimited && (wanted.includes)(&path));
            let cost = size.map(|size| if is_free { 0 } else { size.max(1024) });
            let cost = cost.filter(|cost| *cost <= room.min(LARGEST_READ));
            room -= cost.unwrap_or(0);
            let full = comparison.worktree.workdir.join(&name);
            let bytes = cost.and_then(|_| match full.read_link() {
                Ok(target) => Some(paths::to_bytes(&target).into_owned()),
                Err(_) => std::fs::read(&full).ok(),
            });
            match bytes {
                Some(bytes) if mode == tree::LINK || conversions::is_verbatim(own, &name, &bytes) => {
                    self.stored.push((path, mode, own.blob(&bytes)?));
                }
                // Only git can tell whether it has changed at all.
                _ if conversions == OnConversion::GiveUp && (is_tracked || bytes.is_some()) => return Ok(None),
                Some(_) => converted.push((path, mode)),
                None => self.stored.push((path, mode, unread)),
            }
        }
        if !converted.is_empty() {
            let names: Vec<_> = converted.iter().map(|(path, _)| path.as_slice()).collect();
            let ids = comparison.trial_git()?.hash_files(&names, &["-w"])?;
            self.stored.extend(converted.into_iter().zip(ids).map(|((path, mode), id)| (path, mode, id)));
        }

        let (mut removals, mut additions) = (TreeUpdateBuilder::new(), TreeUpdateBuilder::new());
        for path in self.removed {
            removals.remove(Vec::from(path))?;
        }
        for (path, mode, id) in self.stored {
            let mode = match mode {
                tree::LINK => FileMode::Link,
                tree::EXECUTABLE => FileMode::BlobExecutable,
                tree::GITLINK => FileMode::Commit,
                _ => FileMode::Blob,
            };
            additions.upsert(Vec::from(path), id, mode)?;
        }
        let apply = |id, mut changes: TreeUpdateBuilder| changes.create_updated(own, &own.find_tree(id)?);
        match apply(self.start, removals).and_then(|id| apply(id, additions)) {
            Err(_) if conversions == OnConversion::GiveUp => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    fn add_on_disk(&mut self, comparison: &Comparison, path: &[u8], is_tracked: bool) {
        let Ok(Some(stat)) = Stat::of(&comparison.worktree.workdir.join(paths::from_bytes(path))) else { return };
        let (mode, size) = match Version::new(stat.mode, &[]) {
            kind if kind.is_file() || kind.is_link() => (kind.git_mode(), Some(stat.size)),
            _ => (tree::FILE, None),
        };
        self.on_disk.push(OnDisk { path: path.into(), mode, size, is_tracked });
    }
}

/// From the index and one scan. `None` for a kind of index that only git can read.
fn by_scan(comparison: &Comparison) -> Result<Option<Uncommitted>> {
    let Comparison { context, worktree, own, .. } = comparison;
    let (index_path, format) = (worktree.git_dir().join("index"), own.object_format());
    let has_modes = own.config()?.get_bool("core.filemode").unwrap_or(true);
    let written = Stat::of(&index_path).ok().flatten().unwrap_or_default().modified;
    let bytes = files::read(&index_path)?.unwrap_or_default();
    let is_simple = |index: &Parsed| has_modes && index.items.iter().all(Item::is_ordinary);
    let Some(index) = index_file::parse(&bytes, format).filter(is_simple) else { return Ok(None) };
    let Ok(start) = index.tree.map_or_else(|| Index::open_ext(&index_path, format)?.write_tree_to(own), Ok) else {
        return Ok(None);
    };

    let (snapshot, root) = (checkpoint::look(context, worktree)?, paths::resolve(&worktree.workdir));
    let mut found = Uncommitted { start, removed: Vec::new(), stored: Vec::new(), on_disk: Vec::new() };
    let (differing, tracked) = tracked_differences(&index, &snapshot, format);
    for (item, is_in_snapshot) in differing {
        let file = root.join(paths::from_bytes(&item.path));
        let stat = Stat::of(&file).map(|stat| stat.filter(|_| paths::resolve_parent(&file) == file));
        match stat.map(|stat| stat.filter(|stat| !stat.is_folder())) {
            // git would take its rules from the index.
            Ok(None) if file.ends_with(".gitattributes") => return Ok(None),
            Ok(None) => found.removed.push((*item.path).into()),
            // As git does, trust the index on a file that has not been touched since it was staged.
            Ok(Some(stat)) if fingerprint(&stat) == fingerprint(&item.stat()) && stat.modified < written => {}
            Ok(Some(_)) if is_in_snapshot => found.add_on_disk(comparison, &item.path, true),
            // A hidden or unreachable file stays as the index has it.
            _ => {}
        }
    }
    for path in untracked(comparison, &index, &snapshot, &tracked)? {
        found.add_on_disk(comparison, &path, false);
    }
    Ok(Some(found))
}

/// The index's items whose files differ or are not in the snapshot, and how many files of each folder are tracked.
fn tracked_differences<'a>(
    index: &'a Parsed,
    snapshot: &Snapshot,
    format: ObjectFormat,
) -> (Vec<(&'a Item<'a>, bool)>, HashMap<&'a BStr, usize>) {
    let (mut differing, mut tracked) = (Vec::new(), HashMap::new());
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
                differing.push((item, found.is_some()));
            }
        }
    }
    (differing, tracked)
}

/// As `git status -uall` lists them: a repository within the worktree is one entry.
fn untracked(
    comparison: &Comparison,
    index: &Parsed,
    snapshot: &Snapshot,
    tracked: &HashMap<&BStr, usize>,
) -> Result<Vec<BString>> {
    let (mut found, mut closed) = (Vec::new(), HashSet::new());
    for (path, folder) in &snapshot.folders {
        let (parent, name) = snapshot::split(path);
        if name == b".git" || closed.contains(parent) {
            closed.insert(path.as_bstr());
        } else if !path.is_empty() && folder.has(b".git") && !index.has_below(path) {
            closed.insert(path.as_bstr());
            found.push((path.clone(), true));
        } else if tracked.get(path.as_bstr()).copied().unwrap_or(0) != folder.files.len() {
            let all =
                folder.files.iter().filter(|file| file.name != ".git").map(|file| snapshot::join(path, &file.name));
            found.extend(all.filter(|path| index.find(path).is_none()).map(|path| (path, false)));
        }
    }
    if !found.is_empty() {
        let ignores = Ignores::of(&comparison.worktree.env, &comparison.own, &comparison.worktree.workdir)?;
        found.retain(|(path, is_folder)| !ignores.is_ignored(path, *is_folder));
    }
    Ok(found.into_iter().map(|(path, _)| path).collect())
}

fn by_git(comparison: &Comparison) -> Result<Uncommitted> {
    let options = ["status", "--porcelain=v2", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty"];
    let listing = comparison.trial_git()?.slow(options).checked()?.stdout;
    let committed = comparison.tree_of(comparison.head)?;
    let mut found = Uncommitted { start: committed.id(), removed: Vec::new(), stored: Vec::new(), on_disk: Vec::new() };
    for line in listing.split_str("\0") {
        let mode = |field: &[u8]| u32::from_str_radix(&field.to_str_lossy(), 8).unwrap_or(0);
        // The formats are those of git-status(1).
        let fields = |count| line.splitn_str(count, " ").collect::<Vec<_>>();
        let (path, mode, staged) = match (line.first(), &fields(if line.starts_with(b"u") { 11 } else { 9 })[..]) {
            (Some(b'1'), [_, [_, b'.'], _, _, in_index, _, _, id, path]) => {
                (*path, mode(in_index), git::id(&id.to_str_lossy()))
            }
            (Some(b'1'), [_, _, _, _, _, on_disk, _, _, path])
            | (Some(b'u'), [_, _, _, _, _, _, on_disk, _, _, _, path]) => (*path, mode(on_disk), None),
            (Some(b'?'), _) => {
                found.add_on_disk(comparison, line[2..].trim_end_with(|c| c == '/'), false);
                continue;
            }
            _ => continue,
        };
        let name = paths::from_bytes(path);
        let checked_out = || git::open(&comparison.worktree.workdir.join(&name)).ok()?.refname_to_id("HEAD").ok();
        match staged.or_else(|| (mode == tree::GITLINK).then(checked_out).flatten()) {
            _ if mode == 0 => {
                let was_file = committed.get_path(&name).is_ok_and(|entry| entry.filemode() as u32 != tree::FOLDER);
                found.removed.extend(was_file.then(|| path.into()));
            }
            Some(id) => found.stored.push((path.into(), mode, id)),
            None if mode == tree::GITLINK => {}
            None => {
                found.add_on_disk(comparison, path, true);
                // On a file system without modes, the mode that git reports is used.
                found.on_disk.last_mut().filter(|file| file.path == path).into_iter().for_each(|file| file.mode = mode);
            }
        }
    }
    Ok(found)
}
