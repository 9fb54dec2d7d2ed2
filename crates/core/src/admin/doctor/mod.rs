//! `doctor`: tries what the plugin depends on, and says what to do about each thing that is off.

mod host;
mod outside_tools;
mod projects;
mod sandbox;
mod storage;

use serde::Serialize;

use sys::{Env, Result, files};

use crate::model::context::Context;
use crate::model::install::{self, PACKAGE, VERSION};
use crate::model::runtime::Runtime;
use crate::model::{Progress, chat};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// The plugin works, but less well than it could.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub summary: String,
    /// Every warning and problem has one.
    pub remedy: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Diagnosis {
    /// There is no problem, though there may be warnings.
    pub ok: bool,
    pub findings: Vec<Finding>,
}

/// What one check has found so far.
struct Check {
    name: &'static str,
    findings: Vec<Finding>,
}

impl Check {
    fn add(&mut self, level: Level, summary: String, remedy: Option<String>) {
        self.findings.push(Finding { check: self.name, level, summary, remedy });
    }

    fn ok(&mut self, summary: impl Into<String>) {
        self.add(Level::Ok, summary.into(), None);
    }

    fn warning(&mut self, summary: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Warning, summary.into(), Some(remedy.into()));
    }

    fn problem(&mut self, summary: impl Into<String>, remedy: impl Into<String>) {
        self.add(Level::Problem, summary.into(), Some(remedy.into()));
    }
}

const REINSTALL: &str = "Reinstall opencode-relay-plugin, or run `npm run build` in its checkout";

/// `opencode` is the program to try, by name or path.
pub fn examine(runtime: &Runtime, opencode: &std::path::Path, progress: Progress) -> Result<Diagnosis> {
    chat::require_person(&runtime.env)?;
    let mut findings = Vec::new();
    let mut run = |name: &'static str, examine: &dyn Fn(&mut Check) -> Result<()>| {
        progress(&format!("Checking: {name}"));
        let mut check = Check { name, findings: Vec::new() };
        if let Err(error) = examine(&mut check) {
            check.problem(error.to_string(), "Mend that, then run `opencode-relay doctor` again");
        }
        findings.append(&mut check.findings);
    };
    let loaded = Context::load(runtime);
    run("installation", &|check| installation(&runtime.env, check));
    run("config", &|check| config(check, &loaded));
    run("git", &|check| projects::git(&runtime.env, check));
    match &loaded {
        Ok(context) => {
            run("projects", &|check| projects::all(check, context));
            run("sandbox", &|check| sandbox::check(check, context));
            run("state", &|check| storage::state(check, context));
            run("disk", &|check| storage::disk(check, context));
            run("opencode", &|check| host::check(check, context, opencode));
            run("hypa", &|check| outside_tools::hypa(check, context));
            run("terminals", &|check| outside_tools::terminals(check, runtime, context));
        }
        // The other checks would be about folders that the user did not choose.
        Err(_) => run("opencode", &|check| host::check(check, &Context::defaults(runtime)?, opencode)),
    }
    Ok(Diagnosis { ok: findings.iter().all(|finding| finding.level != Level::Problem), findings })
}

fn installation(env: &Env, check: &mut Check) -> Result<()> {
    let has_addon =
        files::entries(install::native()).any(|file| file.path().extension().is_some_and(|end| end == "node"));
    let root = install::root(env);
    let manifest = files::read_json::<serde_json::Value>(&root.join("package.json"))?.unwrap_or_default();
    match manifest["version"].as_str() {
        _ if !has_addon => check.problem(format!("{} has no addon", install::native().display()), REINSTALL),
        Some(VERSION) => check.ok(format!("{PACKAGE} {VERSION} in {}", root.display())),
        other => check.problem(
            format!(
                "the programs are of version {VERSION}, but {} has {}",
                root.display(),
                other.unwrap_or("no package")
            ),
            REINSTALL,
        ),
    }
    Ok(())
}

fn config(check: &mut Check, loaded: &Result<Context>) -> Result<()> {
    let context = match loaded {
        Ok(context) => context,
        Err(error) => {
            check.problem(error.to_string(), "Mend that file. Until then, agents' tools are refused");
            return Ok(());
        }
    };
    let (config, file) = (&context.config, context.config_file.display());
    match context.config_file.exists() {
        true => check.ok(format!("{file} is valid")),
        false => check.ok(format!("there is no {file}, so the defaults apply")),
    }
    let switches = [
        ("general.enabled", config.general.enabled, "the plugin does nothing"),
        ("guard.enabled", config.guard.enabled, "nothing is refused"),
        ("guard.reject_on_violation", config.guard.reject_on_violation, "violations are only logged"),
    ];
    for (key, _, effect) in switches.into_iter().filter(|(_, is_on, _)| !is_on) {
        check.warning(format!("{key} is false, so {effect}"), format!("Remove that key from {file}"));
    }
    if let Some(here) = std::env::current_dir().ok().filter(|here| config.general.enabled && !context.serves(here)) {
        check.warning(
            format!("a session that starts here, in {}, is not guarded", here.display()),
            format!("Start opencode inside {}, or widen general.home", config.general.home.display()),
        );
    }
    Ok(())
}
