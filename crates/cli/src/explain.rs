//! `opencode-relay explain`.

use clap::Args;
use relay_core::dry_run::{self, Asker, Explanation, Rule, Subject};
use relay_core::{Result, Runtime};

use crate::screen::{BOLD, DIM, GREEN, PLAIN, RED, Screen};

const AFTER_HELP: &str = "\
Without --session, --worktree or --project, it is the session of the worktree that you are in, or else one
that is in no project. Nothing is run or changed. The exit status is 1 if anything would be refused.

Examples:
  opencode-relay explain --project app ~/notes/todo.md
  opencode-relay explain --worktree login --command 'cd .. && make'";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct Explain {
    /// A file or folder. A relative one starts where the agent's would
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    path: Option<String>,
    /// A shell command, as one argument
    #[arg(long, short, allow_hyphen_values = true)]
    command: Option<String>,
    /// For this opencode session
    #[arg(long, short, value_name = "ID", group = "asker")]
    session: Option<String>,
    /// For the session that holds this worktree
    #[arg(long, short, value_name = "NAME", group = "asker")]
    worktree: Option<String>,
    /// For a session that has just switched to this project
    #[arg(long, short, value_name = "ID", group = "asker")]
    project: Option<String>,
}

pub fn run(
    runtime: &Runtime,
    Explain { path, command, session, worktree, project }: Explain,
    screen: &Screen,
) -> Result<bool> {
    let asker = session.map(Asker::Session).or(worktree.map(Asker::Worktree)).or(project.map(Asker::Project));
    let subject = command.map_or_else(|| Subject::Path(path.unwrap_or_default()), Subject::Command);
    let explanation = dry_run::explain(runtime, &asker.unwrap_or(Asker::Here), &subject)?;
    screen.result(&explanation, |explanation| show(explanation, screen));
    Ok(explanation.is_allowed())
}

fn show(explanation: &Explanation, screen: &Screen) {
    let worded = |rule: &Rule| format!("{}: {}", rule.name, rule.detail);
    let session = explanation.worktree.as_ref().map_or("no project".into(), |folder| folder.to_string_lossy());
    screen.line(&format!("For a session in {session}. Sandbox: {}.\n", explanation.sandbox.unwrap_or("none")));
    for call in &explanation.calls {
        let verdict = if call.allowed { (GREEN, "allowed  ") } else { (RED, "refused  ") };
        screen.styled(&[(BOLD, &format!("{:7}", call.tool)), verdict, (PLAIN, &worded(&call.rule))]);
        for line in call.message.iter().flat_map(|message| message.lines()) {
            screen.styled(&[(DIM, &format!("{:16}{line}", ""))]);
        }
    }
    if !explanation.places.is_empty() {
        let rows = explanation.places.iter().map(|place| {
            let link = if place.real_path == place.path {
                String::new()
            } else {
                format!(" -> {}", place.real_path.display())
            };
            let access = match place.stopped_by_sandbox {
                true => (RED, format!("{}, so this change fails", place.shell_access)),
                false => (PLAIN, place.shell_access.into()),
            };
            [(PLAIN, format!("{}{link}", place.path.display())), access, (PLAIN, worded(&place.rule))]
        });
        screen.line("");
        screen.table(["PATH", "SHELL ACCESS", "RULE"], rows.collect());
    }
    explanation.notes.iter().for_each(|note| screen.line(&format!("\n{note}")));
}
