//! Takes in what a call has done, and decides what the model gets to see of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::json;

use sys::{Result, paths};

use super::{Kind, Use, search_results, shell};
use crate::access::sandbox::{Sandbox, denial, launcher};
use crate::actions::activity::{self, CallOutcome};
use crate::actions::prompt::{nested, skills};
use crate::model::caller::Caller;
use crate::model::tool_call::{Args, ToolCall};
use crate::session::output::hypa::RewriteRecord;
use crate::session::output::{self, Ran, host_text};
use crate::session::read_check::{Edits, effects, view};
use crate::session::{Bound, Session};

pub struct Finished {
    /// With the arguments as they ran.
    pub call: ToolCall,
    /// What the arguments that the guard changed had been.
    pub replaced: Args,
    pub title: String,
    pub output: String,
    /// A shell command's, unless it was stopped.
    pub exit_code: Option<i32>,
    /// Whether `output` may be only the tail, and the host's file with all of it, if that is not named in the text.
    pub is_cut: bool,
    pub output_path: Option<PathBuf>,
    /// From `shell_environment`.
    pub ticket: Option<PathBuf>,
    pub rewrite: Option<RewriteRecord>,
}

/// Only what has to change in a call's result.
#[derive(Default)]
pub struct Revised {
    pub output: Option<String>,
    pub title: Option<String>,
    pub metadata: Args,
    /// For the host's record of the call.
    pub args: BTreeMap<String, String>,
}

impl Finished {
    pub(crate) fn of(call: ToolCall) -> Self {
        Self {
            call,
            replaced: Args::new(),
            title: String::new(),
            output: String::new(),
            exit_code: None,
            is_cut: false,
            output_path: None,
            ticket: None,
            rewrite: None,
        }
    }

    /// A worktree's skill was loaded under the stand-in's name.
    fn restore_skills_name(&mut self, caller: &Caller) -> Revised {
        let key = caller.major.hosts_argument(&self.call.tool, "name");
        let Some(name) = self.replaced.get(key).and_then(|name| name.as_str()) else { return Revised::default() };
        self.call.args.insert("name".into(), json!(name));
        Revised {
            output: None,
            title: Some(format!("Loaded skill: {name}")),
            metadata: Args::from_iter([("name".into(), json!(name))]),
            args: [(key.into(), name.into())].into(),
        }
    }

    /// From here on `output` is what the model gets of the command.
    fn present_output(&mut self, caller: &Caller) -> Revised {
        let named = self.is_cut.then(|| host_text::file_named_in(&self.output, self.exit_code)).flatten();
        // A command can print such a line itself.
        let output_path = self.output_path.take().or_else(|| named.filter(|file| may_read(caller, file)));
        let command = self.call.text("command").unwrap_or_default().into();
        let ran = Ran { command, exit_code: self.exit_code, output: std::mem::take(&mut self.output), output_path };
        let rewrite = self.rewrite.as_ref().filter(|rewrite| rewrite.replaces());
        let output = output::present(caller, &ran, rewrite);
        self.output = output.clone().unwrap_or(ran.output);
        Revised {
            output,
            title: rewrite.map(|rewrite| format!("{}\n{}", rewrite.note(), self.title)),
            metadata: rewrite.map(|rewrite| ("hypaRewrite".into(), json!(rewrite))).into_iter().collect(),
            args: BTreeMap::new(),
        }
    }
}

fn may_read(caller: &Caller, file: &Path) -> bool {
    let judge = |session: Session| {
        let bound = session.bound()?;
        let policy = session.policy(bound.as_ref());
        Ok(!session.is_served() || policy.file_tools_may_read(policy.locate(file).1))
    };
    Session::of(caller).and_then(judge).unwrap_or(false)
}

/// If this fails, the output must not be shown.
pub fn after_tool(caller: &Caller, finished: Finished) -> Result<Revised> {
    let mut finished = Finished { call: caller.major.core_call(finished.call), ..finished };
    let kind = finished.call.kind();
    let revised = match kind {
        Kind::Harmless | Kind::Subagent => return Ok(Revised::default()),
        Kind::Skill => finished.restore_skills_name(caller),
        Kind::Shell => finished.present_output(caller),
        _ => Revised::default(),
    };
    let revise = || {
        let session = Session::of(caller)?;
        let bound = if session.is_served() { session.bound()? } else { return Ok(None) };
        Reviser { session: &session, bound: bound.as_ref(), finished: &finished }.revise(kind)
    };
    match revise() {
        // Only a search's output is unsafe to show unseen.
        Err(error) if kind != Kind::Search => {
            tracing::warn!(session = caller.session_id, %error, "a call's result was not taken in");
            Ok(revised)
        }
        output => Ok(Revised { output: output?.or(revised.output), ..revised }),
    }
}

/// For a call that was allowed and then failed, or was refused by the host.
pub fn tool_failed(caller: &Caller, call_id: &str) -> Result<()> {
    if activity::is_under_way(&caller.runtime.memory, call_id) {
        let session = Session::of(caller)?;
        session.leave_notes(&activity::finish(&session, session.worktree()?.as_ref(), call_id, CallOutcome::Failed));
    }
    Ok(())
}

struct Reviser<'a> {
    session: &'a Session,
    bound: Option<&'a Bound>,
    finished: &'a Finished,
}

impl Reviser<'_> {
    fn revise(&self, kind: Kind) -> Result<Option<String>> {
        let (Finished { call, output, .. }, session) = (self.finished, self.session);
        let worktree = self.bound.map(|bound| &bound.worktree);
        let mut notes =
            call.id.as_ref().map(|id| activity::finish(session, worktree, id, CallOutcome::Ran)).unwrap_or_default();
        let revised = match kind {
            Kind::Search if session.context.config.guard.enforces() => {
                search_results::sift_search(&session.policy(self.bound), output)
            }
            Kind::Skill => skills::load(&session.policy(self.bound), call.text("name").unwrap_or_default()),
            Kind::File(Use::Read) if call.tool == "read" => self.read()?,
            Kind::Shell => {
                self.note_printed_files(output);
                notes.extend(self.sandbox_note());
                None
            }
            Kind::Action => {
                self.edits().inspect(|edits| edits.before_command(&[]));
                None
            }
            _ => None,
        };
        if notes.is_empty() {
            return Ok(revised);
        }
        Ok(Some(format!("{}\n[opencode-relay] {}", revised.as_ref().unwrap_or(output).trim_end(), notes.join(" "))))
    }

    fn path(&self, key: &str) -> PathBuf {
        let base = self.session.base(self.bound.map(|bound| &bound.worktree));
        paths::absolute(self.finished.call.text(key).unwrap_or("."), base, &self.session.context.home)
    }

    fn edits(&self) -> Option<Edits<'_>> {
        Edits::of(self.session, self.bound.map(|bound| &bound.worktree))
    }

    fn read(&self) -> Result<Option<String>> {
        let (path, policy, output) =
            (paths::resolve(&self.path("filePath")), self.session.policy(self.bound), &self.finished.output);
        if path.is_dir() {
            return Ok(search_results::sift_listing(&policy, &path, output)
                .filter(|_| self.session.context.config.guard.enforces()));
        }
        // What the session cannot write needs no following.
        if let Some(edits) =
            self.edits().filter(|_| policy.zone(&path).is_writable() || !self.session.context.config.guard.enforces())
        {
            edits.shown(&path, view::lines_shown(output));
        }
        nested::with_instructions(self.session, &policy, &path, output)
    }

    /// Printing a file counts as reading it. `shown` is what the model gets.
    fn note_printed_files(&self, shown: &str) {
        let Some(edits) = self.edits() else { return };
        let command = self.finished.call.text("command").unwrap_or_default();
        let reading = shell::read(self.session, self.bound, &self.path("workdir"), command).unwrap_or_default();
        effects::printed(&reading, shown, |path| std::fs::read(path).ok())
            .iter()
            .for_each(|path| edits.shown(path, None));
    }

    fn sandbox_note(&self) -> Option<String> {
        let (session, finished) = (self.session, self.finished);
        // A command that was stopped may not have got as far as the launcher.
        if let (Some(link), Some(ticket), Some(_)) = (&session.shell, &finished.ticket, finished.exit_code)
            && launcher::check_receipt(link, ticket)
        {
            return session.sandbox().notice();
        }
        let suspicion = denial::Suspicion::of(&finished.output, finished.exit_code)?;
        let Sandbox::Enforced(backend) = session.sandbox() else { return None };
        suspicion.explain(&session.policy(self.bound), backend, &self.path("workdir"))
    }
}
