//! Takes in what a call has done, and decides what the model gets to see of it.

use std::path::{Path, PathBuf};

use super::{Kind, ToolCall, Use, search_results, shell};
use crate::Result;
use crate::context::{nested, skills};
use crate::edits::{Edits, effects, view};
use crate::sandbox::{Sandbox, denial, launcher};
use crate::session::activity::{self, Ending};
use crate::session::{Bound, Caller, Session};
use crate::system::paths;

pub struct Finished {
    /// With the arguments as they ran, except for a skill's name, which is the one asked for.
    pub call: ToolCall,
    pub output: String,
    /// A shell command's, unless it was stopped.
    pub exit_code: Option<i32>,
    /// From `shell_environment`.
    pub ticket: Option<PathBuf>,
}

/// The output to show instead, if it has to change.
pub fn after_tool(caller: &Caller, finished: &Finished) -> Result<Option<String>> {
    let kind = finished.call.kind();
    if matches!(kind, Kind::Harmless | Kind::Subagent) {
        return Ok(None);
    }
    let revise = || {
        let session = Session::of(caller)?;
        let bound = if session.is_served() { session.bound()? } else { return Ok(None) };
        Reviser { session: &session, bound: bound.as_ref(), finished }.revise(kind)
    };
    match revise() {
        // Only a search's output is unsafe to show unseen.
        Err(_) if kind != Kind::Search => Ok(None),
        revised => revised,
    }
}

/// For a call that was allowed and then failed, or was refused by the host.
pub fn tool_failed(caller: &Caller, call_id: &str) -> Result<()> {
    if activity::is_under_way(call_id) {
        let session = Session::of(caller)?;
        activity::finish(&session, session.worktree()?.as_ref(), call_id, Ending::Failed);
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
            Vec::from_iter(call.id.as_ref().and_then(|id| activity::finish(session, worktree, id, Ending::Ran)));
        let revised = match kind {
            Kind::Search if session.setup.config.guard.enforces() => {
                search_results::sift_search(&session.policy(self.bound), output)
            }
            Kind::Skill => skills::load(&session.policy(self.bound), call.text("name").unwrap_or_default()),
            Kind::File(Use::Read) if call.tool == "read" => self.read()?,
            Kind::Shell => {
                self.note_printed_files(output);
                notes.extend(self.sandbox_note());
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
        let base: &Path = self.bound.map_or(&self.session.directory, |bound| &bound.worktree.workdir);
        paths::absolute(self.finished.call.text(key).unwrap_or("."), base, &self.session.setup.home)
    }

    fn edits(&self) -> Option<Edits<'_>> {
        Edits::of(self.session, self.bound.map(|bound| &bound.worktree))
    }

    fn read(&self) -> Result<Option<String>> {
        let (path, policy, output) =
            (paths::resolve(&self.path("filePath")), self.session.policy(self.bound), &self.finished.output);
        if path.is_dir() {
            return Ok(search_results::sift_listing(&policy, &path, output)
                .filter(|_| self.session.setup.config.guard.enforces()));
        }
        // What the session cannot write needs no following.
        if let Some(edits) =
            self.edits().filter(|_| policy.zone(&path).is_writable() || !self.session.setup.config.guard.enforces())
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
