//! Hypa and the terminal multiplexers. The plugin works without them, so nothing here is a problem.

use std::time::Duration;

use sys::{Result, text};

use super::{Check, host};
use crate::model::config::output::EngineChoice;
use crate::model::context::Context;
use crate::model::runtime::Runtime;
use crate::session::mailbox;
use crate::session::output::hypa::{Binary, HypaSettings};

const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

/// Comes after opencode's start, which records the plugin's options.
pub(super) fn hypa(check: &mut Check, context: &Context) -> Result<()> {
    let directory = host::start_folder(context);
    let settings = HypaSettings::recorded(context, &directory);
    for complaint in &settings.complaints {
        check.warning(complaint, "Correct that option or variable");
    }
    let engine = settings.engine(context);
    if engine != EngineChoice::Hypa {
        check.ok(format!("not in use; the output engine is {}", engine.name()));
        return Ok(());
    }
    let binary = Binary::find(context, &directory, &settings.binary.value);
    match binary.version(context, TIME_TO_ANSWER) {
        Some(version) => check.ok(format!("{version} at {}", binary.path.display())),
        None => {
            let fault = if binary.exists() { "does not run" } else { "was not found" };
            check.warning(
                format!("{} {fault}, so commands run as they are", binary.path.display()),
                "Install Hypa, name it in OPENCODE_HYPA_BIN, or set output.engine to \"builtin\"",
            );
        }
    }
    Ok(())
}

pub(super) fn terminals(check: &mut Check, runtime: &Runtime, context: &Context) -> Result<()> {
    if !mailbox::is_enabled(context) {
        check.ok("not in use; messages are off");
        return Ok(());
    }
    let (panes, failures) = mailbox::survey_terminals(runtime)?;
    for failure in &failures {
        check.warning(
            failure,
            "Run this in a live tmux or cmux with its program on PATH, or set messages.terminals to \"off\"",
        );
    }
    match panes {
        _ if !failures.is_empty() => {}
        0 => check.ok("no pane of tmux or cmux within reach shows opencode; agents with the plugin need none"),
        _ => check.ok(format!("opencode shows in {} of tmux or cmux", text::count(panes, "pane"))),
    }
    Ok(())
}
