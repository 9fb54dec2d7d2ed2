//! Brings in branches, remote-tracking refs and tags, as packed refs and only forwards.

use git2::Repository;

use git::packed_refs;
use git::refs::{self, Refs};
use sys::{Result, files};

use super::Mirror;

const MIRRORED: [&str; 3] = ["refs/heads/", "refs/remotes/", "refs/tags/"];

/// The source's refs that a worktree gets, as `packed-refs` text.
pub(super) fn list(source: &Repository, own_branch: &str) -> Result<String> {
    let own = refs::branch(own_branch);
    packed_refs::of(source, |name| MIRRORED.iter().any(|kind| name.starts_with(kind)) && name != own)
}

pub(super) fn bring_in(mirror: &Mirror, source: &Repository, listed: &str) -> Result<()> {
    let (memo_file, packed_file) = (mirror.memo.join("refs"), mirror.common.join("packed-refs"));
    let memo = files::read(&memo_file)?;
    if memo.is_none() && !packed_file.exists() {
        files::write(&packed_file, listed)?;
        copy_remote_heads(mirror, source)?;
        return files::write(&memo_file, listed);
    }
    let memo = memo.unwrap_or_default();
    if memo == listed.as_bytes() {
        return Ok(());
    }

    let (mut current, mut mirrored) = (packed_refs::parse(listed), packed_refs::parse(memo));
    let private = git::open_git_dir(&mirror.git_dir)?;
    // With its upstream moved behind its back, `--force-with-lease` would overwrite a colleague's commit.
    let checked_out = refs::head_branch(&private);
    let upstream = checked_out.as_ref().and_then(|branch| refs::upstream(&private, branch));
    current
        .retain(|name, id| mirrored.get(name) != Some(id) && ![&checked_out, &upstream].contains(&&Some(name.clone())));
    if current.is_empty() {
        return Ok(());
    }
    tracing::debug!(changed = current.len(), git_dir = %mirror.common.display(), "bringing in refs");

    let existing = refs::all(&private)?;
    let (mut to_pack, mut loose) = (Refs::new(), Vec::new());
    // A ref that stays behind a rewritten source keeps its old note, or cleanup would take it for the agent's work.
    let mut stays_behind = Vec::new();
    for (name, &id) in &current {
        match existing.get(name) {
            None if !collides(&existing, name) => _ = to_pack.insert(name.clone(), id),
            Some(&old) if old != id && !name.starts_with("refs/tags/") && git::contains(&private, id, old) => {
                if mirror.common.join(name).exists() {
                    loose.push((name, old, id));
                } else {
                    to_pack.insert(name.clone(), id);
                }
            }
            Some(old) if *old != id && mirrored.get(name) == Some(old) => stays_behind.push((name.clone(), *old)),
            _ => {}
        }
    }
    git::rewrite_locked(&packed_file, || {
        let mut packed = packed_refs::read(&packed_file)?;
        to_pack.retain(|name, _| packed.get(name) == existing.get(name));
        packed.append(&mut to_pack);
        Ok(packed_refs::from_refs(&packed).into())
    })?;
    for (name, old, new) in loose {
        refs::swap_without_git(&private, name, Some(old), new)?;
    }
    mirrored.extend(current.into_iter().chain(stays_behind));
    files::write(&memo_file, packed_refs::from_refs(&mirrored))
}

/// git cannot have both `a` and `a/b`.
fn collides(existing: &Refs, name: &str) -> bool {
    let folder = format!("{name}/");
    name.match_indices('/').any(|(end, _)| existing.contains_key(&name[..end]))
        || existing.range(folder.clone()..).next().is_some_and(|(next, _)| next.starts_with(&folder))
}

/// `origin/HEAD` tells tools such as `gh` the default branch.
fn copy_remote_heads(mirror: &Mirror, source: &Repository) -> Result<()> {
    for remote in git::remotes(source)? {
        let name = format!("refs/remotes/{remote}/HEAD");
        if let Ok(Some(target)) = source.find_reference(&name).as_ref().map_or(Ok(None), |head| head.symbolic_target())
        {
            files::write(&mirror.common.join(name), format!("ref: {target}\n"))?;
        }
    }
    Ok(())
}
