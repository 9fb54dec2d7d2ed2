//! Keeps the plugin's branch in the main copy at the agent's newest work.

use std::collections::BTreeSet;

use git2::{Oid, Repository};

use git::transfer::Transfer;
use git::{packed_refs, refs};
use sys::{Result, files};

use super::Locked;
use crate::model::config::GitDir;
use crate::model::worktree::Worktree;

impl Locked<'_> {
    pub fn publish(&mut self) -> Result<()> {
        self.link_git_dir()?;
        let (own, main) = (self.repository()?, self.main_repository()?);
        if self.kind() == GitDir::Shared {
            // The commits are in the main copy already, but not those made inside submodules.
            let mirrors = self.record.submodules.iter().filter_map(|submodule| self.submodule_mirror(submodule));
            let heads =
                mirrors.filter_map(|mirror| git::open_git_dir(&mirror.git_dir).ok()?.refname_to_id("HEAD").ok());
            return self.publish_submodule_commits(heads.collect());
        }
        let current = main.refname_to_id(&refs::branch(&self.record.branch)).ok();
        let attempted = std::fs::read_to_string(self.attempt_file()).ok().and_then(|hex| git::id(&hex));
        if attempted.is_some() && attempted == current {
            self.record.published = current;
        }
        let Some(work) = self.newest_work(&own, &main, attempted)? else { return Ok(()) };
        self.publish_commit(&own, &main, work)
    }

    /// An undone commit must not stay on the plugin's branch, wherever HEAD is now.
    pub fn publish_after_undo(&mut self) -> Result<()> {
        self.publish()?;
        let Some(published) = self.record.published.filter(|_| self.kind() == GitDir::Private) else {
            return Ok(());
        };
        let own = self.repository()?;
        let branches = packed_refs::parse(packed_refs::of(&own, |name| name.starts_with("refs/heads/"))?);
        let head = own.refname_to_id("HEAD").ok();
        let is_undone = !branches.values().chain(&head).any(|tip| git::contains(&own, *tip, published));
        match branches.get(&refs::branch(&self.record.branch)).or(head.as_ref()).filter(|_| is_undone) {
            Some(work) => self.publish_commit(&own, &self.main_repository()?, *work),
            None => Ok(()),
        }
    }

    /// The main copy may still have a redone commit's objects, so it would not be recognised as the agent's.
    pub fn publish_after_redo(&mut self) -> Result<()> {
        let own = self.repository()?;
        let is_own = |head: &Oid| self.kind() == GitDir::Private && refs::made_here(&own).contains(head);
        match own.refname_to_id("HEAD").ok().filter(is_own).filter(|_| !git::is_mid_operation(own.path())) {
            Some(head) => self.publish_commit(&own, &self.main_repository()?, head),
            None => self.publish_after_undo(),
        }
    }

    fn attempt_file(&self) -> std::path::PathBuf {
        self.own_folder.join("publishing")
    }

    fn publish_commit(&mut self, own: &Repository, main: &Repository, work: Oid) -> Result<()> {
        let (reference, attempt_file) = (refs::branch(&self.record.branch), self.attempt_file());
        let current = main.refname_to_id(&reference).ok();
        let obstacle = match current {
            _ if current == Some(work) => None,
            Some(current) if self.record.published != Some(current) && !git::contains(own, work, current) => {
                Some(format!(
                    "The user has committed on {} in the main copy, so it no longer follows this worktree. \
                     `git merge {}` brings that in, and it then follows again.",
                    self.record.branch,
                    git::short(current)
                ))
            }
            Some(_) if refs::checked_out_in(main, &reference).is_some() => Some(format!(
                "{} is checked out in the main copy, so it stays as it is there until the user leaves that branch.",
                self.record.branch
            )),
            _ => {
                // After a kill, this tells our own half-done step from something that the user did.
                files::write(&attempt_file, work.to_string())?;
                let transfer = Transfer::plan(&self.env, own, main, work)?;
                self.publish_submodule_commits(transfer.gitlinks.clone())?;
                transfer.send(&self.scratch("pack")?)?;
                refs::swap(&self.env, main, &reference, current, Some(work))?;
                None
            }
        };
        match &obstacle {
            None => self.record.published = Some(work),
            Some(note) if self.record.held_back != obstacle => self.notes.push(note.clone()),
            Some(_) => {}
        }
        self.record.held_back = obstacle;
        self.save()?;
        if self.record.held_back.is_none() { files::remove(&attempt_file) } else { Ok(()) }
    }

    /// HEAD if that holds the agent's commits, whatever its branch is called; else the last such place.
    fn newest_work(&mut self, own: &Repository, main: &Repository, attempted: Option<Oid>) -> Result<Option<Oid>> {
        let branch = refs::head_branch(own);
        let plugins = refs::branch(&self.record.branch);
        let last = self.record.published.filter(|id| own.find_commit(*id).is_ok());
        let last = last.or_else(|| own.refname_to_id(&plugins).ok());
        let is_rebasing = ["rebase-merge", "rebase-apply"].iter().any(|name| own.path().join(name).exists());
        let Some(head) = own.refname_to_id("HEAD").ok().filter(|_| !is_rebasing) else { return Ok(last) };
        if branch.as_ref().is_some_and(|name| *name == plugins || self.record.own_branches.contains(name)) {
            return Ok(Some(head));
        }
        let made_here = branch.as_ref().filter(|name| self.is_agents_branch(own, main, name));
        let (theirs, mirrored) = (main.odb()?, self.top_mirror().mirrored_refs()?);
        let was_given =
            |id: Oid| refs::is_on_remote_or_in(own, id, []).unwrap_or(true) || mirrored.values().any(|tip| *tip == id);
        let is_new = |id: Oid| !theirs.exists(id) || attempted == Some(id);
        if !is_new(head) || made_here.is_none() && was_given(head) {
            // The agent may have committed and moved on within one turn.
            let mut left = places_left(own).into_iter().take_while(|id| Some(*id) != last);
            let unpublished = left.find(|id| is_new(*id) && !was_given(*id));
            let unpublished = unpublished.or(own.refname_to_id(&plugins).ok().filter(|tip| is_new(*tip)));
            let went_on = made_here.is_some() && last.is_some_and(|last| git::contains(own, head, last));
            return Ok(unpublished.or(went_on.then_some(head)).or(last));
        }
        self.record.own_branches.extend(made_here.cloned());
        Ok(Some(head))
    }

    /// Each goes to the main copy's submodule under a ref of its own, so that `git gc` there keeps it.
    fn publish_submodule_commits(&self, mut commits: BTreeSet<Oid>) -> Result<()> {
        for submodule in &self.record.submodules {
            let Some(mirror) = self.submodule_mirror(submodule).filter(|mirror| mirror.git_dir.exists()) else {
                continue;
            };
            let (own, source) = (git::open_git_dir(&mirror.git_dir)?, git::open(&mirror.source)?);
            for id in commits
                .clone()
                .into_iter()
                .filter(|id| id.to_string() != submodule.pinned && own.find_commit(*id).is_ok())
            {
                let keeper = format!("refs/relay/kept/{id}");
                if source.find_reference(&keeper).is_err() {
                    let transfer = Transfer::plan(&self.env, &own, &source, id)?;
                    commits.extend(&transfer.gitlinks);
                    transfer.send(&self.scratch("pack")?)?;
                    refs::swap(&self.env, &source, &keeper, None, Some(id))?;
                }
            }
        }
        Ok(())
    }
}

impl Worktree {
    /// Whether the agent started this branch, rather than checked out one of the project's.
    pub fn is_agents_branch(&self, own: &Repository, main: &Repository, reference: &str) -> bool {
        let name = refs::short_name(reference);
        if name == self.record.branch {
            return true;
        }
        let is_projects = super::base::branch_name(&self.record.base) == Some(name)
            || self.kind() == GitDir::Private && main.find_reference(reference).is_ok();
        let log = refs::log(own, reference);
        let birth = log.as_ref().and_then(|log| log.iter().next_back());
        !is_projects
            && birth.is_some_and(|entry| {
                let follows_a_remote =
                    entry.message_bytes().unwrap_or_default().ends_with(format!("/{name}").as_bytes());
                entry.id_old().is_zero()
                    && !follows_a_remote
                    && entry.committer().when().seconds() >= self.record.created as i64
            })
    }
}

/// The commits that HEAD has been switched away from, newest first.
fn places_left(own: &Repository) -> Vec<Oid> {
    let log = refs::log(own, "HEAD");
    let switches = log.iter().flat_map(|log| log.iter());
    let switches = switches.filter(|entry| entry.message_bytes().is_some_and(|text| text.starts_with(b"checkout: ")));
    switches.map(|entry| entry.id_old()).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
