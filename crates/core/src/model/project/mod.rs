//! The projects: those in the config or found by a scan, and those that an agent registered.

pub(crate) mod registry;
pub(crate) mod relocate;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sys::{Error, Result, files, paths, text};

use super::config::{BaseBranch, Commands, Config};
use super::context::Context;

pub(crate) use relocate::finish_interrupted_moves;

#[derive(Clone, Debug)]
pub(crate) struct Project {
    pub id: String,
    pub name: String,
    pub main_copy: PathBuf,
    pub description: Option<String>,
    pub base_branch: Option<BaseBranch>,
    pub fetch: bool,
    pub on_switch: Commands,
    pub on_create: Commands,
    pub allow_merge: bool,
}

impl Project {
    /// A project with no settings of its own.
    pub fn plain(config: &Config, id: String, name: Option<String>, main_copy: PathBuf) -> Self {
        Self {
            name: name.filter(|name| !name.trim().is_empty()).unwrap_or_else(|| id.clone()),
            id,
            main_copy,
            description: None,
            base_branch: None,
            fetch: true,
            on_switch: config.worktree.on_switch.clone(),
            on_create: config.worktree.on_create.clone(),
            allow_merge: config.worktree.allow_merge,
        }
    }
}

/// Of two projects with one id, the config's wins over a registered one, and that over a scanned one.
pub(crate) fn all(config: &Config) -> Result<Vec<Project>> {
    let configured = config.projects.items.iter().map(|item| {
        let plain = Project::plain(config, item.id.get_ref().0.clone(), item.name.clone(), item.repo_path.clone());
        Project {
            description: item.description.clone(),
            base_branch: item.base_branch.clone(),
            fetch: item.fetch.unwrap_or(plain.fetch),
            on_switch: item.on_switch.clone().unwrap_or(plain.on_switch),
            on_create: item.on_create.clone().unwrap_or(plain.on_create),
            allow_merge: item.allow_merge.unwrap_or(plain.allow_merge),
            ..plain
        }
    });
    let registered = registry::read(config)?.into_iter().filter(registry::RegistryEntry::has_arrived);
    let registered = registered.map(|entry| Project::plain(config, entry.id, entry.name, entry.repo_path));
    let mut ids = HashSet::new();
    let mut projects: Vec<_> =
        configured.chain(registered).chain(scanned(config)?).filter(|project| ids.insert(project.id.clone())).collect();
    projects[config.projects.items.len()..].sort_by(|a, b| a.id.cmp(&b.id));
    Ok(projects)
}

/// A main copy outside the workspace is protected only while it is listed, so a failed scan is an error.
fn scanned(config: &Config) -> Result<impl Iterator<Item = Project>> {
    let entries = if config.projects.items.is_empty() { files::list(&config.projects.scan_dir)? } else { Vec::new() };
    let project = |folder: PathBuf| Some(Project::plain(config, folder.file_name()?.to_str()?.into(), None, folder));
    Ok(repositories_among(entries).into_iter().filter_map(project))
}

/// What a scan of `folder` finds, in order.
pub(crate) fn repositories_in(folder: &Path) -> Vec<PathBuf> {
    repositories_among(files::entries(folder))
}

fn repositories_among(entries: impl IntoIterator<Item = std::fs::DirEntry>) -> Vec<PathBuf> {
    let mut found: Vec<_> = entries.into_iter().map(|entry| entry.path()).collect();
    found.retain(|path| !paths::name_of(path).starts_with('.') && path.join(".git").exists());
    found.sort();
    found
}

pub(crate) fn find<'a>(context: &'a Context, id: &str) -> Result<&'a Project> {
    if let Some(project) = context.project(id) {
        return Ok(project);
    }
    let next_step = match text::nearest(id, context.projects.iter().map(|project| project.id.as_str())) {
        Some(nearest) => format!("The nearest is `{nearest}`; list_project shows them all"),
        None => "There are none yet; add one with register_project".into(),
    };
    Err(Error::input(format!("no project has the id {:?}", text::shortened(id, 100))).hint(next_step))
}
