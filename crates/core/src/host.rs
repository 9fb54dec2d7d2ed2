//! What is settled at opencode's start: the changes to its own configuration, and how long it will live.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use sys::program::Program;
use sys::{Result, files, paths};

use crate::context::skills;
use crate::sandbox::launcher;
use crate::setup::Setup;
use crate::{Caller, Effect, Major, opencode2, permissions};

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

/// What the user's own opencode configuration has for skill folders and permissions, in each directory that this process serves.
static SKILLS: Mutex<BTreeMap<PathBuf, (Vec<PathBuf>, Value)>> = Mutex::new(BTreeMap::new());

/// The directories whose host was configured while the config was broken, and so without `[permissions]`.
static WITHOUT_PERMISSIONS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Why a tool has to be refused, if the host would run it without the rules of `[permissions]`.
pub(crate) fn missing_permissions(caller: &Caller, tool: &str) -> Option<String> {
    let setup = match Setup::current() {
        Ok(setup) => setup,
        // The guard lets `read` have the config file alone, and the plugin's own tools fail by themselves.
        Err(_) if ["read", "invalid"].contains(&tool) || crate::tools::is_ours(tool) => return None,
        Err(error) => return Some(format!("{error}.")),
    };
    // opencode 2 asks for the rules at each call.
    let directory = caller.directory.as_ref().filter(|_| caller.major == Major::One)?;
    let is_lacking = setup.config.permissions.in_force().iter().any(|rule| rule.effect != Effect::Allow)
        && WITHOUT_PERMISSIONS.lock().contains(directory)
        && setup.serves(directory);
    is_lacking.then(|| {
        "opencode started while the settings of opencode-relay had a mistake, so it lacks the rules of [permissions]. \
         Tools are refused until the user restarts opencode."
            .into()
    })
}

pub(crate) fn skill_folders() -> Vec<PathBuf> {
    SKILLS.lock().values().flat_map(|(folders, _)| folders.clone()).collect()
}

/// opencode checks its rules against the stand-in's name, so they are applied to the real one here.
/// A skill that has to be asked about is offered only if opencode asks about the stand-in.
pub(crate) fn offered_skills<'a, T>(
    setup: &Setup,
    directory: &Path,
    skills: impl IntoIterator<Item = (&'a String, T)>,
) -> Vec<(&'a String, T)> {
    let (known, added) = (SKILLS.lock(), permissions::as_list(setup.config.permissions.in_force()));
    let users = known.get(directory).map_or(&Value::Null, |(_, rules)| rules);
    // A rule for all tools holds for the stand-in too, unless an agent's own overrides it.
    let effect = |name| permissions::effect([users, &added], |tool| tool == "skill", name);
    let is_offered = |name| match effect(name) {
        "ask" => effect(skills::STAND_IN) == "ask",
        other => other == "allow",
    };
    skills.into_iter().filter(|(name, _)| is_offered(name.as_str())).collect()
}

/// The folder from which opencode starts a relative path: that of the session's repository, or `/`.
pub(crate) fn repository_root(directory: &Path) -> &Path {
    directory.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(Path::new("/"))
}

/// With a broken config it sets up the defaults, so that mending the file needs no restart, unless it has `[permissions]`.
pub fn configure_host(directory: &Path, mut host: HostConfig) -> Result<HostConfig> {
    let home = Setup::defaults()?.home;
    let folders = host.skill_paths.iter().map(|folder| paths::absolute(folder, directory, &home)).collect();
    SKILLS.lock().insert(paths::resolve(directory), (folders, host.permission.clone().unwrap_or_default()));
    WITHOUT_PERMISSIONS.lock().remove(directory);
    let setup = Setup::current().or_else(|_| {
        WITHOUT_PERMISSIONS.lock().insert(directory.into());
        Setup::defaults().map(Into::into)
    })?;
    if !setup.serves(directory) {
        if setup.config.general.enabled && setup.config.output.is_on() {
            host.permission = Some(with_saved_outputs(&setup, as_map(host.permission.take())).into());
        }
        return Ok(host);
    }
    setup.secure_state()?;
    host.permission = Some(permission(&setup, directory, host.permission.take()).into());
    host.skill_paths.push(stand_in_skill(&setup, host.needs_skill_descriptions)?.display().to_string());
    if cfg!(unix) {
        host.shell = Some(launcher::install(&setup, directory, host.shell.as_deref())?);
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
fn with_saved_outputs(setup: &Setup, mut all: Map<String, Value>) -> Map<String, Value> {
    let mut rules = as_map(all.shift_remove("external_directory"));
    rules.extend(crate::output::saved::permission_patterns(setup).map(|pattern| (pattern, json!("allow"))));
    all.insert("external_directory".into(), rules.into());
    all
}

/// The last rule that matches wins, so each new one goes to the end.
fn permission(setup: &Setup, directory: &Path, users: Option<Value>) -> Map<String, Value> {
    let all = as_map(users);
    let has_own_rule = all.contains_key("external_directory") || all.contains_key("*");
    let mut all = with_saved_outputs(setup, all);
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
    let mut folders = vec![setup.config.paths.worktree_root.clone()];
    if !has_own_rule && setup.config.guard.enforces() {
        // Also those that do not exist yet: opencode reads these rules only once.
        folders.extend(setup.places().usable_folders().filter(|folder| !folder.starts_with(directory)).cloned());
        folders.extend(setup.config.guard.allow_dirs.iter().cloned());
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer) && paths::resolve(inner) == *inner);
    }
    for folder in folders {
        add("external_directory", format!("{}/*", paths::resolve(&folder).display()), json!("allow"));
        add("external_directory", format!("{}/*", folder.display()), json!("allow"));
    }
    for rule in setup.config.permissions.in_force() {
        let tool = opencode2::permission_for(&rule.action);
        for pattern in spellings(setup, directory, tool, rule.pattern().into()) {
            add(tool, pattern, json!(rule.effect));
        }
    }
    all
}

/// opencode matches `read` and `edit` rules against a path relative to the session's repository, or to `/`.
fn spellings(setup: &Setup, directory: &Path, tool: &str, resource: String) -> Vec<String> {
    if !["read", "edit"].contains(&tool) || !resource.starts_with(['/', '~']) {
        return vec![resource];
    }
    let root = repository_root(directory);
    let absolute = paths::absolute(&resource, &setup.home, &setup.home);
    let common = root.ancestors().find(|folder| absolute.starts_with(folder)).unwrap_or(root);
    let up = "../".repeat(paths::below(root, common).components().count());
    vec![resource, format!("{up}{}", paths::below(&absolute, common).display())]
}

/// With no description, opencode does not list it.
fn stand_in_skill(setup: &Setup, needs_description: bool) -> Result<PathBuf> {
    let folder = setup.state(if needs_description { "described-skills" } else { SKILLS_FOLDER });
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
pub fn serves_one_run(own_arguments: &[String], parent: u32) -> bool {
    let of_parent = || match std::fs::read(format!("/proc/{parent}/cmdline")) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).split('\0').map(Into::into).collect(),
        Err(_) => {
            let listing = Program::new("ps").args(["-o", "args=", "-p", &parent.to_string()]).run();
            listing.map(|output| output.text().split(' ').map(Into::into).collect()).unwrap_or_default()
        }
    };
    let has = |arguments: &[String], wanted: &[&str]| arguments.iter().any(|word| wanted.contains(&word.as_str()));
    // opencode 2's private server is a child of the command that the user gave.
    let command: Vec<_> = if has(own_arguments, &["--stdio"]) { of_parent() } else { own_arguments.into() };
    has(&command, &["run"]) && !has(&command, &["-i", "--interactive"])
}
