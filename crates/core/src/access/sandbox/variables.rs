//! What tools need to be told in order to work in the sandbox. The user's own choices stay.

use std::path::{Path, PathBuf};

use relay_sandbox::{Backend, Plan};
use sys::{files, os, paths};

use crate::access::policy::Policy;
use crate::access::policy::known_folders::{default_pnpm_store, expand};
use crate::model::config::GitDir;
use crate::model::variables::{Variables, variable_in};

/// In a shared git directory `gc`, which git also starts by itself, would rewrite the user's refs and reflogs.
const GENTLE_GC: &str = "'gc.packRefs=false' 'gc.reflogExpire=never' 'gc.reflogExpireUnreachable=never'";

pub(super) type ToolVariables = Vec<(&'static str, String)>;

/// `command` is empty for the plugin's own programs.
pub(super) fn for_tools(policy: &Policy, plan: &Plan, environment: &Variables, command: &str) -> ToolVariables {
    let variable = |name: &str| variable_in(&policy.context.env, environment, name);
    let mut variables = ToolVariables::new();
    if plan.backend == Some(Backend::Landlock) {
        variables.extend(stand_ins(policy, plan, environment));
    }
    let Some(worktree) = policy.worktree else { return variables };

    // Each writable folder is a mount of its own, and uv warns whenever it cannot link across them.
    if plan.backend == Some(Backend::Namespace) && variable("UV_LINK_MODE").is_none() {
        variables.push(("UV_LINK_MODE", "copy".into()));
    }
    // pnpm tests its store by making a folder among its programs, and failing that starts a store in the
    // worktree. npm warns about this variable, so it is set only where pnpm is in use.
    if (command.contains("pnpm") || worktree.workdir.join("pnpm-lock.yaml").exists())
        && let Some(store) = default_pnpm_store(policy.context, &worktree.workdir, &variable)
    {
        variables
            .extend(["npm_config_store_dir", "pnpm_config_store_dir"].map(|name| (name, store.display().to_string())));
    }
    if worktree.kind() == GitDir::Shared {
        let users = variable("GIT_CONFIG_PARAMETERS").unwrap_or_default();
        variables.push(("GIT_CONFIG_PARAMETERS", format!("{GENTLE_GC} {users}").trim_end().into()));
    }
    variables
}

/// Landlock allows no new entry beside a protected one, and `~/.cache` holds opencode's own. Tools get
/// a subfolder instead.
fn stand_ins(policy: &Policy, plan: &Plan, environment: &Variables) -> ToolVariables {
    let folders = [("TMPDIR", policy.context.env.temp_dir()), ("XDG_CACHE_HOME", expand(policy.context, "$CACHE"))];
    let replace = |(name, folder): (&'static str, PathBuf)| {
        let folder =
            Some(paths::resolve(&folder)).filter(|folder| !environment.contains_key(name) && plan.splits(folder))?;
        let user = os::Stat::from(&policy.context.home.metadata().ok()?).user;
        let stand_in = folder.join(format!("opencode-relay-{user}"));
        files::make_private_folder(&stand_in).ok().filter(|()| !stand_in.is_symlink())?;
        if name == "XDG_CACHE_HOME" {
            link_caches(&folder, &stand_in, &policy.context.home);
        }
        Some((name, stand_in.display().to_string()))
    };
    folders.into_iter().filter_map(replace).collect()
}

/// Keeps the existing caches warm.
fn link_caches(folder: &Path, stand_in: &Path, home: &Path) {
    // A link to a cache that the user has cleared would keep its tool from making a new one.
    let dangling = files::entries(stand_in).filter(|entry| !files::is_folder(entry) && !entry.path().exists());
    dangling.for_each(|entry| _ = std::fs::remove_file(entry.path()));

    let caches = files::entries(folder).filter(files::is_folder).map(|entry| entry.path());
    // Bun moves in here as soon as the variable is set.
    let bun = Some(home.join(".bun")).filter(|bun| bun.join("install/cache").exists());
    for cache in caches.chain(bun).filter(|cache| cache != stand_in) {
        _ = os::symlink(&cache, &stand_in.join(cache.file_name().unwrap_or_default()));
    }
}
