//! Reading refs in bulk, and changing a branch in a main copy.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use git2::{Oid, Repository};

use sys::{Env, Result, files};

use crate::{Git, packed_refs};

pub type Refs = BTreeMap<String, Oid>;

/// git holds a ref's lock for milliseconds.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);

/// libgit2 reads all packed refs to write one ref. Past this, starting git is quicker.
const MANY_PACKED_BYTES: u64 = 400_000;

pub const SYMBOLIC: &str = "ref: ";

const REASON: &str = "opencode-relay";

pub fn branch(name: &str) -> String {
    format!("refs/heads/{name}")
}

/// `main` for `refs/heads/main`, `origin/main` for `refs/remotes/origin/main`.
pub fn short_name(name: &str) -> &str {
    ["refs/heads/", "refs/remotes/", "refs/tags/"].iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name)
}

/// Every direct ref.
pub fn all(repository: &Repository) -> Result<Refs> {
    Ok(packed_refs::parse(packed_refs::of(repository, |_| true)?))
}

/// Whether a remote-tracking ref, or one of `tips`, has the commit.
pub fn is_on_remote_or_in(repository: &Repository, commit: Oid, tips: impl IntoIterator<Item = Oid>) -> Result<bool> {
    let remote = packed_refs::parse(packed_refs::of(repository, |name| name.starts_with("refs/remotes/"))?);
    let mut unknown = repository.revwalk()?;
    unknown.push(commit)?;
    // A tag may name something that is no commit.
    remote.into_values().chain(tips).for_each(|tip| _ = unknown.hide(tip));
    Ok(unknown.next().is_none())
}

/// The full name of the branch that HEAD is on, born or not.
pub fn head_branch(repository: &Repository) -> Option<String> {
    Some(repository.find_reference("HEAD").ok()?.symbolic_target().ok()??.to_owned())
}

/// A ref's value as git writes it to a file: an id, or `ref: ` and a name.
pub fn value(repository: &Repository, name: &str) -> Result<Option<String>> {
    let found = match repository.find_reference(name) {
        Err(error) if error.code() == git2::ErrorCode::NotFound => return Ok(None),
        other => other?,
    };
    let symbolic = found.symbolic_target()?.map(|target| format!("{SYMBOLIC}{target}"));
    Ok(symbolic.or(found.target().map(|id| id.to_string())))
}

pub fn upstream(repository: &Repository, branch: &str) -> Option<String> {
    Some(repository.branch_upstream_name(branch).ok()?.as_str().ok()?.to_owned())
}

/// Asked for a log that does not exist, libgit2 would create it.
pub fn log<'a>(repository: &'a Repository, name: &str) -> Option<git2::Reflog<'a>> {
    repository.reference_has_log(name).ok()?.then(|| repository.reflog(name).ok())?
}

/// The commits that were made in this checkout, rather than fetched or checked out, as its reflog tells.
pub fn made_here(own: &Repository) -> HashSet<Oid> {
    let makes_a_commit = |message: &[u8]| {
        let action = message.split_str(": ").next().unwrap_or_default();
        !["checkout", "reset", "opencode-relay", "Branch", "clone"].iter().any(|other| action == other.as_bytes())
            && !["(start)", "(finish)", "(abort)"].iter().any(|step| action.ends_with(step.as_bytes()))
            && !message.ends_with(b": Fast-forward")
    };
    let log = log(own, "HEAD");
    let entries = log.iter().flat_map(|log| log.iter());
    entries.filter(|entry| entry.message_bytes().is_some_and(makes_a_commit)).map(|entry| entry.id_new()).collect()
}

pub fn uses_reftable(repository: &Repository) -> bool {
    repository.commondir().join("reftable").is_dir()
}

/// The git directories of a repository's checkouts.
fn checkouts(repository: &Repository) -> impl Iterator<Item = PathBuf> {
    let common = repository.commondir();
    let has_own_files = !repository.config().and_then(|config| config.get_bool("core.bare")).unwrap_or(false);
    let linked = files::entries(&common.join("worktrees")).map(|entry| entry.path());
    has_own_files.then(|| common.to_owned()).into_iter().chain(linked)
}

/// The git directory of a checkout that is on this branch, or is rebasing it.
pub fn checked_out_in(repository: &Repository, name: &str) -> Option<PathBuf> {
    let reftable = uses_reftable(repository);
    checkouts(repository).find(|git_dir| {
        let names_it = |file| {
            std::fs::read_to_string(git_dir.join(file))
                .is_ok_and(|text| text.trim().trim_start_matches(SYMBOLIC) == name)
        };
        ["HEAD", "rebase-merge/head-name", "rebase-apply/head-name"].into_iter().any(names_it)
            || reftable
                && crate::open_git_dir(git_dir).is_ok_and(|checkout| head_branch(&checkout).as_deref() == Some(name))
    })
}

/// Moves one of the plugin's own refs from `old` to `new`, where `None` is absent, unless someone else has moved it.
/// It may start git unconfined, so it is not for a git directory that an agent has had.
pub fn swap(env: &Env, repository: &Repository, name: &str, old: Option<Oid>, new: Option<Oid>) -> Result<()> {
    let common = repository.commondir();
    let has_many = common.join("packed-refs").metadata().is_ok_and(|file| file.len() > MANY_PACKED_BYTES);
    // Deleting and reftables take a lock on all refs. git releases it even when the host is killed.
    if let Some(new) = new.filter(|_| !uses_reftable(repository) && !has_many) {
        return swap_without_git(repository, name, old, new);
    }
    prepare_swap(repository, name, old, new);
    let text = |id: Option<Oid>| id.map(|id| id.to_string()).unwrap_or_default();
    let change = if new.is_some() { [name.into(), text(new)] } else { ["-d".into(), name.into()] };
    let git = Git::on_git_dir(env, common, None);
    git.without_hooks()?.syncing().run(["update-ref", "-m", REASON]).args(change).arg(text(old)).checked().map(drop)
}

pub fn swap_without_git(repository: &Repository, name: &str, old: Option<Oid>, new: Oid) -> Result<()> {
    prepare_swap(repository, name, old, Some(new));
    match old {
        Some(old) => repository.reference_matching(name, new, true, old, REASON)?,
        None => repository.reference(name, new, false, REASON)?,
    };
    let file = repository.commondir().join(name);
    if file.exists() { files::sync_all(&[file]) } else { Ok(()) }
}

fn prepare_swap(repository: &Repository, name: &str, old: Option<Oid>, new: Option<Oid>) {
    tracing::debug!(name, ?old, ?new, repository = %repository.path().display(), "updating ref");
    clear_abandoned_lock(&repository.commondir().join(format!("{name}.lock")));
}

/// Only for a deletion that is known to have been cut off: the lock on all refs may otherwise be a long `git gc`'s.
pub fn clear_locks_of_deletion(common: &Path, name: &str) {
    for file in [&format!("{name}.lock"), "packed-refs.new", "packed-refs.lock"] {
        clear_abandoned_lock(&common.join(file));
    }
}

pub fn clear_abandoned_lock(lock: &Path) {
    // A lock dated in the future never looks old.
    let began = std::time::Instant::now();
    while let Some(age) = sys::Clock::default().age(lock) {
        if age.max(began.elapsed()) > ABANDONED_AFTER {
            _ = std::fs::remove_file(lock);
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// What changes on disk whenever a ref does: git renames each new value into its folder.
pub fn storage(common: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = ["packed-refs", "reftable", "refs"].map(|name| common.join(name)).to_vec();
    files::walk(&common.join("refs"), |entry| {
        paths.extend(files::is_folder(entry).then(|| entry.path()));
        Ok(true)
    })?;
    Ok(paths)
}
