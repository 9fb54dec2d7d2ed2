//! `opencode-relay watch`: runs any opencode, with or without the plugin, and reports an edit of a
//! watched file that had changed and was not read first.

mod files;
mod trace;

use std::path::PathBuf;

use serde::Serialize;

pub use files::Audit;
pub use trace::{Event, Trace, TracedCall, Violation};

use crate::Result;
use crate::system::program::Program;
use files::Hashes;
use trace::Follower;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Changed,
    New,
    Deleted,
}

#[derive(Debug, Serialize)]
pub struct AuditStatus {
    pub session_id: Option<String>,
    pub watched: usize,
    pub has_baseline: bool,
    pub differences: Vec<(String, Difference)>,
}

fn differences(baseline: &Hashes, now: &Hashes) -> Vec<(String, Difference)> {
    let present = now.iter().filter(|(name, hash)| baseline.get(*name) != Some(hash));
    let present = present.map(|(name, _)| {
        (name.clone(), if baseline.contains_key(name) { Difference::Changed } else { Difference::New })
    });
    present
        .chain(baseline.keys().filter(|name| !now.contains_key(*name)).map(|name| (name.clone(), Difference::Deleted)))
        .collect()
}

impl Audit {
    pub fn status(&self) -> Result<AuditStatus> {
        let (now, baseline) = (self.hashes()?, self.baseline()?);
        let differences = baseline.as_ref().map(|baseline| differences(baseline, &now)).unwrap_or_default();
        Ok(AuditStatus {
            session_id: self.session(),
            watched: now.len(),
            has_baseline: baseline.is_some(),
            differences,
        })
    }

    /// Runs one prompt. Returns its trace, and the file that holds it.
    pub fn run(&self, prompt: &str, show: &mut dyn FnMut(Event)) -> Result<(Trace, PathBuf)> {
        let before = self.hashes()?;
        let mut baseline = self.baseline()?.unwrap_or_else(|| before.clone());
        let to_read =
            differences(&baseline, &before).into_iter().filter(|(_, difference)| *difference != Difference::Deleted);
        let changed_files: Vec<_> = to_read.map(|(name, _)| name).collect();
        let mut prompt = prompt.to_owned();
        if self.settings.instruct_required_reads && !changed_files.is_empty() {
            prompt += &format!(
                "\n\nThese files have changed. Read each one before you edit it:\n- {}",
                changed_files.join("\n- ")
            );
        }

        let argv = self.argv()?;
        let options = [("--model", self.settings.model.clone()), ("--session", self.session())];
        let options = options
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value.filter(|value| !value.is_empty())?]));
        let opencode =
            Program::new(&argv[0]).args(&argv[1..]).args(["run", "--format", "json"]).args(options.flatten());
        let mut follower = Follower::new(self, Trace { prompt: prompt.clone(), changed_files, ..Trace::default() });
        let output = opencode.in_folder(&self.project).input(prompt).follow(&mut |line| follower.follow(line, show))?;
        follower.end_step();

        // What the agent has read or changed is the new baseline. The user's unread changes stay changes.
        let after = self.hashes()?;
        baseline.retain(|name, _| after.contains_key(name));
        for (name, hash) in after {
            let path = self.project.join(&name);
            // No event names the files that a script or a subagent writes.
            if follower.ran_commands && follower.is_unread(&path) && before.get(&name) != Some(&hash) {
                follower.blame_a_command(&path, show);
            }
            let is_agents = follower.edited.contains(&path) || follower.ran_commands;
            if !follower.is_unread(&path) && (before.get(&name) == Some(&hash) || is_agents) {
                baseline.insert(name, hash);
            }
        }
        self.set_baseline(&baseline)?;

        let mut trace = follower.trace;
        if !output.succeeded() {
            trace.failure.get_or_insert_with(|| format!("it {}", output.failure()));
        }
        if let Some(session_id) = &trace.session_id {
            self.write("session.json", &serde_json::json!({ "session_id": session_id }))?;
        }
        let now = time::OffsetDateTime::now_utc();
        let (hour, minute, second, milli) = now.to_hms_milli();
        let file =
            self.write(&format!("traces/{}T{hour:02}{minute:02}{second:02}.{milli:03}Z.json", now.date()), &trace)?;
        Ok((trace, file))
    }
}
