//! Sends one message, says what became of it, and waits for the answer if asked to.

use std::path::Path;
use std::time::{Duration, Instant};

use sys::lock::pause;
use sys::{Error, ErrorKind, Result};

use super::actions::{Recipient, within_bounds};
use super::agent::{Agent, AgentRecord, Place};
use super::attendance::Activity;
use super::conversation::Speaker;
use super::envelope::{self, Reply};
use super::inbox::{self, Message, Stage};
use super::report::{AgentStatus, Answer, Sent};
use super::terminals::Pane;
use super::{Mailbox, presence, random_id};

/// How long a sender watches an idle recipient being woken, in order to report it.
const TIME_TO_WAKE: Duration = Duration::from_secs(2);
const LINES_OF_A_SCREEN: usize = 50;

pub(super) enum Sender<'a> {
    Agent(&'a Agent, &'a AgentRecord),
    CommandLine(&'a Path),
}

impl Sender<'_> {
    fn place(&self) -> Place {
        match self {
            Self::Agent(agent, record) => agent.place(record),
            Self::CommandLine(cwd) => Place::of_folder(cwd),
        }
    }

    fn name_in(&self, mailbox: &Mailbox) -> String {
        match self {
            Self::Agent(agent, record) => mailbox.identifier(agent, record),
            Self::CommandLine(_) => envelope::COMMAND_LINE.into(),
        }
    }

    fn agent(&self) -> Option<&Agent> {
        if let Self::Agent(agent, _) = self { Some(agent) } else { None }
    }

    /// This message's place in its run.
    fn chain(&self) -> u32 {
        if let Self::Agent(_, record) = self { record.chain.saturating_add(1) } else { 1 }
    }

    /// The courier of the turn in which the tool was called. None if the API is used without one.
    fn courier(&self) -> Option<&str> {
        let Self::Agent(agent, record) = self else { return None };
        let own = record
            .hosts
            .iter()
            .filter(|host| presence::is_in_this_process(&agent.mailbox.context.memory, &host.courier));
        own.into_iter().find(|host| host.activity == Activity::Busy).map(|host| host.courier.as_str())
    }

    /// The user has stopped the turn, so an answer would go to nobody.
    fn was_interrupted(&self, now: &AgentRecord) -> bool {
        let is_busy = |courier| now.hosts.iter().any(|host| host.courier == courier && host.activity == Activity::Busy);
        self.courier().is_some_and(|courier| !is_busy(courier))
    }

    fn has_stopped_waiting(&self) -> bool {
        self.agent().is_some_and(|agent| self.was_interrupted(&agent.record().unwrap_or_default()))
    }

    /// An answer that was only read counts towards the limit like one that was sent.
    fn count_answer(&self) -> Result<()> {
        let count = |record: &mut AgentRecord| {
            record.chain = self.chain().saturating_add(1);
            Ok(())
        };
        self.agent().map_or(Ok(()), |agent| agent.update(count))
    }
}

pub(super) fn send(mailbox: &Mailbox, sender: &Sender, to: &Recipient, body: &str, wait: Duration) -> Result<Sent> {
    let limit = mailbox.settings().most_in_a_row.get();
    if sender.chain() > limit {
        return Err(Error::new(
            ErrorKind::Input,
            format!(
                "nothing was sent: agents have exchanged {limit} messages in a row with no word from a person, \
             which is the limit"
            ),
        )
        .hint("Stop, and tell the user where things stand. Their next message lets you go on"));
    }
    match to {
        Recipient::Agent(agent, record) => post(mailbox, sender, (agent, record), body, wait),
        Recipient::Terminal(pane) => type_into(mailbox, sender, pane, body, wait),
    }
}

fn post(mailbox: &Mailbox, sender: &Sender, to: (&Agent, &AgentRecord), body: &str, wait: Duration) -> Result<Sent> {
    let (agent, id) = (to.0, random_id());
    let from = sender.name_in(&Mailbox { circle: to.1.circle.clone(), ..mailbox.clone() });
    let reply = if sender.agent().is_some() { Reply::WithTool } else { Reply::InConversation };
    let text = envelope::wrap(&id, &from, &sender.place(), reply, body);
    let message = Message::new(sender.agent().map(|agent| agent.handle.clone()), from, sender.chain(), text);

    let draft = agent.inbox().draft(&message)?;
    // Queueing and reading the state share a lock, so a turn that ends meanwhile sees the message or is woken.
    let lock = agent.lock()?;
    let record = agent.record().ok_or_else(|| Error::input("nothing was sent: that session has just been deleted"))?;
    agent.inbox().add(&id, draft)?;
    drop(lock);
    agent.ring(&record);
    // The message is on its way, so an error would only have it sent twice.
    let unsynced = agent.inbox().sync().inspect_err(|error| tracing::warn!(%error, "message not synced")).err();
    tracing::info!(from = message.from, to = agent.handle, bytes = body.len(), "message stored");

    let started = Instant::now();
    let may_wake = || agent.record().is_some_and(|now| now.has(Activity::Idle) || now.has(Activity::Busy));
    while record.can_be_woken() && !is_taken(agent, &id) && may_wake() && started.elapsed() < TIME_TO_WAKE {
        pause(started);
    }
    let answer = (!wait.is_zero()).then(|| await_answer(sender, agent, &id, wait)).map(or_its_failure);
    let is_delivered = is_taken(agent, &id);
    let detail = if is_delivered { "it is in that agent's conversation" } else { reason_to_wait(agent) };
    let detail = match unsynced.filter(|_| !is_delivered) {
        Some(error) => format!("{detail}. A power cut before then could lose it ({error})"),
        None => detail.into(),
    };
    Ok(Sent { recipient: mailbox.identifier(agent, &record), is_delivered, detail, answer })
}

/// The message has gone out, so an error would be taken for a reason to send it again.
fn or_its_failure(answer: Result<Answer>) -> Answer {
    answer.unwrap_or_else(|error| Answer::Missing(format!("Waiting for the answer failed: {error}")))
}

fn is_taken(agent: &Agent, id: &str) -> bool {
    // Locked, since a listing can miss a file that is being renamed.
    agent.lock().is_ok_and(|_lock| {
        let Ok(entries) = agent.inbox().list() else { return false };
        let entry = entries.into_iter().find(|entry| entry.id == id);
        entry.is_none_or(|entry| entry.holder.is_some_and(|(_, stage)| stage != Stage::Offered))
    })
}

fn reason_to_wait(agent: &Agent) -> &'static str {
    let record = agent.record().unwrap_or_default();
    match record.status() {
        AgentStatus::Busy => "it is busy, and gets the message after its turn",
        AgentStatus::Stopped => "it is stopped, and gets the message at its next turn",
        AgentStatus::Idle if record.can_be_woken() => {
            "it is idle but slow to wake, and gets the message as soon as it does"
        }
        AgentStatus::Idle => "it cannot be woken, and gets the message at its next turn",
    }
}

fn await_answer(sender: &Sender, recipient: &Agent, id: &str, wait: Duration) -> Result<Answer> {
    let started = Instant::now();
    loop {
        // Looked at before the inbox: an answer is sent before its turn ends.
        let is_taken = is_taken(recipient, id);
        let record = recipient.record().ok_or_else(|| Error::input("that session has been deleted"))?;
        if let Some(answer) = take_answer(sender, recipient)? {
            return Ok(answer);
        }
        if is_taken && record.status() != AgentStatus::Busy {
            sender.count_answer()?;
            let words = recipient.conversation().words_after(id)?;
            let quoted = |words: String| Answer::LastWords(envelope::defused(within_bounds(&envelope::plain(&words))));
            return Ok(words.map_or_else(|| Answer::Missing("Its turn ended without an answer".into()), quoted));
        }
        if !record.has(Activity::Busy) && !record.has(Activity::Idle) {
            return Ok(Answer::Missing("No answer can come before then".into()));
        }
        if started.elapsed() >= wait || sender.has_stopped_waiting() {
            let later = if sender.agent().is_some() { ". A later one arrives by itself" } else { "" };
            return Ok(Answer::Missing(format!("No answer came within {} s{later}", wait.as_secs_f64())));
        }
        pause(started);
    }
}

/// Any message from the recipient counts, or two agents that ask each other at once would both wait in vain.
fn take_answer(sender: &Sender, recipient: &Agent) -> Result<Option<Answer>> {
    let Some(own) = sender.agent().filter(|own| own.inbox().waiting().next().is_some()) else { return Ok(None) };
    own.update(|record| {
        let is_answer = |message: &Message| message.sender.as_ref() == Some(&recipient.handle);
        let batch = inbox::batch(own.inbox().waiting(), usize::MAX, is_answer)?;
        let Some((_, last)) = batch.last().filter(|_| !sender.was_interrupted(record)) else { return Ok(None) };
        let text = inbox::joined(&batch);
        if text.len() > super::MOST_RESULT_BYTES || text.lines().count() > super::MOST_RESULT_LINES {
            return Ok(Some(Answer::Missing(
                "Its answer is too long for this result, and follows after this turn".into(),
            )));
        }
        record.chain = last.chain.max(sender.chain());
        for (entry, message) in &batch {
            sender.courier().map_or_else(|| entry.remove(), |courier| entry.hand_to(courier, Stage::Entered))?;
            _ = own.conversation().add(Speaker::Message, &message.text);
        }
        Ok(Some(Answer::Message(text)))
    })
}

fn type_into(mailbox: &Mailbox, sender: &Sender, pane: &Pane, body: &str, wait: Duration) -> Result<Sent> {
    // The cmux-comm plugin, which the recipient may have, can answer only to a terminal.
    let own_terminal =
        sender.agent().filter(|_| pane.is_in_cmux()).and_then(|_| super::terminals::own_address(mailbox));
    let from = own_terminal.unwrap_or_else(|| sender.name_in(mailbox));
    pane.submit(mailbox, &envelope::wrap(&random_id(), &from, &sender.place(), Reply::InConversation, body))?;
    tracing::info!(from, to = pane.address, bytes = body.len(), "message typed");
    let await_screen = || {
        if !pane.await_rest(wait, || sender.has_stopped_waiting())? {
            return Ok(Answer::Missing(format!("It was still at work after {} s; read it later", wait.as_secs_f64())));
        }
        sender.count_answer()?;
        Ok(Answer::LastWords(envelope::defused(&pane.last_lines(LINES_OF_A_SCREEN)?.join("\n"))))
    };
    let answer = (!wait.is_zero()).then(await_screen).map(or_its_failure);
    let detail = "typed into its terminal, in whatever mode it is in. Its answer will be on its screen".into();
    Ok(Sent { recipient: pane.address.clone(), is_delivered: true, detail, answer })
}
