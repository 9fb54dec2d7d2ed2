//! Reads any index, and writes a new checkout's.

use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use git2::{IndexEntryExtendedFlag, ObjectFormat, Repository};

use super::Git;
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
    // libgit2 cannot read a sparse or split index.
    let Ok(index) = git2::Index::open_ext(&repository.path().join("index"), repository.object_format()) else {
        let listing = git.slow(["ls-files", "--stage", "-t", "-z"]).checked()?.stdout;
        return Ok(listing.split_str("\0").filter_map(parse_listed).collect());
    };
    let staged = index.iter().map(|entry| Staged {
        is_skipped: entry.flags_extended & IndexEntryExtendedFlag::SKIP_WORKTREE.bits() != 0,
        is_conflict: entry.flags & 0x3000 != 0,
        entry: Entry { path: entry.path.into(), id: entry.id, mode: entry.mode },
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

/// Reads back what `write` wrote, several times faster than libgit2 and with each `Stat`. `None` for any other file.
pub(crate) fn read_own(file: &Path, format: ObjectFormat) -> Option<Vec<(Entry, Stat)>> {
    let bytes = std::fs::read(file).ok()?;
    let (count, mut rest) = bytes.strip_prefix(b"DIRC\0\0\0\x02")?.split_first_chunk::<4>()?;
    let id_length = if format == ObjectFormat::Sha1 { 20 } else { 32 };
    let entry = |_| {
        let (numbers, after) = rest.split_first_chunk::<40>()?;
        let number: [u32; 10] = std::array::from_fn(|index| u32::from_be_bytes(numbers.as_chunks::<4>().0[index]));
        let (id, name) = (git2::Oid::from_bytes(after.get(..id_length)?).ok()?, after.get(id_length + 2..)?);
        let path = &name[..name.find_byte(0)?];
        rest = rest.get((40 + id_length + 2 + path.len() + 8) / 8 * 8..)?;
        let (changed, modified) = ((number[0].into(), number[1]), (number[2].into(), number[3]));
        let stat = Stat {
            changed,
            modified,
            device: number[4].into(),
            inode: number[5].into(),
            mode: 0,
            user: number[7],
            group: number[8],
            size: number[9].into(),
        };
        Some((Entry { path: path.into(), id, mode: number[6] }, stat))
    };
    (0..u32::from_be_bytes(*count)).map(entry).collect()
}
