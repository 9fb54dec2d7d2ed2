//! The `opencode-relay` command. It parses arguments, calls the core and prints.

mod explain;
mod messages;
mod screen;
mod setup;
mod watch;
mod worktrees;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use screen::Screen;

const AFTER_HELP: &str = "\
Examples:
  opencode-relay init                  set everything up; then run `opencode-relay doctor`
  opencode-relay diff login --stat     what the agent changed in the worktree `login`
  opencode-relay explain ~/.aws        why an agent may or may not use a path

Config: ~/.config/opencode-relay/config.toml, or the file that OPENCODE_RELAY_CONFIG names.
Exit status: 0 done, 1 not done or a problem found, 2 an error.";

/// Set up opencode-relay-plugin, check it, and look after its worktrees
#[derive(Parser)]
#[command(name = "opencode-relay", version, after_help = AFTER_HELP)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Setup(setup::Command),
    /// Show what the guard would do with a path or a command, and by which rule
    Explain(explain::Explain),
    #[command(flatten)]
    Worktrees(worktrees::Command),
    #[command(flatten)]
    Messages(messages::Command),
    /// Audit any opencode for edits of watched files that it has not read since they changed
    Watch(watch::Watch),
    /// Started by the plugin, to make a checkout ahead of time
    #[command(hide = true, name = relay_core::SPARE_COMMAND)]
    Spare { project: String, commit: String },
}

fn main() -> ExitCode {
    let runtime = &relay_core::Runtime::of_process();
    let cli = Cli::parse();
    let screen = Screen::new(cli.json);
    let outcome = match cli.command {
        Command::Setup(command) => setup::run(runtime, command, &screen),
        Command::Explain(command) => explain::run(runtime, command, &screen),
        Command::Worktrees(command) => worktrees::run(runtime, command, &screen),
        Command::Spare { project, commit } => relay_core::make_spare(runtime, &project, &commit).map(|()| true),
        Command::Messages(command) => messages::run(runtime, command, &screen),
        Command::Watch(command) => watch::run(runtime, command, &screen),
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            screen.error(&error.to_string());
            ExitCode::from(2)
        }
    }
}
