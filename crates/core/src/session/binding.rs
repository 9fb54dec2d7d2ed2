//! `<state_dir>/<session>.json`: the worktree that a session is bound to. No file means unbound.

use std::path::PathBuf;
use std::time::Duration;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use sys::lock::{Lock, Mode};
use sys::{At, Error, ErrorKind, Result, files};

use crate::model::context::Context;
use crate::model::variables::Variables;

const VERSION: u32 = 1;
/// Holds a folder for each session, with all that is kept for it but its binding.
pub(crate) const SESSIONS: &str = "sessions";
const MOST_RETIRED: usize = 20_000;

/// The predecessor's format, which has no `version`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Binding {
    #[serde(default)]
    pub version: u32,
    pub project_id: String,
    pub project_name: String,
    pub workdir: PathBuf,
    pub worktree_branch: String,
    #[serde(default)]
    pub env: Variables,
}

pub(crate) fn file(context: &Context, session: &str) -> PathBuf {
    context.state(format!("{session}.json"))
}

fn damaged() -> Error {
    let cause = "this session's state file is damaged, so its worktree is not known";
    Error::new(ErrorKind::State, cause).hint("No work is lost: call switch_project with the same project to go on")
}

pub(crate) fn read(context: &Context, session: &str) -> Result<Option<Binding>> {
    let is_plausible = |binding: &Binding| binding.workdir.is_absolute() && binding.workdir.components().count() > 3;
    match files::read_record(&file(context, session), VERSION) {
        Ok(Some(binding)) if !is_plausible(&binding) => Err(damaged()),
        Err(error) if error.kind == ErrorKind::State => Err(damaged()),
        other => other,
    }
}

/// Replaces a damaged binding, but not one from a later release.
pub(crate) fn write(context: &Context, session: &str, binding: &Binding) -> Result<()> {
    let binding = Binding { version: VERSION, ..binding.clone() };
    if files::unless_damaged(read(context, session))?.as_ref() == Some(&binding) {
        return Ok(());
    }
    files::write_record(&file(context, session), &binding)
}

/// Every session that has a binding.
pub(crate) fn sessions(context: &Context) -> impl Iterator<Item = String> + use<> {
    let names =
        files::entries(&context.config.paths.state_dir).filter_map(|entry| entry.file_name().into_string().ok());
    names.filter_map(|name| {
        name.strip_suffix(".json")
            .filter(|id| crate::model::caller::plain_id(id).is_ok_and(|plain| plain == *id))
            .map(Into::into)
    })
}

/// A dead session cannot be told from a quiet one. So a pruned binding leaves one line here, without
/// its variables, and a session that does come back is still bound.
fn retired_file(context: &Context) -> PathBuf {
    context.state("retired")
}

fn change_retired(context: &Context, change: impl FnOnce(&mut Vec<String>) -> Result<()>) -> Result<()> {
    let _lock =
        Lock::wait(&context.state("locks/retired"), Mode::Exclusive, Duration::from_secs(30), "pruning sessions")?;
    let text = files::read(&retired_file(context))?.unwrap_or_default();
    let mut lines = text.to_str_lossy().lines().map(String::from).collect();
    change(&mut lines)?;
    files::replace_synced(&retired_file(context), lines[lines.len().saturating_sub(MOST_RETIRED)..].join("\n"), 0o600)
}

pub(crate) fn retire(context: &Context, bindings: &[(String, Binding)]) -> Result<()> {
    change_retired(context, |lines| {
        for (session, binding) in bindings {
            let short = Binding { env: Variables::new(), ..binding.clone() };
            let json = serde_json::to_string(&short).map_err(std::io::Error::other).at(&retired_file(context))?;
            lines.push(format!("<{session}>{json}"));
        }
        Ok(())
    })?;
    // A session that has switched meanwhile keeps its new binding.
    let unchanged =
        bindings.iter().filter(|(session, binding)| read(context, session).ok().flatten().as_ref() == Some(binding));
    unchanged.into_iter().try_for_each(|(session, _)| files::remove(&file(context, session)))
}

fn retired_line(context: &Context, session: &str) -> Result<Option<Vec<u8>>> {
    let (text, tag) = (files::read(&retired_file(context))?.unwrap_or_default(), format!("<{session}>"));
    let start = text.rfind_iter(&tag).find(|start| *start == 0 || text[start - 1] == b'\n');
    Ok(start.map(|start| text[start + tag.len()..].lines().next().unwrap_or_default().into()))
}

/// For showing only: one that cannot be read is none.
pub(crate) fn retired(context: &Context, session: &str) -> Result<Option<Binding>> {
    Ok(retired_line(context, session)?.and_then(|line| serde_json::from_slice(&line).ok()))
}

/// The line becomes the binding as it is, so one that is damaged, or from a later release, refuses tools like any other.
pub(super) fn revive(context: &Context, session: &str) -> Result<Option<Binding>> {
    let Some(line) = retired_line(context, session)? else { return Ok(None) };
    files::replace_synced(&file(context, session), line, 0o600)?;
    read(context, session)
}

pub(crate) fn remove(context: &Context, session: &str) -> Result<()> {
    let tag = format!("<{session}>");
    if files::read(&retired_file(context))?.is_some_and(|text| text.contains_str(&tag)) {
        change_retired(context, |lines| {
            lines.retain(|line| !line.starts_with(&tag));
            Ok(())
        })?;
    }
    files::remove(&file(context, session))
}
