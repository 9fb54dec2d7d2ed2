//! The files with someone else's changes that the session has not read, and what a command has done to them.

use std::path::{Path, PathBuf};

use sys::os::Stat;
use sys::{files, paths, text};

use super::Edits;
use super::ledger::{Ledger, with_ledger};
use super::view::View;
use crate::session::output;
use crate::worktree::checkpoint::contents::{Contents, LARGEST_FILE};
use crate::worktree::checkpoint::coverage::is_in_repository;
use crate::worktree::checkpoint::snapshot::{self, Version, fingerprint};
use crate::worktree::checkpoint::{self};

pub(crate) struct Unread {
    /// With its links resolved.
    pub path: PathBuf,
    fingerprint: u64,
    /// Its content now and before the change, as the ledger and as the checkpoints know them.
    hashes: [Option<u64>; 2],
    versions: [Option<Version>; 2],
}

impl Edits<'_> {
    /// As of the last scan and `before_command`. No file is read.
    pub fn unread_changes(&self) -> Vec<Unread> {
        let root = self.worktree.map(|worktree| paths::resolve(&worktree.workdir)).unwrap_or_default();
        let snapshot = self.worktree.and_then(checkpoint::last_snapshot).unwrap_or_default();
        let versions =
            |file: &snapshot::File| [Some(file.version), file.before_users_change.as_deref().copied().flatten()];
        let found = with_ledger(self.session, |ledger| {
            let followed = ledger.entries.iter().filter(|(_, entry)| entry.views.values().any(View::is_stale));
            let followed = followed.filter_map(|(path, entry)| match self.view(ledger, path)? {
                View::Stale { earlier, .. } if entry.hash != earlier => {
                    let known = path.strip_prefix(&root).ok().and_then(|name| snapshot.file(&paths::to_bytes(name)));
                    Some((path.clone(), [entry.hash, earlier], known.map(versions).unwrap_or_default()))
                }
                _ => None,
            });
            let is_changed = |file: &snapshot::File| {
                file.before_users_change
                    .as_deref()
                    .is_some_and(|before| before.is_none_or(|before| before.id != file.version.id))
            };
            let marked = snapshot.files().filter(|(_, file)| is_changed(file));
            let marked = marked
                .map(|(folder, file)| (snapshot::join(folder, &file.name), file))
                .filter(|(name, _)| !is_in_repository(name));
            let marked = marked.map(|(name, file)| (root.join(paths::from_bytes(&name)), [None; 2], versions(file)));
            followed.chain(marked.filter(|(path, ..)| !ledger.entries.contains_key(path))).collect::<Vec<_>>()
        });
        let with_fingerprint = |(path, hashes, versions): (PathBuf, _, _)| {
            let stat = Stat::of(&path).ok().flatten().filter(|stat| !stat.is_folder())?;
            Some(Unread { fingerprint: fingerprint(&stat), path, hashes, versions })
        };
        found.into_iter().filter_map(with_fingerprint).collect()
    }

    /// After a command: names those that have lost their change, and the way back.
    pub fn report_wiped(&self, unread: &[Unread]) -> Option<String> {
        let is_touched = |file: &&Unread| {
            Stat::of(&file.path).ok().flatten().is_none_or(|stat| fingerprint(&stat) != file.fingerprint)
        };
        let touched: Vec<_> = unread.iter().filter(is_touched).collect();
        let first = touched.first()?;
        let (base, contents) = (paths::resolve(self.session.base(self.worktree)), self.worktree.map(Contents::of));
        let repositories = contents.as_ref().map(Contents::repositories).unwrap_or_default();
        let read = |ledger: &Ledger, file: &Unread, side: usize| {
            let by_checkpoint = || contents.as_ref()?.read(&repositories, file.versions[side]?);
            file.hashes[side].and_then(|hash| ledger.copy_of(hash)).or_else(by_checkpoint)
        };
        // Where the agent may read, and short-lived like its saved outputs.
        let folder = output::saved::folder(self.session);
        let (mut saved, mut unsaved) = (Vec::new(), Vec::new());
        for (number, file) in touched.iter().enumerate() {
            let [theirs, earlier] = with_ledger(self.session, |ledger| [0, 1].map(|side| read(ledger, file, side)));
            if theirs.as_deref().is_some_and(|theirs| still_has(&file.path, earlier.as_deref(), theirs)) {
                continue;
            }
            let name = paths::below(&file.path, &base).display().to_string();
            let copy = folder.join(format!("{:08x}{number}-{}", first.fingerprint as u32, paths::name_of(&file.path)));
            match theirs.filter(|theirs| files::replace_synced(&copy, theirs, 0o600).is_ok()) {
                Some(_) => saved.push(format!("{name} (their version: {})", copy.display())),
                None => unsaved.push(format!("{name} (no copy was kept)")),
            }
        }
        let names = [unsaved, saved].concat();
        let way_back = if self.worktree.is_some() {
            "Copy those back, or use the worktree tool's undo"
        } else {
            "Copy those back"
        };
        (!names.is_empty()).then(|| {
            format!(
                "This command overwrote, moved or deleted changes of the user's that you had not read: {}. {way_back}, unless that was wanted, and tell the user.",
                text::some_of(&names, 10)
            )
        })
    }
}

/// Whether the file still holds the change from `earlier` to `theirs`.
fn still_has(path: &Path, earlier: Option<&[u8]>, theirs: &[u8]) -> bool {
    let is_readable = path.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_FILE);
    let Some(now) = is_readable.then(|| std::fs::read(path).ok()).flatten() else { return false };
    let is_kept_whole =
        now == theirs || earlier.is_none_or(|earlier| !earlier.starts_with(theirs)) && now.starts_with(theirs);
    is_kept_whole
        || earlier.and_then(|earlier| git::merge_text(earlier, theirs, &now)).is_some_and(|merged| merged == now)
}
