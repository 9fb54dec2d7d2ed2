//! `agent_comm` as a model calls it.

use super::{Request, agent_comm};
use crate::{Args, Caller, Result};

pub(crate) const NAME: &str = "agent_comm";
/// Goes into every model request, so each word counts.
pub(crate) const DESCRIPTION: &str =
    "Talk to other opencode agents. Send only when the user asks, or to answer a message.";

/// The arguments' types have been checked.
pub(crate) fn run(caller: &Caller, args: &Args) -> Result<String> {
    let text = |name| args.get(name)?.as_str().map(String::from);
    let number = |name| args.get(name)?.as_f64();
    let request = Request {
        action: text("action").unwrap_or_default().parse()?,
        surface: text("surface"),
        message: text("message"),
        lines: number("lines"),
        name: text("name"),
        wait: number("wait"),
    };
    agent_comm(caller, &request).map(|report| report.to_string())
}
