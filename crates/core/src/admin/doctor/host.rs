//! Starts the user's opencode, with no model and no session, to see whether the plugin really runs in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sys::program::{Output, Program};
use sys::{Result, files, paths, text};

use super::Check;
use crate::admin::opencode_config::OpencodeConfig;
use crate::model::context::Context;
use crate::model::install::{self, RECEIPT_VARIABLE, Receipt, VERSION};

/// A first start installs packages.
const TIME_TO_START: Duration = Duration::from_secs(120);
const RUN_INIT: &str = "Run `opencode-relay init`, then restart opencode";
/// Plugins whose work this one does, by a part of their names.
const REPLACED: &[&str] = &["opencode-hypa", "cmux-comm"];

pub(super) fn check(check: &mut Check, context: &Context, opencode: &Path) -> Result<()> {
    let said = Program::new(&context.env, opencode)
        .arg("--version")
        .detached(TIME_TO_START)
        .checked()
        .map(|output| output.text());
    let (version, major) = match said.as_ref().map(|said| version_in(said)) {
        Ok(Some(found)) => found,
        other => {
            let cause =
                other.err().map_or_else(|| format!("{} gave no version", opencode.display()), ToString::to_string);
            check.problem(cause, "Install opencode, or name it with --opencode");
            return Ok(());
        }
    };
    let server = OpencodeConfig::of_server(context)?;
    let (receipt, output) = start(context, opencode, major)?;
    match receipt {
        Some(receipt) if receipt.folder == install::native() => check.ok(format!("{version} loads this installation")),
        Some(Receipt { version: loaded, folder }) if loaded == VERSION => {
            check.ok(format!("{version} loads the same version from {}", folder.display()));
        }
        Some(other) => check.warning(
            format!("{version} loads version {} from {}, not {VERSION}", other.version, other.folder.display()),
            RUN_INIT,
        ),
        None => not_loaded(check, context, &server, version, &output),
    }
    if major == 1 && check.findings.iter().all(|finding| finding.remedy.is_none()) {
        shell(check, context, &output);
        if !OpencodeConfig::of_tui(context)?.entries().any(|entry| entry.is_ours(&context.home)) {
            check.warning("tui.json does not list the plugin, so its dialogs are missing", RUN_INIT);
        }
    }
    let ours: Vec<_> = server.entries().filter(|entry| entry.is_ours(&context.home)).map(|entry| entry.spec).collect();
    if ours.len() > 1 {
        check.warning(format!("the plugin is listed more than once: {}", text::some_of(&ours, 5)), RUN_INIT);
    }
    for entry in server.entries().filter(|entry| REPLACED.iter().any(|name| entry.spec.contains(name))) {
        let remedy = format!("Remove it from {}", entry.file.path.display());
        check.warning(format!("{} is listed too, and this plugin does its work", entry.spec), remedy);
    }
    Ok(())
}

/// opencode 1 prints `1.19.5`, and opencode 2 `opencode v2.2.5`. A preview calls itself 0.0.0.
fn version_in(said: &str) -> Option<(&str, u32)> {
    said.split_whitespace().map(|word| word.trim_start_matches('v')).find_map(|word| {
        let major: u32 = word.split_once('.')?.0.parse().ok()?;
        Some((word, if said.starts_with("opencode") { major.max(2) } else { major.max(1) }))
    })
}

pub(super) fn start_folder(context: &Context) -> PathBuf {
    std::env::current_dir()
        .ok()
        .filter(|here| context.serves(here))
        .unwrap_or_else(|| context.config.general.home.clone())
}

fn start(context: &Context, opencode: &Path, major: u32) -> Result<(Option<Receipt>, Output)> {
    let scratch = context.env.scratch_folder()?;
    let file = scratch.path().join("receipt.json");
    // Each waits for the plugins, which `plugin list` does not. The background service of opencode 2 would not get the variable.
    let arguments: &[&str] =
        if major == 1 { &["debug", "config"] } else { &["api", "--standalone", "GET", "/api/integration"] };
    let program =
        Program::new(&context.env, context.env.which(opencode).unwrap_or_else(|| opencode.into())).args(arguments);
    let output =
        program.in_folder(&start_folder(context)).env(RECEIPT_VARIABLE, &file).detached(TIME_TO_START).run()?;
    Ok((files::read_json(&file)?, output))
}

fn not_loaded(check: &mut Check, context: &Context, server: &OpencodeConfig, version: &str, output: &Output) {
    if !output.succeeded() {
        return check.problem(format!("{version} {}", output.failure()), "Make opencode start, then run this again");
    }
    let summary = format!("{version} does not load the plugin, so nothing is guarded");
    match server.entries().find(|entry| entry.is_ours(&context.home)) {
        None => check.problem(format!("{summary}: it is not in {}", server.deciding().path.display()), RUN_INIT),
        Some(entry) if entry.path(&context.home).is_some_and(|path| !path.exists()) => {
            check.problem(format!("{summary}: {} is gone", entry.spec), RUN_INIT);
        }
        Some(entry) => check.problem(
            format!("{summary}, though {} lists {}", paths::name_of(&entry.file.path), entry.spec),
            format!(
                "{RUN_INIT}. If this stays, reinstall the plugin, upgrade opencode, and see that OPENCODE_PURE is unset"
            ),
        ),
    }
}

/// opencode 1 prints its config as the plugins left it.
fn shell(check: &mut Check, context: &Context, output: &Output) {
    let Ok(config) = serde_json::from_slice::<serde_json::Value>(&output.stdout) else { return };
    let shell = PathBuf::from(config["shell"].as_str().unwrap_or_default());
    if cfg!(unix)
        && context.config.general.enabled
        && !paths::resolve(&shell).ends_with(paths::name_of(&install::launcher()))
    {
        check.problem(
            "its shell is not the launcher, so commands are not sandboxed",
            "List this plugin after any other that sets `shell`, or upgrade opencode",
        );
    }
}
