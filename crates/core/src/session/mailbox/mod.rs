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
mod terminals;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;

use sys::{Error, Result};

use crate::model::chat;
use crate::model::config::messages::{self, Messages};
use crate::model::context::Context;
use crate::model::runtime::Runtime;

pub use actions::{MailAction, Request, agent_comm, agent_comm_from_terminal};
pub use conversation::Speaker;
pub use courier::{Courier, Delivery, Prompt};
pub use envelope::LARGEST_MESSAGE;
pub(crate) use prune::prune;
pub use report::{AgentList, AgentStatus, Answer, Identity, Listed, MailReport, Sent};

/// The one tool that is also offered outside `general.home`.
pub(crate) const TOOL: &str = "agent_comm";
/// opencode would cut off the end of a longer tool result.
const MOST_RESULT_BYTES: usize = 45_000;
const MOST_RESULT_LINES: usize = 1500;

/// The mail folder, as one chat or the terminal sees it.
#[derive(Clone)]
struct Mailbox {
    context: Arc<Context>,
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
pub(crate) fn survey_terminals(runtime: &Runtime) -> Result<(usize, Vec<String>)> {
    let (panes, failures) = terminals::survey(&Mailbox::open(runtime)?);
    Ok((panes.len(), failures))
}

pub(crate) fn is_enabled(context: &Context) -> bool {
    context.config.general.enabled && context.config.messages.enabled
}

impl Mailbox {
    fn open(runtime: &Runtime) -> Result<Self> {
        let context = runtime.context()?;
        if !is_enabled(&context) {
            return Err(Error::input(
                "messages between agents are off: general.enabled or messages.enabled is false in the config",
            ));
        }
        Ok(Self::of(context))
    }

    fn of(context: Arc<Context>) -> Self {
        Self { circle: chat::chat_mark(&context.env).map_or_else(Circle::terminal, Circle), context }
    }

    fn settings(&self) -> &Messages {
        &self.context.config.messages
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.context.state("mail").join(name)
    }

    fn sees(&self, circle: &Circle) -> bool {
        *circle == self.circle || self.settings().reach == messages::Reach::Everyone
    }
}

/// Twelve hexadecimal digits that nobody can guess.
fn random_id() -> String {
    format!("{:012x}", RandomState::new().hash_one(std::process::id()) >> 16)
}
