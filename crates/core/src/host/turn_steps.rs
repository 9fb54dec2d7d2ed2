//! Turns what a host reports of its sessions into the calls that begin and end their turns.
//!
//! A host reports activity many times in a turn, may report its end twice, and may shut down in the midst of one.

use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug)]
pub enum SessionEvent {
    /// A prompt, a model request or a tool call.
    Active,
    /// One of the plugin's own tools has run, and may have switched to another worktree.
    RanOwnTool,
    Idle,
    Deleted,
    /// The host is shutting down.
    Closing,
}

/// Each is named after the function to call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TurnStep {
    BeginTurn,
    EndTurn,
    EndSession,
    ForgetSession,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    InTurn,
    BetweenTurns,
}

/// One for each host.
#[derive(Default)]
pub struct TurnSteps(BTreeMap<String, State>);

impl TurnSteps {
    /// What to call for the session, in this order.
    pub fn after(&mut self, session_id: &str, event: SessionEvent) -> Vec<TurnStep> {
        let state = self.0.remove(session_id);
        let is_in_turn = state == Some(State::InTurn);
        let end_turn = is_in_turn.then_some(TurnStep::EndTurn);
        let (next, steps) = match event {
            SessionEvent::Active => (Some(State::InTurn), [(!is_in_turn).then_some(TurnStep::BeginTurn), None]),
            // The new worktree is scanned while the model thinks.
            SessionEvent::RanOwnTool => (state, [is_in_turn.then_some(TurnStep::BeginTurn), None]),
            SessionEvent::Idle => (state.map(|_| State::BetweenTurns), [end_turn, None]),
            // It may have been another process that served the session.
            SessionEvent::Deleted => (None, [end_turn, Some(TurnStep::ForgetSession)]),
            SessionEvent::Closing => (None, [end_turn, state.map(|_| TurnStep::EndSession)]),
        };
        self.0.extend(next.map(|state| (session_id.into(), state)));
        steps.into_iter().flatten().collect()
    }

    /// Those that have had a turn here, and have not been ended.
    pub fn open_sessions(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::SessionEvent::*;
    use super::TurnStep::*;
    use super::*;

    #[test]
    fn each_turn_begins_and_ends_once() {
        let cases: &[(&[SessionEvent], &[TurnStep], bool)] = &[
            (&[Active, Active, Idle, Idle], &[BeginTurn, EndTurn], true),
            (&[Active, Idle, Active], &[BeginTurn, EndTurn, BeginTurn], true),
            (&[Active, RanOwnTool, Active, Idle, RanOwnTool], &[BeginTurn, BeginTurn, EndTurn], true),
            (&[Idle, RanOwnTool, Closing], &[], false),
            (&[Active, Closing, Closing], &[BeginTurn, EndTurn, EndSession], false),
            (&[Active, Idle, Closing], &[BeginTurn, EndTurn, EndSession], false),
            (&[Active, Deleted, Closing], &[BeginTurn, EndTurn, ForgetSession], false),
            (&[Deleted], &[ForgetSession], false),
        ];
        for (events, wanted, is_open) in cases {
            let mut turns = TurnSteps::default();
            let steps: Vec<_> = events.iter().flat_map(|event| turns.after("one", *event)).collect();
            assert_eq!((&steps[..], turns.open_sessions() == ["one"]), (*wanted, *is_open), "{events:?}");
        }
    }
}
