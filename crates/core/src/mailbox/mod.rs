//! Messages between agents, kept in files so that they outlive both ends. There is no server.
//!
//! ```text
//! <state_dir>/mail/agents/<handle>/   an agent's record, inbox and conversation
//!                  circles/<circle>/  the names and latest agents of one chat, or of the terminal
//!                  couriers/          a lock and a doorbell for each running host
//! ```
//!
//! A sender stores the message and rings. The recipient's `Courier` hands it to the host, and removes
//! it only once the conversation is known to hold it. An opencode without the plugin is reached
//! through its terminal instead.

mod actions;
mod agent;
mod attendance;
mod clipboard;
mod conversation;
mod courier;
mod directory;
mod envelope;
mod inbox;
mod phases;
mod presence;
mod prune;
mod report;
mod send;
mod settings;
mod terminals;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

pub use actions::{Action, Request, agent_comm, agent_comm_from_terminal};
pub use conversation::Speaker;
pub use courier::{Courier, Delivery, Prompt};
pub use envelope::LARGEST_MESSAGE;
pub(crate) use prune::prune;
pub use report::{Answer, Identity, Listed, Listing, Report, Sent, Status};
pub(crate) use settings::Messages;

use sys::{Error, Result};

use crate::session;
use crate::setup::Setup;

/// The one tool that is also offered outside `general.home`.
pub(crate) const TOOL: &str = "agent_comm";
/// opencode would cut off the end of a longer tool result.
const MOST_RESULT_BYTES: usize = 45_000;
const MOST_RESULT_LINES: usize = 1500;

/// The mail folder, as one chat or the terminal sees it.
#[derive(Clone)]
struct Mailbox {
    setup: Arc<Setup>,
    circle: Circle,
}

/// Those who may see each other. It names a folder, so a chat's key appears only as a hash.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
struct Circle(String);

impl Circle {
    const TERMINAL: &str = "terminal";

    fn terminal() -> Self {
        Self(Self::TERMINAL.into())
    }

    fn is_terminal(&self) -> bool {
        self.0 == Self::TERMINAL
    }
}

/// How many panes show an opencode, and what could not be searched.
pub(crate) fn survey_terminals() -> Result<(usize, Vec<String>)> {
    let (panes, failures) = terminals::survey(&Mailbox::open()?);
    Ok((panes.len(), failures))
}

pub(crate) fn is_enabled(setup: &Setup) -> bool {
    setup.config.general.enabled && setup.config.messages.enabled
}

impl Mailbox {
    fn open() -> Result<Self> {
        let setup = Setup::current()?;
        if !is_enabled(&setup) {
            return Err(Error::input(
                "messages between agents are off: general.enabled or messages.enabled is false in the config",
            ));
        }
        Ok(Self::of(setup))
    }

    fn of(setup: Arc<Setup>) -> Self {
        Self { setup, circle: session::chat_mark().map_or_else(Circle::terminal, Circle) }
    }

    fn settings(&self) -> &Messages {
        &self.setup.config.messages
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.setup.state("mail").join(name)
    }

    fn sees(&self, circle: &Circle) -> bool {
        *circle == self.circle || self.settings().reach == settings::Reach::Everyone
    }
}

/// Twelve hexadecimal digits that nobody can guess.
fn random_id() -> String {
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}
