//! Follows the events of `opencode run --format json`, and applies the rule of read before edit to them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::Audit;
use crate::Major;
use crate::command::{self, Start};
use crate::edits::effects;
use crate::edits::view::{self, Intent, Lines, View};
use crate::guard::ToolCall;
use crate::system::paths;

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

pub(super) struct Follower<'a> {
    audit: &'a Audit,
    pub trace: Trace,
    /// Each changed file, with its content at the start.
    changed: BTreeMap<PathBuf, (View, Vec<u8>)>,
    step: usize,
    /// The model sees a read only at its next step.
    reads_in_step: Vec<(PathBuf, Option<Lines>)>,
    pub edited: BTreeSet<PathBuf>,
    /// Whether something ran that may have changed any file.
    pub ran_commands: bool,
}

impl<'a> Follower<'a> {
    pub fn new(audit: &'a Audit, trace: Trace) -> Self {
        let paths = trace.changed_files.iter().map(|name| audit.project.join(name));
        let changed =
            paths.filter_map(|path| Some((path.clone(), (View::stale(None), std::fs::read(path).ok()?)))).collect();
        Self { audit, trace, changed, step: 0, reads_in_step: Vec::new(), edited: BTreeSet::new(), ran_commands: false }
    }

    pub fn is_unread(&self, path: &Path) -> bool {
        self.changed.get(path).is_some_and(|(view, _)| view.is_stale())
    }

    pub fn blame_a_command(&mut self, path: &Path, show: &mut dyn FnMut(Event)) {
        self.changed.remove(path);
        let (file, last) = (self.audit.name_of(path), |tool: &str| {
            self.trace.calls.iter().rfind(|call| call.tool == tool).map(|call| call.step)
        });
        match (last("task").or(last("subagent")), last("bash")) {
            (None, Some(step)) => {
                let violation = Violation { file, step, tool: "bash".into() };
                show(Event::Violation(&violation));
                self.trace.violations.push(violation);
            }
            _ => self.trace.unverified.push(file),
        }
    }

    pub fn follow(&mut self, line: &str, show: &mut dyn FnMut(Event)) {
        let Ok(event) = serde_json::from_str::<Value>(line) else { return };
        self.trace.session_id = self.trace.session_id.take().or_else(|| event["sessionID"].as_str().map(Into::into));
        match event["type"].as_str().unwrap_or_default() {
            "step_start" => self.step += 1,
            "step_finish" => self.end_step(),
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
            "tool_use" => self.tool(&event["part"], show),
            _ => {}
        }
    }

    pub fn end_step(&mut self) {
        for (path, lines) in std::mem::take(&mut self.reads_in_step) {
            self.changed.get_mut(&path).into_iter().for_each(|(view, content)| view.show(lines.clone(), None, content));
        }
    }

    fn tool(&mut self, part: &Value, show: &mut dyn FnMut(Event)) {
        let state = &part["state"];
        let args = state["input"].as_object().cloned().unwrap_or_default();
        // A record does not say which opencode made it, but only the first has `filePath`.
        let major = if args.contains_key("filePath") { Major::One } else { Major::Two };
        let call = major.core_call(ToolCall::new(part["tool"].as_str().unwrap_or_default(), args));
        let status = state["status"].as_str().unwrap_or_default();
        // A call that failed or was refused has neither shown nor changed anything.
        let (reads, edits) = if status == "completed" { self.effects(&call, state) } else { Default::default() };
        for (path, intent) in &edits {
            if let Some((view, _)) = self.changed.get_mut(path).filter(|(view, content)| !view.permits(intent, content))
            {
                *view = View::Current;
                let violation =
                    Violation { file: self.audit.name_of(path), step: self.step.max(1), tool: call.tool.clone() };
                show(Event::Violation(&violation));
                self.trace.violations.push(violation);
            }
        }
        let read = reads.iter().map(|(path, _)| self.audit.name_of(path)).collect();
        let edited = edits.iter().map(|(path, _)| self.audit.name_of(path)).collect();
        self.trace.calls.push(TracedCall {
            step: self.step.max(1),
            tool: call.tool,
            status: status.into(),
            read,
            edited,
        });
        self.edited.extend(edits.into_iter().map(|(path, _)| path));
        self.reads_in_step.extend(reads);
        if self.step == 0 {
            self.end_step();
        }
    }

    #[expect(clippy::type_complexity, reason = "a pair of lists, used once")]
    fn effects(&mut self, call: &ToolCall, state: &Value) -> (Vec<(PathBuf, Option<Lines>)>, Vec<(PathBuf, Intent)>) {
        let (audit, output) = (self.audit, state["output"].as_str().unwrap_or_default());
        let real = |spelt: &str| paths::resolve(&paths::absolute(spelt, &audit.project, &audit.home));
        match call.tool.as_str() {
            "read" => (
                call.text("filePath").map(|path| (real(path), view::lines_shown(output))).into_iter().collect(),
                Vec::new(),
            ),
            "bash" => {
                let (text, cwd) = (call.text("command").unwrap_or_default(), real(call.text("workdir").unwrap_or(".")));
                let reading = command::read(
                    text,
                    &Start { cwd: &cwd, home: &audit.home, variable: &|name| std::env::var(name).ok() },
                );
                self.ran_commands |= !reading.as_ref().is_ok_and(|reading| effects::only_reads(text, reading));
                let (reading, has_failed) =
                    (reading.unwrap_or_default(), state["metadata"]["exit"].as_i64().is_some_and(|code| code != 0));
                let printed = effects::printed(&reading, output, |path| Some(self.changed.get(path)?.1.clone()));
                let written =
                    effects::written(&reading).filter(|_| !has_failed).map(|path| (path, Intent::Patch)).collect();
                (printed.into_iter().map(|path| (path, None)).collect(), written)
            }
            other => {
                self.ran_commands |= matches!(other, "task" | "subagent");
                (Vec::new(), effects::intents(call).into_iter().map(|(path, intent)| (real(&path), intent)).collect())
            }
        }
    }
}
