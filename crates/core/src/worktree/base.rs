//! The commit that new work starts from.

use git2::{Oid, Repository};

use git::{Git, refs};
use sys::program::Program;
use sys::{Env, Error, Result, text};

use crate::model::config::BaseBranch;
use crate::model::project::Project;

const COMMAND_LIMIT: std::time::Duration = std::time::Duration::from_secs(30);

/// The remote-tracking ref of a base that is a branch.
pub(crate) fn on_remote(base: &str, remote: &str) -> Option<String> {
    Some(format!("refs/remotes/{remote}/{}", branch_name(base)?))
}

pub(crate) struct Base {
    /// A ref's full name, or a commit's id.
    pub name: String,
    /// `None` in a repository without commits.
    pub commit: Option<Oid>,
}

impl Base {
    /// Whether it can tell if the existing `branch` is merged. A main copy on that branch, or on none, may
    /// only be looking at the work.
    pub fn can_judge(&self, branch: &str) -> bool {
        git::id(&self.name).is_none() && self.name != refs::branch(branch)
    }

    pub fn label(&self) -> &str {
        if git::id(&self.name).is_some() { "a commit on no branch" } else { refs::short_name(&self.name) }
    }
}

/// The name that a base has as a branch of its own repository: `main` for `refs/remotes/origin/main` too.
pub(crate) fn branch_name(base: &str) -> Option<&str> {
    base.strip_prefix("refs/heads/").or_else(|| Some(base.strip_prefix("refs/remotes/")?.split_once('/')?.1))
}

pub(crate) fn choose(env: &Env, main: &Repository, project: &Project, remote: &str) -> Result<Base> {
    let name = match &project.base_branch {
        Some(BaseBranch::Command(command)) => {
            let output = Program::shell(env, command).in_folder(&project.main_copy).detached(COMMAND_LIMIT).run()?;
            let first_line = output.text().lines().next().map(|line| line.trim().to_owned());
            first_line.filter(|_| output.succeeded()).ok_or_else(|| {
                let cause = if output.succeeded() { "printed nothing".into() } else { output.failure() };
                Error::git(format!("the base_branch command of `{}` {cause}", project.id))
                    .hint("Ask the user to mend it")
            })?
        }
        Some(BaseBranch::Named(name)) if !name.is_empty() => name.clone(),
        _ => return Ok(head(main)),
    };
    named(main, &name, remote).ok_or_else(|| {
        Error::git(format!(
            "the base_branch of `{}`, {:?}, names no commit there",
            project.id,
            text::shortened(&name, 100)
        ))
        .hint("Ask the user to correct it")
    })
}

pub(super) fn without_running_anything(main: &Repository, project: &Project, remote: &str) -> Option<Base> {
    match &project.base_branch {
        Some(BaseBranch::Named(name)) if !name.is_empty() => named(main, name, remote),
        _ => Some(head(main)),
    }
}

/// A branch that exists only on the remote counts too, as it does for `git checkout`.
fn named(main: &Repository, name: &str, remote: &str) -> Option<Base> {
    let (object, reference) =
        main.revparse_ext(name).or_else(|_| main.revparse_ext(&format!("{remote}/{name}"))).ok()?;
    let commit = object.peel_to_commit().ok()?.id();
    let name = reference.and_then(|reference| Some(reference.resolve().ok()?.name().ok()?.to_owned()));
    Some(Base { name: name.filter(|name| name != "HEAD").unwrap_or_else(|| commit.to_string()), commit: Some(commit) })
}

fn head(main: &Repository) -> Base {
    match refs::head_branch(main) {
        Some(name) => Base { commit: newest(main, &name), name },
        None => {
            let commit = main.refname_to_id("HEAD").ok();
            Base { name: commit.map(|id| id.to_string()).unwrap_or_default(), commit }
        }
    }
}

/// Where a base stands now: at its upstream, if the local branch is only behind that.
pub(crate) fn newest(main: &Repository, base: &str) -> Option<Oid> {
    let local = commit_of(main, base);
    let upstream = refs::upstream(main, base).and_then(|name| commit_of(main, &name));
    upstream.filter(|upstream| local.is_none_or(|local| git::contains(main, *upstream, local))).or(local)
}

/// A remote-tracking ref as the agent has fetched it, unless the main copy has had that commit there too.
/// Then the main copy knows better: the remote may have been rewound since.
pub(crate) fn fetched_by_agent(own: &Repository, main: &Repository, name: &str) -> Option<Oid> {
    let fetched = commit_of(own, name).filter(|fetched| commit_of(main, name) != Some(*fetched))?;
    let was_there = |log: git2::Reflog| log.iter().any(|entry| [entry.id_old(), entry.id_new()].contains(&fetched));
    (!refs::log(main, name).is_some_and(was_there)).then_some(fetched)
}

pub(crate) fn commit_of(repository: &Repository, name: &str) -> Option<Oid> {
    git::id(name).or_else(|| Some(repository.find_reference(name).ok()?.peel_to_commit().ok()?.id()))
}

/// For `checkout_main_copy = true`.
pub(super) fn check_out_in_main_copy(env: &Env, project: &Project, base: &Base) -> Result<()> {
    let git = Git::at(env, &project.main_copy);
    let main = git.open()?;
    let Some(branch) = branch_name(&base.name) else { return Ok(()) };
    if main.is_bare() || refs::head_branch(&main) == Some(refs::branch(branch)) {
        return Ok(());
    }
    if !git.is_clean()? {
        return Err(Error::git("it has unfinished changes, so it was left as it is"));
    }
    git.slow(["switch", "--quiet", "--no-overwrite-ignore", "--", branch]).checked().map(drop)
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
