//! One tool call, as an event of `opencode run --format json` reports it once it is over.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use bash::{Reading, Start};
use sys::paths;

use super::Audit;
use super::observer::{ObservedChange, Period};
use crate::model::host_names::Major;
use crate::model::tool_call::ToolCall;
use crate::session::read_check::effects;
use crate::session::read_check::view::{self, Intent, Lines};

/// Why a change is put down to a call, from the weakest reason to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Claim {
    /// It is a command that may write anything.
    Command,
    /// No event tells what a subagent reads or writes.
    Subagent,
    /// Its arguments name the file.
    Named,
}

#[derive(Default)]
pub(super) struct ReportedCall {
    pub tool: String,
    pub status: String,
    /// `None` if the event has no times, and the call may then have run at any.
    pub period: Option<Period>,
    pub edits: Vec<(String, Intent)>,
    read: Option<(PathBuf, Option<Lines>)>,
    /// A command, with its output.
    command: Option<(Reading, String)>,
    /// On the files that it does not name.
    claim: Option<Claim>,
}

impl ReportedCall {
    pub fn of(part: &Value, audit: &Audit) -> Self {
        let state = &part["state"];
        let args = state["input"].as_object().cloned().unwrap_or_default();
        // A record does not say which opencode made it, but only the first has `filePath`.
        let major = if args.contains_key("filePath") { Major::One } else { Major::Two };
        let asked = major.core_call(ToolCall::new(part["tool"].as_str().unwrap_or_default(), args));
        let time = |key: &str| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(state["time"][key].as_u64()?));
        // Times are cut to milliseconds.
        let period = time("start").zip(time("end")).map(|(start, end)| start..=end + Duration::from_millis(1));
        let status = state["status"].as_str().unwrap_or_default().into();
        let mut call = Self { tool: asked.tool.clone(), status, period, ..Self::default() };

        let real = |spelt: &str| paths::resolve(&paths::absolute(spelt, &audit.project, &audit.home));
        let output = state["output"].as_str().unwrap_or_default();
        // A call that failed or was refused has shown nothing. A command or a subagent may have got some way.
        let is_completed = call.status == "completed";
        match call.tool.as_str() {
            "bash" => {
                let (text, cwd) =
                    (asked.text("command").unwrap_or_default(), real(asked.text("workdir").unwrap_or(".")));
                let start = Start { cwd: &cwd, home: &audit.home, variable: &|name| audit.env.text(name) };
                let reading = bash::read(text, &start).ok();
                let only_reads = reading.as_ref().is_some_and(|reading| !reading.may_write);
                call.claim = (!only_reads).then_some(Claim::Command);
                // opencode 2 keeps a tool's own metadata one level down.
                let exit = state["metadata"]["exit"].as_i64().or(state["metadata"]["metadata"]["exit"].as_i64());
                if let Some(reading) = reading.filter(|_| is_completed) {
                    let written = effects::written(&reading).filter(|_| exit.unwrap_or(0) == 0);
                    call.edits = written.map(|path| (audit.name_of(&path), Intent::Patch)).collect();
                    call.command = Some((reading, output.into()));
                }
            }
            "task" | "subagent" => call.claim = Some(Claim::Subagent),
            _ if !is_completed => {}
            "read" => call.read = asked.text("filePath").map(|path| (real(path), view::lines_shown(output))),
            _ => {
                let intents = effects::intents(&asked).into_iter();
                call.edits = intents.map(|(path, intent)| (audit.name_of(&real(&path)), intent)).collect();
            }
        }
        call
    }

    pub fn start(&self) -> SystemTime {
        self.period.as_ref().map_or(SystemTime::UNIX_EPOCH, |period| *period.start())
    }

    pub fn claim_on(&self, change: &ObservedChange) -> Option<Claim> {
        let overlaps = |own: &Period| own.start() <= change.period.end() && change.period.start() <= own.end();
        let is_named = self.edits.iter().any(|(name, _)| *name == change.name);
        if is_named { Some(Claim::Named) } else { self.claim }.filter(|_| self.period.as_ref().is_none_or(overlaps))
    }

    /// The files that it showed, each with the lines if that was only a part.
    pub fn reads(&self, audit: &Audit, content: impl Fn(&str) -> Option<Vec<u8>>) -> Vec<(String, Option<Lines>)> {
        let printed = self
            .command
            .iter()
            .flat_map(|(reading, output)| effects::printed(reading, output, |path| content(&audit.name_of(path))));
        let all = printed.map(|path| (path, None)).chain(self.read.clone());
        all.map(|(path, lines)| (audit.name_of(&path), lines)).collect()
    }
}
