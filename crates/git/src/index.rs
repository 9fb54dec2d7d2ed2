//! Reads any index, and writes a new checkout's.

use std::io::Write;
use std::path::Path;

use bstr::{BString, ByteSlice};
use git2::{ObjectFormat, Repository};

use sys::os::Stat;
use sys::{At, Result, copy, files};

use crate::Git;
use crate::index_file::parse;
use crate::tree::{self, Entry, Listing};

#[derive(Clone, PartialEq)]
pub struct Staged {
    pub entry: Entry,
    /// Outside a sparse checkout, so its file is not meant to exist.
    pub is_skipped: bool,
    /// 1 to 3 for the sides of a conflict, and otherwise 0.
    pub stage: u8,
}

pub fn read(git: &Git, repository: &Repository) -> Result<Vec<Staged>> {
    read_file(git, &repository.path().join("index"), repository.object_format())
}

pub fn read_file(git: &Git, file: &Path, format: ObjectFormat) -> Result<Vec<Staged>> {
    let Some(bytes) = files::read(file)? else { return Ok(Vec::new()) };
    let Some(index) = parse(&bytes, format) else {
        let git = git.clone().with_variable("GIT_INDEX_FILE", file);
        let listing = git.slow(["ls-files", "--stage", "-t", "-z"]).checked()?.stdout;
        let tagged = |line: &[u8]| Some(Staged { is_skipped: line.starts_with(b"S"), ..parse_listed(line.get(2..)?)? });
        return Ok(listing.split_str("\0").filter_map(tagged).collect());
    };
    let staged = index.items.iter().map(|item| Staged {
        is_skipped: item.is_skipped(),
        stage: item.stage(),
        entry: item.entry(),
    });
    Ok(staged.collect())
}

/// A line of `git ls-files --stage -z`.
pub(super) fn parse_listed(line: &[u8]) -> Option<Staged> {
    let (facts, path) = line.split_once_str("\t")?;
    let [mode, id, stage] = facts.to_str().ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let entry = Entry { path: path.into(), id: crate::id(id)?, mode: u32::from_str_radix(mode, 8).ok()? };
    Some(Staged { entry, is_skipped: false, stage: stage.parse().ok()? })
}

/// Copies an index to `copy`, and returns a git that works on that.
pub fn working_on_copy<'a>(git: &Git<'a>, index: &Path, copy: &Path) -> Result<Git<'a>> {
    files::remove(copy)?;
    if let Some(metadata) = files::optional(index.metadata()).at(index)? {
        // With its time, by which git knows which entries it cannot trust.
        files::in_parent(copy, || copy::file(index, copy, &metadata)).at(copy)?;
    }
    Ok(git.clone().with_variable("GIT_INDEX_FILE", copy).with_setting("core.splitIndex", "false"))
}

/// Takes the `removed` paths out of the index, with all their stages, and then puts `added` in.
pub fn edit<'a>(
    git: &Git,
    format: ObjectFormat,
    removed: impl IntoIterator<Item = &'a BString>,
    added: impl IntoIterator<Item = (&'a Entry, u8)>,
) -> Result<()> {
    let line = |facts: String, path: &[u8]| [facts.as_bytes(), b"\t", path, b"\0"].concat();
    let no_id = "0".repeat(if format == ObjectFormat::Sha1 { 40 } else { 64 });
    let removals = removed.into_iter().map(|path| line(format!("0 {no_id}"), path));
    let additions =
        added.into_iter().map(|(Entry { path, id, mode }, stage)| line(format!("{mode:o} {id} {stage}"), path));
    let input: Vec<_> = removals.chain(additions).flatten().collect();
    if !input.is_empty() {
        git.slow(["update-index", "-z", "--index-info"]).input(input).checked()?;
    }
    Ok(())
}

/// Only so that plumbing commands see new files as clean. git's other commands do without it, so it may fail.
pub fn refresh(git: &Git) {
    _ = git.slow(["update-index", "-q", "--ignore-submodules", "--refresh"]).run();
}

/// Writes version 2 of the format with each file's `stat` and the tree cache, so that the first
/// `git status` rereads nothing. libgit2 drops the cache when given an entry's `stat`.
pub(super) fn write(file: &Path, format: ObjectFormat, listing: &Listing, stats: &[Stat]) -> Result<()> {
    let mut bytes = Vec::with_capacity(listing.entries.len() * 128);
    bytes.extend([*b"DIRC", 2u32.to_be_bytes(), (listing.entries.len() as u32).to_be_bytes()].as_flattened());
    for (Entry { path, id, mode }, stat) in listing.entries.iter().zip(stats) {
        let start = bytes.len();
        let (changed, modified) = (stat.changed, stat.modified);
        let times = [changed.0 as u32, changed.1, modified.0 as u32, modified.1];
        let rest = [stat.device as u32, stat.inode as u32, *mode, stat.user, stat.group, stat.size as u32];
        bytes.extend(times.into_iter().chain(rest).flat_map(u32::to_be_bytes));
        bytes.extend(id.as_bytes());
        bytes.extend((path.len().min(0xfff) as u16).to_be_bytes());
        bytes.extend(path.iter());
        bytes.resize(start + (bytes.len() - start + 8) / 8 * 8, 0);
    }

    let mut cache = Vec::new();
    for folder in &listing.folders {
        cache.extend(tree::file_name(&folder.path));
        writeln!(cache, "\0{} {}", folder.entries, folder.folders).at(file)?;
        cache.extend(folder.id.as_bytes());
    }
    if !cache.is_empty() {
        bytes.extend([*b"TREE", (cache.len() as u32).to_be_bytes()].as_flattened());
        bytes.extend(cache);
    }
    let checksum = tree::digest(format, |hasher| hasher.write_all(&bytes)).at(file)?;
    bytes.extend(checksum.as_bytes());
    files::write(file, bytes)
}

/// The entries of an index that `write` wrote, each with its `Stat`.
pub fn read_own(file: &Path, format: ObjectFormat) -> Option<Vec<(Entry, Stat)>> {
    let bytes = std::fs::read(file).ok()?;
    Some(parse(&bytes, format)?.items.iter().map(|item| (item.entry(), item.stat())).collect())
}
