//! Works out how to take one repository back to its state before a turn, leaving what others have built on it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::{Oid, Repository};

use git::index::{self, Staged};
use git::transaction::Transaction;
use git::tree::{self, Entry};
use git::{Git, merged, refs};
use sys::{Error, ErrorKind, Result, files, paths};

use super::contents::Contents;
use super::git_state::{self, Files, GitChange, GitState};
use super::objects;
use crate::worktree::{Locked, git_history};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Undo,
    Redo,
}

pub(super) struct GitReverter<'a> {
    worktree: &'a Locked<'a>,
    contents: &'a Contents,
    name: PathBuf,
    git_dir: PathBuf,
    git: Git<'a>,
    own: Repository,
    /// Where a commit counts as merged.
    bases: BTreeSet<Oid>,
    made_here: HashSet<Oid>,
    index_copy: PathBuf,
    start: GitState,
    planned: GitState,
    /// The newest commit of each branch that stays because it was pushed or merged.
    pub published: BTreeMap<String, Oid>,
    /// Files that have to stay as they are, since their commits do. Relative to the repository.
    pub files_that_stay: BTreeSet<BString>,
}

impl<'a> GitReverter<'a> {
    /// `git` works on the repository's files, and may write to the transaction's work folder.
    pub fn new(
        worktree: &'a Locked,
        contents: &'a Contents,
        name: &Path,
        git: Git<'a>,
        transaction: &mut Transaction,
    ) -> Result<Self> {
        let git_dir = git_state::git_dir(worktree, name);
        transaction.lock_index(&git_dir)?;
        if !git_state::is_shared(worktree, name) {
            objects::bring_back(worktree, &git_dir)?;
        }
        let main = worktree.main_repository().ok().filter(|_| name.as_os_str().is_empty());
        let own = main
            .as_ref()
            .map_or_else(|| git::open_git_dir(&git_dir), |main| git_history::open_beside(&git_dir, main))?;
        let start = git_state::observe(worktree, name, None, contents)?.state;
        Ok(Self {
            bases: main.map(|main| git_history::bases(worktree.context, worktree, &own, &main)).unwrap_or_default(),
            made_here: refs::made_here(&own),
            index_copy: transaction.work_folder().join("index"),
            planned: start.clone(),
            name: name.into(),
            published: BTreeMap::new(),
            files_that_stay: BTreeSet::new(),
            worktree,
            contents,
            git_dir,
            git,
            own,
            start,
        })
    }

    /// Plans to take one change back, on top of those planned so far.
    pub fn take_back(&mut self, GitChange { before, after, .. }: &GitChange, direction: Direction) -> Result<()> {
        self.require_objects(before)?;
        let is_as_left = self.planned.has_same_head(after) && self.planned.operation == after.operation;
        let commit_now = self.planned.commit();
        for name in before.branches.keys().chain(after.branches.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (before.branches.get(name), after.branches.get(name));
            let is_in_use =
                if self.planned.branch() == Some(name) { !is_as_left } else { self.is_checked_out_elsewhere(name) };
            if old == new || self.planned.branches.get(name) != new || is_in_use {
                continue;
            }
            let [old_id, new_id] = [old, new].map(|id| id.and_then(|id| git::id(id)));
            // A new branch starts on commits that are older than the change.
            let older: Vec<_> = old_id.map_or_else(|| before.commits().collect(), |id| vec![id]);
            let published =
                new_id.filter(|_| direction == Direction::Undo).map(|tip| self.newest_published(tip, &older));
            let published = published.transpose()?.flatten();
            if let Some(commit) = published {
                self.published.entry(name.clone()).or_insert(commit);
            }
            self.planned.branches.remove(name);
            self.planned.branches.extend(published.or(old_id).map(|id| (name.clone(), id.to_string())));
        }
        if is_as_left {
            self.planned.head = self.head_to_return_to(before);
        }
        if self.planned.stash == after.stash {
            self.planned.stash = before.stash.clone();
        }
        let is_rewound = is_as_left && self.planned.commit() == before.commit();
        if is_rewound {
            self.planned.operation = before.operation.clone();
        } else {
            self.keep_files_of_others(before, after)?;
        }
        if is_rewound && self.planned.index == after.index {
            self.planned.index = before.index;
            return Ok(());
        }
        self.take_back_entries(before, after, commit_now, is_rewound)
    }

    /// The user's own repository gets objects back only if that is needed.
    fn require_objects(&self, state: &GitState) -> Result<()> {
        let (odb, entries) = (self.own.odb()?, self.entries(state.index)?);
        let commits = state.commits();
        let blobs =
            entries.values().flatten().filter(|staged| staged.entry.mode != tree::GITLINK && !staged.is_skipped);
        let is_whole = || commits.clone().chain(blobs.clone().map(|staged| staged.entry.id)).all(|id| odb.exists(id));
        if git_state::is_shared(self.worktree, &self.name) && !is_whole() {
            objects::bring_back(self.worktree, &self.git_dir)?;
        }
        match commits.clone().find(|id| !odb.exists(*id)) {
            Some(id) => {
                Err(Error::new(ErrorKind::State, format!("git no longer has the commit {id}, so nothing was changed"))
                    .hint("Fetch it, then try again"))
            }
            None => Ok(()),
        }
    }

    fn is_checked_out_elsewhere(&self, branch: &str) -> bool {
        refs::checked_out_in(&self.own, branch)
            .is_some_and(|git_dir| paths::resolve(&git_dir) != paths::resolve(&self.git_dir))
    }

    /// A branch that has gone its own way since would not fit the files, so HEAD is then detached.
    fn head_to_return_to(&self, before: &GitState) -> String {
        let fits = |name: &str| {
            let is_same = self.planned.branches.get(name) == before.branches.get(name);
            (is_same || self.published.contains_key(name)) && !self.is_checked_out_elsewhere(name)
        };
        match (before.branch(), before.commit()) {
            (Some(name), Some(commit)) if self.planned.head != before.head && !fits(name) => commit.to_string(),
            _ => before.head.clone(),
        }
    }

    /// The newest of this worktree's commits after `older`, up to `tip`, that a remote or the base has.
    fn newest_published(&self, tip: Oid, older: &[Oid]) -> Result<Option<Oid>> {
        let mut commits = self.own.revwalk()?;
        commits.set_sorting(git2::Sort::TOPOLOGICAL)?;
        commits.push(tip)?;
        older.iter().try_for_each(|old| commits.hide(*old))?;
        for commit in commits {
            let commit = commit?;
            let is_squashed =
                || commit == tip && self.bases.iter().any(|base| merged::is_merged(&self.own, tip, *base));
            if self.made_here.contains(&commit)
                && (refs::is_on_remote_or_in(&self.own, commit, self.bases.iter().copied())? || is_squashed())
            {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// HEAD stays ahead, so taking back what came with others' commits would show as deleting their work.
    /// And conflict markers would come back without their merge.
    fn keep_files_of_others(&mut self, before: &GitState, after: &GitState) -> Result<()> {
        let conflicts =
            self.entries(before.index)?.into_iter().filter(|(_, sides)| sides.iter().any(|side| side.stage > 0));
        self.files_that_stay.extend(conflicts.map(|(path, _)| path));
        let Some(start) = before.commit() else { return Ok(()) };
        let merging =
            after.operation.get("MERGE_HEAD").and_then(|version| self.contents.read(&[], *version)).unwrap_or_default();
        let mut pending: Vec<_> =
            merging.lines().filter_map(|hex| git::id(hex.to_str().ok()?)).chain(after.commit()).collect();
        let (mut seen, now) = (HashSet::new(), self.planned.commit());
        while let Some(id) = pending.pop() {
            let is_news = seen.insert(id) && !git::contains(&self.own, start, id);
            let Some(commit) = self.own.find_commit(id).ok().filter(|_| is_news) else { continue };
            if self.made_here.contains(&id) {
                pending.extend(commit.parent_ids());
            } else if let Ok(fork) = self.own.merge_base(start, id)
                && now.is_some_and(|now| git::contains(&self.own, now, id))
            {
                let theirs = tree::differences(&self.own, self.own.find_commit(fork)?.tree_id(), commit.tree_id())?;
                self.files_that_stay.extend(theirs.into_iter().map(|difference| difference.path));
            }
        }
        Ok(())
    }

    fn entries(&self, index: Option<u64>) -> Result<BTreeMap<BString, Vec<Staged>>> {
        let mut by_path = BTreeMap::<_, Vec<_>>::new();
        if let Some(hash) = index {
            let (file, format) = (git_state::index_file(self.worktree, hash), self.own.object_format());
            if git_state::hash_of_index(self.worktree, &self.git_dir, &file, format)? != hash {
                return Err(Error::new(
                    ErrorKind::State,
                    format!("{} is damaged, so nothing was changed", file.display()),
                ));
            }
            for staged in index::read_file(&self.git, &file, format)? {
                by_path.entry(staged.entry.path.clone()).or_default().push(staged);
            }
        }
        Ok(by_path)
    }

    /// What has been staged since stays. So does an entry that a commit which stays has.
    fn take_back_entries(
        &mut self,
        before: &GitState,
        after: &GitState,
        commit_now: Option<Oid>,
        is_rewound: bool,
    ) -> Result<()> {
        let (old, new, now) =
            (self.entries(before.index)?, self.entries(after.index)?, self.entries(self.planned.index)?);
        let sides = |all: &BTreeMap<BString, Vec<Staged>>, path: &BString| -> Vec<(Entry, u8)> {
            all.get(path).into_iter().flatten().map(|staged| (staged.entry.clone(), staged.stage)).collect()
        };
        let committed = |commit: Option<Oid>, path: &BString| {
            let found = commit
                .and_then(|id| self.own.find_commit(id).ok()?.tree().ok()?.get_path(&paths::from_bytes(path)).ok());
            let entry = found.map(|found| Entry { path: path.clone(), id: found.id(), mode: found.filemode() as u32 });
            Vec::from_iter(entry.filter(|entry| entry.mode != tree::FOLDER).map(|entry| (entry, 0)))
        };
        let mut wanted = BTreeMap::new();
        for path in old.keys().chain(new.keys()).filter(|path| old.get(*path) != new.get(*path)) {
            let [old, new, now] = [&old, &new, &now].map(|all| sides(all, path));
            let was_staged = || !self.files_that_stay.contains(path) && old != committed(before.commit(), path);
            let target = match is_rewound || now != committed(commit_now, path) && was_staged() {
                true => old.clone(),
                false => committed(self.planned.commit(), path),
            };
            if now == new && target != now {
                wanted.insert(path, target);
            }
        }
        if !wanted.is_empty() {
            let present = self.planned.index.map(|hash| git_state::index_file(self.worktree, hash)).unwrap_or_default();
            let git = index::working_on_copy(&self.git, &present, &self.index_copy)?;
            let added = wanted.values().flatten().map(|(entry, stage)| (entry, *stage));
            index::edit(&git, self.own.object_format(), wanted.keys().copied(), added)?;
            self.planned.index = git_state::keep_index(self.worktree, &self.git_dir, &self.index_copy, self.contents)?;
        }
        Ok(())
    }

    /// Adds the plan to the transaction. Returns it as a change, which redo can take back in turn.
    pub fn stage(&self, transaction: &mut Transaction) -> Result<Option<GitChange>> {
        let (Self { start, planned, git_dir, .. }, common) = (self, git_state::common_dir(self.worktree, &self.name));
        if start.index != planned.index {
            let saved = planned.index.map(|hash| git_state::index_file(self.worktree, hash)).unwrap_or_default();
            index::working_on_copy(&self.git, &saved, &self.index_copy)?;
            transaction.replace_index(git_dir, &self.index_copy)?;
        }
        self.stage_files(&paths::resolve(git_dir), &start.operation, &planned.operation, transaction)?;
        for name in ["rebase-merge", "rebase-apply", "sequencer"] {
            if start.operation != planned.operation && !planned.operation.keys().any(|file| file.starts_with(name)) {
                let mut folders = vec![paths::resolve(git_dir).join(name)];
                files::walk(&folders[0].clone(), |entry| {
                    folders.push(entry.path());
                    Ok(true)
                })?;
                folders.iter().rev().try_for_each(|folder| transaction.remove_folder(folder))?;
            }
        }
        self.stage_files(&paths::resolve(&common), &start.stash, &planned.stash, transaction)?;

        let value = |state: &GitState, name: &String| state.branches.get(name).cloned();
        planned
            .branches
            .keys()
            .for_each(|name| transaction.move_ref(git_dir, name, value(start, name), value(planned, name)));
        transaction.move_ref(git_dir, "HEAD", Some(start.head.clone()), Some(planned.head.clone()));
        for name in start.branches.keys().filter(|name| !planned.branches.contains_key(*name)) {
            transaction.move_ref(git_dir, name, value(start, name), None);
        }
        Ok(GitChange::between(&self.name, start, planned, |_| true))
    }

    fn stage_files(&self, folder: &Path, old: &Files, new: &Files, transaction: &mut Transaction) -> Result<()> {
        for name in
            old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect::<BTreeSet<_>>()
        {
            let lost =
                || Error::new(ErrorKind::State, format!("the copy of git's {name} is lost, so nothing was changed"));
            let bytes = new.get(name).map(|version| self.contents.read(&[], *version).ok_or_else(lost)).transpose()?;
            transaction.write(&folder.join(name), bytes.as_deref(), 0o666)?;
        }
        Ok(())
    }

    pub fn git(&self) -> &Git<'a> {
        &self.git
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
