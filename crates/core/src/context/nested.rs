//! A subfolder's AGENTS.md, shown once when a file below it is read. opencode does this only
//! inside the session's own directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::instructions_in;
use crate::Result;
use crate::policy::Policy;
use crate::session::Session;
use crate::system::{files, paths};

const SHOWN: &str = "instructions.json";

/// `file` has its links resolved.
pub(crate) fn instructions_for(session: &Session, policy: &Policy, file: &Path) -> Result<Option<String>> {
    let settings = &session.setup.config.inject;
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
