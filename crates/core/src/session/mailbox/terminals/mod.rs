//! Reaches an opencode that has no mailbox through its pane in tmux or cmux.
//!
//! Keys go to whatever has the focus: a shell would run them, and a permission dialog would take
//! Enter for a yes. So text is typed only into an empty prompt, and the screen is checked again before Enter.

mod cmux;
mod screen;
mod tmux;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use sys::lock::{Lock, Mode};
use sys::{Env, Error, ErrorKind, Result};

use self::screen::Showing;
use super::agent::{Agent, AgentRecord};
use super::report::AgentStatus;
use super::{Circle, Mailbox, envelope};
use crate::model::config::messages::TerminalUse;

/// For one call of a multiplexer.
const TIME_LIMIT: Duration = Duration::from_secs(5);
const TIME_TO_DRAW: Duration = Duration::from_secs(10);
/// A prompt that shows no work for this long after Enter has finished.
const TIME_TO_START: Duration = Duration::from_millis(1500);

/// A pane that shows opencode.
pub(super) struct Pane {
    /// `tmux:%4` or `ws:1/surf:4`.
    pub address: String,
    pub cwd: Option<PathBuf>,
    title: String,
    target: Target,
}

enum Target {
    Tmux(tmux::Target),
    Cmux(cmux::Target),
}

/// A pane, and the latest session of the plugin in it.
pub(super) type Occupied = (Pane, Option<(Agent, AgentRecord)>);

/// Names this process's pane, from its environment alone. Inside tmux, cmux's variables are the server's.
pub(super) fn own_pane(env: &Env) -> Option<String> {
    tmux::own_key(env).or_else(|| cmux::own_key(env))
}

pub(super) fn own_address(mailbox: &Mailbox) -> Option<String> {
    own_pane(&mailbox.context.env)
        .filter(|_| are_open_to(mailbox))
        .and_then(|key| cmux::address_of(&mailbox.context.env, &key))
}

pub(super) fn is_address(surface: &str) -> bool {
    ["tmux:", "%", "ws:"].iter().any(|start| surface.starts_with(start))
}

/// Terminals belong to whoever sits at the machine, so a chat does not see them.
fn are_open_to(mailbox: &Mailbox) -> bool {
    mailbox.settings().terminals != TerminalUse::Off && mailbox.sees(&Circle::terminal())
}

fn tmux_panes(mailbox: &Mailbox) -> Result<Vec<Pane>> {
    match tmux::own_key(&mailbox.context.env) {
        Some(_) => tmux::panes(&mailbox.context.env),
        // No server, or no tmux, is the usual case.
        None if mailbox.settings().terminals == TerminalUse::Always => {
            Ok(tmux::panes(&mailbox.context.env).unwrap_or_default())
        }
        None => Ok(Vec::new()),
    }
}

/// Every pane that shows opencode, and what could not be searched.
pub(super) fn survey(mailbox: &Mailbox) -> (Vec<Occupied>, Vec<String>) {
    let (mut panes, mut notes) = (Vec::new(), Vec::new());
    if are_open_to(mailbox) {
        for (name, found) in [("tmux", tmux_panes(mailbox)), ("cmux", cmux::panes(&mailbox.context.env, None))] {
            match found {
                Ok(found) => panes.extend(found),
                Err(error) => notes.push(format!("The panes of {name} were not searched: {error}")),
            }
        }
    }
    (with_occupants(mailbox, panes), notes)
}

pub(super) fn find(mailbox: &Mailbox, address: &str) -> Result<Option<Occupied>> {
    if !are_open_to(mailbox) {
        return Ok(None);
    }
    let mut panes = if address.starts_with("ws:") {
        cmux::panes(&mailbox.context.env, Some(address))?
    } else {
        tmux_panes(mailbox)?
    };
    panes.retain(|pane| pane.address == address || pane.address.strip_prefix("tmux:") == Some(address));
    Ok(with_occupants(mailbox, panes).pop())
}

/// Looks in every circle, so that a hidden agent's pane does not pass for one without the plugin.
fn with_occupants(mailbox: &Mailbox, panes: Vec<Pane>) -> Vec<Occupied> {
    if panes.is_empty() {
        return Vec::new();
    }
    let mut keys = Vec::new();
    for circle in mailbox.all_circles() {
        for (agent, record) in mailbox.recent(&circle) {
            let panes = record.hosts.iter().filter_map(|host| host.pane.clone());
            keys.extend(panes.map(|key| (key, Some((agent.clone(), record.clone())))));
        }
    }
    keys.extend(own_pane(&mailbox.context.env).map(|key| (key, None)));
    // cmux knows a pane by two kinds of id, and only it can turn one into the other.
    let mut asked = std::collections::BTreeMap::new();
    for (key, _) in keys.iter_mut().filter(|_| panes.iter().any(Pane::is_in_cmux)) {
        if let Some(address) = asked.entry(key.clone()).or_insert_with(|| cmux::address_of(&mailbox.context.env, key)) {
            key.clone_from(address);
        }
    }
    let occupy = |pane: Pane| match keys.iter().find(|(key, _)| key == pane.key()) {
        Some((_, None)) => None,
        found => Some((pane, found.and_then(|(_, occupant)| occupant.clone()))),
    };
    panes.into_iter().filter_map(occupy).collect()
}

impl Pane {
    pub fn is_in_cmux(&self) -> bool {
        matches!(self.target, Target::Cmux(_))
    }

    fn key(&self) -> &str {
        match &self.target {
            Target::Tmux(target) => &target.key,
            Target::Cmux(_) => &self.address,
        }
    }

    pub fn title(&self) -> &str {
        self.title.strip_prefix("OC | ").unwrap_or(&self.title)
    }

    pub fn status(&self) -> AgentStatus {
        if self.screen(0).is_ok_and(|screen| screen::is_at_work(&screen)) {
            AgentStatus::Busy
        } else {
            AgentStatus::Idle
        }
    }

    /// With up to `history` lines of scrollback. Fails if opencode has left the pane.
    fn screen(&self, history: usize) -> Result<String> {
        let screen = match &self.target {
            Target::Tmux(target) => target.screen()?,
            Target::Cmux(target) => Some(target.screen(history)?).filter(|screen| screen::ends_like_opencode(screen)),
        };
        screen.ok_or_else(|| Error::input(format!("{} no longer shows opencode", self.address)))
    }

    pub fn last_lines(&self, count: usize) -> Result<Vec<String>> {
        let screen = envelope::plain(&self.screen(count)?);
        let mut lines: Vec<_> = screen.trim_end().lines().map(|line| line.trim_end().to_owned()).collect();
        lines.dedup_by(|line, previous| line.is_empty() && previous.is_empty());
        Ok(lines.split_off(lines.len().saturating_sub(count)))
    }

    fn showing(&self) -> Result<Showing> {
        if matches!(&self.target, Target::Tmux(target) if target.is_in_copy_mode()?) {
            return Ok(Showing::CopyMode);
        }
        Ok(screen::showing(&self.screen(0)?))
    }

    /// Polls until the screen shows something else.
    fn after(&self, stale: Showing) -> Result<Showing> {
        let started = Instant::now();
        loop {
            let showing = self.showing()?;
            if showing != stale || started.elapsed() > TIME_TO_DRAW {
                return Ok(showing);
            }
            std::thread::sleep(Duration::from_millis(25));
        }
    }

    pub fn submit(&self, mailbox: &Mailbox, text: &str) -> Result<()> {
        mailbox.context.secure_state()?;
        // Two senders would otherwise both find the prompt empty.
        let _lock = Lock::wait(&mailbox.folder("typing"), Mode::Exclusive, 3 * TIME_TO_DRAW, "typing a message")?;
        let refuse = |outcome: &str, showing: Showing| {
            let cause = format!("{outcome}: {} {}", self.address, showing.obstacle());
            Err(Error::new(ErrorKind::Busy, cause).hint("Tell the user, or try again later"))
        };
        match self.showing()? {
            Showing::EmptyPrompt => {}
            other => return refuse("nothing was sent", other),
        }
        match &self.target {
            Target::Tmux(target) => target.paste(text)?,
            Target::Cmux(target) => target.type_text(text)?,
        }
        match self.after(Showing::EmptyPrompt)? {
            Showing::Draft => {}
            other => return refuse("the message was typed but not submitted", other),
        }
        match &self.target {
            Target::Tmux(target) => target.press_enter()?,
            Target::Cmux(target) => target.press_enter()?,
        }
        match self.after(Showing::Draft) {
            Ok(Showing::Draft) => refuse("the message was typed, but Enter did not submit it", Showing::Draft),
            _ => Ok(()),
        }
    }

    /// Whether its turn ended in time.
    pub fn await_rest(&self, wait: Duration, gives_up: impl Fn() -> bool) -> Result<bool> {
        let (started, mut last_at_work) = (Instant::now(), Instant::now());
        while started.elapsed() < wait && !gives_up() {
            let screen = self.screen(0)?;
            if screen::is_at_work(&screen) || screen::showing(&screen) == Showing::Dialog {
                last_at_work = Instant::now();
            } else if last_at_work.elapsed() > TIME_TO_START {
                return Ok(true);
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(false)
    }
}
