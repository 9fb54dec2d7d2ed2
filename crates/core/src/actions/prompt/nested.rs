//! A subfolder's AGENTS.md, shown once when a file below it is read. opencode does this only
//! inside the session's own directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sys::{Result, files, paths};

use super::instructions_in;
use crate::access::policy::Policy;
use crate::session::Session;

const SHOWN: &str = "instructions.json";

/// Every line of a file's content is numbered, so this cannot be part of it.
const HOSTS_OWN: &str = "\n</content>\n\n<system-reminder>\nInstructions from: ";

/// A `read` result with the instructions that apply to `file`, whose links are resolved; `None` if it can stay.
pub(crate) fn with_instructions(
    session: &Session,
    policy: &Policy,
    file: &Path,
    output: &str,
) -> Result<Option<String>> {
    if !policy.worktree.is_some_and(|worktree| file.starts_with(paths::resolve(&worktree.workdir))) {
        return Ok(None);
    }
    // Where the worktree lies below the session's directory, opencode adds them too. It repeats the
    // top one, and follows links to hidden files.
    let content = output.find(HOSTS_OWN).map(|end| &output[..end + "\n</content>".len()]);
    Ok(match instructions_for(session, policy, file)? {
        Some(instructions) => Some(format!("{}\n\n{instructions}", content.unwrap_or(output))),
        None => content.map(Into::into),
    })
}

fn instructions_for(session: &Session, policy: &Policy, file: &Path) -> Result<Option<String>> {
    let settings = &session.context.config.inject;
    let Some(worktree) = policy.worktree.filter(|_| settings.enabled && settings.agents_md) else { return Ok(None) };
    let root = paths::resolve(&worktree.workdir);
    let folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(&root) && *folder != root);
    let mut found: Vec<_> = folders.filter_map(|folder| instructions_in(policy, folder)).collect();
    if found.is_empty() {
        return Ok(None);
    }
    let mut shown: BTreeSet<PathBuf> = files::read_json(&session.own_file(SHOWN)).ok().flatten().unwrap_or_default();
    found.retain(|(path, _)| shown.insert(path.clone()));
    if !found.is_empty() {
        files::write_json(&session.own_file(SHOWN), &shown)?;
    }
    let texts: Vec<_> = found.into_iter().filter(|(path, _)| path != file).map(|(_, text)| text).collect();
    Ok((!texts.is_empty()).then(|| format!("<system-reminder>\n{}\n</system-reminder>", texts.join("\n\n"))))
}

pub(crate) fn forget(session: &Session) -> Result<()> {
    files::remove(&session.own_file(SHOWN))
}
