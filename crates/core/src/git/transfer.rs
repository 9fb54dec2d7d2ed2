//! Copies a commit's history from an agent's repository into the user's, running no program.
//!
//! Only what the commit reaches is copied, so no stash or other private object goes along. Objects
//! arrive after all that they refer to, so one that is present is always complete.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use git2::{ObjectType, OdbLookupFlags, Oid, Repository};

use crate::error::At;
use crate::system::{copy, files, paths};
use crate::{Error, Result};

/// As git's `transfer.unpackLimit`: more objects than this out of packs go into a pack.
const MOST_UNPACKED: usize = 100;

pub(crate) struct Transfer<'a> {
    from: &'a Repository,
    to: &'a Repository,
    objects: Vec<Oid>,
    shallow_roots: BTreeSet<Oid>,
    /// The submodule commits that the new trees point to.
    pub gitlinks: BTreeSet<Oid>,
}

impl<'a> Transfer<'a> {
    /// Finds what `to` lacks of `tip`.
    pub fn plan(from: &'a Repository, to: &'a Repository, tip: Oid) -> Result<Self> {
        let is_partial = promisor_packs(to.commondir()).next().is_some();
        if is_partial {
            copy_promisor_packs(from.commondir(), to.commondir())?;
        }
        let (source, target, roots) = (from.odb()?, to.odb()?, shallow_roots(from.commondir())?);
        target.refresh()?;
        let mut plan =
            Self { from, to, objects: Vec::new(), shallow_roots: BTreeSet::new(), gitlinks: BTreeSet::new() };
        let mut seen = HashSet::new();
        // `None` marks an object whose children are done.
        let mut pending = vec![(tip, Some(ObjectType::Commit))];
        while let Some((id, kind)) = pending.pop() {
            let Some(kind) = kind else {
                plan.objects.push(id);
                continue;
            };
            if !seen.insert(id) || target.exists_ext(id, OdbLookupFlags::NO_REFRESH) {
                continue;
            }
            if !source.exists(id) {
                if is_partial {
                    continue;
                }
                return Err(Error::git(format!("the worktree lacks the object {id}. Run `git fsck` in it")));
            }
            pending.push((id, None));
            if kind == ObjectType::Commit {
                let commit = from.find_commit(id)?;
                pending.push((commit.tree_id(), Some(ObjectType::Tree)));
                let parents = true_parents(&commit);
                if roots.contains(&id) && !parents.iter().all(|parent| target.exists(*parent)) {
                    plan.cut_history_at(id)?;
                } else {
                    pending.extend(parents.into_iter().map(|parent| (parent, Some(ObjectType::Commit))));
                }
            } else if kind == ObjectType::Tree {
                for entry in &from.find_tree(id)? {
                    match entry.kind() {
                        Some(ObjectType::Commit) => _ = plan.gitlinks.insert(entry.id()),
                        kind => pending.push((entry.id(), kind.or(Some(ObjectType::Blob)))),
                    }
                }
            }
        }
        Ok(plan)
    }

    /// A complete repository is never made shallow: its later fetches would stop at that commit too.
    fn cut_history_at(&mut self, root: Oid) -> Result<()> {
        if !self.to.commondir().join("shallow").exists() {
            return Err(Error::git(format!(
                "the history before {} was left out by a shallow fetch. Run `git fetch --unshallow` in the worktree",
                super::short(root)
            )));
        }
        self.shallow_roots.insert(root);
        Ok(())
    }

    /// `scratch` is a folder of the caller's that this may fill and remove.
    pub fn send(&self, scratch: &Path) -> Result<()> {
        if self.objects.is_empty() {
            return Ok(());
        }
        let (from, to) = (self.from.commondir(), self.to.commondir());
        tracing::debug!(objects = self.objects.len(), to = %to.display(), "copying objects");
        copy_lfs_files(from, to)?;
        add_shallow_roots(to, &self.shallow_roots)?;
        let is_loose =
            |id: Oid| loose_file(from, id).symlink_metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if self.objects.iter().filter(|id| !is_loose(**id)).count() > MOST_UNPACKED {
            return self.send_pack(scratch);
        }
        let (source, target) = (self.from.odb()?, self.to.odb()?);
        for &id in &self.objects {
            if is_loose(id) {
                // Never a hard link: the agent can write to its end.
                copy::atomically(&loose_file(from, id), &loose_file(to, id)).at(to)?;
            } else {
                let object = source.read(id)?;
                target.write(object.kind(), object.data())?;
            }
        }
        Ok(())
    }

    fn send_pack(&self, scratch: &Path) -> Result<()> {
        files::remove(scratch)?;
        files::make_folder(scratch)?;
        let mut builder = self.from.packbuilder()?;
        builder.set_threads(0);
        self.objects.iter().rev().try_for_each(|id| builder.insert_object(*id, None))?;
        builder.write(scratch, 0o444)?;
        for ending in ["pack", "idx"] {
            for file in
                files::entries(scratch).filter(|file| file.path().extension().is_some_and(|found| found == ending))
            {
                let target = self.to.commondir().join("objects/pack").join(file.file_name());
                copy::link(&file.path(), &target).at(&target)?;
            }
        }
        files::remove(scratch)
    }
}

/// As the commit itself names them, whatever the shallow list hides.
fn true_parents(commit: &git2::Commit) -> Vec<Oid> {
    let header = String::from_utf8_lossy(commit.raw_header_bytes());
    header.lines().filter_map(|line| super::id(line.strip_prefix("parent ")?)).collect()
}

fn add_shallow_roots(common: &Path, new: &BTreeSet<Oid>) -> Result<()> {
    if new.is_empty() {
        return Ok(());
    }
    super::rewrite_locked(&common.join("shallow"), || {
        let roots = &shallow_roots(common)? | new;
        Ok(roots.iter().flat_map(|id| format!("{id}\n").into_bytes()).collect())
    })
}

/// Tells a private repository of the places where its source has since cut history that it lacks too.
pub(crate) fn take_over_shallow_roots(source: &Path, common: &Path) -> Result<()> {
    let mut new = &shallow_roots(source)? - &shallow_roots(common)?;
    if !new.is_empty() {
        let private = super::open_git_dir(common)?;
        let lacks_parents = |commit| true_parents(&commit).iter().any(|parent| private.find_commit(*parent).is_err());
        new.retain(|id| private.find_commit(*id).is_ok_and(lacks_parents));
    }
    add_shallow_roots(common, &new)
}

fn loose_file(common: &Path, id: Oid) -> PathBuf {
    let hex = id.to_string();
    common.join("objects").join(&hex[..2]).join(&hex[2..])
}

pub(crate) fn shallow_roots(common: &Path) -> Result<BTreeSet<Oid>> {
    let list = files::read(&common.join("shallow"))?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&list).lines().filter_map(super::id).collect())
}

fn promisor_packs(common: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let packs = files::entries(&common.join("objects/pack")).map(|entry| entry.path());
    packs.filter(|file| file.extension().is_some_and(|ending| ending == "promisor"))
}

/// git accepts a missing object only if something in such a pack refers to it.
fn copy_promisor_packs(from: &Path, to: &Path) -> Result<()> {
    for marker in promisor_packs(from).filter(|marker| marker.with_extension("idx").exists()) {
        for ending in ["promisor", "pack", "idx"] {
            copy_if_absent(&marker.with_extension(ending), from, to)?;
        }
    }
    Ok(())
}

fn copy_lfs_files(from: &Path, to: &Path) -> Result<()> {
    files::walk(&from.join("lfs/objects"), |entry| {
        if entry.file_type().is_ok_and(|kind| kind.is_file()) {
            copy_if_absent(&entry.path(), from, to)?;
        }
        Ok(true)
    })
}

fn copy_if_absent(file: &Path, from: &Path, to: &Path) -> Result<()> {
    let target = to.join(paths::below(file, from));
    if target.exists() { Ok(()) } else { copy::atomically(file, &target).at(&target) }
}
