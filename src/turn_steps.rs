//! Tells an adapter when a session's turn begins and ends.

use napi_derive::napi;

#[napi(string_enum = "camelCase", namespace = "adapter")]
pub enum SessionEvent {
    /// A prompt, a model request or a tool call.
    Active,
    RanOwnTool,
    Idle,
    Deleted,
    /// The host is shutting down.
    Closing,
}

/// One for each host.
#[derive(Default)]
#[napi(namespace = "adapter")]
pub struct TurnSteps(relay_core::TurnSteps);

#[napi(namespace = "adapter")]
impl TurnSteps {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// The functions to call for the session, in this order.
    #[napi(catch_unwind, ts_return_type = "Array<'beginTurn' | 'endTurn' | 'endSession' | 'forgetSession'>")]
    pub fn after(&mut self, session_id: String, event: SessionEvent) -> Vec<&'static str> {
        let event = match event {
            SessionEvent::Active => relay_core::SessionEvent::Active,
            SessionEvent::RanOwnTool => relay_core::SessionEvent::RanOwnTool,
            SessionEvent::Idle => relay_core::SessionEvent::Idle,
            SessionEvent::Deleted => relay_core::SessionEvent::Deleted,
            SessionEvent::Closing => relay_core::SessionEvent::Closing,
        };
        let name = |step| match step {
            relay_core::TurnStep::BeginTurn => "beginTurn",
            relay_core::TurnStep::EndTurn => "endTurn",
            relay_core::TurnStep::EndSession => "endSession",
            relay_core::TurnStep::ForgetSession => "forgetSession",
        };
        self.0.after(&session_id, event).into_iter().map(name).collect()
    }

    /// Those that have had a turn here, and have not been ended.
    #[napi(catch_unwind)]
    pub fn open_sessions(&self) -> Vec<String> {
        self.0.open_sessions()
    }
}
