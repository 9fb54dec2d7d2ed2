//! The messages that opencode 2 adds to a conversation past the tool hooks. They are stored as they are,
//! so they are revised for each request.

use std::path::Path;

use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use sys::files;

use super::in_worktrees;
use crate::access::policy::Zone;
use crate::host::guard::{Finished, after_tool};
use crate::model::caller::Caller;
use crate::model::tool_call::{Args, ToolCall};
use crate::session::Session;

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
    let (config, bound) = (&session.context.config, session.bound().ok().flatten());
    let policy = session.policy(bound.as_ref());
    let is_unwanted = |file: &Path| {
        config.inject.enabled && config.inject.agents_md && in_worktrees(&session.context, file)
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

    /// Kept with the session, so that each is taken in once, whichever process makes the next request.
    fn revised(&self, caller: &Caller) -> Option<String> {
        let session = Session::of(caller).ok().filter(|session| session.context.config.general.enabled)?;
        let file = session.own_file("late-output").join(format!("{:016x}", xxh3_64(self.heading.as_bytes())));
        if let Ok(revised) = std::fs::read_to_string(&file) {
            return Some(revised);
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
        _ = session.context.secure_state().and_then(|()| files::write(&file, &revised));
        Some(revised)
    }
}
