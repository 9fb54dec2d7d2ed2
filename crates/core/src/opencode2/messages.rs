//! The messages that opencode 2 adds to a conversation past the tool hooks. They are stored as they are,
//! so they are revised for each request.

use std::collections::VecDeque;
use std::path::Path;

use parking_lot::Mutex;
use serde_json::json;

use super::in_worktrees;
use crate::guard::{Args, Finished, ToolCall, after_tool};
use crate::policy::Zone;
use crate::session::{Caller, Session};

const REMEMBERED_OUTPUTS: usize = 200;

/// Background commands' messages as revised, by their headings, so that each is taken in once.
static LATE_OUTPUTS: Mutex<VecDeque<(String, String)>> = Mutex::new(VecDeque::new());

/// What the model is to get in place of a message in the user's role.
pub enum Revision {
    Keep,
    Drop,
    Replace(String),
}

pub fn revise_message(caller: &Caller, message: &str) -> Revision {
    if has_unwanted_instructions(caller, message) {
        return Revision::Drop;
    }
    LateOutput::parse(message).and_then(|late| late.revised(caller)).map_or(Revision::Keep, Revision::Replace)
}

/// After a read below the session's directory, opencode 2 adds the nearby AGENTS.md files as a message of
/// its own. In a worktree that repeats what the plugin has shown, and anywhere it follows links to hidden files.
fn has_unwanted_instructions(caller: &Caller, message: &str) -> bool {
    const HEADING: &str = "Instructions from: ";
    let session = message.starts_with(HEADING).then(|| Session::of(caller).ok()).flatten();
    let Some(session) = session.filter(Session::is_served) else { return false };
    let (config, bound) = (&session.setup.config, session.bound().ok().flatten());
    let policy = session.policy(bound.as_ref());
    let is_unwanted = |file: &Path| {
        config.inject.enabled && config.inject.agents_md && in_worktrees(&session.setup, file)
            || config.guard.enforces() && matches!(policy.locate(file).1, Zone::Hidden(_))
    };
    let mut files = message.lines().filter_map(|line| line.strip_prefix(HEADING)).map(Path::new);
    files.any(|file| file.is_absolute() && is_unwanted(file))
}

/// The message for a background command that has ended by itself.
struct LateOutput<'a> {
    heading: &'a str,
    command: &'a str,
    output: &'a str,
    exit_code: i32,
    ending: &'a str,
}

impl<'a> LateOutput<'a> {
    fn parse(message: &'a str) -> Option<Self> {
        let (_, rest) = message.strip_prefix("<shell id=\"")?.split_once('"')?;
        let (command, rest) = rest.strip_prefix(" state=\"completed\" command=\"")?.split_once("\">\n")?;
        let body = rest.strip_suffix("\n</shell>")?;
        let (before, last) = body.rsplit_once("\n\n").unwrap_or((body, ""));
        if last == "Timed out before completion" || last.starts_with("Killed by SIG") {
            return None;
        }
        let failure = last.strip_prefix("Exited with code ").and_then(|code| code.parse().ok());
        let output = if failure.is_some() { before } else { body };
        let (heading, ending) = (&message[..message.len() - rest.len()], &rest[output.len()..]);
        Some(Self { heading, command, output, exit_code: failure.unwrap_or(0), ending })
    }

    fn revised(&self, caller: &Caller) -> Option<String> {
        if let Some((_, revised)) = LATE_OUTPUTS.lock().iter().find(|(heading, _)| heading == self.heading) {
            return Some(revised.clone());
        }
        let call = ToolCall::new("shell", Args::from_iter([("command".into(), json!(self.command))]));
        let finished = Finished {
            output: self.output.into(),
            exit_code: Some(self.exit_code),
            is_cut: true,
            ..Finished::of(call)
        };
        let output = after_tool(caller, finished).ok()?.output;
        let revised = [self.heading, output.as_deref().unwrap_or(self.output), self.ending].concat();
        let mut known = LATE_OUTPUTS.lock();
        known.push_front((self.heading.into(), revised.clone()));
        known.truncate(REMEMBERED_OUTPUTS);
        Some(revised)
    }
}
