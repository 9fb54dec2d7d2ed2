//! What is particular to opencode 2. It names tools differently, and a plugin cannot change its
//! configuration, so the shell, the skills and `[permissions]` are settled as each need arises.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::config::{Effect, PermissionRule};
use crate::context::skills;
use crate::guard::{Args, ToolCall};
use crate::host::{self, HostConfig};
use crate::output::saved;
use crate::policy::Zone;
use crate::session::{Caller, Session};
use crate::setup::Setup;
use crate::system::paths;
use crate::system::program::Program;
use crate::{Result, wildcard};

/// A tool that opencode 2 spells otherwise than opencode 1, whose names the core uses.
pub struct Renamed {
    pub tool: &'static str,
    pub core_tool: &'static str,
    /// The argument whose name differs, and then the core's name for it.
    pub argument: Option<(&'static str, &'static str)>,
}

/// `subagent` is not `task` here: opencode 2 does not read `@path` into its prompt.
pub const RENAMED: [Renamed; 6] = [
    Renamed { tool: "shell", core_tool: "bash", argument: None },
    Renamed { tool: "patch", core_tool: "apply_patch", argument: None },
    Renamed { tool: "read", core_tool: "read", argument: Some(("path", "filePath")) },
    Renamed { tool: "write", core_tool: "write", argument: Some(("path", "filePath")) },
    Renamed { tool: "edit", core_tool: "edit", argument: Some(("path", "filePath")) },
    Renamed { tool: "skill", core_tool: "skill", argument: Some(("id", "name")) },
];

/// A call in the record of a run of either opencode.
pub(crate) fn recorded_call(tool: &str, mut args: Args) -> ToolCall {
    let renamed = RENAMED.iter().find(|renamed| renamed.tool == tool);
    if let Some((theirs, ours)) = renamed.and_then(|renamed| renamed.argument)
        && let Some(value) = args.remove(theirs)
    {
        args.entry(ours).or_insert(value);
    }
    ToolCall::new(renamed.map_or(tool, |renamed| renamed.core_tool), args)
}

/// A permission rule, as opencode 2 writes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub action: String,
    pub resource: String,
    pub effect: Effect,
}

/// What the host has at present.
pub struct Facts {
    /// The one that it would start for a command, once that is known.
    pub shell: Option<PathBuf>,
    /// Each skill's file.
    pub skills: Vec<PathBuf>,
    /// The default agent's.
    pub rules: Vec<Rule>,
}

pub struct Settings {
    /// To start for the model's commands.
    pub shell: Option<PathBuf>,
    /// The id and file of a skill to add without listing it.
    pub stand_in: (&'static str, PathBuf),
    /// The rules of `[permissions]` that ask or deny. Hypa must not rewrite a command past them.
    pub restrictions: Vec<Rule>,
}

/// Call it again whenever the facts may have changed.
pub fn configure(directory: &Path, facts: Facts) -> Result<Settings> {
    let setup = Setup::current().or_else(|_| Setup::defaults().map(Into::into))?;
    let mut skill_rules = Map::new();
    for rule in facts.rules.iter().filter(|rule| rule.action == "skill") {
        skill_rules.shift_remove(&rule.resource);
        skill_rules.insert(rule.resource.clone(), json!(rule.effect));
    }
    // A skill that is a lone file has no folder of its own.
    let place = |file: &PathBuf| file.parent().filter(|_| file.ends_with("SKILL.md")).unwrap_or(file).to_owned();
    let users = HostConfig {
        shell: facts.shell,
        permission: Some(json!({ "skill": Value::Object(skill_rules) })),
        skill_paths: facts.skills.iter().map(|file| place(file).display().to_string()).collect(),
        needs_skill_descriptions: false,
    };
    let restrictions = added_rules(&setup, directory).filter(|rule| rule.effect != Effect::Allow).collect();
    let shell = host::configure_host(directory, users)?.shell;
    Ok(Settings {
        shell,
        stand_in: (skills::STAND_IN, host::stand_in_file(&setup.state(host::SKILLS_FOLDER))),
        restrictions,
    })
}

fn added_rules(setup: &Setup, directory: &Path) -> impl Iterator<Item = Rule> {
    let (permissions, is_served) = (&setup.config.permissions, setup.serves(directory));
    let convert = |PermissionRule { action, resource, effect }: &PermissionRule| {
        let action = match action.as_str() {
            "bash" => "shell",
            "task" => "subagent",
            "write" | "patch" | "apply_patch" => "edit",
            other => other,
        };
        Rule { action: action.into(), resource: resource.clone().unwrap_or_else(|| "*".into()), effect: *effect }
    };
    permissions.rules.iter().filter(move |_| permissions.enabled && is_served).map(convert)
}

/// The effect to apply in place of the `hosts` own. opencode 2 does not ask about what its rules deny.
pub fn permission(directory: &Path, action: &str, resources: &[String], hosts: Effect) -> Effect {
    // With a broken config the guard has refused whatever matters.
    let Some(setup) = Setup::current().ok().filter(|setup| setup.config.general.enabled) else { return hosts };
    let rules: Vec<_> = added_rules(&setup, directory).filter(|rule| wildcard::matches(&rule.action, action)).collect();
    let effect_on = |resource: &String| {
        // opencode spells a path relative to the session's directory if it lies below that.
        let is_path = ["read", "edit", "external_directory"].contains(&action);
        let path = is_path.then(|| paths::normalize(&directory.join(resource)));
        let applies = |rule: &&Rule| {
            wildcard::matches(&rule.resource, resource)
                || path.as_ref().is_some_and(|path| wildcard::matches(&rule.resource, &path.to_string_lossy()))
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

/// After a read below the session's directory, opencode 2 adds the nearby AGENTS.md files as a message of
/// its own. In a worktree that repeats what the plugin has shown, and anywhere it follows links to hidden files.
pub fn should_drop_instructions(caller: &Caller, message: &str) -> bool {
    const HEADING: &str = "Instructions from: ";
    let Some(session) = Session::of(caller).ok().filter(Session::is_served) else { return false };
    let (config, bound) = (&session.setup.config, session.bound().ok().flatten());
    let policy = session.policy(bound.as_ref());
    let is_unwanted = |file: &Path| {
        config.inject.enabled && config.inject.agents_md && in_worktrees(&session.setup, file)
            || config.guard.enforces() && matches!(policy.locate(file).1, Zone::Hidden(_))
    };
    let mut files = message.lines().filter_map(|line| line.strip_prefix(HEADING)).map(Path::new);
    message.starts_with(HEADING) && files.any(|file| file.is_absolute() && is_unwanted(file))
}

/// Whether this server is the private one of an `opencode run`, which ends it when its turn is over.
pub fn serves_one_run(own_arguments: &[String], parent: u32) -> bool {
    let parents_arguments = || match std::fs::read(format!("/proc/{parent}/cmdline")) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).replace('\0', "\n"),
        Err(_) => {
            let listing = Program::new("ps").args(["-o", "args=", "-p", &parent.to_string()]).run();
            listing.map(|output| output.text().replace(' ', "\n")).unwrap_or_default()
        }
    };
    own_arguments.iter().any(|argument| argument == "--stdio") && parents_arguments().lines().any(|word| word == "run")
}
