//! The text of the TUI's dialogs. They run apart from the plugin's hooks, so all that they show comes from the state folder.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sys::{Error, Result, text};

use crate::access::sandbox::Sandbox;
use crate::model::caller::Caller;
use crate::model::config::output::EngineChoice;
use crate::model::context::Context;
use crate::model::runtime::Runtime;
use crate::session::Session;
use crate::session::output::hypa::{self, Binary, HypaSetting, HypaSettings, LastRewrite, OnAsk, Source};
use crate::session::output::saved;

const LONGEST_VALUE: usize = 300;
const VERSION_LIMIT: Duration = Duration::from_secs(5);

pub struct DialogDefinition {
    /// Also its slash command.
    pub name: &'static str,
    pub title: &'static str,
}

pub struct Dialog {
    pub title: &'static str,
    pub message: String,
}

/// What a dialog is about. On the TUI's home screen there is no session.
struct DialogSubject<'a> {
    context: &'a Context,
    directory: &'a Path,
    session: Option<&'a Session>,
}

type DialogLines = fn(&DialogSubject) -> Result<Vec<String>>;

const DIALOGS: [(&str, &str, DialogLines); 2] = [("relay", "Relay status", relay), ("hypa", "Hypa diagnostics", hypa)];

pub fn dialog_definitions() -> Vec<DialogDefinition> {
    DIALOGS.iter().map(|&(name, title, _)| DialogDefinition { name, title }).collect()
}

/// A failure, such as a broken config, becomes the dialog's text.
pub fn dialog(runtime: &Runtime, name: &str, directory: Option<PathBuf>, caller: Option<&Caller>) -> Result<Dialog> {
    let unknown = || {
        Error::input(format!("no dialog is named `{}`", text::shortened(name, 50))).hint("There are `relay` and `hypa`")
    };
    let &(_, title, lines) = DIALOGS.iter().find(|(known, ..)| *known == name).ok_or_else(unknown)?;
    let lines = runtime.fresh_context().and_then(|context| {
        let session = caller.map(Session::of).transpose()?;
        let directory = directory.as_ref().unwrap_or(&context.config.general.home);
        lines(&DialogSubject { context: &context, directory, session: session.as_ref() })
    });
    Ok(Dialog { title, message: lines.map_or_else(|error| format!("{error}."), |lines| lines.join("\n")) })
}

fn row(label: &str, value: impl Display) -> String {
    format!("{label}: {}", text::one_line(&text::shortened(&value.to_string(), LONGEST_VALUE)))
}

fn relay(&DialogSubject { context, directory, session }: &DialogSubject) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    if context.serves(directory) {
        match session.map(Session::worktree).transpose()?.flatten() {
            Some(worktree) => {
                let state = if worktree.workdir.exists() { "" } else { " (put away until the next message)" };
                lines.push(row("project", &worktree.project_id));
                lines.push(row("worktree", format!("{}{state}", worktree.workdir.display())));
                lines.push(row("branch", worktree.current_branch()));
            }
            None => lines.extend(["project", "worktree", "branch"].map(|label| row(label, "none"))),
        }
        lines.push(row("sandbox", sandbox(context, session)));
    } else {
        lines.push("Projects and the guard are off here: see general.enabled and general.home.".into());
    }
    lines.push(row("output engine", HypaSettings::recorded(context, directory).engine(context).name()));
    lines.push(row("output saved", saving(session.map(saved::tally))));
    lines.push(row("repeats saved in the last request", saving(session.map(saved::last_request))));
    Ok(lines)
}

fn saving(tally: Option<saved::Tally>) -> String {
    let saved::Tally { outputs, before, after } = tally.unwrap_or_default();
    let gain = before.saturating_sub(after);
    let Some(percent) = (gain * 100).checked_div(before) else { return "nothing yet".into() };
    format!("{} of {} ({percent}%) in {}", text::size(gain), text::size(before), text::count(outputs, "output"))
}

fn sandbox(context: &Context, session: Option<&Session>) -> String {
    // The launcher's link may have been given out by another process, so it is known by its place.
    let through = |shell: &Path| Sandbox::through(context, shell.starts_with(context.state("shell")).then_some(shell));
    match session.and_then(|session| session.shell.as_deref()).map_or_else(|| Sandbox::of_machine(context), through) {
        Sandbox::Enforced(backend) => backend.name().into(),
        Sandbox::Off => "off".into(),
        Sandbox::Unavailable(cause) => format!("unavailable ({cause})"),
        Sandbox::Broken(message) => message,
    }
}

fn hypa(&DialogSubject { context, directory, session }: &DialogSubject) -> Result<Vec<String>> {
    let settings = HypaSettings::recorded(context, directory);
    let (engine, binary) = (settings.engine(context), Binary::find(context, directory, &settings.binary.value));
    let mut lines: Vec<_> = settings.complaints.iter().map(|complaint| row("warning", complaint)).collect();
    if engine == EngineChoice::Hypa && !binary.exists() {
        lines.insert(0, row("error", "Hypa was not found, so commands run as they are. Install it, or set `binary`."));
    }
    let version = binary.exists().then(|| binary.version(context, VERSION_LIMIT)).flatten();
    let on_ask = if settings.ask_non_interactive.value == OnAsk::Allow { "allow" } else { "deny" };
    lines.extend([
        row("enabled", engine == EngineChoice::Hypa),
        row("engine", engine.name()),
        row("path", binary.path.display()),
        row("exists", binary.exists()),
        row("version", version.as_deref().unwrap_or("unknown")),
        "\nsettings:".into(),
        setting("binary", &settings.binary),
        setting("rewriteTimeoutMs", &settings.rewrite_timeout_ms),
        setting("askNonInteractive", &HypaSetting { value: on_ask, source: settings.ask_non_interactive.source }),
        setting("enabled", &settings.enabled),
    ]);
    match session.and_then(hypa::last_rewrite) {
        None => lines.push("\nlast rewrite: none".into()),
        Some(LastRewrite { record, time }) => lines.extend([
            "\nlast rewrite:".into(),
            row("  input", record.input),
            row("  command", record.command),
            row("  outcome", format!("{:?}", record.outcome)),
            row("  time", iso_time(time).unwrap_or_default()),
        ]),
    }
    Ok(lines)
}

fn setting(name: &str, HypaSetting { value, source }: &HypaSetting<impl Display>) -> String {
    let source = match source {
        Source::Env => "env",
        Source::Options => "options",
        Source::Default => "default",
    };
    format!("  {} ({source})", row(name, value))
}

fn iso_time(seconds: u64) -> Option<String> {
    let time = time::OffsetDateTime::from_unix_timestamp(seconds.try_into().ok()?).ok()?;
    Some(format!("{}T{:02}:{:02}:{:02}Z", time.date(), time.hour(), time.minute(), time.second()))
}
