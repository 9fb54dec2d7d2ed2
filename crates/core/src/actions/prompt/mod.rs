//! What every model request is told. It holds nothing that changes by itself, so prompt caches keep.

pub(crate) mod nested;
pub(crate) mod skills;
pub(crate) mod unfinished;

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use sys::{Result, text};

use super::list_projects;
use crate::access::policy::Policy;
use crate::model::caller::Caller;
use crate::session::{Bound, Session};

/// In opencode's order of preference.
const INSTRUCTION_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"];
const LARGEST_FILE: u64 = 256 << 10;
const MOST_PROJECTS: usize = 40;

/// The text to append to the first system message; empty if there is none. A failure is told to the model.
pub fn inject(caller: &Caller) -> String {
    let text = compose(caller).unwrap_or_else(|error| format!("{error}. Tell the user."));
    if text.is_empty() { text } else { format!("<opencode-relay>\n{}\n</opencode-relay>", text.trim_end()) }
}

fn compose(caller: &Caller) -> Result<String> {
    let session = Session::of(caller)?;
    if !session.is_served() {
        return Ok(String::new());
    }
    let mut parts = Vec::new();
    if session.context.config.inject.enabled {
        match session.ready()? {
            Some(Bound { loss: Some(loss), worktree, .. }) => parts.push(format!("{}.", loss.error(&worktree))),
            Some(bound) => parts = of_bound(&session, &bound),
            None => parts.extend(of_unbound(&session).into_iter().chain(unfinished::text(&session))),
        }
    }
    // Before the project's instructions, which can be long.
    if let Some(notice) = session.sandbox().notice() {
        parts.insert(parts.len().min(1), notice);
    }
    Ok(parts.join("\n\n"))
}

fn of_unbound(session: &Session) -> Option<String> {
    let context = &session.context;
    if !context.config.inject.list_projects || session.is_subagent() {
        return None;
    }
    let mut text = String::from(
        "This session is in no project. Call switch_project before working on one: it gives you your own git \
         worktree. register_project adds a repository.\n",
    );
    text += if context.projects.is_empty() { "There are no projects yet." } else { "Projects:" };
    for project in list_projects::summaries(context).take(MOST_PROJECTS) {
        let name = Some(project.name).filter(|name| *name != project.id).map(|name| format!(" ({name})"));
        let description = project.description.map(|description| format!(": {}", text::shortened(&description, 200)));
        let line = [Some(project.id), name, description].into_iter().flatten().collect::<String>();
        _ = write!(text, "\n- {}", text::one_line(&line));
    }
    if context.projects.len() > MOST_PROJECTS {
        _ = write!(text, "\nlist_project shows {} more.", context.projects.len() - MOST_PROJECTS);
    }
    Some(text)
}

fn of_bound(session: &Session, bound: &Bound) -> Vec<String> {
    let (settings, Bound { worktree, binding, .. }) = (&session.context.config.inject, bound);
    let workdir = worktree.workdir.display().to_string();
    let values = [
        ("project_id", &binding.project_id),
        ("project_name", &binding.project_name),
        ("workdir", &workdir),
        ("branch", &binding.worktree_branch),
    ];
    let mut introduction = fill(&settings.template, &values);
    if let Some(ports) = worktree.ports() {
        _ = write!(
            introduction,
            "\nFor servers, use ports {} to {} ($OPENCODE_RELAY_PORT is the first).",
            ports.start(),
            ports.end()
        );
    }
    let policy = session.policy(Some(bound));
    let instructions = settings.agents_md.then(|| instructions_in(&policy, &worktree.workdir)).flatten();
    [Some(introduction), instructions.map(|(_, text)| text), skills::listing(&policy)].into_iter().flatten().collect()
}

/// In one pass, so that a value which looks like a placeholder stays as it is.
fn fill(template: &str, values: &[(&str, &String)]) -> String {
    let mut parts = template.split('{');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match values.iter().find_map(|(name, value)| Some((value, part.strip_prefix(name)?.strip_prefix('}')?))) {
            Some((value, rest)) => text.extend([value, rest]),
            None => text.extend(["{", part]),
        }
    }
    text
}

/// A folder's instruction file and its text, headed as opencode heads it.
fn instructions_in(policy: &Policy, folder: &Path) -> Option<(PathBuf, String)> {
    INSTRUCTION_FILES.iter().map(|name| folder.join(name)).find_map(|file| {
        let text = format!("Instructions from: {}\n{}", file.display(), read_for_model(policy, &file)?.trim_end());
        Some((file, text))
    })
}

/// A file that the agent can replace with a link, so it is read only if the agent could read it itself.
fn read_for_model(policy: &Policy, file: &Path) -> Option<String> {
    let size = file.metadata().ok().filter(|file| file.is_file())?.len();
    if policy.context.config.guard.enforces() && !policy.file_tools_may_read(policy.locate(file).1) {
        return None;
    }
    let mut bytes = Vec::with_capacity(size.min(LARGEST_FILE) as usize + 1);
    std::fs::File::open(file).ok()?.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    let mut text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if size > LARGEST_FILE {
        _ = write!(text, "\n[Cut off at {} KiB. Read the file for the rest.]", LARGEST_FILE >> 10);
    }
    Some(text)
}
