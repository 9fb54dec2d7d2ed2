//! One agent: a root session's folder in the mailbox, and the record in it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use git::refs;
use sys::lock::{Lock, Mode};
use sys::{Error, Result, files, paths};

use super::attendance::{self, Activity, Attendance};
use super::conversation::Conversation;
use super::inbox::Inbox;
use super::report::AgentStatus;
use super::{Circle, Mailbox, presence};
use crate::model::caller::{Caller, plain_id};
use crate::model::worktree::Worktree;
use crate::session::binding;

const VERSION: u32 = 1;
/// Without the letters that pass for digits.
const HANDLE_SYMBOLS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
const HANDLE_LENGTH: usize = 8;
/// The lock is held for microseconds, and hooks wait for it on the host's own thread.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AgentRecord {
    version: u32,
    session: String,
    pub circle: Circle,
    pub name: Option<String>,
    pub directory: PathBuf,
    pub title: String,
    /// The host's agent, such as `build`, in which the user last spoke.
    pub mode: Option<String>,
    /// How many messages between agents, with no human turn among them, led to the present turn.
    pub chain: u32,
    /// The live hosts that have the session open. They are stored apart.
    #[serde(skip)]
    pub hosts: Vec<Attendance>,
}

pub(super) struct Place {
    pub cwd: PathBuf,
    pub project: Option<String>,
    pub branch: Option<String>,
}

impl Place {
    pub fn of_folder(cwd: &Path) -> Self {
        let root = cwd.ancestors().find(|folder| files::exists(&folder.join(".git")));
        let branch = root.and_then(|root| refs::head_branch(&git::open(root).ok()?));
        Self {
            cwd: cwd.into(),
            project: root.map(paths::name_of),
            branch: branch.map(|name| refs::short_name(&name).into()),
        }
    }
}

#[derive(Clone)]
pub(super) struct Agent {
    pub mailbox: Mailbox,
    /// Follows from the session's id, and is the agent's name until it chooses one.
    pub handle: String,
    pub folder: PathBuf,
}

impl Mailbox {
    pub(super) fn agent(&self, handle: &str) -> Agent {
        Agent { mailbox: self.clone(), handle: handle.into(), folder: self.folder("agents").join(handle) }
    }

    pub(super) fn agent_of(&self, session_id: &str) -> Result<Agent> {
        let hash = xxhash_rust::xxh3::xxh3_64(plain_id(session_id)?.as_bytes());
        let symbol = |place| char::from(HANDLE_SYMBOLS[(hash >> (5 * place)) as usize % HANDLE_SYMBOLS.len()]);
        Ok(self.agent(&(0..HANDLE_LENGTH).map(symbol).collect::<String>()))
    }

    /// Makes the caller's root session known, in this process's circle. `change` runs under its lock.
    pub(super) fn enrol<T>(
        &self,
        caller: &Caller,
        change: impl FnOnce(&Agent, &mut AgentRecord) -> Result<T>,
    ) -> Result<(Agent, T)> {
        let session = plain_id(caller.root_session_id.as_ref().unwrap_or(&caller.session_id))?;
        let (agent, context) = (self.agent_of(&session)?, &self.context);
        context.secure_state()?;
        let value = agent.update(|record| {
            if !record.session.is_empty() && record.session != session {
                return Err(Error::input("by rare chance another session has this one's identifier")
                    .hint("Start a new session"));
            }
            if let Some(directory) = &caller.directory {
                record.directory = paths::absolute(directory, &context.home, &context.home);
            } else if record.session.is_empty() {
                record.directory = context.config.general.home.clone();
            }
            (record.session, record.circle) = (session, self.circle.clone());
            change(&agent, record)
        })?;
        // Its age tells how long the agent has been stopped.
        files::touch(&agent.record_file());
        self.put_first(&agent)?;
        Ok((agent, value))
    }
}

impl Agent {
    pub fn record_file(&self) -> PathBuf {
        self.folder.join("agent.json")
    }

    /// A damaged record counts as none: the next turn writes it again, and the mail beside it is intact.
    pub fn stored(&self) -> Result<Option<AgentRecord>> {
        files::unless_damaged(files::read_record(&self.record_file(), VERSION))
    }

    pub fn record(&self) -> Option<AgentRecord> {
        let mut record = self.stored().inspect_err(|error| tracing::warn!(%error, "agent not read")).ok()??;
        record.hosts = attendance::read_all(&self.folder.join("hosts"));
        record.hosts.retain(|host| presence::is_alive(&self.mailbox, &host.courier));
        Some(record)
    }

    /// Covers the record and the inbox.
    pub fn lock(&self) -> Result<Lock> {
        Lock::wait(&self.folder.join("lock"), Mode::Exclusive, PATIENCE, "that agent's messages")
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut AgentRecord) -> Result<T>) -> Result<T> {
        let _lock = self.lock()?;
        let before = self.stored()?.unwrap_or_default();
        let hosts = attendance::read_all(&self.folder.join("hosts"));
        let mut record = AgentRecord { version: VERSION, hosts: hosts.clone(), ..before.clone() };
        record.hosts.retain(|host| !presence::sweep_if_dead(&self.mailbox, &host.courier));
        let value = change(&mut record)?;
        attendance::write_changes(&self.folder.join("hosts"), &hosts, &std::mem::take(&mut record.hosts))?;
        if record != before {
            // Mail finds its recipient by these. The rest changes with every turn, and is not worth a wait for the disk.
            let is_address_new = (&record.session, &record.circle) != (&before.session, &before.circle);
            let write = if is_address_new { files::write_record } else { files::write_json };
            write(&self.record_file(), &record)?;
        }
        Ok(value)
    }

    pub fn inbox(&self) -> Inbox {
        Inbox::at(self.folder.join("inbox"))
    }

    pub fn conversation(&self) -> Conversation {
        Conversation::at(self.folder.join("conversation"))
    }

    /// Tells every idle host of the session to look for mail.
    pub fn ring(&self, record: &AgentRecord) {
        for host in record.hosts.iter().filter(|host| host.activity == Activity::Idle) {
            presence::ring(&self.mailbox, &host.courier);
        }
    }

    pub fn place(&self, record: &AgentRecord) -> Place {
        let Ok(Some(bound)) = binding::read(&self.mailbox.context, &record.session) else {
            return Place::of_folder(&record.directory);
        };
        let branch = Worktree::at(&self.mailbox.context, &bound.workdir)
            .map_or(bound.worktree_branch, |worktree| worktree.current_branch());
        Place { cwd: bound.workdir, project: Some(bound.project_id), branch: Some(branch) }
    }
}

impl AgentRecord {
    pub fn has(&self, activity: Activity) -> bool {
        self.hosts.iter().any(|host| host.activity == activity)
    }

    pub fn status(&self) -> AgentStatus {
        match self.hosts.is_empty() {
            true => AgentStatus::Stopped,
            false if self.has(Activity::Busy) => AgentStatus::Busy,
            false => AgentStatus::Idle,
        }
    }

    /// Whether a message would start a turn now.
    pub fn can_be_woken(&self) -> bool {
        self.has(Activity::Idle) && !self.has(Activity::Busy)
    }
}
