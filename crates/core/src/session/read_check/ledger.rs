//! What a session and its subagents know of each file, kept across processes.
//!
//! It is a file of JSON lines to which every process appends, so nobody needs a lock, a kill tears
//! only the last line, and catching up costs one `stat` while nothing is new.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use sys::os::{self, Stat};
use sys::stamp::is_too_fresh;
use sys::{files, paths};

use super::view::View;
use crate::session::Session;
use crate::worktree::checkpoint::snapshot::fingerprint;

/// Of a larger file only the hash is kept, so a refusal shows no diff.
const LARGEST_COPY: u64 = 4 << 20;
const MOST_FILES: usize = 5000;
const KEPT_IN_MEMORY: usize = 32;
/// No file has this fingerprint, as theirs are odd.
const MISSING: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LedgerEntry {
    fingerprint: u64,
    /// `None` while the file does not exist.
    pub hash: Option<u64>,
    /// By session.
    pub views: BTreeMap<String, View>,
    /// Whether the agent has been told of the latest change by someone else.
    pub is_told: bool,
    #[serde(skip)]
    line: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LedgerLine {
    File(PathBuf, Option<LedgerEntry>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Whose {
    Own,
    Others,
}

#[derive(Default)]
pub(super) struct Ledger {
    folder: PathBuf,
    worktree_root: PathBuf,
    inode: u64,
    offset: u64,
    lines: usize,
    /// By path, with links resolved.
    pub entries: BTreeMap<PathBuf, LedgerEntry>,
}

/// A regular file's present state.
pub(super) struct Content {
    pub hash: u64,
    /// Empty for a file too large to hold.
    pub bytes: Vec<u8>,
    fingerprint: u64,
}

impl Content {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(|found| found.is_file())?;
        let stat = Stat::from(&metadata);
        let fingerprint = if is_too_fresh(&stat, SystemTime::now()) { 0 } else { fingerprint(&stat) };
        if metadata.len() <= LARGEST_COPY * 16 {
            let bytes = std::fs::read(path).ok()?;
            return Some(Self { hash: xxh3_64(&bytes), bytes, fingerprint });
        }
        let mut hasher = Xxh3::new();
        std::io::copy(&mut File::open(path).ok()?, &mut hasher).ok()?;
        Some(Self { hash: hasher.digest(), bytes: Vec::new(), fingerprint })
    }
}

/// The newest first.
#[derive(Default)]
struct Ledgers(Vec<Ledger>);

pub(super) fn with_ledger<T>(session: &Session, work: impl FnOnce(&mut Ledger) -> T) -> T {
    let (folder, ledgers) = (
        session.dry_run_ledger.clone().unwrap_or_else(|| session.family_file(super::LEDGER_FOLDER)),
        &mut session.context.memory.lock::<Ledgers>().0,
    );
    let known = ledgers.iter().position(|ledger| ledger.folder == folder).map(|position| ledgers.remove(position));
    let mut ledger = known.unwrap_or_else(|| Ledger { folder, ..Ledger::default() });
    ledger.catch_up();
    ledger.worktree_root.clone_from(&session.context.config.paths.worktree_root);
    let result = work(&mut ledger);
    ledgers.truncate(KEPT_IN_MEMORY);
    ledgers.insert(0, ledger);
    result
}

impl Ledger {
    fn file(&self) -> PathBuf {
        self.folder.join("ledger.jsonl")
    }

    fn catch_up(&mut self) {
        let stat = self.file().metadata().map(|found| Stat::from(&found)).unwrap_or_default();
        if stat.inode != self.inode || stat.size < self.offset {
            *self = Self {
                folder: std::mem::take(&mut self.folder),
                worktree_root: std::mem::take(&mut self.worktree_root),
                inode: stat.inode,
                ..Self::default()
            };
        }
        if stat.size == self.offset {
            return;
        }
        let mut news = Vec::new();
        _ = File::open(self.file())
            .and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).and_then(|_| file.read_to_end(&mut news)));
        news.truncate(news.rfind_byte(b'\n').map_or(0, |end| end + 1));
        self.offset += news.len() as u64;
        news.lines().filter_map(|line| serde_json::from_slice(line).ok()).for_each(|line| self.apply(line));
    }

    fn apply(&mut self, line: LedgerLine) {
        self.lines += 1;
        match line {
            LedgerLine::File(path, Some(entry)) => {
                _ = self.entries.insert(path, LedgerEntry { line: self.lines, ..entry })
            }
            LedgerLine::File(path, None) => _ = self.entries.remove(&path),
        }
    }

    /// A line that cannot be written still holds in this process.
    fn append(&mut self, line: LedgerLine) {
        let file = self.file();
        let written = serde_json::to_string(&line).map_err(std::io::Error::other).and_then(|json| {
            let mut ledger = files::in_parent(&file, || File::options().create(true).append(true).open(&file))?;
            // The first newline ends a line that a kill tore.
            let text = format!("\n{json}\n");
            ledger.write_all(text.as_bytes())?;
            Ok((text.len() as u64, Stat::from(&ledger.metadata()?)))
        });
        if let Some((length, stat)) = written.ok().filter(|(length, stat)| stat.size == self.offset + length) {
            (self.offset, self.inode) = (self.offset + length, stat.inode);
        }
        self.apply(line);
    }

    pub fn put(&mut self, path: &Path, entry: Option<LedgerEntry>) {
        if self.entries.get(path) != entry.as_ref() {
            self.append(LedgerLine::File(path.into(), entry));
        }
    }

    /// Starts to follow a file from its present content.
    pub fn start(&mut self, path: &Path, session: &str, view: View) {
        let Some(content) = Content::of(path) else { return };
        self.keep(&content.bytes, content.hash);
        let views = BTreeMap::from([(session.into(), view)]);
        self.put(
            path,
            Some(LedgerEntry {
                fingerprint: content.fingerprint,
                hash: Some(content.hash),
                views,
                is_told: true,
                line: 0,
            }),
        );
    }

    /// Takes in whatever has happened to a followed file, and asks `whose` doing it is if its content has changed.
    pub fn refresh(&mut self, path: &Path, whose: impl FnOnce() -> Whose) {
        let Some(known) = self.entries.get_mut(path) else { return };
        if path.metadata().map_or(MISSING, |found| fingerprint(&Stat::from(&found))) == known.fingerprint {
            return;
        }
        let content = Content::of(path);
        if content.is_none() && is_put_away(&self.worktree_root, path) {
            return;
        }
        let (hash, fingerprint) =
            content.as_ref().map_or((None, MISSING), |content| (Some(content.hash), content.fingerprint));
        if hash == known.hash {
            known.fingerprint = fingerprint;
            return;
        }
        let mut entry = LedgerEntry { hash, fingerprint, ..known.clone() };
        if whose() == Whose::Others {
            entry.views.values_mut().for_each(|view| view.outdate(known.hash, hash));
            entry.is_told = false;
        }
        content.iter().for_each(|content| self.keep(&content.bytes, content.hash));
        self.put(path, Some(entry));
    }

    /// Returns the files whose content had changed.
    pub fn refresh_all(&mut self, whose: impl Fn(&Path) -> Whose) -> Vec<PathBuf> {
        let is_touched = |(path, entry): &(&PathBuf, &LedgerEntry)| {
            path.metadata().map_or(MISSING, |found| fingerprint(&Stat::from(&found))) != entry.fingerprint
        };
        let touched: Vec<_> = self.entries.iter().filter(is_touched).map(|(path, _)| path.clone()).collect();
        let has_changed = |path: &PathBuf| {
            let before = self.entries[path].hash;
            self.refresh(path, || whose(path));
            self.entries[path].hash != before
        };
        touched.into_iter().filter(has_changed).collect()
    }

    fn copy_file(&self, hash: u64) -> PathBuf {
        self.folder.join(format!("{hash:016x}"))
    }

    pub fn keep(&self, bytes: &[u8], hash: u64) {
        let file = self.copy_file(hash);
        if bytes.len() as u64 <= LARGEST_COPY && !bytes.contains(&0) && !file.exists() {
            // Without the copy, a refusal only has no diff.
            _ = files::in_parent(&file, || {
                os::with_mode(0o600).write(true).create_new(true).open(&file)?.write_all(bytes)
            });
        }
    }

    /// The content that a stale view last had, if it is kept.
    pub fn earlier(&self, view: &View) -> Option<Vec<u8>> {
        let View::Stale { earlier: Some(hash), .. } = view else { return None };
        self.copy_of(*hash)
    }

    pub fn copy_of(&self, hash: u64) -> Option<Vec<u8>> {
        std::fs::read(self.copy_file(hash)).ok().filter(|bytes| xxh3_64(bytes) == hash)
    }

    /// Rewrites the ledger once most of it is outdated, and drops the copies that nothing needs.
    pub fn compact(&mut self) {
        if self.lines < self.entries.len().min(MOST_FILES) * 2 + 200 {
            return;
        }
        let mut entries: Vec<_> = std::mem::take(&mut self.entries).into_iter().collect();
        entries.sort_by_key(|(_, entry)| entry.line);
        entries.drain(..entries.len().saturating_sub(MOST_FILES));
        let earlier = |view: &View| if let View::Stale { earlier, .. } = view { *earlier } else { None };
        let hashes = entries.iter().flat_map(|(_, entry)| entry.views.values().filter_map(earlier).chain(entry.hash));
        let wanted: std::collections::HashSet<_> =
            hashes.map(|hash| self.copy_file(hash)).chain([self.file()]).collect();
        files::entries(&self.folder)
            .filter(|copy| !wanted.contains(&copy.path()))
            .for_each(|copy| _ = std::fs::remove_file(copy.path()));

        let lines = entries.into_iter().map(|(path, entry)| LedgerLine::File(path, Some(entry)));
        _ = files::write(
            &self.file(),
            lines.filter_map(|line| serde_json::to_string(&line).ok()).map(|json| json + "\n").collect::<String>(),
        );
        self.inode = 0;
        self.catch_up();
    }
}

/// The files of a worktree whose folder is gone are not deleted: they come back with it.
fn is_put_away(worktree_root: &Path, file: &Path) -> bool {
    let root = paths::resolve(worktree_root);
    file.strip_prefix(&root).is_ok_and(|inside| !root.join(inside.iter().take(2).collect::<PathBuf>()).exists())
}
