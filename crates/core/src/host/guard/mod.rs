//! Judges each tool call before it runs: mends it where its intent is plain, refuses what leaves the policy.

mod after;
pub mod dry_run;
mod hosts_tools;
mod mentions;
mod other_tools;
pub(crate) mod patch;
mod search_results;
mod shared_git;
mod shell;
mod wipes;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bash::Reading;
use sys::glob::has_wildcard;
use sys::{Result, paths};

use super::tools;
use crate::access::policy::Policy;
use crate::actions::activity::{self, CallEffect};
use crate::actions::{prompt, turn};
use crate::model::caller::Caller;
use crate::model::config::ReadBeforeEdit;
use crate::model::context;
use crate::model::tool_call::ToolCall;
use crate::session::read_check::{Edits, effects};
use crate::session::running_turn::{self, ChangesToCatch};
use crate::session::{Bound, Session};
use hosts_tools::HostsTool;

pub use after::{Finished, Revised, after_tool, tool_failed};

const LONGEST_PATH: usize = 4096;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// Run the call with these arguments replaced.
    Allow(BTreeMap<String, String>),
    Deny(String),
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
}

/// What a tool does with paths.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File(Use),
    Patch,
    Search,
    Shell,
    Subagent,
    Skill,
    /// Ours, or opencode's with no path among its arguments.
    Harmless,
    /// Our `worktree`, which changes files on the session's behalf.
    Action,
    Hosts(HostsTool),
    Other,
}

impl ToolCall {
    fn kind(&self) -> Kind {
        match self.tool.as_str() {
            "read" | "lsp" => Kind::File(Use::Read),
            "write" | "edit" | "multiedit" => Kind::File(Use::Write),
            "apply_patch" | "patch" => Kind::Patch,
            "glob" | "grep" | "list" => Kind::Search,
            "bash" => Kind::Shell,
            "task" => Kind::Subagent,
            "skill" => Kind::Skill,
            "todowrite" | "todoread" | "question" | "websearch" | "invalid" | "subagent" => Kind::Harmless,
            "worktree" => Kind::Action,
            name if tools::is_ours(name) => Kind::Harmless,
            name => HostsTool::named(name).map_or(Kind::Other, Kind::Hosts),
        }
    }
}

/// A call that can be judged only after a checkout, a lock or a scan.
pub struct Waiting {
    caller: Caller,
    call: ToolCall,
}

#[derive(Clone, Copy, PartialEq)]
enum Patience {
    None,
    Any,
}

/// Never fails: a guard that cannot decide refuses.
pub fn guard(caller: &Caller, call: ToolCall) -> Verdict {
    guard_at_once(caller, call).unwrap_or_else(|waiting| waiting.verdict())
}

/// The same for the host's own thread, which must not wait.
pub fn guard_at_once(caller: &Caller, call: ToolCall) -> Result<Verdict, Box<Waiting>> {
    let call = caller.major.core_call(call);
    verdict(caller, &call, Patience::None).ok_or_else(|| Box::new(Waiting { caller: caller.clone(), call }))
}

impl Waiting {
    pub fn verdict(&self) -> Verdict {
        verdict(&self.caller, &self.call, Patience::Any)
            .unwrap_or_else(|| Verdict::Deny(format!("{}.", sys::Error::panicked())))
    }
}

/// `None` if it would have to wait, and `patience` does not allow that.
fn verdict(caller: &Caller, call: &ToolCall, patience: Patience) -> Option<Verdict> {
    if let Some(reason) = super::configure::missing_permissions(caller, &call.tool) {
        return Some(Verdict::Deny(reason));
    }
    let verdict = decide(caller, call, patience).unwrap_or_else(|error| {
        Some(if needs_no_policy(caller, call) {
            Verdict::Allow(BTreeMap::new())
        } else {
            Verdict::Deny(format!("{error}."))
        })
    });
    Some(match verdict? {
        Verdict::Allow(changes) => {
            tracing::debug!(session = caller.session_id, tool = call.tool, mended = ?changes.keys(), "allowed");
            let for_host = |(key, value): (String, _)| (caller.major.hosts_argument(&call.tool, &key).into(), value);
            Verdict::Allow(changes.into_iter().map(for_host).collect())
        }
        Verdict::Deny(reason) => {
            tracing::warn!(session = caller.session_id, tool = call.tool, reason = reason.lines().next(), "refused");
            Verdict::Deny(reason)
        }
    })
}

fn needs_no_policy(caller: &Caller, call: &ToolCall) -> bool {
    match call.kind() {
        Kind::Harmless | Kind::Action | Kind::Skill => true,
        Kind::Other => other_tools::paths_in(&call.args).is_empty(),
        Kind::File(Use::Read) => {
            call.text("filePath").is_some_and(|path| context::is_config_file(&caller.runtime.env, path.as_ref()))
        }
        _ => false,
    }
}

fn decide(caller: &Caller, call: &ToolCall, patience: Patience) -> Result<Option<Verdict>> {
    if call.kind() == Kind::Harmless {
        return Ok(Some(Verdict::Allow(BTreeMap::new())));
    }
    let session = Session::of(caller)?;
    if !session.is_served() {
        return Ok(Some(Verdict::Allow(BTreeMap::new())));
    }
    let bound = if patience == Patience::Any { session.ready()? } else { session.bound()? };
    if patience == Patience::None && bound.as_ref().is_some_and(Bound::needs_entering) {
        return Ok(None);
    }
    let (mut judge, _) = Judge::examine(&session, bound.as_ref(), call)?;
    let worktree = bound.as_ref().filter(|bound| bound.loss.is_none()).map(|bound| &bound.worktree);
    let mut warnings = Vec::new();
    if !judge.refuses() {
        let to_catch = judge.look_for_users_changes();
        if let Some((worktree, _)) =
            worktree.zip(to_catch).filter(|(at, to_catch)| running_turn::is_scan_due(&session, at, *to_catch))
        {
            if patience == Patience::None {
                return Ok(None);
            }
            warnings = turn::scan_again(&session, worktree);
        }
        wipes::judge(&mut judge);
    }
    let refuses = judge.refuses();
    match judge.objection.filter(|_| session.context.config.guard.enabled) {
        Some(reason) if refuses => return Ok(Some(Verdict::Deny(reason))),
        Some(reason) => tracing::warn!(
            session = session.id,
            tool = call.tool,
            reason = reason.lines().next(),
            "violation, not refused"
        ),
        None => {}
    }
    warnings.extend(judge.warning);
    activity::begin(&session, worktree, call.id.as_deref(), judge.effect, warnings);
    Ok(Some(Verdict::Allow(judge.changes)))
}

/// One call being judged. Mending goes on after an objection, which may only be logged.
struct Judge<'a> {
    session: &'a Session,
    bound: Option<&'a Bound>,
    policy: Policy<'a>,
    /// Where relative paths start.
    base: &'a Path,
    changes: BTreeMap<String, String>,
    objection: Option<String>,
    effect: CallEffect,
    /// Of a command.
    reading: Reading,
    /// For the call's result.
    warning: Option<String>,
}

impl<'a> Judge<'a> {
    fn new(session: &'a Session, bound: Option<&'a Bound>) -> Self {
        let base = session.base(bound.map(|bound| &bound.worktree));
        Self {
            session,
            bound,
            policy: session.policy(bound),
            base,
            changes: BTreeMap::new(),
            objection: None,
            effect: CallEffect::Nothing,
            reading: Reading::default(),
            warning: None,
        }
    }

    /// Runs every check. Also returns whether the arguments alone, and no file's state, decided the outcome.
    fn examine(session: &'a Session, bound: Option<&'a Bound>, call: &ToolCall) -> Result<(Self, bool)> {
        let mut judge = Self::new(session, bound);
        judge.arguments(call)?;
        let by_arguments = judge.objection.clone();
        judge.changes_to_files(call);
        let is_by_arguments = judge.objection == by_arguments && judge.warning.is_none();
        Ok((judge, is_by_arguments))
    }

    fn refuses(&self) -> bool {
        self.objection.is_some() && self.session.context.config.guard.enforces()
    }

    fn arguments(&mut self, call: &ToolCall) -> Result<()> {
        match call.kind() {
            Kind::File(usage) => _ = self.path_argument(call, "filePath", usage),
            Kind::Search => self.search(call),
            Kind::Patch => patch::judge(self, call),
            Kind::Shell => shell::judge(self, call)?,
            Kind::Subagent => mentions::judge(self, call),
            Kind::Skill => self.skill(call),
            Kind::Action => self.effect = CallEffect::Action,
            Kind::Hosts(tool) => tool.judge(self, call),
            Kind::Other | Kind::Harmless => {
                other_tools::judge(self, call);
                // Nothing says what it changes, so it is treated as a command.
                self.effect =
                    if call.tool == "webfetch" { CallEffect::Nothing } else { CallEffect::Command(Default::default()) };
            }
        }
        Ok(())
    }

    fn object(&mut self, reason: String) {
        self.objection.get_or_insert(reason);
    }

    fn change(&mut self, call: &ToolCall, key: &str, value: String) {
        if call.text(key) != Some(&value) {
            self.changes.insert(key.into(), value);
        }
    }

    /// The host is given this very path, so what it opens is what was judged.
    fn mend(&self, spelt: &str) -> PathBuf {
        paths::absolute(spelt, self.base, &self.session.context.home)
    }

    fn check(&mut self, path: &Path, usage: Use) {
        if path.as_os_str().len() > LONGEST_PATH {
            return self.object(format!("A path is longer than the limit of {LONGEST_PATH} bytes."));
        }
        let (real, zone) = self.policy.locate(path);
        tracing::debug!(path = %real.display(), ?zone, "judged");
        let is_allowed = if usage == Use::Write { zone.is_writable() } else { self.policy.file_tools_may_read(zone) };
        if !is_allowed {
            self.object(self.policy.explain(path, &real, zone));
        } else if usage == Use::Write && self.bound.is_some() && real == paths::resolve(self.base).join(".git") {
            self.object(format!("{} ties the worktree to its repository. Leave it as it is.", path.display()));
        }
    }

    /// Read before edit, and a session that has lost its worktree.
    fn changes_to_files(&mut self, call: &ToolCall) {
        let intents = effects::intents(call);
        let loss = self
            .bound
            .and_then(|bound| Some(bound.loss?.error(&bound.worktree).to_string()))
            .or_else(|| running_turn::displacement(self.session, self.policy.worktree));
        if let Some(loss) = loss.filter(|_| !intents.is_empty() || call.kind() == Kind::Shell) {
            self.objection = Some(format!("{loss}."));
        }
        if intents.is_empty() {
            return;
        }
        let edits = Edits::of(self.session, self.policy.worktree).filter(|_| self.objection.is_none());
        let (mut files, mut objections) = (Vec::new(), Vec::new());
        for (spelt, intent) in intents {
            let spelt = self.mend(&spelt);
            let path = paths::resolve(&spelt);
            objections.extend(edits.as_ref().and_then(|edits| edits.objection(&spelt, &path, &intent)));
            files.push((path, intent));
        }
        self.effect = CallEffect::Files(files);
        self.object_to_unread((!objections.is_empty()).then(|| objections.join("\n")));
    }

    /// Looks at the files that the session follows. If the call may change files, returns which changes to look for in
    /// the rest.
    fn look_for_users_changes(&self) -> Option<ChangesToCatch> {
        let (targets, to_catch) = match &self.effect {
            CallEffect::Nothing => return None,
            CallEffect::Files(_) => return Some(ChangesToCatch::Known),
            CallEffect::Action => (&[][..], None),
            CallEffect::Command(command) if wipes::reaches_unnamed_files(&self.reading) => {
                (&command.targets[..], Some(ChangesToCatch::All))
            }
            CallEffect::Command(command) => (&command.targets[..], Some(ChangesToCatch::Likely)),
        };
        Edits::of(self.session, self.policy.worktree).inspect(|edits| edits.before_command(targets));
        to_catch
    }

    fn object_to_unread(&mut self, objection: Option<String>) {
        match self.session.context.config.guard.read_before_edit {
            ReadBeforeEdit::Warn => {
                self.warning = objection.map(|text| format!("Warning: this change was made without a read. {text}"))
            }
            _ => self.objection = self.objection.take().or(objection),
        }
    }

    fn path_argument(&mut self, call: &ToolCall, key: &str, usage: Use) -> Option<PathBuf> {
        let path = self.mend(call.text(key)?);
        self.check(&path, usage);
        self.change(call, key, path.display().to_string());
        Some(path)
    }

    /// A missing folder means the worktree; so do the words that models write for "none".
    fn folder_argument(&mut self, call: &ToolCall, key: &str) -> PathBuf {
        let given =
            call.text(key).filter(|text| !["", "undefined", "null"].contains(text) || self.base.join(text).exists());
        let folder = self.mend(given.unwrap_or("."));
        if call.text(key).is_some() || self.bound.is_some() {
            self.change(call, key, folder.display().to_string());
        }
        folder
    }

    /// What a search finds below its folder is sifted afterwards.
    fn search(&mut self, call: &ToolCall) {
        let folder = self.folder_argument(call, "path");
        self.check(&folder, Use::Read);
        // A glob can name a folder of its own.
        let pattern = call.text("pattern").filter(|pattern| call.tool == "glob" && pattern.starts_with(['/', '~']));
        if let Some(pattern) = pattern {
            let start: PathBuf =
                Path::new(pattern).iter().take_while(|part| !has_wildcard(&part.to_string_lossy())).collect();
            let start = self.mend(&start.to_string_lossy());
            if start.parent().is_some() && start.exists() {
                self.check(&start, Use::Read);
            }
        }
    }

    fn skill(&mut self, call: &ToolCall) {
        let name = call.text("name").unwrap_or_default();
        if prompt::skills::find(&self.policy, name).is_some() {
            self.change(call, "name", prompt::skills::STAND_IN.into());
        }
    }
}
