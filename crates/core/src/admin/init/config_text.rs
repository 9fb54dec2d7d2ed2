//! The text of a config. Defaults stay comments, so that a later release can improve them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sys::{files, paths};

use crate::model::config::ProjectId;
use crate::model::context::Context;
use crate::model::install;
use crate::model::project::{Project, registry};

const GUARD: &str = r#"
[guard]
# Hidden from agents, in the file tools and in the shell.
# deny_paths = ["~/.aws", "**/.env"]
# Folders that a session in a project may change besides its worktree.
# allow_dirs = ["/tmp"]
"#;
const WORKTREE: &str = r#"
[worktree]
# Makes each new worktree ready. A project can have an on_create of its own.
# on_create = ["npm ci"]
"#;
const LIST_HEADING: &str = "\
# Projects are listed, so no folder is scanned: a new repository needs a table of its own,
# which `opencode-relay init FOLDER` adds.
";

pub(super) fn first(context: &Context, found: &[PathBuf]) -> String {
    let root = install::root(&context.env);
    let mut text = format!(
        "#:schema {}\n# opencode-relay's configuration. Edits apply at once. Every key is explained in\n# {}\n\
         {GUARD}{WORKTREE}\n[projects]\n",
        sys::text::one_line(&root.join("config.schema.json").display().to_string()),
        sys::text::one_line(&root.join("config.example.toml").display().to_string()),
    );
    let Some(folder) = folder_to_scan(context, found) else { return text + LIST_HEADING + &items(context, found) };
    let scanned =
        context.projects.iter().map(|project| &project.main_copy).filter(|path| files::parent(path) == folder);
    text += "# Each repository directly in this folder is a project, also one that is cloned later.\n";
    text += &format!("scan_dir = {}\n", quoted(context, folder));
    text += "\n# To give a project settings of its own, list it. Then list all of them: a list turns the scan off.\n";
    let listed = tables(context, scanned.chain(found).map(|path| (paths::name_of(path), path.as_path())));
    text + &listed
        .lines()
        .map(|line| if line.is_empty() { "\n".into() } else { format!("# {line}\n") })
        .collect::<String>()
}

/// The user's text stays as it is.
pub(super) fn extended(context: &Context, before: &str, found: &[PathBuf]) -> String {
    if found.is_empty() {
        return before.into();
    }
    let heading = if context.config.projects.items.is_empty() { format!("\n{LIST_HEADING}") } else { String::new() };
    let added = format!("{}{heading}{}", if before.ends_with('\n') { "" } else { "\n" }, items(context, found));
    before.to_owned() + &if before.contains("\r\n") { added.replace('\n', "\r\n") } else { added }
}

/// A folder whose scan gives exactly the wanted projects, if there is one.
fn folder_to_scan<'a>(context: &'a Context, found: &'a [PathBuf]) -> Option<&'a Path> {
    let Some(folder) = found.first().map(|first| files::parent(first)) else {
        return Some(&context.config.projects.scan_dir);
    };
    (scanned(context).is_empty() && folder != context.home && crate::model::project::repositories_in(folder) == found)
        .then_some(folder)
}

/// The scanned projects, which would be lost once the config lists projects.
fn scanned(context: &Context) -> Vec<&Project> {
    let projects = &context.config.projects;
    let is_scanned = |project: &&Project| project.main_copy == projects.scan_dir.join(&project.id);
    context.projects.iter().filter(|_| projects.items.is_empty()).filter(is_scanned).collect()
}

fn items(context: &Context, found: &[PathBuf]) -> String {
    let mut taken: HashSet<_> = context.projects.iter().map(|project| project.id.to_lowercase()).collect();
    let new = found.iter().map(|path| (free_id(path, &mut taken), path.as_path()));
    let kept = scanned(context).into_iter().map(|project| (usable_id(&project.id), project.main_copy.as_path()));
    tables(context, kept.chain(new))
}

fn tables<'a>(context: &Context, projects: impl Iterator<Item = (String, &'a Path)>) -> String {
    let table = |(id, path): (String, &Path)| {
        format!("\n[[projects.items]]\nid = {}\nrepo_path = {}\n", string(&usable_id(&id)), quoted(context, path))
    };
    projects.map(table).collect()
}

fn usable_id(name: &str) -> String {
    let shortened = &name[..name.floor_char_boundary(80)];
    ProjectId::try_from(name.to_owned()).map_or_else(|_| registry::id_from(shortened), |id| id.0)
}

/// Letter case is ignored, as the id names a folder.
fn free_id(path: &Path, taken: &mut HashSet<String>) -> String {
    let name = usable_id(&paths::name_of(path));
    let with_parent = usable_id(&format!("{}-{name}", paths::name_of(files::parent(path))));
    let numbered = (2..).map(|number| usable_id(&format!("{number}-{name}")));
    let mut candidates = [name.clone(), with_parent].into_iter().chain(numbered);
    candidates.find(|id| taken.insert(id.to_lowercase())).unwrap_or_default()
}

fn quoted(context: &Context, path: &Path) -> String {
    let short = path.strip_prefix(&context.home).map_or_else(|_| path.to_owned(), |rest| Path::new("~").join(rest));
    string(&short.to_string_lossy())
}

/// On one line, whatever it holds. JSON's escapes are TOML's too.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
