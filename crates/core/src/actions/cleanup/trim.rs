//! Frees the object files that only a project's store still has, after the main copy's `git gc`.

use std::collections::BTreeMap;
use std::path::Path;

use bstr::ByteSlice;

use git::{Git, refs, store, transfer};
use sys::lock::{Lock, Mode};
use sys::{At, Result, files, os, paths};

use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::mirror::Mirror;
use crate::worktree::remove::TRASH;
use crate::worktree::{Locked, checkpoint};

/// Returns the bytes freed. Does nothing while any of the project's worktrees is in use.
pub(super) fn trim(context: &Context, project_id: &str) -> Result<u64> {
    let any = Worktree::named(context, project_id, "any")?;
    if let Err(error) = files::remove(&any.project_folder.join(TRASH)) {
        tracing::warn!(project_id, %error, "trash not emptied");
    }
    if !any.store().exists() {
        return Ok(0);
    }
    let Some(_trimming) = Lock::attempt(&any.store_lock(), Mode::Exclusive)? else { return Ok(0) };
    let worktrees = all_worktrees(context, &any)?;
    if worktrees.is_empty() {
        let freed = files::disk_use(&any.store());
        let doomed = any.project_folder.join(TRASH).join("store");
        return files::rename(&any.store(), &doomed)
            .and_then(|()| files::remove(files::parent(&doomed)))
            .map(|()| freed);
    }

    let mut borrowers = BTreeMap::<_, Vec<_>>::new();
    let mut locks = Vec::new();
    for worktree in &worktrees {
        let locked =
            worktree.lock_if_idle(context)?.filter(|locked| locked.is_recorded() && locked.main_repository().is_ok());
        let Some(locked) = locked else { return Ok(0) };
        for mirror in locked.mirrors() {
            borrowers.entry(mirror.store.clone()).or_default().push((locks.len(), mirror));
        }
        locks.push(locked);
    }
    let mut freed = 0;
    for (store, mirrors) in borrowers {
        freed +=
            trim_store(&store, &mirrors.iter().map(|(index, mirror)| (&locks[*index], mirror)).collect::<Vec<_>>())?;
    }
    Ok(freed)
}

/// Every worktree that may borrow from the store. One that is missed would lose its history, so any doubt is an error.
fn all_worktrees(context: &Context, any: &Worktree) -> Result<Vec<Worktree>> {
    let folder = files::parent(&any.own_folder);
    if files::exists(folder) {
        // A link to a disk that is not mounted would list as empty.
        std::fs::read_dir(folder).at(folder)?;
    }
    let entries = files::list(folder)?.into_iter().filter(|entry| !entry.file_type().is_ok_and(|kind| kind.is_file()));
    entries.map(|entry| Worktree::named(context, &any.project_id, &paths::name_of(&entry.path()))).collect()
}

fn trim_store(store: &Path, borrowers: &[(&Locked, &Mirror)]) -> Result<u64> {
    let source = git::open(&borrowers[0].1.source)?;
    let mut orphans = store::orphans(store, source.commondir())?;
    // What a half-done rebase or a partial clone needs cannot be told from refs.
    let is_unclear = |(_, mirror): &(&Locked, &Mirror)| {
        mirror.source != borrowers[0].1.source || git::is_mid_operation(&mirror.git_dir)
    };
    let is_partial = orphans.iter().any(|file| file.extension().is_some_and(|ending| ending == "promisor"));
    if orphans.is_empty() || is_partial || borrowers.iter().any(is_unclear) {
        return Ok(0);
    }
    let tips = refs::all(&source)?;
    store::fill(store, source.commondir())?;
    // A shallow source may have dropped history below its tips that a worktree still has.
    let is_shallow = !transfer::shallow_roots(source.commondir())?.is_empty();
    let known: String = tips.values().filter(|_| !is_shallow).map(|tip| format!("^{tip}\n")).collect();
    for (worktree, mirror) in borrowers {
        let confinement = worktree.confinement(&[])?;
        let git = Git::on_git_dir(&worktree.env, &mirror.git_dir, confinement.as_ref());
        let reachable = [
            "rev-list",
            "--objects",
            "--no-object-names",
            "--all",
            "--reflog",
            "--indexed-objects",
            "--missing=allow-promisor",
            "--stdin",
        ];
        let (odb, own) = (source.odb()?, git.open()?);
        let own = own.odb()?;
        let in_checkpoints =
            checkpoint::objects_needed(worktree)?.into_iter().filter(|id| !odb.exists(*id) && own.exists(*id));
        let revisions: String = in_checkpoints.map(|id| format!("{id}\n")).chain([known.clone()]).collect();
        let listing = git.slow(reachable).input(revisions).checked()?.stdout;
        let is_only_here = |line: &&[u8]| line.to_str().ok().and_then(git::id).is_some_and(|id| !odb.exists(id));
        let needed = bstr::join("\n", listing.lines().filter(is_only_here).chain([&b""[..]]));
        if !needed.is_empty() {
            git.clone()
                .syncing()
                .slow(["pack-objects", "--quiet"])
                .arg(mirror.common.join("objects/pack/pack"))
                .input(needed)
                .checked()?;
            checkpoint::objects::keep(worktree, &mirror.git_dir)?;
        }
    }
    // Whatever was just found in the source has to be in the store before the old copies go.
    store::fill(store, source.commondir())?;
    store::sync(store)?;
    orphans.sort_by_key(|file| file.extension().is_none_or(|ending| ending != "idx"));
    let mut freed = 0;
    for file in orphans {
        freed += file.metadata().map_or(0, |file| os::disk_use(&file));
        files::remove(&file)?;
    }
    Ok(freed)
}
