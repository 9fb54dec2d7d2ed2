//! What the model gets to see of a call that has run.

use std::path::{Path, PathBuf};

use super::{Kind, ToolCall, Use, search_results};
use crate::Result;
use crate::context::{nested, skills};
use crate::sandbox::{Sandbox, denial, launcher};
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
    if !matches!(kind, Kind::Search | Kind::File(Use::Read) | Kind::Shell | Kind::Skill) {
        return Ok(None);
    }
    match revise(caller, finished, kind) {
        // Only a search's output is unsafe to show unseen.
        Err(_) if kind != Kind::Search => Ok(None),
        revised => revised,
    }
}

fn revise(caller: &Caller, finished: &Finished, kind: Kind) -> Result<Option<String>> {
    let Finished { call, output, .. } = finished;
    let session = Session::of(caller)?;
    if !session.is_served() {
        return Ok(None);
    }
    if kind == Kind::Shell {
        return Ok(
            sandbox_note(&session, finished)?.map(|note| format!("{}\n[opencode-relay] {note}", output.trim_end()))
        );
    }
    let bound = session.bound()?;
    let policy = session.policy(bound.as_ref());
    let enforces = session.setup.config.guard.enforces();
    Ok(match kind {
        Kind::Search => search_results::sift_search(&policy, output).filter(|_| enforces),
        Kind::Skill => skills::load(&policy, call.text("name").unwrap_or_default()),
        _ => {
            let path = paths::resolve(&path_in(&session, bound.as_ref(), call, "filePath"));
            if path.is_dir() {
                search_results::sift_listing(&policy, &path, output).filter(|_| enforces)
            } else {
                nested::with_instructions(&session, &policy, &path, output)?
            }
        }
    })
}

fn path_in(session: &Session, bound: Option<&Bound>, call: &ToolCall, key: &str) -> PathBuf {
    let base: &Path = bound.map_or(&session.directory, |bound| &bound.worktree.workdir);
    paths::absolute(call.text(key).unwrap_or("."), base, &session.setup.home)
}

fn sandbox_note(session: &Session, finished: &Finished) -> Result<Option<String>> {
    // A command that was stopped may not have got as far as the launcher.
    if let (Some(link), Some(ticket), Some(_)) = (&session.shell, &finished.ticket, finished.exit_code)
        && launcher::check_receipt(link, ticket)
    {
        return Ok(session.sandbox().notice());
    }
    let Some(suspicion) = denial::Suspicion::of(&finished.output, finished.exit_code) else { return Ok(None) };
    let Sandbox::Enforced(backend) = session.sandbox() else { return Ok(None) };
    let bound = session.bound()?;
    let folder = path_in(session, bound.as_ref(), &finished.call, "workdir");
    Ok(suspicion.explain(&session.policy(bound.as_ref()), backend, &folder))
}
