//! A host's side of the mailbox: it follows the turns of the host's root sessions, and brings them their mail.
//!
//! A message leaves the inbox when a model request follows its entry into the conversation. If a
//! kill or a failure comes first, it is in doubt, and the conversation itself decides (`settle`). So
//! it is neither lost nor given twice.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use sys::{Result, files, text};

use super::agent::{Agent, AgentRecord};
use super::attendance::{Activity, Attendance};
use super::conversation::Speaker;
use super::inbox::{self, InboxEntry, Message, Stage};
use super::phases::Phases;
use super::presence::{self, OnRing, Presence};
use super::{Mailbox, envelope, is_enabled, terminals};
use crate::model::caller::Caller;
use crate::model::config::messages::WakeMode;
use crate::model::runtime::Runtime;
use crate::model::tool_call::Args;

/// The most that one turn is given. The rest follows when it is over.
const ROOM_IN_A_TURN: usize = 2 * envelope::LARGEST_MESSAGE;
const PLAN_MODE: &str = "plan";
const LONGEST_TITLE: usize = 80;

/// A message that is entering a session.
pub struct Prompt {
    /// Without what the host or a plugin has added.
    pub text: String,
    /// The host's agent, such as `build`.
    pub mode: Option<String>,
}

#[derive(Default)]
pub struct Delivery {
    /// For the model.
    pub text: Option<String>,
    /// The host's agent that the turn has to run in.
    pub mode: Option<String>,
    /// For the user, who may be looking at another session.
    pub notice: Option<String>,
}

pub struct Courier {
    runtime: Runtime,
    id: String,
    on_mail: Option<OnRing>,
    /// Made with the first session, so that a host which has none touches no file.
    presence: Option<Presence>,
    /// With the title that each was last given.
    sessions: BTreeMap<String, String>,
    phases: Phases,
}

impl Courier {
    /// `on_mail` is called on another thread when `due` is worth asking. A host that exits after its turn gives none.
    pub fn new(runtime: &Runtime, on_mail: Option<Arc<dyn Fn() + Send + Sync>>) -> Self {
        Self {
            runtime: runtime.clone(),
            id: presence::new_courier_id(&runtime.memory),
            on_mail,
            presence: None,
            sessions: BTreeMap::new(),
            phases: Phases::default(),
        }
    }

    /// None for a subagent, and while messages are off.
    fn agent(&self, session_id: &str) -> Option<Agent> {
        self.sessions.contains_key(session_id).then(|| Mailbox::open(&self.runtime).ok()?.agent_of(session_id).ok())?
    }

    fn at_rest(&self) -> Activity {
        if self.on_mail.is_some() { Activity::Idle } else { Activity::Unwakeable }
    }

    fn activity(&self, record: &AgentRecord) -> Option<Activity> {
        record.hosts.iter().find(|host| host.courier == self.id).map(|host| host.activity)
    }

    fn set_activity(&self, record: &mut AgentRecord, activity: Activity) {
        record.hosts.retain(|host| host.courier != self.id);
        let pane = self.on_mail.as_ref().and_then(|_| terminals::own_pane(&self.runtime.env));
        record.hosts.push(Attendance { courier: self.id.clone(), activity, pane });
    }

    fn enrol<T: Default>(
        &mut self,
        caller: &Caller,
        change: impl FnOnce(&Self, &Agent, &mut AgentRecord) -> Result<T>,
    ) -> Result<T> {
        let context = self.runtime.context()?;
        if !is_enabled(&context) || caller.is_subagent() {
            return Ok(T::default());
        }
        let mailbox = Mailbox::of(context);
        if !self.presence.as_ref().is_some_and(|presence| presence.stands_in(&mailbox, &self.id)) {
            self.presence = None;
            self.presence = Some(Presence::begin(&mailbox, &self.id, self.on_mail.clone())?);
        }
        self.sessions.entry(caller.session_id.clone()).or_default();
        Ok(mailbox.enrol(caller, |agent, record| change(self, agent, record))?.1)
    }

    /// Makes a session reachable before its first turn.
    pub fn attend(&mut self, caller: &Caller) -> Result<()> {
        self.enrol(caller, |courier, _, record| {
            courier.set_activity(record, courier.activity(record).unwrap_or(courier.at_rest()));
            Ok(())
        })
    }

    /// A prompt has come, which may or may not lead to a turn.
    pub fn expect_turn(&mut self, session_id: &str) {
        self.phases.expect(session_id);
    }

    /// How long an expected turn may still take to begin. At zero it has lapsed, and is to be ended.
    pub fn time_left(&mut self, session_id: &str) -> Option<Duration> {
        self.phases.time_left(session_id)
    }

    /// The host shows the session as idle. Returns whether that is the end of a turn.
    pub fn idle(&mut self, session_id: &str) -> bool {
        self.phases.end_if_running(session_id)
    }

    /// Marks the session as busy. A prompt that is no message itself takes the waiting ones along.
    pub fn prompted(&mut self, caller: &Caller, prompt: &Prompt) -> Result<Delivery> {
        self.enrol(caller, |courier, agent, record| {
            let was_busy = courier.activity(record) == Some(Activity::Busy);
            courier.set_activity(record, Activity::Busy);
            let entries = agent.inbox().entries();
            let (own, others): (Vec<_>, Vec<_>) =
                entries.into_iter().partition(|entry| envelope::holds(&prompt.text, &entry.id));
            if !own.is_empty() {
                courier.enter(agent, &inbox::batch(own.into_iter(), usize::MAX, |_| true)?)?;
                return Ok(Delivery::default());
            }
            if envelope::is_message(&prompt.text) {
                // A message typed into the terminal has no count of messages in a row, so it counts as the second.
                record.chain = record.chain.saturating_add(2);
                agent.conversation().add(Speaker::Message, &prompt.text)?;
                let is_plan = agent.mailbox.settings().wake_mode == WakeMode::Plan && !was_busy;
                return Ok(Delivery { mode: is_plan.then(|| PLAN_MODE.into()), ..Delivery::default() });
            }
            if !prompt.text.trim().is_empty() {
                (record.chain, record.mode) = (0, prompt.mode.clone());
                agent.conversation().add(Speaker::User, &prompt.text)?;
            }
            // In a running turn, the next request does not prove that this prompt was stored.
            let batch = if was_busy { Vec::new() } else { next_batch(agent, others)? };
            courier.enter(agent, &batch)?;
            Ok(delivery(&batch, record))
        })
    }

    fn enter(&self, agent: &Agent, batch: &[(InboxEntry, Message)]) -> Result<()> {
        for (entry, message) in batch {
            entry.hand_to(&self.id, Stage::Entered)?;
            // A full disk must not keep the message from the model.
            _ = agent.conversation().add(Speaker::Message, &message.text);
        }
        Ok(())
    }

    /// The host shows that a turn is running. It may be one that no prompt announced, such as a compaction.
    pub fn running(&mut self, session_id: &str) -> Result<()> {
        let was_idle = self.phases.is_idle(session_id);
        self.phases.confirm(session_id);
        if !was_idle {
            return Ok(());
        }
        self.change(session_id, |_, record| {
            self.set_activity(record, Activity::Busy);
            Ok(())
        })
    }

    /// A model request is going out, so what has entered the conversation is stored.
    pub fn requested(&mut self, session_id: &str) -> Result<()> {
        // A request for a title can come after the turn's end, so it starts none.
        if !self.phases.is_idle(session_id) {
            self.phases.confirm(session_id);
        }
        let Some(agent) = self.agent(session_id) else { return Ok(()) };
        let is_entered = |entry: &InboxEntry| entry.stage_with(&self.id) == Some(Stage::Entered);
        if !agent.inbox().entries().iter().any(is_entered) {
            return Ok(());
        }
        let _lock = agent.lock()?;
        agent.inbox().list()?.into_iter().filter(is_entered).try_for_each(|entry| entry.remove())
    }

    /// Call `settle` first, if anything is in doubt.
    pub fn turn_ended(&self, session_id: &str) -> Result<()> {
        let Some(agent) = self.agent(session_id) else { return Ok(()) };
        let record = agent.update(|record| {
            if self.activity(record) != Some(Activity::Unwakeable) {
                self.set_activity(record, self.at_rest());
            }
            Ok(record.clone())
        })?;
        if !agent.inbox().entries().is_empty() {
            agent.ring(&record);
        }
        Ok(())
    }

    /// Whether a dead host was handing messages over; or this one, in a turn that is over.
    pub fn has_doubts(&self, session_id: &str) -> bool {
        let agent = Mailbox::open(&self.runtime).and_then(|mailbox| mailbox.agent_of(session_id));
        agent.is_ok_and(|agent| self.doubts(&agent, self.phases.is_idle(session_id)).next().is_some())
    }

    fn doubts(&self, agent: &Agent, is_turn_over: bool) -> impl Iterator<Item = InboxEntry> {
        let is_own = move |entry: &InboxEntry| is_turn_over && entry.stage_with(&self.id).is_some();
        agent.inbox().entries().into_iter().filter(move |entry| is_own(entry) || is_orphan(agent, entry))
    }

    /// Of the messages in doubt, drops those that the conversation holds, and queues the others again.
    /// Each text comes with the tool whose result it is. Another tool may merely have printed a message.
    pub fn settle(&self, session_id: &str, conversation: &[(Option<String>, String)]) -> Result<()> {
        let is_ours = |tool: &Option<String>| tool.as_deref().is_none_or(|tool| tool == super::TOOL);
        let agent = Mailbox::open(&self.runtime)?.agent_of(session_id)?;
        agent.update(|record| {
            for entry in self.doubts(&agent, self.phases.is_idle(session_id)) {
                if conversation.iter().rev().any(|(tool, text)| is_ours(tool) && envelope::holds(text, &entry.id)) {
                    entry.remove()?;
                    continue;
                }
                entry.put_back()?;
                // The host did not take it, and would refuse it again and again.
                if entry.stage_with(&self.id).is_some_and(|stage| stage != Stage::Entered) {
                    tracing::warn!(session = session_id, "not woken; its messages wait for its next turn");
                    self.set_activity(record, Activity::Unwakeable);
                }
            }
            Ok(())
        })
    }

    /// The sessions that have mail.
    pub fn due(&self) -> Vec<String> {
        let Ok(mailbox) = Mailbox::open(&self.runtime) else { return Vec::new() };
        let has_mail = |id: &&String| mailbox.agent_of(id).is_ok_and(|agent| !agent.inbox().entries().is_empty());
        self.sessions.keys().filter(has_mail).cloned().collect()
    }

    /// What to wake an idle session with. It counts as busy from then on.
    pub fn offer(&mut self, session_id: &str) -> Result<Delivery> {
        if !self.phases.is_idle(session_id) {
            return Ok(Delivery::default());
        }
        let offer = self.change(session_id, |agent, record| {
            let is_idle = self.activity(record) == Some(Activity::Idle) && record.can_be_woken();
            let batch = if is_idle { next_batch(agent, agent.inbox().entries())? } else { Vec::new() };
            let Some(chain) = batch.iter().map(|(_, message)| message.chain).max() else {
                return Ok(Delivery::default());
            };
            batch.iter().try_for_each(|(entry, _)| entry.hand_to(&self.id, Stage::Offered))?;
            self.set_activity(record, Activity::Busy);
            record.chain = chain;
            let mode = match agent.mailbox.settings().wake_mode {
                WakeMode::Plan => Some(PLAN_MODE.into()),
                WakeMode::Keep => record.mode.clone(),
            };
            Ok(Delivery { mode, ..delivery(&batch, record) })
        })?;
        if offer.text.is_some() {
            self.phases.expect(session_id);
        }
        Ok(offer)
    }

    /// The host has not taken the offer, so its turn lapses.
    pub fn declined(&mut self, session_id: &str) {
        self.phases.stop_expecting(session_id);
    }

    /// The host has taken the offer, which the sender may now be told.
    pub fn accepted(&self, session_id: &str) -> Result<()> {
        self.change(session_id, |agent, _| {
            let is_offered = |entry: &&InboxEntry| entry.stage_with(&self.id) == Some(Stage::Offered);
            let entries = agent.inbox().list()?;
            entries.iter().filter(is_offered).try_for_each(|entry| entry.hand_to(&self.id, Stage::Accepted))
        })
    }

    /// Keeps what was said, for `read`.
    pub fn said(&self, session_id: &str, speaker: Speaker, text: &str) -> Result<()> {
        self.agent(session_id).map_or(Ok(()), |agent| agent.conversation().add(speaker, text))
    }

    /// Keeps one line about a tool call. `args` are absent if it failed.
    pub fn called(&self, session_id: &str, tool: &str, args: Option<&Args>) -> Result<()> {
        const SUBJECTS: [&str; 6] = ["command", "pattern", "filePath", "path", "url", "description"];
        let subject =
            args.map_or("failed", |args| SUBJECTS.iter().find_map(|key| args.get(*key)?.as_str()).unwrap_or_default());
        self.said(session_id, Speaker::Tool, format!("{tool} {subject}").trim_end())
    }

    pub fn titled(&mut self, session_id: &str, title: &str) -> Result<()> {
        if self.sessions.get(session_id).is_some_and(|known| known != title) {
            self.change(session_id, |_, record| {
                record.title = envelope::defused(&text::one_line(&text::shortened(title, LONGEST_TITLE)));
                Ok(())
            })?;
            self.sessions.insert(session_id.into(), title.into());
        }
        Ok(())
    }

    /// The user has deleted the session, so its mail and its conversation go too.
    pub fn forget(&mut self, session_id: &str) -> Result<()> {
        self.sessions.remove(session_id);
        self.phases.forget(session_id);
        let agent = Mailbox::of(self.runtime.context()?).agent_of(session_id)?;
        let _lock = agent.folder.exists().then(|| agent.lock()).transpose()?;
        files::remove(&agent.folder)
    }

    /// Its sessions count as stopped from here on. Another host that has one of them open takes over.
    pub fn close(&mut self) {
        self.presence = None;
        for agent in self.due().iter().filter_map(|session_id| self.agent(session_id)) {
            agent.record().inspect(|record| agent.ring(record));
        }
        self.sessions.clear();
    }

    fn change<T: Default>(
        &self,
        session_id: &str,
        change: impl FnOnce(&Agent, &mut AgentRecord) -> Result<T>,
    ) -> Result<T> {
        self.agent(session_id).map_or_else(|| Ok(T::default()), |agent| agent.update(|record| change(&agent, record)))
    }
}

fn is_orphan(agent: &Agent, entry: &InboxEntry) -> bool {
    entry.holder.as_ref().is_some_and(|(courier, _)| !presence::is_alive(&agent.mailbox, courier))
}

/// Later messages wait until it is known whether an earlier one arrived.
fn next_batch(agent: &Agent, entries: Vec<InboxEntry>) -> Result<Vec<(InboxEntry, Message)>> {
    let in_order = entries.into_iter().take_while(|entry| !is_orphan(agent, entry));
    inbox::batch(in_order.filter(|entry| entry.holder.is_none()), ROOM_IN_A_TURN, |_| true)
}

fn delivery(batch: &[(InboxEntry, Message)], recipient: &AgentRecord) -> Delivery {
    if batch.is_empty() {
        return Delivery::default();
    }
    let senders: BTreeSet<_> = batch.iter().map(|(_, message)| &message.from).collect();
    let session = if recipient.title.is_empty() { String::new() } else { format!(" for \"{}\"", recipient.title) };
    let notice =
        format!("{} from {}{session}", text::count(batch.len(), "message"), text::some_of(&Vec::from_iter(senders), 3));
    Delivery { text: Some(inbox::joined(batch)), mode: None, notice: Some(notice) }
}
