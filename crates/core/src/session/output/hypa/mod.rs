//! Hypa as the engine: it rewrites a command, before it runs, into one that shortens its own output.
//!
//! The guard has judged the original by then, and the rewritten command runs under the same ticket.
//! Hypa is asked about every command, since it may deny it. Whenever Hypa fails, or its rewrite is not safe, the original runs.

mod binary;
mod safety;
mod settings;
pub(super) mod unfinished;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use compress::Intent;
use sys::{Error, ErrorKind, Result, files, paths, text};

use super::saved;
use crate::model::caller::Caller;
use crate::model::config::output::EngineChoice;
use crate::model::context::Context;
use crate::model::host_names::Major;
use crate::model::permissions::{HostPermissions, Rules};
use crate::model::runtime::Runtime;
use crate::model::tool_call::{Args, ToolCall};
use crate::session::{Bound, Session};

pub(crate) use binary::Binary;
pub(crate) use settings::{HypaSetting, HypaSettings, OnAsk, Source};

const LAST_REWRITE: &str = "hypa-last.json";
/// The command travels as one argument. Of a longer one, Hypa judges the start.
const LONGEST_COMMAND: usize = 16 << 10;

pub struct Offer {
    pub command: String,
    /// Where it will run. Hypa reads that project's settings.
    pub workdir: Option<PathBuf>,
    /// Hypa prints only when the command has ended, which one in the background may never do.
    pub is_background: bool,
    /// From the plugin's tuple in opencode.json.
    pub options: Args,
    pub permissions: HostPermissions,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RewriteOutcome {
    Rewritten,
    GenericWrapper,
    Passthrough,
    Deny,
    Ask,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RewriteRecord {
    #[serde(default)]
    pub input: String,
    pub command: String,
    pub outcome: RewriteOutcome,
}

impl RewriteRecord {
    fn passthrough(command: &str) -> Self {
        Self { input: command.into(), command: command.into(), outcome: RewriteOutcome::Passthrough }
    }

    pub(crate) fn replaces(&self) -> bool {
        matches!(self.outcome, RewriteOutcome::Rewritten | RewriteOutcome::GenericWrapper)
    }

    /// Without it, a model takes the prefix for a slip of its own.
    pub(crate) fn note(&self) -> String {
        format!("[hypa {:?}] {} => {}", self.outcome, self.input, self.command)
    }

    fn refusal(&self) -> Option<String> {
        let input = &self.input;
        match self.outcome {
            RewriteOutcome::Deny => Some(format!("Hypa denies the command `{input}`. Do without it, or ask the user.")),
            RewriteOutcome::Ask => Some(format!(
                "Hypa wants the command `{input}` confirmed, and cannot ask here. The user can run it, or set the \
                 plugin's askNonInteractive option to \"allow\"."
            )),
            _ => None,
        }
    }
}

pub struct Rewrite {
    pub record: RewriteRecord,
    /// Why the command must not run.
    pub refusal: Option<String>,
    /// To add to the command's environment.
    pub variables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LastRewrite {
    pub record: RewriteRecord,
    pub time: u64,
}

pub(crate) fn last_rewrite(session: &Session) -> Option<LastRewrite> {
    files::read_json(&session.family_file(LAST_REWRITE)).ok()?
}

/// Where Hypa keeps the session's outputs. A repository's own `storage_path` must not choose it.
pub(crate) fn storage(session: &Session) -> PathBuf {
    session.family_file("hypa")
}

/// What to hand to `rewrite`, if it may do anything. So the host gathers its rules only for those calls.
pub fn hypa_offer(caller: &Caller, call: &ToolCall, options: Args) -> Option<Offer> {
    let command = call.text("command").filter(|_| caller.major.core_tool(&call.tool) == "bash")?;
    let is_on = HypaSettings::read(&caller.runtime.env, &options).engine(&*caller.runtime.context().ok()?)
        == EngineChoice::Hypa;
    is_on.then(|| Offer {
        command: command.into(),
        workdir: call.text("workdir").map(Into::into),
        is_background: call.args.get("background").and_then(|flag| flag.as_bool()) == Some(true),
        options,
        permissions: Args::default().into(),
    })
}

/// For the host's start, so that the dialog can show its settings.
pub fn record_hypa_options(runtime: &Runtime, directory: &Path, options: &Args) {
    let Some(context) = runtime.context().ok().filter(|context| context.config.general.enabled) else { return };
    let settings = HypaSettings::read(&context.env, options);
    settings.complaints.iter().for_each(|complaint| tracing::warn!(complaint, "bad Hypa setting"));
    if let Err(error) = settings.record(&context, directory) {
        tracing::warn!(%error, "Hypa's settings not recorded");
    }
}

/// Never fails. Without a caller the result has no variables, so `hypa` has to be on PATH.
pub fn rewrite(runtime: &Runtime, caller: Option<&Caller>, offer: &Offer) -> Rewrite {
    let (record, variables) = decide(runtime, caller, offer).unwrap_or_else(|error| {
        tracing::warn!(%error, "Hypa failed, so the command runs as it is");
        (RewriteRecord::passthrough(&offer.command), BTreeMap::new())
    });
    Rewrite { refusal: record.refusal(), record, variables }
}

fn decide(
    runtime: &Runtime,
    caller: Option<&Caller>,
    offer: &Offer,
) -> Result<(RewriteRecord, BTreeMap<String, String>)> {
    let (context, settings, command) =
        (runtime.context()?, HypaSettings::read(&runtime.env, &offer.options), &offer.command);
    let mut record = RewriteRecord::passthrough(command);
    if settings.engine(&context) != EngineChoice::Hypa {
        return Ok((record, BTreeMap::new()));
    }
    let session = caller.map(Session::of).transpose()?;
    let directory = session.as_ref().map_or(&context.config.general.home, |session| &session.directory);
    let binary = Binary::find(&context, directory, &settings.binary.value);
    let folder = paths::absolute(offer.workdir.as_ref().unwrap_or(directory), directory, &context.home);
    match ask(&context, &settings, &binary, command, &folder) {
        Ok(answer) if !answer.replaces() || may_replace(&context, caller, directory, offer, &answer.command) => {
            record = answer
        }
        Ok(_) => {}
        Err(error) => tracing::warn!(%error, "Hypa gave no verdict, so the command runs as it is"),
    }
    let Some(session) = session else { return Ok((record, BTreeMap::new())) };
    // A model that has seen rewrites may write `hypa` itself.
    let needs_hypa = record.replaces() || safety::runs_hypa(command) && binary.exists();
    let mut variables = if needs_hypa { prepare(&session, &binary)? } else { BTreeMap::new() };
    if record.replaces() {
        variables.insert(unfinished::VARIABLE.into(), unfinished::place(&session, &record).display().to_string());
    }
    if record.outcome != RewriteOutcome::Passthrough {
        let last = LastRewrite { record: record.clone(), time: context.clock.unix_time() };
        _ = files::write_json(&session.family_file(LAST_REWRITE), &last);
    }
    Ok((record, variables))
}

fn may_replace(context: &Context, caller: Option<&Caller>, directory: &Path, offer: &Offer, rewritten: &str) -> bool {
    let command = &offer.command;
    // Hypa would leave lines out of a file's content too.
    let wants_it_exact = || matches!(context.config.output.engine_for(command).intent, Intent::Exact | Intent::Raw);
    if offer.is_background || command.len() > LONGEST_COMMAND || !safety::may_offer(command) || wants_it_exact() {
        return false;
    }
    // opencode 2's own rules lack those of `[permissions]`.
    let is_lacking = caller.is_some_and(|caller| caller.major == Major::Two);
    let added = if is_lacking { Rules::configured(context, directory).restrictions() } else { Rules::default() };
    rewritten != command && safety::may_run(command, rewritten, &offer.permissions.followed_by(&added), &context.home)
}

/// Hypa's exit status says nothing that its JSON does not.
fn ask(
    context: &Context,
    settings: &HypaSettings,
    binary: &Binary,
    command: &str,
    folder: &Path,
) -> Result<RewriteRecord> {
    let limit = Duration::from_millis(settings.rewrite_timeout_ms.value);
    // A leading dash would be read as an option.
    let shield = if command.starts_with('-') { " " } else { "" };
    let argument = format!("{shield}{}", &command[..command.floor_char_boundary(LONGEST_COMMAND)]);
    let output = binary.run(context, &["rewrite", "--json", &argument], folder, limit)?;
    let answer = output.code().and_then(|_| serde_json::from_slice::<RewriteRecord>(&output.stdout).ok());
    let unusable = || format!("`hypa rewrite` gave no usable answer, and {}", text::shortened(&output.failure(), 300));
    let answer =
        RewriteRecord { input: command.into(), ..answer.ok_or_else(|| Error::new(ErrorKind::System, unusable()))? };
    Ok(match answer.outcome {
        RewriteOutcome::Ask if settings.ask_non_interactive.value == OnAsk::Allow => {
            RewriteRecord { outcome: RewriteOutcome::GenericWrapper, ..answer }
        }
        outcome @ (RewriteOutcome::Passthrough | RewriteOutcome::Deny) => {
            RewriteRecord { outcome, ..RewriteRecord::passthrough(command) }
        }
        _ => answer,
    })
}

/// Makes the bare `hypa` of a rewritten command the chosen binary, with a place to write to inside the sandbox.
fn prepare(session: &Session, binary: &Binary) -> Result<BTreeMap<String, String>> {
    session.context.secure_state()?;
    let (programs, storage) = (saved::folder(session).join("bin"), storage(session));
    binary.write_starter(&programs)?;
    files::make_private_folder(&storage)?;
    let path = Bound::variable(&session.context.env, session.bound()?.as_ref(), "PATH").unwrap_or_default();
    let path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&path)))
        .map_err(|_| Error::input("paths.state_dir cannot be on PATH, as it holds a colon"))?;
    let variables = [("PATH", path.display().to_string()), (binary::STORAGE_VARIABLE, storage.display().to_string())];
    Ok(variables.map(|(name, value)| (name.into(), value)).into())
}
