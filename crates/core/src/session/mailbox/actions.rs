//! `agent_comm`: checks a request, finds its recipient, and identifies, lists or reads.

use std::path::Path;
use std::time::Duration;

use sys::{Error, ErrorKind, Result, text};

use super::agent::{Agent, AgentRecord, Place};
use super::directory::parse_name;
use super::report::{AgentList, AgentStatus, Identity, Listed, MailReport};
use super::send::{self, Sender};
use super::terminals::{self, Pane};
use super::{MOST_RESULT_BYTES, MOST_RESULT_LINES, Mailbox, clipboard, envelope};
use crate::model::caller::Caller;
use crate::model::runtime::Runtime;

const DEFAULT_LINES: usize = 50;
const LONGEST_WAIT_SECONDS: f64 = 600.0;
/// Over all circles, with `reach = "everyone"`.
const MOST_STOPPED_LISTED: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MailAction {
    Identify,
    List,
    Send,
    Read,
}

impl std::str::FromStr for MailAction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "identify" => Ok(Self::Identify),
            "list" => Ok(Self::List),
            "send" => Ok(Self::Send),
            "read" => Ok(Self::Read),
            _ => Err(Error::input("agent_comm needs `action` to be identify, list, send or read")),
        }
    }
}

/// What an action does not use is ignored, since some models fill in every argument.
#[derive(Clone, Debug)]
pub struct Request {
    pub action: MailAction,
    pub surface: Option<String>,
    pub message: Option<String>,
    pub lines: Option<f64>,
    pub name: Option<String>,
    /// Seconds to wait for an answer.
    pub wait: Option<f64>,
}

impl Request {
    pub fn new(action: MailAction) -> Self {
        Self { action, surface: None, message: None, lines: None, name: None, wait: None }
    }

    fn lines(&self) -> Result<usize> {
        match self.lines {
            None | Some(0.0) => Ok(DEFAULT_LINES),
            Some(lines) if (1.0..=MOST_RESULT_LINES as f64).contains(&lines) => Ok(lines as usize),
            _ => Err(Error::input(format!("`lines` has to be from 1 to {MOST_RESULT_LINES}"))),
        }
    }

    fn wait(&self) -> Result<Duration> {
        let seconds = Some(self.wait.unwrap_or(0.0)).filter(|seconds| (0.0..=LONGEST_WAIT_SECONDS).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| {
            Error::input(format!("nothing was sent: `wait` has to be from 0 to {LONGEST_WAIT_SECONDS} seconds"))
        })
    }
}

pub(super) enum Recipient {
    Agent(Agent, Box<AgentRecord>),
    Terminal(Pane),
}

/// Someone's view of the others.
struct Viewer<'a> {
    mailbox: &'a Mailbox,
    own: Option<&'a Agent>,
}

pub fn agent_comm(caller: &Caller, request: &Request) -> Result<MailReport> {
    let mailbox = Mailbox::open(&caller.runtime)?;
    let name = request.name.as_deref().filter(|name| request.action == MailAction::Identify && !name.trim().is_empty());
    if caller.is_subagent() && (request.action == MailAction::Send || name.is_some()) {
        return Err(Error::input("a subagent cannot send messages or choose a name")
            .hint("Put it in your result, and leave that to the main session"));
    }
    let (agent, record) = mailbox.enrol(caller, |_, record| Ok(record.clone()))?;
    match request.action {
        MailAction::Identify => identify(&agent, name).map(MailReport::Identity),
        _ => Viewer { mailbox: &mailbox, own: Some(&agent) }.run(request, || Sender::Agent(&agent, &record)),
    }
}

/// For a person or a script in `cwd`.
pub fn agent_comm_from_terminal(runtime: &Runtime, cwd: &Path, request: &Request) -> Result<MailReport> {
    // opencode sets the first for all that it starts. The sandbox hides the mail, but is not on every machine.
    let is_in_opencode = ["OPENCODE_PID", "OPENCODE_SESSION_ID"].iter().any(|name| runtime.env.get(name).is_some());
    if is_in_opencode || is_state_hidden(runtime) {
        return Err(Error::new(
            ErrorKind::Input,
            "this command is for a person's own terminal: from inside opencode, or without access to the \
             state folder, it does nothing",
        )
        .hint("An agent uses its agent_comm tool instead"));
    }
    Viewer { mailbox: &Mailbox::open(runtime)?, own: None }.run(request, || Sender::CommandLine(cwd))
}

/// A sandbox refuses the state folder, or shows an empty one that cannot be written.
fn is_state_hidden(runtime: &Runtime) -> bool {
    let Ok(context) = runtime.context_or_defaults() else { return false };
    let writable = tempfile::tempfile_in(&context.config.paths.state_dir);
    writable.is_err_and(|error| {
        matches!(error.kind(), std::io::ErrorKind::PermissionDenied | std::io::ErrorKind::ReadOnlyFilesystem)
    })
}

fn identify(agent: &Agent, name: Option<&str>) -> Result<Identity> {
    let mailbox = &agent.mailbox;
    let note = name.map(|name| mailbox.give_name(agent, name)).transpose()?.flatten();
    let identifier = mailbox.identifier(agent, &agent.record().unwrap_or_default());
    // A chat does not use the clipboard: it belongs to whoever sits at this machine.
    let is_copied = mailbox.circle.is_terminal() && clipboard::copy(&mailbox.context.env, &identifier);
    Ok(Identity { identifier, terminal: terminals::own_address(mailbox), is_copied, note })
}

impl Viewer<'_> {
    fn run<'a>(&self, request: &Request, sender: impl FnOnce() -> Sender<'a>) -> Result<MailReport> {
        let recipient = || self.resolve(request.surface.as_deref().unwrap_or_default());
        match request.action {
            MailAction::Identify => Err(Error::input("only an agent has an identifier")),
            MailAction::List => Ok(MailReport::Listing(self.list())),
            MailAction::Read => self.read(recipient()?, request.lines()?),
            MailAction::Send => {
                let recipient = recipient()?;
                let body = envelope::body(request.message.as_deref().unwrap_or_default())?;
                send::send(self.mailbox, &sender(), &recipient, &body, request.wait()?).map(MailReport::Sent)
            }
        }
    }

    fn is_own(&self, agent: &Agent) -> bool {
        self.own.is_some_and(|own| own.handle == agent.handle)
    }

    fn resolve(&self, surface: &str) -> Result<Recipient> {
        let surface = surface.trim();
        let found = if terminals::is_address(surface) {
            match terminals::find(self.mailbox, surface)? {
                Some((_, Some(occupant))) => Some(occupant).filter(|(_, record)| self.mailbox.sees(&record.circle)),
                Some((pane, None)) => return Ok(Recipient::Terminal(pane)),
                None => None,
            }
        } else {
            parse_name(surface).and_then(|name| self.mailbox.find(&name))
        };
        let shown = text::one_line(&text::shortened(surface, 60));
        let cause = match found {
            Some((agent, _)) if self.is_own(&agent) => format!("{shown} is this agent itself"),
            Some((agent, record)) => return Ok(Recipient::Agent(agent, record.into())),
            None if surface.is_empty() => "no recipient was given".into(),
            None if terminals::is_address(surface) => format!("no other opencode is showing in {shown}"),
            None => format!("there is no agent {shown:?}"),
        };
        let valid: Vec<_> = self.list().agents.into_iter().map(|agent| agent.identifier).collect();
        Err(Error::input(match valid.is_empty() {
            true => format!("{cause}, and there are no other agents. A session becomes one with its first turn"),
            false => format!("{cause}. Use one of: {}", text::some_of(&valid, 30)),
        }))
    }

    /// Running agents first, then terminals, then the latest of the stopped ones.
    fn list(&self) -> AgentList {
        let (panes, notes) = terminals::survey(self.mailbox);
        let circles = self.mailbox.visible_circles();
        let others =
            circles.iter().flat_map(|circle| self.mailbox.recent(circle)).filter(|(agent, _)| !self.is_own(agent));
        let (running, mut stopped): (Vec<_>, Vec<_>) = others.partition(|(_, record)| !record.hosts.is_empty());
        stopped.sort_by_cached_key(|(agent, _)| self.mailbox.context.clock.age(&agent.record_file()));
        let describe = |(agent, record): &(Agent, AgentRecord)| {
            let is_there = |occupant: &(Agent, AgentRecord)| occupant.0.handle == agent.handle;
            let pane = panes.iter().find(|(_, occupant)| occupant.as_ref().is_some_and(is_there));
            let terminal = pane.map(|(pane, _)| pane.address.clone());
            let identifier = self.mailbox.identifier(agent, record);
            Listed { terminal, ..row(identifier, Some(agent.place(record)), &record.title, record.status()) }
        };
        let bare = panes.iter().filter(|(_, occupant)| occupant.is_none()).map(|(pane, _)| Listed {
            terminal: Some(pane.address.clone()),
            has_mailbox: false,
            ..row(pane.address.clone(), pane.cwd.as_deref().map(Place::of_folder), pane.title(), pane.status())
        });
        let stopped = stopped.iter().take(MOST_STOPPED_LISTED).map(describe);
        AgentList { agents: running.iter().map(describe).chain(bare).chain(stopped).collect(), notes }
    }

    fn read(&self, recipient: Recipient, count: usize) -> Result<MailReport> {
        let (identifier, lines) = match recipient {
            Recipient::Agent(agent, record) => {
                (self.mailbox.identifier(&agent, &record), agent.conversation().last_lines(count)?)
            }
            Recipient::Terminal(pane) => (pane.address.clone(), pane.last_lines(count)?),
        };
        let lines = envelope::defused(within_bounds(&lines.join("\n"))).lines().map(Into::into).collect();
        Ok(MailReport::Read { identifier, lines })
    }
}

fn row(identifier: String, place: Option<Place>, title: &str, status: AgentStatus) -> Listed {
    let (project, branch) = place.map(|place| (place.project, place.branch)).unwrap_or_default();
    let clean = |field: &str| envelope::defused(&text::one_line(field));
    let [project, branch] = [project, branch].map(|field| field.as_deref().map(clean));
    Listed { identifier, terminal: None, project, branch, title: clean(title), status, has_mailbox: true }
}

/// The end of a text that is too long for a tool's result.
pub(super) fn within_bounds(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(MOST_RESULT_BYTES))..]
}
