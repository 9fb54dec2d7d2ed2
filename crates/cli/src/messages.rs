//! The subcommands with which a person or a script reaches the agents.

use std::io::{IsTerminal, Read};

use clap::Subcommand;
use relay_core::mailbox::{self, AgentStatus, Listed, MailAction, MailReport, Request};
use relay_core::{Error, ErrorKind, Result, Runtime};

use crate::screen::{CYAN, DIM, GREEN, PLAIN, Screen, YELLOW};

#[derive(Subcommand)]
pub enum Command {
    /// List the agents, or show the end of one's conversation
    Agents {
        /// An identifier from the list
        agent: Option<String>,
        /// How many lines to show [default: 50]
        #[arg(long, requires = "agent")]
        lines: Option<u32>,
    },
    /// Send a message to an agent
    Send {
        /// An identifier from `agents`
        agent: String,
        /// By default it is read from stdin
        message: Option<String>,
        /// Wait this long for the answer, and exit with 1 if none comes
        #[arg(long, value_name = "SECONDS")]
        wait: Option<f64>,
    },
}

pub fn run(runtime: &Runtime, command: Command, screen: &Screen) -> Result<bool> {
    let request = match command {
        Command::Agents { agent: None, .. } => Request::new(MailAction::List),
        Command::Agents { agent, lines } => {
            Request { surface: agent, lines: lines.map(f64::from), ..Request::new(MailAction::Read) }
        }
        Command::Send { agent, message, wait } => {
            let message = Some(message.map_or_else(piped_message, Ok)?);
            wait.inspect(|_| screen.progress("Waiting for the answer"));
            Request { surface: Some(agent), message, wait, ..Request::new(MailAction::Send) }
        }
    };
    let report = mailbox::agent_comm_from_terminal(runtime, &std::env::current_dir().unwrap_or_default(), &request)?;
    screen.result(&report, |report| match report {
        MailReport::Listing(listing) if !listing.agents.is_empty() => {
            screen.table(["AGENT", "STATUS", "PROJECT", "BRANCH", "TITLE"], listing.agents.iter().map(row).collect());
            listing.notes.iter().for_each(|note| screen.styled(&[(YELLOW, note)]));
        }
        MailReport::Read { lines, .. } => lines.iter().for_each(|line| screen.line(line)),
        other => screen.line(&other.to_string()),
    });
    Ok(report.is_done())
}

fn piped_message() -> Result<String> {
    let refuse = |cause: &str| Error::new(ErrorKind::Input, format!("nothing was sent: {cause}"));
    if std::io::stdin().is_terminal() {
        return Err(refuse("give the message as an argument, or pipe it in"));
    }
    // One byte too many is enough for the refusal.
    let mut bytes = Vec::new();
    let mut input = std::io::stdin().take(mailbox::LARGEST_MESSAGE as u64 + 1);
    input.read_to_end(&mut bytes).map_err(|error| refuse(&format!("stdin could not be read ({error})")))?;
    if bytes.len() <= mailbox::LARGEST_MESSAGE && str::from_utf8(&bytes).is_err() {
        return Err(refuse("the message is not UTF-8 text. Convert it first"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn row(agent: &Listed) -> [(anstyle::Style, String); 5] {
    let colour = match agent.status {
        AgentStatus::Busy => YELLOW,
        AgentStatus::Idle => GREEN,
        AgentStatus::Stopped => DIM,
    };
    let or_dash = |field: &Option<String>| field.as_deref().unwrap_or("-").to_owned();
    [
        (CYAN, agent.label()),
        (colour, agent.status.to_string()),
        (PLAIN, or_dash(&agent.project)),
        (PLAIN, or_dash(&agent.branch)),
        (PLAIN, agent.title.clone()),
    ]
}
