//! What is particular to opencode 2. It names tools differently, and a plugin cannot change its
//! configuration, so the shell, the skills and `[permissions]` are settled as each need arises.

mod messages;
mod shells;

use std::path::{Path, PathBuf};

use serde_json::json;

use sys::{Result, paths};

use super::configure::{self, HostConfig};
use crate::actions::prompt::skills;
use crate::model::config::{Effect, PermissionRule};
use crate::model::context::Context;
use crate::model::host_names::permission_for;
use crate::model::permissions::Rules;
use crate::model::runtime::Runtime;
use crate::model::wildcard;
use crate::session::output::saved;

pub use messages::{Revision, revise_message};
pub use shells::{OpenCommand, owner, twin};

/// What the host has at present.
pub struct Facts {
    /// The one that it would start for a command, once that is known.
    pub shell: Option<PathBuf>,
    /// Each skill's file.
    pub skills: Vec<PathBuf>,
    /// The default agent's.
    pub rules: Vec<PermissionRule>,
}

pub struct HostSettings {
    /// To start for the model's commands.
    pub shell: Option<PathBuf>,
    /// The id and file of a skill to add without listing it.
    pub stand_in: (&'static str, PathBuf),
}

/// Call it again whenever the facts may have changed.
pub fn configure(runtime: &Runtime, directory: &Path, facts: Facts) -> Result<HostSettings> {
    let context = runtime.context_or_defaults()?;
    // A skill that is a lone file has no folder of its own.
    let place = |file: &PathBuf| file.parent().filter(|_| file.ends_with("SKILL.md")).unwrap_or(file).to_owned();
    let as_json =
        |rule: &PermissionRule| json!({ "action": rule.action, "resource": rule.pattern(), "effect": rule.effect });
    let users = HostConfig {
        shell: facts.shell,
        permission: Some(facts.rules.iter().map(as_json).collect()),
        skill_paths: facts.skills.iter().map(|file| place(file).display().to_string()).collect(),
        needs_skill_descriptions: false,
    };
    let shell = configure::configure_host(runtime, directory, users)?.shell;
    Ok(HostSettings {
        shell,
        stand_in: (skills::STAND_IN, configure::stand_in_file(&context.state(configure::SKILLS_FOLDER))),
    })
}

/// The effect to apply in place of the `hosts` own. opencode 2 does not ask about what its rules deny.
pub fn permission(runtime: &Runtime, directory: &Path, action: &str, resources: &[String], hosts: Effect) -> Effect {
    // With a broken config the guard has refused every tool.
    let Some(context) = runtime.context().ok().filter(|context| context.config.general.enabled) else { return hosts };
    let rules = Rules::configured(&context, directory);
    let effect_on = |resource: &String| {
        // opencode spells a path relative to the session's directory if it lies below that.
        let is_path = ["read", "edit", "external_directory"].contains(&action);
        let path = is_path.then(|| paths::normalize(&directory.join(resource)));
        let absolute = path.as_ref().map_or(resource.into(), |path| path.to_string_lossy());
        let is_ours = action == "external_directory"
            && path.as_ref().is_some_and(|path| needs_no_question(&context, directory, path));
        let effect = rules.effect(&[action, permission_for(action)], &[resource, &absolute], &context.home);
        effect.unwrap_or(if is_ours { Effect::Allow } else { hosts })
    };
    resources.iter().map(effect_on).max().unwrap_or(hosts)
}

/// The guard judges what happens in the worktrees, and keeps each session to its own saved outputs.
fn needs_no_question(context: &Context, directory: &Path, path: &Path) -> bool {
    let is_saved_output = |pattern: &String| wildcard::matches(pattern, &path.to_string_lossy(), &context.home);
    context.serves(directory) && in_worktrees(context, path)
        || saved::permission_patterns(context).iter().any(is_saved_output)
}

fn in_worktrees(context: &Context, path: &Path) -> bool {
    let root = &context.config.paths.worktree_root;
    path.starts_with(root) || path.starts_with(paths::resolve(root))
}
