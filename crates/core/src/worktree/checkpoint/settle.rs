//! Scans, adds the agent's changes to their turns' checkpoints, and saves the new snapshot.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::BString;

use sys::{Result, paths};

use super::contents::Contents;
use super::coverage::{self, Cover, Coverage};
use super::git_state::{self, GitChange, Observed};
use super::journal::{Changes, Journal};
use super::scan::{self, Change, Copies, Scan};
use super::snapshot::{Snapshot, Version};
use super::{objects, prune, storage, undo};
use crate::worktree::Locked;
use crate::worktree::authorship::{self, Author, Authors, Log, Time, TurnLabel, time_of};

#[derive(Default)]
pub(crate) struct Settled {
    /// Without ignored files, which editors and tools change all the time.
    pub changed_by_user: Vec<BString>,
}

pub(crate) fn settle(worktree: &Locked) -> Result<Settled> {
    authorship::take_over_killed_turn(worktree)?;
    let (contents, mut journal, log) = (Contents::of(worktree), Journal::of(worktree)?, Log::of(worktree));
    undo::finish_first_formats_plan(worktree, &mut journal, &contents)?;
    let (earlier, began) = (super::last_snapshot(worktree), log.now());
    let known = earlier.as_ref().map_or(&[][..], |earlier| &earlier.repositories);
    // Before the scan, which notes the index's time of change.
    let repositories = git_state::observe_all(worktree, known, &contents)?;
    let mut scan = scan::scan(worktree.context, worktree, earlier.as_deref(), &contents, Copies::Keep)?;
    for now in &repositories {
        if scan.rests_on_git || !known.iter().any(|known| known.name == now.name && known.state == now.state) {
            objects::keep(worktree, &git_state::git_dir(worktree, &now.name))?;
        }
    }

    // After the scan, so that it has every call whose changes the scan may have seen.
    let authors = Authors::read(log)?;
    let mut sorter = Sorter {
        worktree,
        authors: &authors,
        root: paths::resolve(&worktree.workdir),
        contents: &contents,
        turn_of_jobs: authors
            .turn_of_last_job()
            .filter(|turn| journal.checkpoints.iter().all(|known| known.began < turn.began))
            .cloned()
            .or_else(|| journal.last_turn()),
        by_turn: BTreeMap::new(),
        by_user: Vec::new(),
    };
    sorter.sort_git(known, &repositories);
    sorter.sort_files(&mut scan)?;
    let Sorter { by_turn, mut by_user, .. } = sorter;
    contents.sync()?;
    let head = known.first().and_then(|top| top.state.commit());
    by_turn.into_values().try_for_each(|(turn, changes)| journal.add(turn, head, changes))?;

    let is_same_holder = earlier.is_some() && scan.snapshot.holder == worktree.record.holder;
    if !is_same_holder {
        by_user.clear();
        hand_over(&mut scan.snapshot, worktree.record.holder.clone());
    }
    for change in &by_user {
        if let Some(file) = scan.snapshot.file_mut(&change.path) {
            file.before_users_change.get_or_insert(Box::new(change.before));
        }
    }
    let changed_by_user = worth_telling(worktree, by_user)?;
    if scan.is_news || !is_same_holder || repositories != known {
        let snapshot = storage::save(
            &worktree.memory,
            Snapshot { repositories, ..scan.snapshot },
            &super::snapshot_file(worktree),
        )?;
        prune::keep_within_bounds(worktree, &mut journal, &snapshot, &contents)?;
    }
    authors.note_scan(began)?;
    Ok(Settled { changed_by_user })
}

/// A new holder has seen no file yet, so no change has to be reported to it.
fn hand_over(snapshot: &mut Snapshot, holder: Option<String>) {
    snapshot.holder = holder;
    let marked = snapshot
        .folders
        .values_mut()
        .filter(|folder| folder.files.iter().any(|file| file.before_users_change.is_some()));
    marked.flat_map(|folder| &mut Arc::make_mut(folder).files).for_each(|file| file.before_users_change = None);
}

fn worth_telling(worktree: &Locked, changes: Vec<Change>) -> Result<Vec<BString>> {
    let (mut coverage, mut told) = (LazyCell::new(|| Coverage::new(worktree.context, worktree)), Vec::new());
    for Change { path, .. } in changes.into_iter().filter(|change| !coverage::is_in_repository(&change.path)) {
        if !coverage.is_ignored(&path, false)? || coverage.is_tracked(&path, false)? {
            told.push(path);
        }
    }
    Ok(told)
}

struct Sorter<'a> {
    worktree: &'a Locked<'a>,
    authors: &'a Authors,
    contents: &'a Contents,
    root: PathBuf,
    /// What background jobs write goes with the last turn that started one or changed anything.
    turn_of_jobs: Option<TurnLabel>,
    by_turn: BTreeMap<Time, (TurnLabel, Changes)>,
    by_user: Vec<Change>,
}

impl Sorter<'_> {
    /// `None` if the author's changes go into no checkpoint.
    fn changes_of(&mut self, author: Author) -> Option<&mut Changes> {
        let turn = match author {
            Author::Call(call) => call.turn.clone(),
            Author::Job => {
                self.by_turn.last_key_value().map(|(_, (turn, _))| turn.clone()).or_else(|| self.turn_of_jobs.clone())
            }
            Author::User => None,
        }?;
        Some(&mut self.by_turn.entry(turn.began).or_insert_with(|| (turn, Changes::default())).1)
    }

    fn sort_files(&mut self, scan: &mut Scan) -> Result<()> {
        let (authors, mut of_jobs) = (self.authors, Vec::new());
        for (change, time) in scan.changes.drain(..) {
            let path = self.root.join(paths::from_bytes(&change.path));
            let author = match change.after.is_none() || change.is_folder() {
                true => authors.of_change_before(&path, time_of(time)),
                false => authors.of_scanned(&path, time_of(time)),
            };
            match author {
                Author::Job => of_jobs.push(change),
                Author::Call(_) => {
                    self.changes_of(author).into_iter().for_each(|changes| changes.files.push(change.clone()))
                }
                Author::User => self.split_off_agents_part(change, &path),
            }
        }
        if !of_jobs.is_empty() {
            self.changes_of(Author::Job).into_iter().for_each(|changes| changes.files.append(&mut of_jobs));
        }
        self.note_left_out(scan)
    }

    /// The user was the last to change the file, but a call that names it may have come first.
    fn split_off_agents_part(&mut self, mut change: Change, path: &Path) {
        if let Some(call) = self.authors.since_last_scan().rfind(|call| call.names(path)) {
            let left = call.left.iter().find(|(file, ..)| Path::new(file) == path);
            let left = left.and_then(|(_, mode, id)| Some(Version::new(*mode, git::id(id)?.as_bytes())));
            left.inspect(|version| self.contents.sync_copy(*version));
            // If what it made of the file is not known, undo will leave that and say so.
            let agents = Change { after: left.or(Some(Version::UNKNOWN)), ..change.clone() };
            if let Some(changes) =
                (agents.before != agents.after).then(|| self.changes_of(Author::Call(call))).flatten()
            {
                changes.files.push(agents);
            }
            change.before = left.or(change.before);
        }
        self.by_user.extend((!change.is_folder() && change.before != change.after).then_some(change));
    }

    /// What the agent has deleted or edited where checkpoints do not look.
    fn note_left_out(&mut self, scan: &Scan) -> Result<()> {
        let authors = self.authors;
        for (path, reason, time) in &scan.vanished {
            let author = authors.of_change_before(&self.root.join(paths::from_bytes(path)), time_of(*time));
            if let Some(changes) =
                Some(author).filter(|author| *author != Author::Job).and_then(|author| self.changes_of(author))
            {
                changes.left_out.insert(path.to_string(), *reason);
            }
        }
        let worktree = self.worktree;
        let mut coverage = LazyCell::new(|| Coverage::new(worktree.context, worktree));
        for call in authors.since_last_scan() {
            for file in call.files.iter().flatten().map(Path::new).filter(|file| file.exists()) {
                let Ok(name) = file.strip_prefix(&self.root).map(paths::to_bytes) else { continue };
                if scan.snapshot.file(&name).is_none()
                    && let Cover::Not(reason) = coverage.cover(&name, false)?
                    && let Some(changes) = self.changes_of(Author::Call(call))
                {
                    changes.left_out.insert(String::from_utf8_lossy(&name).into(), reason);
                }
            }
        }
        Ok(())
    }

    fn sort_git(&mut self, known: &[Observed], repositories: &[Observed]) {
        let (worktree, authors) = (self.worktree, self.authors);
        for Observed { name, state, .. } in repositories {
            let Some(before) = known.iter().find(|known| known.name == *name && known.state != *state) else {
                continue;
            };
            let git_dir = git_state::git_dir(worktree, name);
            // Any `git status` moves the index's time, so only HEAD's says who it was.
            let author = match git_state::time_of_head(&git_dir).filter(|_| !before.state.has_same_head(state)) {
                Some(time) => {
                    // `git gc` moves that time too, so a call that left HEAD just here comes first.
                    let head = git_state::head_of(name, state.head.clone(), state.commit());
                    let mover = authors.since_last_scan().rfind(|call| call.heads.contains(&head));
                    mover.or_else(|| authors.call_at(&git_dir, time_of(time))).map_or(Author::User, Author::Call)
                }
                None => authors.of_change_before(&git_dir, time_of(SystemTime::now())),
            };
            let mirrored = LazyCell::new(|| {
                let mirror = worktree.mirrors().into_iter().find(|mirror| mirror.git_dir == git_dir);
                mirror.and_then(|mirror| mirror.mirrored_refs().ok()).unwrap_or_default()
            });
            let is_agents = |branch: &str| {
                let has_come_in =
                    || mirrored.get(branch).is_some_and(|id| state.branches.get(branch) == Some(&id.to_string()));
                !git_state::is_shared(worktree, name) && !has_come_in()
            };
            if let Some(change) = matches!(author, Author::Call(_))
                .then(|| GitChange::between(name, &before.state, state, is_agents))
                .flatten()
            {
                self.changes_of(author).into_iter().for_each(|changes| changes.git.push(change.clone()));
            }
        }
    }
}
