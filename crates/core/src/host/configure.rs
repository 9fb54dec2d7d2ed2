//! What is settled at opencode's start: the changes to its own configuration, and how long it will live.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use sys::program::Program;
use sys::{Result, files, paths};

use crate::access::policy::Places;
use crate::access::sandbox::launcher;
use crate::actions::prompt::skills;
use crate::model::caller::Caller;
use crate::model::config::Effect;
use crate::model::context::Context;
use crate::model::host_facts::HostFacts;
use crate::model::host_names::{self, Major};
use crate::model::permissions::Rules;
use crate::model::runtime::Runtime;

/// The parts of opencode's configuration that the plugin changes.
#[derive(Clone, Debug, Default)]
pub struct HostConfig {
    pub shell: Option<PathBuf>,
    /// One effect for everything, or a map from a tool to an effect or to a map of patterns.
    pub permission: Option<Value>,
    pub skill_paths: Vec<String>,
    /// An old opencode skips a skill that has none.
    pub needs_skill_descriptions: bool,
}

pub(crate) const SKILLS_FOLDER: &str = "skills";

/// Why a tool has to be refused, if the host would run it without the rules of `[permissions]`.
pub(crate) fn missing_permissions(caller: &Caller, tool: &str) -> Option<String> {
    let context = match caller.runtime.context() {
        Ok(context) => context,
        // The guard lets `read` have the config file alone, and the plugin's own tools fail by themselves.
        Err(_) if ["read", "invalid"].contains(&tool) || super::tools::is_ours(tool) => return None,
        Err(error) => return Some(format!("{error}.")),
    };
    // opencode 2 asks for the rules at each call.
    let directory = caller.directory.as_ref().filter(|_| caller.major == Major::One)?;
    let is_lacking = context.config.permissions.in_force().iter().any(|rule| rule.effect != Effect::Allow)
        && context.memory.lock::<HostFacts>().without_permissions.contains(directory)
        && context.serves(directory);
    is_lacking.then(|| {
        "opencode started while the settings of opencode-relay had a mistake, so it lacks the rules of [permissions]. \
         Tools are refused until the user restarts opencode."
            .into()
    })
}

/// The folder from which opencode starts a relative path: that of the session's repository, or `/`.
pub(crate) fn repository_root(directory: &Path) -> &Path {
    directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(Path::new("/"))
}

/// With a broken config it sets up the defaults, so that mending the file needs no restart, unless it has `[permissions]`.
pub fn configure_host(runtime: &Runtime, directory: &Path, mut host: HostConfig) -> Result<HostConfig> {
    let loaded = runtime.context();
    let context = loaded.clone().or_else(|_| Context::defaults(runtime).map(Into::into))?;
    let mut facts = context.memory.lock::<HostFacts>();
    let folders: Vec<_> =
        host.skill_paths.iter().map(|folder| paths::absolute(folder, directory, &context.home)).collect();
    let earlier = facts.skill_folders.insert(paths::resolve(directory), folders.clone());
    facts.rules.insert(paths::resolve(directory), host.permission.as_ref().map(Rules::parse).unwrap_or_default());
    match loaded {
        Ok(_) => facts.without_permissions.remove(directory),
        Err(_) => facts.without_permissions.insert(directory.into()),
    };
    drop(facts);
    // The policy opens the skills' folders, and is worked out once for each context.
    let context =
        if earlier.unwrap_or_default() == folders { context } else { runtime.fresh_context().unwrap_or(context) };
    if !context.serves(directory) {
        if context.config.general.enabled && context.config.output.is_on() {
            host.permission = Some(with_saved_outputs(&context, as_map(host.permission.take())).into());
        }
        return Ok(host);
    }
    context.secure_state()?;
    host.permission = Some(permission(&context, directory, host.permission.take()).into());
    host.skill_paths.push(stand_in_skill(&context, host.needs_skill_descriptions)?.display().to_string());
    if cfg!(unix) {
        host.shell = Some(launcher::install(&context, directory, host.shell.as_deref())?);
    }
    Ok(host)
}

fn as_map(rules: Option<Value>) -> Map<String, Value> {
    match rules {
        Some(Value::Object(map)) => map,
        Some(effect @ Value::String(_)) => Map::from_iter([("*".into(), effect)]),
        _ => Map::new(),
    }
}

/// Lets the agent read the whole of a shortened output unasked. The guard keeps each session to its own.
fn with_saved_outputs(context: &Context, mut all: Map<String, Value>) -> Map<String, Value> {
    let mut rules = as_map(all.shift_remove("external_directory"));
    rules.extend(crate::session::output::saved::permission_patterns(context).map(|pattern| (pattern, json!("allow"))));
    all.insert("external_directory".into(), rules.into());
    all
}

/// The last rule that matches wins, so each new one goes to the end.
fn permission(context: &Context, directory: &Path, users: Option<Value>) -> Map<String, Value> {
    let all = as_map(users);
    let has_own_rule = all.contains_key("external_directory") || all.contains_key("*");
    let mut all = with_saved_outputs(context, all);
    let mut add = |tool: &str, pattern: String, effect: Value| {
        // opencode takes only a bare effect for these.
        if ["todowrite", "question", "webfetch", "websearch", "doom_loop"].contains(&tool) && pattern == "*" {
            all.shift_remove(tool);
            all.insert(tool.into(), effect);
            return;
        }
        let mut rules = as_map(all.shift_remove(tool));
        rules.shift_remove(&pattern);
        rules.insert(pattern, effect);
        all.insert(tool.into(), rules.into());
    };
    // Under `opencode run` a question ends the turn. The guard judges these places instead.
    let mut folders = vec![context.config.paths.worktree_root.clone()];
    if !has_own_rule && context.config.guard.enforces() {
        // Also those that do not exist yet: opencode reads these rules only once.
        folders.extend(Places::of(context).usable_folders().filter(|folder| !folder.starts_with(directory)).cloned());
        folders.extend(context.config.guard.allow_dirs.iter().cloned());
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer) && paths::resolve(inner) == *inner);
    }
    for folder in folders {
        add("external_directory", format!("{}/*", paths::resolve(&folder).display()), json!("allow"));
        add("external_directory", format!("{}/*", folder.display()), json!("allow"));
    }
    for rule in context.config.permissions.in_force() {
        let tool = host_names::permission_for(&rule.action);
        for pattern in spellings(context, directory, tool, rule.pattern().into()) {
            add(tool, pattern, json!(rule.effect));
        }
    }
    all
}

/// opencode matches `read` and `edit` rules against a path relative to the session's repository, or to `/`.
fn spellings(context: &Context, directory: &Path, tool: &str, resource: String) -> Vec<String> {
    if !["read", "edit"].contains(&tool) || !resource.starts_with(['/', '~']) {
        return vec![resource];
    }
    let root = repository_root(directory);
    let absolute = paths::absolute(&resource, &context.home, &context.home);
    let common = root.ancestors().find(|folder| absolute.starts_with(folder)).unwrap_or(root);
    let up = "../".repeat(paths::below(root, common).components().count());
    vec![resource, format!("{up}{}", paths::below(&absolute, common).display())]
}

/// With no description, opencode does not list it.
fn stand_in_skill(context: &Context, needs_description: bool) -> Result<PathBuf> {
    let folder = context.state(if needs_description { "described-skills" } else { SKILLS_FOLDER });
    let text = format!(
        "---\nname: {}\n{}---\nThis skill could not be read. Read its SKILL.md in the worktree instead.\n",
        skills::STAND_IN,
        if needs_description { "description: Not for use\n" } else { "" }
    );
    files::write_if_changed(&stand_in_file(&folder), text).map(|()| folder)
}

pub(crate) fn stand_in_file(folder: &Path) -> PathBuf {
    folder.join(skills::STAND_IN).join("SKILL.md")
}

/// Whether the host ends with the turn of an `opencode run`, so that a turn begun after it would be cut off.
pub fn serves_one_run(runtime: &Runtime, own_arguments: &[String], parent: u32) -> bool {
    let of_parent = || match std::fs::read(format!("/proc/{parent}/cmdline")) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect(),
        Err(_) => {
            let listing = Program::new(&runtime.env, "ps").args(["-o", "args=", "-p", &parent.to_string()]).run();
            listing.map(|output| output.text().split(' ').map(Into::into).collect()).unwrap_or_default()
        }
    };
    let has = |arguments: &[String], wanted: &[&str]| arguments.iter().any(|word| wanted.contains(&word.as_str()));
    // opencode 2's private server is a child of the command that the user gave.
    let command: Vec<_> = if has(own_arguments, &["--stdio"]) { of_parent() } else { own_arguments.into() };
    has(&command, &["run"]) && !has(&command, &["-i", "--interactive"])
}
