//! `opencode-relay watch`: runs any opencode, with or without the plugin, and reports an edit of a
//! watched file that had changed and was not read first.

mod calls;
mod files;
mod observer;
mod trace;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;

use sys::Result;
use sys::program::Program;

use files::Hashes;
use observer::Observer;
use trace::Follower;

pub use files::Audit;
pub use trace::{Event, Trace, TracedCall, Violation};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Deviation {
    Changed,
    New,
    Deleted,
}

#[derive(Debug, Serialize)]
pub struct AuditStatus {
    pub session_id: Option<String>,
    pub watched: usize,
    pub has_baseline: bool,
    pub differences: Vec<(String, Deviation)>,
    /// What the settings name and is not being watched.
    pub warnings: Vec<String>,
}

fn differences(baseline: &Hashes, now: &Hashes) -> Vec<(String, Deviation)> {
    let present = now.iter().filter(|(name, hash)| baseline.get(*name) != Some(hash));
    let present = present
        .map(|(name, _)| (name.clone(), if baseline.contains_key(name) { Deviation::Changed } else { Deviation::New }));
    present
        .chain(baseline.keys().filter(|name| !now.contains_key(*name)).map(|name| (name.clone(), Deviation::Deleted)))
        .collect()
}

impl Audit {
    pub fn status(&self) -> Result<AuditStatus> {
        self.status_by(Observer::new(self)?)
    }

    fn status_by(&self, observer: Observer) -> Result<AuditStatus> {
        let (now, baseline) = (observer.hashes(), self.baseline()?);
        let differences = baseline.as_ref().map(|baseline| differences(baseline, &now)).unwrap_or_default();
        Ok(AuditStatus {
            session_id: self.session(),
            watched: now.len(),
            has_baseline: baseline.is_some(),
            differences,
            warnings: observer.gaps,
        })
    }

    /// Runs one prompt, until it ends or `should_stop` is set. Returns its trace, and the file that holds it.
    pub fn run(&self, prompt: &str, should_stop: &AtomicBool, show: &mut dyn FnMut(Event)) -> Result<(Trace, PathBuf)> {
        let mut observer = Observer::new(self)?;
        let before = observer.hashes();
        let mut baseline = self.baseline()?.unwrap_or_else(|| before.clone());
        baseline.retain(|name, _| before.contains_key(name));
        let changed_files: Vec<_> = differences(&baseline, &before).into_iter().map(|(name, _)| name).collect();
        let mut prompt = prompt.to_owned();
        if self.settings.instruct_required_reads && !changed_files.is_empty() {
            prompt += &format!(
                "\n\nThese files have changed. Read each one before you edit it:\n- {}",
                changed_files.join("\n- ")
            );
        }
        let mut follower = Follower::new(self, baseline);
        for name in &changed_files {
            follower.take_as_users(name, before.get(name), observer.content(name)?);
        }
        follower.trace =
            Trace { prompt: prompt.clone(), changed_files, warnings: observer.gaps.clone(), ..Trace::default() };

        let ran = self.opencode()?.input(prompt).follow(&mut |line| {
            let ends_step = line.is_some_and(|line| follower.follow(line, show));
            if ends_step || observer.has_rested() {
                // What a failed look misses, the next one finds, and the last one has to succeed.
                follower.saw(observer.look().unwrap_or_default());
            }
            if ends_step {
                follower.end_step(show);
            }
            if should_stop.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let looked = observer.look().map(|changes| follower.saw(changes));
        let (mut trace, baseline) = follower.finish(show);
        trace.failure = match &ran {
            // opencode's own account of it is a lost connection.
            _ if should_stop.load(Ordering::Relaxed) => Some("it was interrupted".into()),
            Ok(output) => trace.failure.or_else(|| (!output.succeeded()).then(|| format!("it {}", output.failure()))),
            Err(error) => Some(error.to_string()),
        };
        // Whatever went wrong, what is known of the run is kept.
        let file = self.save(&trace, &baseline)?;
        ran.and(looked).map(|()| (trace, file))
    }

    fn opencode(&self) -> Result<Program<'static>> {
        let argv = self.argv()?;
        let options = [("--model", self.settings.model.clone()), ("--session", self.session())];
        let options = options
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value.filter(|value| !value.is_empty())?]));
        let opencode = Program::new(&self.env, &argv[0]).args(&argv[1..]).args(["run", "--format", "json"]);
        Ok(opencode.args(options.flatten()).in_folder(&self.project))
    }

    fn save(&self, trace: &Trace, baseline: &Hashes) -> Result<PathBuf> {
        self.set_baseline(baseline)?;
        if let Some(session_id) = &trace.session_id {
            self.write("session.json", &serde_json::json!({ "session_id": session_id }))?;
        }
        let now = time::OffsetDateTime::now_utc();
        let (hour, minute, second, milli) = now.to_hms_milli();
        self.write(&format!("traces/{}T{hour:02}{minute:02}{second:02}.{milli:03}Z.json", now.date()), trace)
    }
}
