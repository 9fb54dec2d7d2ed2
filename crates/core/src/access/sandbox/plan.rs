//! Turns a policy into the rules that a kernel enforces, and makes the folders that they name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use git::refs;
use relay_sandbox::{Access, Backend, Plan, Rule};
use sys::{Result, files, paths};

use crate::access::policy::known_folders::{CACHES, Cache, configured_caches};
use crate::access::policy::{Policy, Zone};
use crate::model::config::GitDir;
use crate::model::variables::{Variables, variable_in};
use crate::model::worktree::Worktree;

/// What a shared git directory keeps from the agent, where the back end can protect a part of a writable folder.
const MAIN_COPYS_OWN: &[&str] = &["HEAD", "index", "logs/HEAD", "config.worktree", "hooks", "worktrees", "modules"];

const REMEMBERED_POLICIES: usize = 16;

/// The policy's key, the back end, the store, and the rules that depend on the disk.
type PlanKey = (u64, Backend, Option<PathBuf>, Vec<(PathBuf, Access)>);

/// The newest first.
#[derive(Default)]
struct Plans(Vec<(PlanKey, Arc<Plan>)>);

/// The worktrees whose folders have been made, each with the number of its variables.
#[derive(Default)]
struct Prepared(Vec<(Option<PathBuf>, usize)>);

pub(crate) fn access(zone: Zone) -> Access {
    match zone {
        Zone::Own | Zone::Open => Access::Write,
        Zone::Hidden(_) => Access::Hidden,
        _ => Access::Read,
    }
}

/// The plan's `program` is left empty. It is not worked out anew for every command: there may be a thousand rules.
pub(super) fn from_policy(policy: &Policy, backend: Backend) -> Result<Arc<Plan>> {
    let mut from_disk: Vec<_> = policy.hidden_at_the_top()?.into_iter().map(|path| (path, Access::Hidden)).collect();
    if let Some(worktree) = policy.worktree.filter(|worktree| worktree.kind() == GitDir::Shared) {
        from_disk.extend(shared_git_dir(worktree, backend)?);
    }
    let store = policy.worktree.map(|worktree| paths::resolve(&worktree.store()));
    let (known, key) = (&mut policy.context.derived.lock::<Plans>().0, (policy.key(), backend, store, from_disk));
    if let Some((_, plan)) = known.iter().find(|(known, _)| *known == key) {
        return Ok(plan.clone());
    }
    let plan = Arc::new(work_out(policy, backend, key.2.clone(), &key.3));
    known.truncate(REMEMBERED_POLICIES);
    known.insert(0, (key, plan.clone()));
    Ok(plan)
}

fn work_out(policy: &Policy, backend: Backend, store: Option<PathBuf>, from_disk: &[(PathBuf, Access)]) -> Plan {
    // git has to reach its objects even where `deny_paths` covers the folder above them.
    let mut rules = BTreeMap::from_iter(store.map(|store| (store, Access::Read)));
    rules.extend(policy.boundaries().map(|path| (path.clone(), access(policy.zone(&path)))));
    rules.extend(from_disk.iter().cloned());
    if backend == Backend::Landlock {
        // A rule on gpg's settings would keep it from making its locks and sockets beside them.
        let gnupg = paths::resolve(&policy.context.home.join(".gnupg"));
        rules.retain(|path, access| *access != Access::Read || path.parent() != Some(&gnupg));
    }
    let elsewhere = if policy.is_bound() { Access::Read } else { Access::Write };
    let rules = rules.into_iter().map(|(path, access)| Rule { path, access }).collect();
    Plan { backend: Some(backend), program: PathBuf::new(), elsewhere, rules }
}

/// git makes `packed-refs.lock` and `config.lock` directly in the main copy's `.git`, so that folder has to be writable.
fn shared_git_dir(worktree: &Worktree, backend: Backend) -> Result<Vec<(PathBuf, Access)>> {
    let common = paths::resolve(&worktree.common_dir());
    let mut rules = vec![(common.clone(), Access::Write)];
    if backend != Backend::Landlock {
        let head = files::read(&common.join("HEAD"))?.unwrap_or_default();
        let head = String::from_utf8_lossy(&head);
        let checked_out =
            head.trim().strip_prefix("ref: ").filter(|name| *name != refs::branch(&worktree.record.branch));
        rules.extend(
            MAIN_COPYS_OWN
                .iter()
                .copied()
                .chain(checked_out)
                .map(|name| (paths::resolve(&common.join(name)), Access::Read)),
        );
    }
    Ok(rules)
}

/// A kernel can only protect, or open up, what exists. Done once for each load of the config and each worktree.
pub(super) fn prepare_folders(policy: &Policy, environment: &Variables) {
    let context = policy.context;
    let key = (policy.worktree.map(|worktree| worktree.workdir.clone()), environment.len());
    let done = &mut context.derived.lock::<Prepared>().0;
    if done.contains(&key) {
        return;
    }
    done.push(key);

    let folders = &context.config.paths;
    for folder in [&folders.workspace_root, &folders.worktree_root, &context.config_folder()] {
        _ = std::fs::create_dir_all(folder);
    }
    let Some(worktree) = policy.worktree else { return };
    let chosen = [context.config.guard.allow_dirs.clone(), configured_caches(context)].concat();
    for folder in chosen.iter().filter(|folder| policy.locate(folder).1 == Zone::Open) {
        _ = std::fs::create_dir_all(folder);
    }
    let path = environment.get("PATH").map(Into::into).or_else(|| context.env.get("PATH")).unwrap_or_default();
    let folders: Vec<_> =
        std::env::split_paths(&path).chain([worktree.workdir.clone()]).filter(|folder| folder.is_dir()).collect();
    make_caches(policy, environment, |cache| {
        cache.tools.iter().any(|tool| folders.iter().any(|folder| folder.join(tool).is_file()))
    });
}

/// For a tool that is not on PATH, such as one that `npx` fetches.
pub(crate) fn prepare_caches_named_in(policy: &Policy, command: &str, environment: &Variables) {
    if policy.is_bound() {
        let words = command.split(|c: char| !c.is_alphanumeric() && !"-.".contains(c)).collect();
        make_caches(policy, environment, |cache| cache.is_named_in(&words));
    }
}

fn make_caches(policy: &Policy, environment: &Variables, is_wanted: impl Fn(&Cache) -> bool) {
    let variable = |name: &str| variable_in(&policy.context.env, environment, name);
    let places =
        CACHES.iter().filter(|cache| is_wanted(cache)).flat_map(|cache| cache.places(policy.context, &variable));
    for (path, is_file) in places.filter(|(path, _)| !path.exists() && policy.locate(path).1 == Zone::Open) {
        _ = match is_file {
            true => files::in_parent(&path, || std::fs::File::create_new(&path).map(drop)),
            false => std::fs::create_dir_all(&path),
        };
    }
}
