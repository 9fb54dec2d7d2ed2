//! Follows the events of `opencode run --format json`, and applies the rule of read before edit to them.
//!
//! Calls overlap, and each is reported at its end. So a step is judged once it is over: its calls and
//! the files' changes are gone through in the order of their times. A change is the agent's if it falls
//! within a call that can have made it, and otherwise the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;

use super::Audit;
use super::calls::{Claim, ReportedCall};
use super::files::Hashes;
use super::observer::ObservedChange;
use crate::session::read_check::view::{Lines, View};

/// Of a file that keeps changing within a step, only this many contents are kept.
const MOST_CONTENTS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub struct Violation {
    pub file: String,
    /// The model's step, counted from 1.
    pub step: usize,
    pub tool: String,
}

#[derive(Debug, Serialize)]
pub struct TracedCall {
    pub step: usize,
    pub tool: String,
    pub status: String,
    pub read: Vec<String>,
    pub edited: Vec<String>,
}

/// What happened in one run.
#[derive(Debug, Default, Serialize)]
pub struct Trace {
    pub prompt: String,
    pub session_id: Option<String>,
    /// The watched files that differed from the baseline at the start.
    pub changed_files: Vec<String>,
    pub calls: Vec<TracedCall>,
    pub violations: Vec<Violation>,
    /// Changed files that changed again while a subagent ran, whose reads cannot be seen.
    pub unverified: Vec<String>,
    /// What the settings name and is not being watched.
    pub warnings: Vec<String>,
    pub answer: String,
    /// Why opencode itself failed, if it did.
    pub failure: Option<String>,
}

impl Trace {
    pub fn has_passed(&self) -> bool {
        self.violations.is_empty() && self.failure.is_none()
    }
}

/// What a person should see at once.
pub enum Event<'a> {
    Text(&'a str),
    Violation(&'a Violation),
}

/// A file that differs from the baseline, and whose present content the agent has not seen.
struct UnreadChange {
    view: View,
    hash: String,
    content: Vec<u8>,
}

enum Happening<'a> {
    Call(&'a ReportedCall),
    Change(ObservedChange, Option<(Claim, &'a ReportedCall)>),
}

pub(super) struct Follower<'a> {
    audit: &'a Audit,
    pub trace: Trace,
    /// Moves with what the agent reads or changes. The user's unread changes stay changes.
    baseline: Hashes,
    unread: BTreeMap<String, UnreadChange>,
    step: usize,
    calls_in_step: Vec<ReportedCall>,
    /// The model sees a read only at its next step.
    reads_in_step: Vec<(String, Option<Lines>)>,
    /// Not yet put down to anyone, oldest first.
    changes: Vec<ObservedChange>,
}

impl<'a> Follower<'a> {
    pub fn new(audit: &'a Audit, baseline: Hashes) -> Self {
        Self {
            audit,
            trace: Trace::default(),
            baseline,
            unread: BTreeMap::new(),
            step: 0,
            calls_in_step: Vec::new(),
            reads_in_step: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Returns whether the line ends a step.
    pub fn follow(&mut self, line: &str, show: &mut dyn FnMut(Event)) -> bool {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return false };
        self.trace.session_id = self.trace.session_id.take().or_else(|| event["sessionID"].as_str().map(Into::into));
        match event["type"].as_str().unwrap_or_default() {
            "step_start" => self.step += 1,
            "step_finish" => return true,
            "text" => {
                let text = event["part"]["text"].as_str().unwrap_or_default();
                self.trace.answer.extend([text, "\n"]);
                show(Event::Text(text));
            }
            "error" => {
                let error = &event["error"];
                self.trace.failure =
                    Some(error["data"]["message"].as_str().map_or_else(|| error.to_string(), Into::into));
            }
            "tool_use" => {
                self.calls_in_step.push(ReportedCall::of(&event["part"], self.audit));
                return self.step == 0;
            }
            _ => {}
        }
        false
    }

    pub fn saw(&mut self, changes: Vec<ObservedChange>) {
        for change in changes {
            let mut earlier = self.changes.iter_mut().rev().filter(|earlier| earlier.name == change.name);
            if let Some(oldest) = earlier.nth(MOST_CONTENTS - 1) {
                oldest.content = Vec::new();
            }
            self.changes.push(change);
        }
    }

    pub fn end_step(&mut self, show: &mut dyn FnMut(Event)) {
        let calls = std::mem::take(&mut self.calls_in_step);
        for happening in self.in_order(&calls) {
            match happening {
                Happening::Call(call) => self.judge(call, show),
                Happening::Change(change, Some((claim, call))) => self.take_as_agents(change, claim, call, show),
                Happening::Change(change, None) => {
                    self.take_as_users(&change.name, change.hash.as_ref(), change.content)
                }
            }
        }
        for (name, lines) in std::mem::take(&mut self.reads_in_step) {
            let Some(unread) = self.unread.get_mut(&name) else { continue };
            unread.view.show(lines, None, &unread.content);
            if !unread.view.is_stale() {
                self.accept(&name);
            }
        }
    }

    /// The changes that no call accounts for stay out of the baseline.
    pub fn finish(mut self, show: &mut dyn FnMut(Event)) -> (Trace, Hashes) {
        self.end_step(show);
        (self.trace, self.baseline)
    }

    /// Leaves the changes that a later step may account for.
    fn in_order<'c>(&mut self, calls: &'c [ReportedCall]) -> Vec<Happening<'c>> {
        let end = calls.iter().filter_map(|call| Some(*call.period.as_ref()?.end())).max();
        let mut all: Vec<_> = calls.iter().map(|call| (call.start(), Happening::Call(call))).collect();
        let claim_on = |change: &ObservedChange| {
            calls.iter().filter_map(|call| Some((call.claim_on(change)?, call))).max_by_key(|(claim, _)| *claim)
        };
        let (mut due, mut names) = (Vec::new(), BTreeSet::new());
        for change in std::mem::take(&mut self.changes).into_iter().rev() {
            let claim = claim_on(&change);
            if claim.is_some() || Some(*change.period.end()) <= end || names.contains(&change.name) {
                names.insert(change.name.clone());
                due.push((change, claim));
            } else {
                self.changes.push(change);
            }
        }
        self.changes.reverse();
        // Periods can overlap, but one file's changes keep the order in which they were seen.
        let mut last_of = BTreeMap::<String, SystemTime>::new();
        for (change, claim) in due.into_iter().rev() {
            let time = claim.map_or(*change.period.end(), |(_, call)| call.start().max(*change.period.start()));
            let time = *last_of.entry(change.name.clone()).and_modify(|last| *last = time.max(*last)).or_insert(time);
            all.push((time, Happening::Change(change, claim)));
        }
        all.sort_by_key(|(time, _)| *time);
        all.into_iter().map(|(_, happening)| happening).collect()
    }

    fn judge(&mut self, call: &ReportedCall, show: &mut dyn FnMut(Event)) {
        let reads = call.reads(self.audit, |name| Some(self.unread.get(name)?.content.clone()));
        for (name, intent) in &call.edits {
            if self.unread.get(name).is_some_and(|unread| !unread.view.permits(intent, &unread.content)) {
                self.blame(name, call, show);
                self.accept(name);
            }
        }
        self.trace.calls.push(TracedCall {
            step: self.step.max(1),
            tool: call.tool.clone(),
            status: call.status.clone(),
            read: reads.iter().map(|(name, _)| name.clone()).collect(),
            edited: call.edits.iter().map(|(name, _)| name.clone()).collect(),
        });
        self.reads_in_step.extend(reads);
    }

    /// `hash` is `None` for a deletion, which leaves nothing to read.
    pub fn take_as_users(&mut self, name: &str, hash: Option<&String>, content: Vec<u8>) {
        self.reads_in_step.retain(|(read, _)| read != name);
        match hash.filter(|hash| self.baseline.get(name) != Some(hash)).cloned() {
            Some(hash) => self.unread.insert(name.into(), UnreadChange { view: View::stale(None), hash, content }),
            None => self.unread.remove(name),
        };
    }

    fn take_as_agents(
        &mut self,
        change: ObservedChange,
        claim: Claim,
        call: &ReportedCall,
        show: &mut dyn FnMut(Event),
    ) {
        let ObservedChange { name, hash, content, .. } = change;
        match (self.unread.get_mut(&name), claim, &hash) {
            // It has edited the part that it read, and the rest is still unread.
            (Some(unread), Claim::Named, Some(hash)) => {
                (unread.hash, unread.content) = (hash.clone(), content);
                return;
            }
            (Some(_), Claim::Command, _) => self.blame(&name, call, show),
            (Some(_), Claim::Subagent, _) => self.trace.unverified.push(name.clone()),
            _ => {}
        }
        self.unread.remove(&name);
        match hash {
            Some(hash) => self.baseline.insert(name, hash),
            None => self.baseline.remove(&name),
        };
    }

    fn accept(&mut self, name: &str) {
        self.baseline.extend(self.unread.remove_entry(name).map(|(name, unread)| (name, unread.hash)));
    }

    fn blame(&mut self, name: &str, call: &ReportedCall, show: &mut dyn FnMut(Event)) {
        let violation = Violation { file: name.into(), step: self.step.max(1), tool: call.tool.clone() };
        show(Event::Violation(&violation));
        self.trace.violations.push(violation);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    /// The file's hash is `old` in the baseline. A story's steps are parted by `|`. In it, `10-20 edit` is a call
    /// with its times, and `15=new` a change of the hash, to nothing for a deletion. Returns the verdict and the baseline.
    fn outcome(story: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let audit = Audit::init(&crate::Runtime::of_process(), &folder.path().join("config.json")).unwrap();
        let mut follower = Follower::new(&audit, Hashes::from([("f".into(), "old".into())]));
        for step in story.split('|') {
            follower.follow(r#"{"type": "step_start"}"#, &mut |_| {});
            for item in step.split(',').map(str::trim) {
                if let Some((time, hash)) = item.split_once('=') {
                    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(time.parse().unwrap());
                    let hash = (!hash.is_empty()).then(|| hash.into());
                    follower.saw(vec![ObservedChange {
                        name: "f".into(),
                        hash,
                        content: b"x".into(),
                        period: time..=time,
                    }]);
                    continue;
                }
                let (times, what) = item.split_once(' ').unwrap();
                let [start, end] =
                    <[_; 2]>::from(times.split_once('-').unwrap()).map(|time| time.parse::<u64>().unwrap());
                let (tool, input) = match what {
                    "read" | "edit" | "task" => (what, json!({ "filePath": "f", "oldString": "x" })),
                    command => ("bash", json!({ "command": command })),
                };
                let exit = i32::from(what.contains("false"));
                let (time, metadata) = (json!({ "start": start, "end": end }), json!({ "metadata": { "exit": exit } }));
                let state = json!({ "status": "completed", "input": input, "time": time, "metadata": metadata });
                let event = json!({ "type": "tool_use", "part": { "tool": tool, "state": state } });
                follower.follow(&event.to_string(), &mut |_| {});
            }
            follower.end_step(&mut |_| {});
        }
        let (trace, baseline) = follower.finish(&mut |_| {});
        let blamed = trace.violations.iter().map(|violation| format!("{} at {}", violation.tool, violation.step));
        let all = blamed.chain(trace.unverified.iter().map(|_| "unverified".into()));
        all.chain([baseline.get("f").map_or("gone", String::as_str).into()]).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_change_is_the_agents_only_within_a_call_that_can_have_made_it() {
        let cases = [
            ("10-20 ./script, 15=agent", "agent"),
            ("10-20 ./script, 30=user", "old"),
            ("5=user, 10-20 ./script", "old"),
            ("10-20 sleep 1, 15=user", "old"),
            ("1=user, 10-20 ./script, 30=again", "old"),
            ("10-20 edit, 15=agent, 30=user", "agent"),
            ("1=user, 10-20 ./script, 15=agent", "bash at 1, agent"),
            ("1=user, 10-20 ./script, 15=", "bash at 1, gone"),
            ("1=user, 10-20 rm f, 15=", "bash at 1, gone"),
            ("1=user, 10-20 task, 15=", "unverified, gone"),
            ("1=user, 10-20 ./script, 30=", "old"),
            ("1=user, 10-20 false && rm f", "old"),
            ("1=user, 10-20 read | 30-40 ./script, 35=", "gone"),
            ("1=user, 10-20 read, 35=agent | 30-40 edit", "agent"),
            ("1=user, 10-20 read, 25=again", "user"),
            ("1=user, 10-20 read, 25=again | 30-40 edit, 35=agent", "edit at 2, agent"),
            ("1=user, 10-20 read, 25=again, 30-40 ls | 50-60 edit", "edit at 2, again"),
            ("1=user, 5=old, 10-20 edit, 15=agent", "agent"),
            ("15=agent, 30-40 read, 10-50 ./script", "agent"),
        ];
        let outcomes = cases.iter().map(|(story, wanted)| (story, outcome(story), wanted));
        let wrong: Vec<_> = outcomes.filter(|(_, got, wanted)| got != *wanted).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
