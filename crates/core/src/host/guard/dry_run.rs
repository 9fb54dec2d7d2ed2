//! `explain`: runs the real guard on a call, and records nothing.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::json;

use bash::{How, Touch};
use relay_sandbox::Access;
use sys::{Error, Result, files, paths};

use super::{Judge, shell, wipes};
use crate::access::sandbox::{self, Sandbox};
use crate::actions::worktree_tool::target;
use crate::model::caller::Caller;
use crate::model::runtime::Runtime;
use crate::model::tool_call::ToolCall;
use crate::model::worktree::{Record, Worktree};
use crate::model::{chat, project};
use crate::session::binding::{self, Binding};
use crate::session::read_check::LEDGER_FOLDER;
use crate::session::{Bound, Session};

pub use crate::access::policy::Rule;

/// The name of the made-up session or worktree of a dry run.
const SUPPOSED: &str = "example";

pub enum Subject {
    Path(String),
    Command(String),
}

pub enum Asker {
    Session(String),
    /// The session that holds this worktree.
    Worktree(String),
    /// A session that has just switched to this project.
    Project(String),
    /// The holder of the worktree around the current folder, or else an unbound session that starts in it.
    Here,
}

#[derive(Debug, Serialize)]
pub struct Explanation {
    /// `None` for an unbound session.
    pub worktree: Option<PathBuf>,
    /// The kernel's back end, if there is one.
    pub sandbox: Option<&'static str>,
    pub calls: Vec<Ruling>,
    pub places: Vec<JudgedPath>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Ruling {
    pub tool: String,
    pub allowed: bool,
    pub rule: Rule,
    /// What the agent is told.
    pub message: Option<String>,
}

/// A path that the subject names.
#[derive(Debug, Serialize)]
pub struct JudgedPath {
    pub path: PathBuf,
    /// With its links resolved.
    pub real_path: PathBuf,
    pub rule: Rule,
    /// What the policy gives a shell command there: `write`, `read` or `hidden`.
    pub shell_access: &'static str,
    /// The command would run, and the kernel would refuse it this change.
    pub stopped_by_sandbox: bool,
}

impl Explanation {
    pub fn is_allowed(&self) -> bool {
        self.calls.iter().all(|call| call.allowed) && !self.places.iter().any(|place| place.stopped_by_sandbox)
    }
}

pub fn explain(runtime: &Runtime, asker: &Asker, subject: &Subject) -> Result<Explanation> {
    chat::require_person(&runtime.env)?;
    let scratch = runtime.env.scratch_folder()?;
    // A refusal in a dry run is not for the log.
    tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
        let mut notes = Vec::new();
        let (mut session, bound) = session_of(runtime, asker, &mut notes)?;
        for file in files::entries(&session.family_file(LEDGER_FOLDER)) {
            _ = std::fs::copy(file.path(), scratch.path().join(file.file_name()));
        }
        session.dry_run_ledger = Some(scratch.path().into());
        judge_all(&session, bound.as_ref(), subject, notes)
    })
}

fn session_of(runtime: &Runtime, asker: &Asker, notes: &mut Vec<String>) -> Result<(Session, Option<Bound>)> {
    let context = runtime.context()?;
    let worktree = match asker {
        Asker::Session(_) => None,
        Asker::Worktree(name) => Some(target::find(&context, None, Some(name))?.0),
        Asker::Here => target::find(&context, None, None).ok().map(|found| found.0),
        Asker::Project(id) => {
            let record =
                Record { version: 1, main_copy: project::find(&context, id)?.main_copy.clone(), ..Record::default() };
            Some(Worktree { record, ..Worktree::named(&context, id, SUPPOSED)? })
        }
    };
    let session_id = match asker {
        Asker::Session(id) => id.clone(),
        _ => worktree.as_ref().and_then(|worktree| worktree.record.holder.clone()).unwrap_or_else(|| SUPPOSED.into()),
    };
    let directory = std::env::current_dir().ok().filter(|here| worktree.is_none() && context.serves(here));
    let session = Session::of(&Caller { directory, ..Caller::new(runtime, &session_id) })?;
    let stored = binding::read(&context, &session.id)?.or(binding::retired(&context, &session.id)?);
    let worktree = match (worktree, &stored) {
        (Some(worktree), _) => worktree,
        (None, Some(stored)) => Worktree::at(&context, &stored.workdir)?,
        (None, None) => {
            if matches!(asker, Asker::Session(_)) {
                notes.push("That session is in no project, or its id is unknown.".into());
            }
            return Ok((session, None));
        }
    };
    if worktree.shelf().exists() {
        notes.push("The worktree is put away. A real call would bring it back first.".into());
    }
    let binding = stored.filter(|stored| stored.workdir == worktree.workdir).unwrap_or_else(|| Binding {
        version: 0,
        project_id: worktree.project_id.clone(),
        project_name: worktree.project_id.clone(),
        workdir: worktree.workdir.clone(),
        worktree_branch: worktree.record.branch.clone(),
        env: Default::default(),
    });
    let bound = Bound::new(&session, worktree, binding);
    Ok((session, Some(bound)))
}

fn judge_all(
    session: &Session,
    bound: Option<&Bound>,
    subject: &Subject,
    mut notes: Vec<String>,
) -> Result<Explanation> {
    let sandbox = if session.is_served() { session.sandbox() } else { Sandbox::Off };
    let backend = sandbox.backend().unwrap_or_default();
    let judge = Judge::new(session, bound);
    let (calls, touches) = match subject {
        Subject::Path(text) | Subject::Command(text) if text.trim().is_empty() => {
            return Err(Error::input("there is nothing to explain").hint("Give a path, or a command with --command"));
        }
        Subject::Path(spelt) => {
            let path = judge.mend(spelt);
            let change = match path.exists() {
                true => ("edit", json!({ "filePath": spelt, "oldString": "\0", "newString": "" })),
                false => ("write", json!({ "filePath": spelt, "content": "" })),
            };
            (
                vec![("read", json!({ "filePath": spelt })), change],
                vec![Touch { path, how: How::Read, recursive: false }],
            )
        }
        Subject::Command(command) => {
            let reading = shell::read(session, bound, judge.base, command);
            notes.push(match (&reading, backend) {
                (Err(cause), _) => format!("The command's text was not checked, as {cause}."),
                (_, Some(_)) => {
                    "These are the paths that are plain from the text. The sandbox covers all others.".into()
                }
                (_, None) => "With no sandbox, only the paths that are plain from the text are checked.".into(),
            });
            (vec![("bash", json!({ "command": command }))], reading.map(|reading| reading.touches).unwrap_or_default())
        }
    };

    let mut places: Vec<_> = touches.iter().filter_map(|touch| place(&judge, touch, backend.is_some())).collect();
    places.dedup_by(|a, b| a.path == b.path && a.stopped_by_sandbox == b.stopped_by_sandbox);
    let to_call =
        |(tool, args): (&str, serde_json::Value)| ToolCall::new(tool, args.as_object().cloned().unwrap_or_default());
    let calls: Vec<_> = calls.into_iter().map(|call| ruling(session, bound, &to_call(call), &touches)).collect();
    // A refused command never reaches the kernel.
    places.iter_mut().for_each(|place| place.stopped_by_sandbox &= calls.iter().all(|call| call.allowed));
    let worktree = bound.map(|bound| bound.worktree.workdir.clone());
    Ok(Explanation { worktree, sandbox: backend.map(|backend| backend.name()), calls, places, notes })
}

fn place(judge: &Judge, touch: &Touch, is_sandboxed: bool) -> Option<JudgedPath> {
    if shell::is_left_to_the_kernel(&touch.path) {
        return None;
    }
    let (real_path, zone) = shell::locate(&judge.policy, touch);
    let changes = touch.how.changes();
    Some(JudgedPath {
        path: paths::normalize(&touch.path),
        rule: judge.policy.rule(&touch.path, &real_path, zone),
        shell_access: match sandbox::access(zone) {
            Access::Write => "write",
            Access::Read => "read",
            Access::Hidden => "hidden",
        },
        stopped_by_sandbox: is_sandboxed && changes && !zone.is_writable(),
        real_path,
    })
}

/// The guard's verdict, with the rule behind it.
fn ruling(session: &Session, bound: Option<&Bound>, call: &ToolCall, touches: &[Touch]) -> Ruling {
    let ruled = |allowed, rule, message| Ruling { tool: call.tool.clone(), allowed, rule, message };
    if !session.is_served() {
        return ruled(true, Rule::new("general.enabled", "the plugin is off"), None);
    }
    let (judge, is_by_arguments) = match Judge::examine(session, bound, call) {
        Ok((judge, is_by_arguments)) if judge.objection.is_some() => (judge, is_by_arguments),
        Ok((mut judge, is_by_arguments)) => {
            judge.look_for_users_changes();
            wipes::judge(&mut judge);
            let is_by_arguments = is_by_arguments && judge.objection.is_none() && judge.warning.is_none();
            (judge, is_by_arguments)
        }
        Err(error) => {
            return ruled(false, Rule::new("guard.sandbox", "the sandbox cannot be used"), Some(format!("{error}.")));
        }
    };

    let guard = &session.context.config.guard;
    let rule = match &judge.objection {
        _ if !guard.enabled => return ruled(true, Rule::new("guard.enabled", "the guard is off"), None),
        Some(_) if !guard.reject_on_violation => Rule::new("guard.reject_on_violation", "a violation is only logged"),
        _ if is_by_arguments => rule_of_arguments(&judge, call, touches),
        _ if bound.is_some_and(|bound| bound.loss.is_some()) => {
            Rule::new("lost worktree", "the session no longer holds it")
        }
        _ => Rule::new("guard.read_before_edit", "the session has not seen the file as it is now"),
    };
    ruled(!judge.refuses(), rule, judge.objection.or(judge.warning))
}

fn rule_of_arguments(judge: &Judge, call: &ToolCall, touches: &[Touch]) -> Rule {
    let rule_at = |path: &Path, (real, zone): (PathBuf, _)| judge.policy.rule(path, &real, zone);
    if let (Some(touch), Some(_)) = (touches.first(), call.text("filePath")) {
        return rule_at(&touch.path, judge.policy.locate(&touch.path));
    }
    if judge.objection.is_none() {
        return Rule::new("command text", "nothing in it is refused");
    }
    let backend = judge.session.sandbox().backend().unwrap_or_default();
    let is_the_cause = |touch: &&Touch| {
        let mut alone = Judge::new(judge.session, judge.bound);
        shell::check(&mut alone, touch, backend);
        alone.objection == judge.objection
    };
    match touches.iter().find(is_the_cause) {
        Some(touch) => rule_at(&touch.path, shell::locate(&judge.policy, touch)),
        None => Rule::new("command text", "the message gives the cause"),
    }
}
