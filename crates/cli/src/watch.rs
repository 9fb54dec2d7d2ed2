//! `opencode-relay watch`.

use std::io::{BufRead, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, Subcommand};
use relay_core::watch::{Audit, AuditStatus, Deviation, Event, Violation};
use relay_core::{Result, Runtime};
use serde_json::json;

use crate::screen::{DIM, PLAIN, RED, Screen, YELLOW};

#[cfg(unix)]
const STOPPING_SIGNALS: [libc::c_int; 3] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP];
#[cfg(not(unix))]
const STOPPING_SIGNALS: [libc::c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// A signal handler can reach nothing but a static.
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Args)]
pub struct Watch {
    /// The audit's settings; its state is kept in .action_guard beside this file
    #[arg(long, global = true, value_name = "FILE", default_value = "guard_config.json")]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create the state and, if there is no config, one that watches a sample file
    Init,
    /// Record the watched files' hashes as the baseline
    Scan,
    /// Show the session, and which watched files differ from the baseline
    Status,
    /// Run opencode with a prompt, and fail if it edits a changed watched file before reading it
    Run {
        #[arg(allow_hyphen_values = true)]
        prompt: String,
    },
    /// The same, prompt after prompt, until `exit` or the end of input
    Repl,
    /// Forget the opencode session, which run and repl otherwise continue
    ResetSession,
}

pub fn run(runtime: &Runtime, Watch { config, command }: Watch, screen: &Screen) -> Result<bool> {
    let audit =
        if matches!(command, Command::Init) { Audit::init(runtime, &config) } else { Audit::open(runtime, &config) }?;
    match command {
        Command::Init => screen.result(&audit.status()?, |status| {
            screen.line(&format!("Ready, with {}.", audit.config_file().display()));
            show_status(status, screen);
        }),
        Command::Scan => {
            let AuditStatus { watched, warnings, .. } = audit.scan()?;
            screen.result(&json!({ "watched": watched, "warnings": warnings }), |_| {
                screen.line(&format!("Baseline recorded. Watched files: {watched}."));
                warnings.iter().for_each(|warning| warn(warning, screen));
            });
        }
        Command::Status => screen.result(&audit.status()?, |status| show_status(status, screen)),
        Command::ResetSession => {
            audit.reset_session()?;
            screen.result(&json!({ "session_id": null }), |_| screen.line("The next run starts a new session."));
        }
        Command::Run { prompt } => return run_prompt(&audit, &prompt, screen),
        Command::Repl => return repl(&audit, screen),
    }
    Ok(true)
}

fn show_status(status: &AuditStatus, screen: &Screen) {
    screen.line(&format!("Session: {}", status.session_id.as_deref().unwrap_or("none")));
    let verdict = match (status.has_baseline, status.differences.len()) {
        (false, _) => "There is no baseline yet; `opencode-relay watch scan` records one.".into(),
        (_, 0) => "None differs from the baseline.".into(),
        (_, count) => format!("Differing from the baseline: {count}."),
    };
    screen.line(&format!("Watched files: {}. {verdict}", status.watched));
    for (file, difference) in &status.differences {
        let word = match difference {
            Deviation::Changed => "  changed  ",
            Deviation::New => "  new      ",
            Deviation::Deleted => "  deleted  ",
        };
        screen.styled(&[(YELLOW, word), (PLAIN, file)]);
    }
    status.warnings.iter().for_each(|warning| warn(warning, screen));
}

fn warn(warning: &str, screen: &Screen) {
    screen.styled(&[(YELLOW, "Warning"), (PLAIN, &format!(": {warning}."))]);
}

/// While `run` runs, a signal only sets the flag, so that there is time to save what is known.
fn catching_signals<T>(run: impl FnOnce() -> T) -> T {
    extern "C" fn note(_: libc::c_int) {
        IS_INTERRUPTED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler is either the one that was there before, or `note`, which only sets an atomic.
    let set = |signal, handler| unsafe { libc::signal(signal, handler) };
    let before = STOPPING_SIGNALS.map(|signal| {
        let before = set(signal, note as *const () as libc::sighandler_t);
        // As under `nohup`.
        if before == libc::SIG_IGN {
            set(signal, before);
        }
        (signal, before)
    });
    let result = run();
    for (signal, handler) in before {
        set(signal, handler);
    }
    result
}

fn run_prompt(audit: &Audit, prompt: &str, screen: &Screen) -> Result<bool> {
    let mut show = |event: Event| match event {
        _ if screen.is_json => {}
        Event::Text(text) => screen.line(text),
        Event::Violation(Violation { file, step, tool }) => {
            let text = format!(": {file} had changed, and `{tool}` edited it at step {step} before it was read.");
            screen.styled(&[(RED, "ACTION GUARD ERROR"), (PLAIN, &text)]);
        }
    };
    let (trace, file) = catching_signals(|| audit.run(prompt, &IS_INTERRUPTED, &mut show))?;
    screen.result(&trace, |trace| {
        trace.failure.iter().for_each(|failure| screen.error(&format!("opencode failed: {failure}")));
        for file in &trace.unverified {
            warn(&format!("{file} was edited while a subagent ran, whose reads cannot be seen"), screen);
        }
        trace.warnings.iter().for_each(|warning| warn(warning, screen));
        screen.styled(&[(DIM, &format!("Trace: {}", file.display()))]);
    });
    Ok(trace.has_passed())
}

fn repl(audit: &Audit, screen: &Screen) -> Result<bool> {
    let (mut all_passed, mut lines) = (true, std::io::stdin().lock().split(b'\n'));
    while !IS_INTERRUPTED.load(Ordering::Relaxed) {
        if std::io::stdin().is_terminal() {
            _ = write!(std::io::stderr(), "> ");
        }
        match lines
            .next()
            .and_then(|line| line.ok())
            .map(|line| String::from_utf8_lossy(&line).into_owned())
            .as_deref()
            .map(str::trim)
        {
            None | Some("exit" | "quit") => return Ok(all_passed),
            Some("") => {}
            Some(prompt) => all_passed &= run_prompt(audit, prompt, screen)?,
        }
    }
    Ok(false)
}
