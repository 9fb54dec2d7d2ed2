//! Parses the bytes of an index, as gitformat-index(5) describes them.

use std::borrow::Cow;

use bstr::ByteSlice;
use git2::{ObjectFormat, Oid};

use sys::os::Stat;

use crate::tree::{self, Entry};

const ASSUME_UNCHANGED: u32 = 0x8000;
const HAS_MORE_FLAGS: u32 = 0x4000;
const STAGE: u32 = 0x3000;
const SKIP_WORKTREE: u32 = 0x4000 << 16;
const INTENT_TO_ADD: u32 = 0x2000 << 16;

pub struct Parsed<'a> {
    /// Sorted by path.
    pub items: Vec<Item<'a>>,
    /// The tree that they make, if git has noted it since their last change.
    pub tree: Option<Oid>,
}

impl Parsed<'_> {
    pub fn find(&self, path: &[u8]) -> Option<&Item<'_>> {
        self.items.binary_search_by(|item| (*item.path).cmp(path)).ok().map(|position| &self.items[position])
    }

    pub fn has_below(&self, folder: &[u8]) -> bool {
        let inside = [folder, b"/"].concat();
        let first = self.items.partition_point(|item| *item.path < *inside);
        self.items.get(first).is_some_and(|item| item.path.starts_with(&inside))
    }
}

pub struct Item<'a> {
    pub path: Cow<'a, [u8]>,
    pub id: Oid,
    numbers: &'a [u8; 40],
    flags: u32,
}

impl Item<'_> {
    fn number(&self, position: usize) -> u32 {
        u32::from_be_bytes(self.numbers.as_chunks().0[position])
    }

    pub fn mode(&self) -> u32 {
        self.number(6)
    }

    /// Whether it is a file that `git add` would simply bring up to date.
    pub fn is_ordinary(&self) -> bool {
        self.mode() != tree::GITLINK && self.flags & (ASSUME_UNCHANGED | STAGE | SKIP_WORKTREE | INTENT_TO_ADD) == 0
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.flags & SKIP_WORKTREE != 0
    }

    pub fn stage(&self) -> u8 {
        ((self.flags & STAGE) >> 12) as u8
    }

    pub fn stat(&self) -> Stat {
        Stat {
            changed: (self.number(0).into(), self.number(1)),
            modified: (self.number(2).into(), self.number(3)),
            device: self.number(4).into(),
            inode: self.number(5).into(),
            mode: 0,
            user: self.number(7),
            group: self.number(8),
            size: self.number(9).into(),
        }
    }

    pub(super) fn entry(&self) -> Entry {
        Entry { path: (*self.path).into(), id: self.id, mode: self.mode() }
    }
}

/// Reads versions 2 to 4 in place, where libgit2 copies and hashes every entry. `None` for a split, sparse or damaged index.
pub fn parse(bytes: &[u8], format: ObjectFormat) -> Option<Parsed<'_>> {
    let id_length = if format == ObjectFormat::Sha1 { 20 } else { 32 };
    let mut rest = bytes.get(..bytes.len().checked_sub(id_length)?)?.strip_prefix(b"DIRC")?;
    let number = |rest: &mut &[u8], length| {
        Some(rest.split_off(..length)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    };
    let version = number(&mut rest, 4).filter(|version| (2..=4).contains(version))?;
    let count = number(&mut rest, 4)? as usize;
    let mut items: Vec<Item> = Vec::with_capacity(count.min(rest.len() / 64));
    for _ in 0..count {
        let start = rest.len();
        let numbers = rest.split_off(..40)?.try_into().ok()?;
        let id = Oid::from_bytes(rest.split_off(..id_length)?).ok()?;
        let mut flags = number(&mut rest, 2)?;
        if flags & HAS_MORE_FLAGS != 0 {
            flags |= number(&mut rest, 2)? << 16;
        }
        let path = if version == 4 {
            let previous = items.last().map_or(&[][..], |item| &item.path);
            let shared = &previous[..previous.len().checked_sub(varint(&mut rest)?)?];
            Cow::Owned([shared, rest.split_off(..rest.find_byte(0)?)?].concat())
        } else {
            Cow::Borrowed(rest.split_off(..rest.find_byte(0)?)?)
        };
        rest.split_off(..if version == 4 { 1 } else { 8 - (start - rest.len()) % 8 })?;
        items.push(Item { path, id, numbers, flags });
    }

    let mut tree = None;
    while !rest.is_empty() {
        // An extension in lower case changes what the entries mean.
        let name = rest.split_off(..4).filter(|name| name[0].is_ascii_uppercase())?;
        let length = number(&mut rest, 4)? as usize;
        let content = rest.split_off(..length)?;
        // The root comes first, with a count of -1 if it is out of date.
        if name == b"TREE" && !content.starts_with(b"\0-") {
            tree = Oid::from_bytes(content.split_once_str("\n")?.1.get(..id_length)?).ok();
        }
    }
    Some(Parsed { items, tree })
}

/// git's own kind, in which each further byte also adds one.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use sys::files;

    use crate::Git;

    proptest! {
        #![proptest_config(relay_testing::seeded(24))]

        #[test]
        fn an_index_reads_as_git_lists_it(
            names in prop::collection::btree_set("(d/|d/e/|x{200}/)?[ab 中]{1,9}", 1..12),
            (version, is_sha256, change) in (2..=4u8, any::<bool>(), 0..4usize),
            (place, byte) in (any::<prop::sample::Index>(), any::<u8>()),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let git = |args: &[&str]| Git::at(&sys::Env::Process, folder.path()).run(args).checked().unwrap().stdout;
            let (format, hash) = if is_sha256 { (ObjectFormat::Sha256, "sha256") } else { (ObjectFormat::Sha1, "sha1") };
            git(&["init", "--object-format", hash]);
            names.iter().for_each(|name| files::write(&folder.path().join(name), name).unwrap());
            git(&["add", "-Af"]);
            git(&["update-index", "--index-version", &version.to_string()]);
            let written = git(&["write-tree"]);
            let option = ["--refresh", "--skip-worktree", "--assume-unchanged", "--chmod=+x"][change];
            git(&["update-index", option, "--", names.first().unwrap()]);

            let mut bytes = std::fs::read(folder.path().join(".git/index")).unwrap();
            let index = parse(&bytes, format).unwrap();
            let line = |item: &Item| format!("{:o} {} 0\t{}\0", item.mode(), item.id, item.path.as_bstr());
            prop_assert_eq!(index.items.iter().map(line).collect::<String>().into_bytes(), git(&["ls-files", "-sz"]));
            let first = index.find(names.first().unwrap().as_bytes()).unwrap();
            prop_assert_eq!((first.is_skipped(), first.is_ordinary()), (change == 1, change == 0 || change == 3));
            let noted = index.tree.map(|id| format!("{id}\n").into_bytes());
            prop_assert!(change != 0 || noted == Some(written));
            prop_assert!(noted.is_none_or(|id| id == git(&["write-tree"])));

            // Damage may go unseen, as it does in git, but is no reason to panic.
            *place.get_mut(&mut bytes) = byte;
            parse(&bytes, format);
            git(&["update-index", "--split-index"]);
            prop_assert!(parse(&std::fs::read(folder.path().join(".git/index")).unwrap(), format).is_none());
        }
    }
}
