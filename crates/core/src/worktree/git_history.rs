//! What a worktree's git directory holds that would be lost with it.

use std::collections::BTreeSet;
use std::path::Path;

use git2::{Oid, Repository};

use git::merged;
use git::refs::{self, Refs};
use sys::{Result, files, text};

use super::base;
use crate::model::config::GitDir;
use crate::model::context::Context;
use crate::model::worktree::Worktree;
use crate::worktree::removed;

#[derive(Default)]
pub(crate) struct History {
    /// Each kind of work, in a few words. Empty if the git directory can go.
    pub unmerged: Vec<String>,
    /// Whether there were commits at all.
    pub had_commits: bool,
    /// Where the plugin's branch is in the main copy.
    pub published: Option<Oid>,
    /// Every commit that the worktree's own branches and HEAD are at.
    pub tips: BTreeSet<Oid>,
}

/// Opens a git directory so that it also sees the newest objects of `source`, and writes none.
pub(crate) fn open_beside(git_dir: &Path, source: &Repository) -> Result<Repository> {
    let own = git::open_git_dir(git_dir)?;
    own.odb()?.add_disk_alternate(&source.commondir().join("objects").to_string_lossy())?;
    merged::keep_writes_in_memory(&own)?;
    Ok(own)
}

pub(crate) fn examine(context: &Context, worktree: &Worktree) -> Result<History> {
    let Ok(main) = worktree.main_repository() else {
        return Ok(History { unmerged: vec!["its history, as the main copy is gone".into()], ..History::default() });
    };
    let own = open_beside(&worktree.git_dir(), &main)?;
    let plugins = refs::branch(&worktree.record.branch);
    let bases = bases(context, worktree, &own, &main);
    let is_merged = |tip| bases.iter().any(|base| merged::is_merged(&own, tip, *base));
    let mut history = History { published: main.refname_to_id(&plugins).ok(), ..History::default() };

    let mut theirs = refs::all(&main)?;
    theirs.retain(|name, _| *name != plugins && !name.starts_with(removed::PREFIX));
    let mut tips: Vec<(String, Oid)> = history.published.map(|tip| (plugins.clone(), tip)).into_iter().collect();
    if worktree.kind() == GitDir::Private {
        let mirrored = worktree.mirrors().first().map(|mirror| mirror.mirrored_refs()).transpose()?.unwrap_or_default();
        tips.extend(own_refs(&own, &[&mirrored, &theirs])?);
        history.unmerged.extend(stashes(&own));
        let others = files::list(&worktree.common_dir().join("worktrees"))?
            .into_iter()
            .filter(|entry| entry.path() != worktree.git_dir());
        history.unmerged.extend((others.count() > 0).then(|| "further checkouts of its repository".into()));
    } else {
        tips.extend(refs::head_branch(&own).and_then(|name| Some((name.clone(), own.refname_to_id(&name).ok()?))));
    }
    let mut described = BTreeSet::new();
    for (name, tip) in tips {
        let is_start = worktree.record.base_commit == Some(tip);
        history.had_commits |= !is_start;
        history.tips.extend(own.find_commit(tip).is_ok().then_some(tip));
        let is_safe = name.starts_with("refs/heads/")
            && (is_merged(tip)
                || is_start && (git::id(&worktree.record.base).is_some() || is_in_main_copy(&main, tip, &theirs))
                || !worktree.is_agents_branch(&own, &main, &name) && is_kept_elsewhere(&own, tip, &theirs)?);
        if !is_safe {
            let kind = if name.starts_with("refs/heads/") { "commits on " } else { "" };
            described.insert(format!("{kind}{}", refs::short_name(&name)));
        }
    }
    history.unmerged.extend(described);
    for tip in detached_commits(&own) {
        history.tips.insert(tip);
        if !is_merged(tip) && !is_kept_elsewhere(&own, tip, &theirs)? {
            history.unmerged.push(format!("the detached commit {}", git::short(tip)));
        }
    }
    history
        .unmerged
        .extend(git::is_mid_operation(&worktree.git_dir()).then(|| "an unfinished merge, rebase or bisect".into()));
    history.unmerged.extend(submodule_work(worktree)?);
    Ok(history)
}

/// The commits into which the work may have been merged.
pub(crate) fn bases(context: &Context, worktree: &Worktree, own: &Repository, main: &Repository) -> BTreeSet<Oid> {
    let record = &worktree.record;
    let on_remote = base::on_remote(&record.base, &context.config.worktree.remote);
    // The base may be gone, as a feature branch is after its own merge.
    let fallback = base::commit_of(main, &record.base).is_none() || git::id(&record.base).is_some();
    let checked_out = refs::head_branch(main).filter(|name| fallback && *name != refs::branch(&record.branch));
    // A commit that is only remembered proves nothing: the base may have been rewound since.
    let base = Some(record.base.clone()).filter(|base| git::id(base).is_none());
    let names = [base, refs::upstream(main, &record.base), on_remote.clone(), checked_out];
    let in_main = names.into_iter().flatten().filter_map(|name| base::commit_of(main, &name));
    in_main.chain(on_remote.and_then(|name| base::fetched_by_agent(own, main, &name))).collect()
}

/// The refs that did not simply come from elsewhere.
fn own_refs(own: &Repository, sources: &[&Refs]) -> Result<Refs> {
    let mut all = refs::all(own)?;
    all.retain(|name, id| {
        let is_bookkeeping =
            ["refs/remotes/", "refs/stash", "refs/bisect/", "refs/prefetch/"].iter().any(|kind| name.starts_with(kind));
        !is_bookkeeping && !sources.iter().any(|source| source.get(name) == Some(id))
    });
    Ok(all)
}

fn stashes(own: &Repository) -> Option<String> {
    own.find_reference("refs/stash").ok()?;
    Some(text::count(refs::log(own, "refs/stash").map_or(1, |log| log.len().max(1)), "stash"))
}

/// HEAD if it is detached, and each commit that a detached HEAD was moved away from.
fn detached_commits(own: &Repository) -> BTreeSet<Oid> {
    let log = refs::log(own, "HEAD");
    let left = log.iter().flat_map(|log| log.iter()).filter_map(|entry| {
        let message = String::from_utf8_lossy(entry.message_bytes()?).into_owned();
        git::id(message.strip_prefix("checkout: moving from ")?.split(' ').next()?)
    });
    let now = refs::head_branch(own).is_none().then(|| own.refname_to_id("HEAD").ok()).flatten();
    left.chain(now).filter(|id| own.find_commit(*id).is_ok()).collect()
}

/// Whether one of the user's refs, or a remote, has the commit.
fn is_kept_elsewhere(own: &Repository, commit: Oid, theirs: &Refs) -> Result<bool> {
    refs::is_on_remote_or_in(own, commit, theirs.values().copied())
}

/// By the main copy's refs alone: the worktree's remote-tracking ones do not follow a rewind.
fn is_in_main_copy(main: &Repository, commit: Oid, theirs: &Refs) -> bool {
    is_kept_elsewhere(main, commit, theirs).unwrap_or(false)
}

fn submodule_work(worktree: &Worktree) -> Result<Vec<String>> {
    let mut found = Vec::new();
    let recorded: Vec<_> = worktree.repositories().into_iter().map(|(git_dir, _)| git_dir).collect();
    for git_dir in &recorded {
        files::walk(&git_dir.join("modules"), |entry| {
            let is_repository = entry.path().join("HEAD").is_file();
            if is_repository && !recorded.contains(&entry.path()) {
                found.push(format!("the submodule {}", entry.file_name().display()));
            }
            Ok(!is_repository)
        })?;
    }
    for submodule in &worktree.record.submodules {
        let has_work = match worktree.submodule_mirror(submodule) {
            Some(mirror) if !mirror.git_dir.exists() => false,
            Some(mirror) => {
                let source = git::open(&mirror.source)?;
                let (own, theirs) = (open_beside(&mirror.git_dir, &source)?, refs::all(&source)?);
                let mut tips =
                    own_refs(&own, &[&mirror.mirrored_refs()?, &theirs])?.into_values().chain(detached_commits(&own));
                let is_lost = |tip: Oid| {
                    tip.to_string() != submodule.pinned && !is_kept_elsewhere(&own, tip, &theirs).unwrap_or(false)
                };
                stashes(&own).is_some() || git::is_mid_operation(&mirror.git_dir) || tips.any(is_lost)
            }
            None => true,
        };
        found.extend(has_work.then(|| format!("work in the submodule {}", submodule.path.display())));
    }
    Ok(found)
}
