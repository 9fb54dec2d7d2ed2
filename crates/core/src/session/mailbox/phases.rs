//! How far each session's turn has got, from what the host reports.
//!
//! A prompt that asks for no reply, or that the host drops, starts no turn, and then no event says so.
//! So a turn is only expected until the host shows that it runs, and lapses if that does not happen.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

const TIME_TO_CONFIRM: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    ExpectedUntil(Instant),
    Running,
}

/// By session. One that is idle has no entry.
#[derive(Default)]
pub(super) struct Phases(BTreeMap<String, Phase>);

impl Phases {
    pub fn is_idle(&self, session: &str) -> bool {
        !self.0.contains_key(session)
    }

    pub fn expect(&mut self, session: &str) {
        if self.0.get(session) != Some(&Phase::Running) {
            self.0.insert(session.into(), Phase::ExpectedUntil(Instant::now() + TIME_TO_CONFIRM));
        }
    }

    pub fn confirm(&mut self, session: &str) {
        self.0.insert(session.into(), Phase::Running);
    }

    /// Lets an expected turn lapse at the next look.
    pub fn stop_expecting(&mut self, session: &str) {
        if let Some(Phase::ExpectedUntil(deadline)) = self.0.get_mut(session) {
            *deadline = Instant::now();
        }
    }

    /// How long an expected turn may still take to begin. At zero it has lapsed.
    pub fn time_left(&mut self, session: &str) -> Option<Duration> {
        let Some(Phase::ExpectedUntil(deadline)) = self.0.get(session) else { return None };
        let left = deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            self.forget(session);
        }
        Some(left)
    }

    /// An interrupted turn reports its end twice, and by the second time the next one may be expected.
    pub fn end_if_running(&mut self, session: &str) -> bool {
        self.0.get(session) == Some(&Phase::Running) && self.0.remove(session).is_some()
    }

    pub fn forget(&mut self, session: &str) {
        self.0.remove(session);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_expected_turn_lapses_and_only_a_running_one_ends() {
        let mut phases = Phases::default();
        phases.expect("a");
        assert!(!phases.end_if_running("a"));
        phases.stop_expecting("a");
        assert_eq!(phases.time_left("a"), Some(Duration::ZERO));
        assert!(phases.is_idle("a"));

        phases.confirm("a");
        phases.expect("a");
        phases.stop_expecting("a");
        assert_eq!(phases.time_left("a"), None);
        assert!(phases.end_if_running("a"));
    }
}
