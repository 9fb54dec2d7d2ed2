//! cmux, through the commands that it has had since 0.60. It names no processes, so a surface is judged by its screen.

use serde_json::Value;

use sys::program::Program;
use sys::{Env, Error, ErrorKind, Result};

use super::{Pane, TIME_LIMIT, screen};

const WORKSPACE: &str = "CMUX_WORKSPACE_ID";
const SURFACE: &str = "CMUX_SURFACE_ID";
const CHARACTERS_IN_A_CALL: usize = 2000;

/// Both are always passed, as cmux would fill in a missing one from the focus.
pub(super) struct Target {
    env: Env,
    workspace: String,
    surface: String,
}

pub(super) fn own_key(env: &Env) -> Option<String> {
    Some(format!("cmux {} {}", env.filled(WORKSPACE).unwrap_or_default(), env.filled(SURFACE)?))
}

fn cmux<'a>(env: &Env, args: &[&str]) -> Program<'a> {
    Program::new(env, "cmux").args(args).detached(TIME_LIMIT)
}

fn json(program: Program) -> Result<Value> {
    serde_json::from_slice(&program.checked()?.stdout).map_err(|_| {
        Error::new(ErrorKind::System, "cmux did not answer in JSON").hint("Version 0.60 or later is needed")
    })
}

/// The `ws:N/surf:M` of the surface that a host recorded.
pub(super) fn address_of(env: &Env, key: &str) -> Option<String> {
    let (workspace, surface) = key.strip_prefix("cmux ")?.split_once(' ')?;
    let caller = &json(cmux(env, &["identify"]).env(WORKSPACE, workspace).env(SURFACE, surface)).ok()?["caller"];
    Target::new(env, &caller["workspace_ref"], &caller["surface_ref"])?.address()
}

/// All that show opencode, or only the one at an address.
pub(super) fn panes(env: &Env, only: Option<&str>) -> Result<Vec<Pane>> {
    let mut panes = Vec::new();
    if own_key(env).is_none() {
        return Ok(panes);
    }
    let items = |mut listing: Value, name| serde_json::from_value::<Vec<Value>>(listing.get_mut(name)?.take()).ok();
    for workspace in items(json(cmux(env, &["--json", "list-workspaces"]))?, "workspaces").unwrap_or_default() {
        let Some(reference) = workspace["ref"].as_str() else { continue };
        let surfaces = items(json(cmux(env, &["--json", "list-panels", "--workspace", reference]))?, "surfaces");
        for surface in surfaces.unwrap_or_default().iter().filter(|surface| surface["type"] == "terminal") {
            let Some(target) = Target::new(env, &workspace["ref"], &surface["ref"]) else { continue };
            let Some(address) = target.address().filter(|address| only.is_none_or(|only| only == address)) else {
                continue;
            };
            if target.screen(0).is_ok_and(|screen| screen::ends_like_opencode(&screen)) {
                let title = surface["title"].as_str().unwrap_or_default().into();
                panes.push(Pane { address, cwd: None, title, target: super::Target::Cmux(target) });
            }
        }
    }
    Ok(panes)
}

impl Target {
    fn new(env: &Env, workspace: &Value, surface: &Value) -> Option<Self> {
        Some(Self { env: env.clone(), workspace: workspace.as_str()?.into(), surface: surface.as_str()?.into() })
    }

    fn address(&self) -> Option<String> {
        Some(format!(
            "ws:{}/surf:{}",
            self.workspace.strip_prefix("workspace:")?,
            self.surface.strip_prefix("surface:")?
        ))
    }

    fn run(&self, verb: &str, args: &[&str]) -> Result<String> {
        let program = cmux(&self.env, &[verb, "--workspace", &self.workspace, "--surface", &self.surface]).args(args);
        Ok(program.checked()?.text())
    }

    pub fn screen(&self, history: usize) -> Result<String> {
        match history {
            0 => self.run("read-screen", &[]),
            // With room for the prompt, by which the screen is recognised, and for blank lines.
            _ => self.run("read-screen", &["--scrollback", "--lines", &(history + 100).to_string()]),
        }
    }

    /// The screen is checked between calls, since a dialog can open while a long text is typed.
    pub fn type_text(&self, text: &str) -> Result<()> {
        for (index, piece) in pieces(text).iter().enumerate() {
            let takes_text = |screen: String| {
                use screen::Showing::{Draft, EmptyPrompt};
                screen::ends_like_opencode(&screen) && matches!(screen::showing(&screen), EmptyPrompt | Draft)
            };
            if index > 0 && !takes_text(self.screen(0)?) {
                let cause = "the message was only partly typed, and not submitted: the prompt went away";
                return Err(Error::new(ErrorKind::Busy, cause).hint("Tell the user"));
            }
            self.run("send", &["--", piece])?;
        }
        Ok(())
    }

    pub fn press_enter(&self) -> Result<()> {
        self.run("send-key", &["enter"]).map(drop)
    }
}

/// `send` presses Enter or Tab for a newline or a tab, and for the pairs `\n`, `\r` and `\t`, which have no escape.
/// So the first two become spaces, and a call ends in the middle of each pair.
fn pieces(text: &str) -> Vec<String> {
    let (mut pieces, mut length) = (vec![String::new()], 0);
    for c in sys::text::one_line(text).chars() {
        let would_pair = "nrt".contains(c) && pieces.last().is_some_and(|piece| piece.ends_with('\\'));
        if would_pair || length == CHARACTERS_IN_A_CALL {
            pieces.push(String::new());
            length = 0;
        }
        pieces.last_mut().into_iter().for_each(|piece| piece.push(c));
        length += 1;
    }
    pieces
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(relay_testing::seeded(500))]

        #[test]
        fn no_piece_presses_a_key(text in "[\\\\nrt\n\t a中]{0,30}", repeats in prop::sample::select(vec![1, 200])) {
            let pieces = pieces(&text.repeat(repeats));
            prop_assert_eq!(pieces.concat(), text.repeat(repeats).replace(['\n', '\t'], " "));
            for piece in pieces {
                prop_assert!(!["\\n", "\\r", "\\t"].iter().any(|pair| piece.contains(pair)));
                prop_assert!(piece.chars().count() <= CHARACTERS_IN_A_CALL);
            }
        }
    }
}
