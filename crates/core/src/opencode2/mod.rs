//! What is particular to opencode 2. It names tools differently, and a plugin cannot change its
//! configuration, so the shell, the skills and `[permissions]` are settled as each need arises.

mod messages;
mod names;
mod shells;

use std::path::{Path, PathBuf};

use serde_json::Value;

pub use messages::{Revision, revise_message};
pub use names::Major;
pub(crate) use names::permission_for;
pub use shells::{OpenCommand, owner, twin};

use sys::{Result, paths};

use crate::config::{Effect, PermissionRule};
use crate::context::skills;
use crate::host::{self, HostConfig};
use crate::output::saved;
use crate::setup::Setup;
use crate::{permissions, wildcard};

/// What the host has at present.
pub struct Facts {
    /// The one that it would start for a command, once that is known.
    pub shell: Option<PathBuf>,
    /// Each skill's file.
    pub skills: Vec<PathBuf>,
    /// The default agent's.
    pub rules: Vec<PermissionRule>,
}

pub struct Settings {
    /// To start for the model's commands.
    pub shell: Option<PathBuf>,
    /// The id and file of a skill to add without listing it.
    pub stand_in: (&'static str, PathBuf),
}

/// Call it again whenever the facts may have changed.
pub fn configure(directory: &Path, facts: Facts) -> Result<Settings> {
    let setup = Setup::current_or_defaults()?;
    // A skill that is a lone file has no folder of its own.
    let place = |file: &PathBuf| file.parent().filter(|_| file.ends_with("SKILL.md")).unwrap_or(file).to_owned();
    let users = HostConfig {
        shell: facts.shell,
        permission: Some(permissions::as_list(&facts.rules)),
        skill_paths: facts.skills.iter().map(|file| place(file).display().to_string()).collect(),
        needs_skill_descriptions: false,
    };
    let shell = host::configure_host(directory, users)?.shell;
    Ok(Settings { shell, stand_in: (skills::STAND_IN, host::stand_in_file(&setup.state(host::SKILLS_FOLDER))) })
}

fn added_rules<'a>(setup: &'a Setup, directory: &Path) -> &'a [PermissionRule] {
    if setup.serves(directory) { setup.config.permissions.in_force() } else { &[] }
}

/// The rules of `[permissions]` that ask or deny, which are not among the host's own. Hypa must not rewrite past them.
pub(crate) fn restrictions(setup: &Setup, directory: &Path) -> Value {
    permissions::as_list(added_rules(setup, directory).iter().filter(|rule| rule.effect != Effect::Allow))
}

/// The effect to apply in place of the `hosts` own. opencode 2 does not ask about what its rules deny.
pub fn permission(directory: &Path, action: &str, resources: &[String], hosts: Effect) -> Effect {
    // With a broken config the guard has refused every tool.
    let Some(setup) = Setup::current().ok().filter(|setup| setup.config.general.enabled) else { return hosts };
    let names = [action, permission_for(action)];
    let is_about_it =
        |rule: &&PermissionRule| names.iter().any(|name| wildcard::matches(permission_for(&rule.action), name));
    let rules: Vec<_> = added_rules(&setup, directory).iter().filter(is_about_it).collect();
    let effect_on = |resource: &String| {
        // opencode spells a path relative to the session's directory if it lies below that.
        let is_path = ["read", "edit", "external_directory"].contains(&action);
        let path = is_path.then(|| paths::normalize(&directory.join(resource)));
        let applies = |rule: &&&PermissionRule| {
            wildcard::matches(rule.pattern(), resource)
                || path.as_ref().is_some_and(|path| wildcard::matches(rule.pattern(), &path.to_string_lossy()))
        };
        let is_ours = action == "external_directory"
            && path.as_ref().is_some_and(|path| needs_no_question(&setup, directory, path));
        rules.iter().rfind(applies).map_or(if is_ours { Effect::Allow } else { hosts }, |rule| rule.effect)
    };
    resources.iter().map(effect_on).max().unwrap_or(hosts)
}

/// The guard judges what happens in the worktrees, and keeps each session to its own saved outputs.
fn needs_no_question(setup: &Setup, directory: &Path, path: &Path) -> bool {
    let is_saved_output = |pattern: &String| wildcard::matches(pattern, &path.to_string_lossy());
    setup.serves(directory) && in_worktrees(setup, path)
        || saved::permission_patterns(setup).iter().any(is_saved_output)
}

fn in_worktrees(setup: &Setup, path: &Path) -> bool {
    let root = &setup.config.paths.worktree_root;
    path.starts_with(root) || path.starts_with(paths::resolve(root))
}
