//! The messages that wait for one agent, a file for each.
//!
//! A file's name holds its place in the queue, its id and how far it has got, so every step is one
//! rename. Whoever changes an inbox holds its agent's lock.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use sys::{At, Error, ErrorKind, Result, files, os, paths};

const VERSION: u32 = 1;
const LONGEST_QUEUE: usize = 200;

#[derive(Serialize, Deserialize)]
pub(super) struct Message {
    version: u32,
    /// The sender's handle. None for the command line.
    pub sender: Option<String>,
    /// The sender's name, as the recipient can answer to it.
    pub from: String,
    /// Its place in a run of messages with no human turn among them.
    pub chain: u32,
    /// As the model gets it, under its header.
    pub text: String,
}

impl Message {
    pub fn new(sender: Option<String>, from: String, chain: u32, text: String) -> Self {
        Self { version: VERSION, sender, from, chain, text }
    }
}

/// How far a courier has got with a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Offered,
    /// The host has agreed to start a turn with it.
    Accepted,
    /// It is in a prompt or a tool's result, which the next model request proves to be stored.
    Entered,
}

const STAGES: [(Stage, &str); 3] =
    [(Stage::Offered, "offered"), (Stage::Accepted, "accepted"), (Stage::Entered, "entered")];

pub(super) struct InboxEntry {
    path: PathBuf,
    number: u64,
    pub id: String,
    /// The courier that has it. None while it waits.
    pub holder: Option<(String, Stage)>,
}

impl InboxEntry {
    fn parse(path: PathBuf) -> Option<Self> {
        let name = paths::name_of(&path);
        let (number, id, holder) = match name.split('.').collect::<Vec<_>>()[..] {
            [number, id] => (number, id, None),
            [number, id, courier, stage] => {
                (number, id, Some((courier.into(), STAGES.iter().find(|(_, name)| *name == stage)?.0)))
            }
            _ => return None,
        };
        Some(Self { number: number.parse().ok()?, id: id.into(), holder, path })
    }

    pub fn stage_with(&self, courier: &str) -> Option<Stage> {
        self.holder.as_ref().filter(|(holder, _)| holder == courier).map(|(_, stage)| *stage)
    }

    /// A file that a power cut spoilt is set aside, so that it does not hold up the rest.
    pub fn read(&self) -> Result<Option<Message>> {
        match files::read_record(&self.path, VERSION) {
            Err(error) if error.kind == ErrorKind::State => {
                tracing::error!(%error, "message set aside");
                files::rename(&self.path, &self.path.with_file_name(format!("damaged-{}", self.id))).map(|()| None)
            }
            other => other,
        }
    }

    pub fn hand_to(&self, courier: &str, stage: Stage) -> Result<()> {
        let stage = STAGES.iter().find(|(each, _)| *each == stage).map_or("", |(_, name)| name);
        self.rename(&format!(".{courier}.{stage}"))
    }

    pub fn put_back(&self) -> Result<()> {
        self.rename("")
    }

    fn rename(&self, ending: &str) -> Result<()> {
        files::rename(&self.path, &self.path.with_file_name(format!("{}.{}{ending}", self.number, self.id)))
    }

    pub fn remove(&self) -> Result<()> {
        files::remove(&self.path)
    }
}

pub(super) struct Inbox {
    pub folder: PathBuf,
}

/// A message whose bytes are on the disk, but which is in no queue yet. It is deleted when dropped.
pub(super) struct Draft(tempfile::TempPath);

impl Inbox {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Oldest first.
    pub fn list(&self) -> Result<Vec<InboxEntry>> {
        let mut entries: Vec<_> =
            files::list(&self.folder)?.iter().filter_map(|file| InboxEntry::parse(file.path())).collect();
        entries.sort_unstable_by_key(|entry| entry.number);
        Ok(entries)
    }

    /// For looking for mail, which stays where it is if that fails.
    pub fn entries(&self) -> Vec<InboxEntry> {
        self.list().inspect_err(|error| tracing::error!(%error, "inbox not listed")).unwrap_or_default()
    }

    pub fn waiting(&self) -> impl Iterator<Item = InboxEntry> + use<> {
        self.entries().into_iter().filter(|entry| entry.holder.is_none())
    }

    /// Slow, so it is done before the lock is taken.
    pub fn draft(&self, message: &Message) -> Result<Draft> {
        let write = || {
            let create = || tempfile::Builder::new().prefix("tmp_").tempfile_in(&self.folder);
            let mut draft = files::in_parent(&self.folder.join("tmp_"), create)?;
            draft.write_all(&serde_json::to_vec_pretty(message)?)?;
            os::sync(draft.as_file()).map(|()| Draft(draft.into_temp_path()))
        };
        write().at(&self.folder)
    }

    /// The message then survives a kill, and after `sync` a power cut too.
    pub fn add(&self, id: &str, draft: Draft) -> Result<()> {
        let entries = self.list()?;
        if entries.len() >= LONGEST_QUEUE {
            let cause =
                format!("nothing was sent: {LONGEST_QUEUE} messages are waiting for that agent, which is the limit");
            return Err(Error::new(ErrorKind::Busy, cause).hint("Try again after its next turn"));
        }
        let path = self.folder.join(format!("{}.{id}", entries.last().map_or(1, |last| last.number + 1)));
        draft.0.persist(&path).map_err(|failure| failure.error).at(&path)
    }

    /// Slow, so it is left until the lock is released and the bell has rung. The folder itself may be new.
    pub fn sync(&self) -> Result<()> {
        files::sync(&self.folder).and_then(|()| files::sync(files::parent(&self.folder)))
    }
}

/// The oldest of `entries` that fit into `room` bytes together.
pub(super) fn batch(
    entries: impl Iterator<Item = InboxEntry>,
    mut room: usize,
    wanted: impl Fn(&Message) -> bool,
) -> Result<Vec<(InboxEntry, Message)>> {
    let mut batch = Vec::new();
    for entry in entries {
        let Some(message) = entry.read()?.filter(&wanted) else { continue };
        let Some(left) = room.checked_sub(message.text.len()) else { break };
        room = left;
        batch.push((entry, message));
    }
    Ok(batch)
}

pub(super) fn joined(batch: &[(InboxEntry, Message)]) -> String {
    batch.iter().map(|(_, message)| message.text.as_str()).collect::<Vec<_>>().join("\n\n")
}
