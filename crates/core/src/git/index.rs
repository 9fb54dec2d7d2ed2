//! Reads any index, and writes a new checkout's.

use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use git2::{ObjectFormat, Repository};

use super::Git;
use super::index_file::parse;
use super::tree::{self, Entry, Listing};
use crate::Result;
use crate::error::At;
use crate::system::files;
use crate::system::os::Stat;

pub(crate) struct Staged {
    pub entry: Entry,
    /// Outside a sparse checkout, so its file is not meant to exist.
    pub is_skipped: bool,
    pub is_conflict: bool,
}

pub(crate) fn read(git: &Git, repository: &Repository) -> Result<Vec<Staged>> {
    let Some(bytes) = files::read(&repository.path().join("index"))? else { return Ok(Vec::new()) };
    let Some(index) = parse(&bytes, repository.object_format()) else {
        let listing = git.slow(["ls-files", "--stage", "-t", "-z"]).checked()?.stdout;
        return Ok(listing.split_str("\0").filter_map(parse_listed).collect());
    };
    let staged = index.items.iter().map(|item| Staged {
        is_skipped: item.is_skipped(),
        is_conflict: item.is_conflict(),
        entry: item.entry(),
    });
    Ok(staged.collect())
}

fn parse_listed(line: &[u8]) -> Option<Staged> {
    let (facts, path) = line.split_once_str("\t")?;
    let [tag, mode, id, stage] = facts.to_str().ok()?.split(' ').collect::<Vec<_>>().try_into().ok()?;
    let entry = Entry { path: path.into(), id: super::id(id)?, mode: u32::from_str_radix(mode, 8).ok()? };
    Some(Staged { entry, is_skipped: tag == "S", is_conflict: stage != "0" })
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
pub(crate) fn read_own(file: &Path, format: ObjectFormat) -> Option<Vec<(Entry, Stat)>> {
    let bytes = std::fs::read(file).ok()?;
    Some(parse(&bytes, format)?.items.iter().map(|item| (item.entry(), item.stat())).collect())
}
