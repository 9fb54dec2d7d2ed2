//! Messages between agents: `agentComm`, and the courier that a host needs in order to receive them.

use std::sync::Arc;

use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use relay_core::mailbox::{self, MailReport};

use crate::boundary::{Args, RUNTIME, Result, to_js};
use crate::session::{Session, session_call};

session_call!(AgentCommCall {
    #[napi(ts_type = "'identify' | 'list' | 'send' | 'read'")]
    pub action: String,
    #[doc = "For `send` and `read`: `agent:<name>`, `ws:N/surf:M` or `tmux:%N`."]
    pub surface: Option<String>,
    pub message: Option<String>,
    #[doc = "For `read`. The default is 50."]
    pub lines: Option<f64>,
    #[doc = "For `identify`: the name to take."]
    pub name: Option<String>,
    #[doc = "For `send`: seconds to wait for the answer. The call blocks meanwhile."]
    pub wait: Option<f64>,
});

#[napi(object, object_from_js = false)]
pub struct ListedAgent {
    pub identifier: String,
    /// The pane that it runs in, which is an identifier too.
    pub terminal: Option<String>,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub title: String,
    #[napi(ts_type = "'busy' | 'idle' | 'stopped'")]
    pub status: String,
    /// False for an opencode that is reached through its terminal.
    pub has_mailbox: bool,
}

#[derive(Default)]
#[napi(object, object_from_js = false)]
pub struct AgentCommResult {
    /// All of it, as a model is told.
    pub text: String,
    /// The caller's own after `identify`; the other agent's after `send` and `read`.
    pub identifier: Option<String>,
    /// After `identify` under cmux: `ws:N/surf:M`.
    pub terminal: Option<String>,
    /// After `list`.
    pub agents: Option<Vec<ListedAgent>>,
    /// After `send`: false if the message is queued.
    pub delivered: Option<bool>,
    /// After `send` with `wait`: the message that came back, or else the last words of the recipient's turn.
    pub answer: Option<String>,
    /// After `read`.
    pub lines: Option<Vec<String>>,
}

impl From<MailReport> for AgentCommResult {
    fn from(report: MailReport) -> Self {
        let base = Self { text: report.to_string(), ..Self::default() };
        let convert = |mailbox::Listed { identifier, terminal, project, branch, title, status, has_mailbox }| {
            ListedAgent { identifier, terminal, project, branch, title, status: status.to_string(), has_mailbox }
        };
        match report {
            MailReport::Identity(own) => Self { identifier: Some(own.identifier), terminal: own.terminal, ..base },
            MailReport::Listing(all) => Self { agents: Some(all.agents.into_iter().map(convert).collect()), ..base },
            MailReport::Sent(sent) => {
                let answer = match sent.answer {
                    Some(mailbox::Answer::Message(text) | mailbox::Answer::LastWords(text)) => Some(text),
                    _ => None,
                };
                Self { identifier: Some(sent.recipient), delivered: Some(sent.is_delivered), answer, ..base }
            }
            MailReport::Read { identifier, lines } => Self { identifier: Some(identifier), lines: Some(lines), ..base },
        }
    }
}

/// Identifies this agent, or lists, messages or reads the others. It blocks; `runTool` does the same on another thread.
#[napi(catch_unwind)]
pub fn agent_comm(call: AgentCommCall) -> Result<AgentCommResult> {
    let caller = call.caller();
    let AgentCommCall { action, surface, message, lines, name, wait, .. } = call;
    let request = mailbox::Request { action: action.parse().map_err(to_js)?, surface, message, lines, name, wait };
    mailbox::agent_comm(&caller, &request).map(Into::into).map_err(to_js)
}

/// A message that is entering a session.
#[napi(object, object_to_js = false)]
pub struct Prompt {
    /// Without what the host or a plugin has added.
    pub text: String,
    /// The host's agent, such as `build`.
    pub mode: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct Delivery {
    /// For the model. Absent if there is no mail.
    pub text: Option<String>,
    /// The host's agent that the turn has to run in.
    pub mode: Option<String>,
    /// For the user.
    pub notice: Option<String>,
}

impl From<mailbox::Delivery> for Delivery {
    fn from(mailbox::Delivery { text, mode, notice }: mailbox::Delivery) -> Self {
        Self { text, mode, notice }
    }
}

/// Weak, so that waiting for mail never keeps the host alive.
type OnMail = ThreadsafeFunction<(), (), (), napi::Status, false, true>;

/// Follows the turns of a host's sessions, and brings them their mail. `plugin/messages.js` shows the order of calls.
#[napi]
pub struct Courier(mailbox::Courier);

#[napi]
impl Courier {
    /// `onMail` is called when `due` is worth asking. A host that exits after its turn gives none.
    #[napi(constructor, catch_unwind, ts_args_type = "onMail?: () => void")]
    pub fn new(on_mail: Option<OnMail>) -> Self {
        let ring = |tell: OnMail| Arc::new(move || _ = tell.call((), ThreadsafeFunctionCallMode::NonBlocking)) as _;
        Self(mailbox::Courier::new(&RUNTIME, on_mail.map(ring)))
    }

    /// Makes a session reachable before its first turn.
    #[napi(catch_unwind)]
    pub fn attend(&mut self, session: Session) -> Result<()> {
        self.0.attend(&session.caller()).map_err(to_js)
    }

    /// A prompt has come, which may or may not lead to a turn.
    #[napi(catch_unwind)]
    pub fn expect_turn(&mut self, session_id: String) {
        self.0.expect_turn(&session_id);
    }

    /// The milliseconds that an expected turn may still take to begin. At 0 it has lapsed, and is to be ended.
    #[napi(catch_unwind)]
    pub fn time_left(&mut self, session_id: String) -> Option<f64> {
        self.0.time_left(&session_id).map(|left| left.as_secs_f64() * 1000.0)
    }

    /// The host shows the session as idle. Returns whether that is the end of a turn.
    #[napi(catch_unwind)]
    pub fn idle(&mut self, session_id: String) -> bool {
        self.0.idle(&session_id)
    }

    /// Marks the session as busy, and returns what to add to the prompt.
    #[napi(catch_unwind)]
    pub fn prompted(&mut self, session: Session, prompt: Prompt) -> Result<Delivery> {
        let prompt = mailbox::Prompt { text: prompt.text, mode: prompt.mode };
        self.0.prompted(&session.caller(), &prompt).map(Into::into).map_err(to_js)
    }

    /// The host shows that a turn is running.
    #[napi(catch_unwind)]
    pub fn running(&mut self, session_id: String) -> Result<()> {
        self.0.running(&session_id).map_err(to_js)
    }

    /// A model request is going out, so what has entered the conversation is stored.
    #[napi(catch_unwind)]
    pub fn requested(&mut self, session_id: String) -> Result<()> {
        self.0.requested(&session_id).map_err(to_js)
    }

    #[napi(catch_unwind)]
    pub fn turn_ended(&self, session_id: String) -> Result<()> {
        self.0.turn_ended(&session_id).map_err(to_js)
    }

    /// Whether a message may or may not have reached the conversation.
    #[napi(catch_unwind)]
    pub fn has_doubts(&self, session_id: String) -> bool {
        self.0.has_doubts(&session_id)
    }

    /// Decides that from the conversation's prompts and tool results.
    #[napi(catch_unwind)]
    pub fn settle(&self, session_id: String, conversation: Vec<StoredText>) -> Result<()> {
        let conversation: Vec<_> = conversation.into_iter().map(|stored| (stored.tool, stored.text)).collect();
        self.0.settle(&session_id, &conversation).map_err(to_js)
    }

    /// The sessions that have mail.
    #[napi(catch_unwind)]
    pub fn due(&self) -> Vec<String> {
        self.0.due()
    }

    /// What to wake an idle session with. It counts as busy from then on.
    #[napi(catch_unwind)]
    pub fn offer(&mut self, session_id: String) -> Result<Delivery> {
        self.0.offer(&session_id).map(Into::into).map_err(to_js)
    }

    /// The host has taken the offer.
    #[napi(catch_unwind)]
    pub fn accepted(&self, session_id: String) -> Result<()> {
        self.0.accepted(&session_id).map_err(to_js)
    }

    /// The host has not, so the turn lapses.
    #[napi(catch_unwind)]
    pub fn declined(&mut self, session_id: String) {
        self.0.declined(&session_id);
    }

    /// Keeps the model's words, for `read`.
    #[napi(catch_unwind)]
    pub fn said(&self, session_id: String, text: String) -> Result<()> {
        self.0.said(&session_id, mailbox::Speaker::Assistant, &text).map_err(to_js)
    }

    /// Keeps one line about a tool call, for `read`. `args` are absent if it failed.
    #[napi(catch_unwind, ts_args_type = "sessionId: string, tool: string, args?: Record<string, unknown>")]
    pub fn called(&self, session_id: String, tool: String, args: Option<Args>) -> Result<()> {
        self.0.called(&session_id, &tool, args.as_ref().map(|args| &args.0)).map_err(to_js)
    }

    #[napi(catch_unwind)]
    pub fn titled(&mut self, session_id: String, title: String) -> Result<()> {
        self.0.titled(&session_id, &title).map_err(to_js)
    }

    /// Removes the mail and the conversation of a session that the user deleted.
    #[napi(catch_unwind)]
    pub fn forget(&mut self, session_id: String) -> Result<()> {
        self.0.forget(&session_id).map_err(to_js)
    }

    /// Its sessions count as stopped from here on.
    #[napi(catch_unwind)]
    pub fn close(&mut self) {
        self.0.close();
    }
}

/// A prompt or a tool's result, as the host has stored it.
#[napi(object, object_to_js = false)]
pub struct StoredText {
    pub tool: Option<String>,
    pub text: String,
}
