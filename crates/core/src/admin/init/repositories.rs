//! Finds the repositories that a user would want as projects.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sys::{At, Error, Result, files, paths, text};

use crate::model::context::Context;
use crate::model::install;

/// Below HOME. Folders for which macOS asks the user's consent, such as Documents, are left alone.
const USUAL_FOLDERS: &[&str] =
    &["code", "src", "projects", "Projects", "dev", "Developer", "repos", "git", "work", "source/repos"];
/// Enough for `~/src/<host>/<owner>/<name>`.
const DEEPEST: usize = 3;
const MOST_FOLDERS: usize = 20_000;

/// Those that are no projects yet.
pub(super) fn find(
    context: &Context,
    given: &[PathBuf],
    is_first: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<PathBuf>> {
    let here = std::env::current_dir().at(".".as_ref())?;
    let mut search = Search::new(context);
    let mut found = Vec::new();
    for folder in given.iter().map(|folder| paths::absolute(folder, &here, &context.home)) {
        let inside = search.below(&folder, DEEPEST);
        let inside = if inside.is_empty() { search.around(&folder).into_iter().collect() } else { inside };
        if inside.is_empty() {
            return Err(Error::input(format!(
                "{} is no git repository that can be a project, and holds none",
                folder.display()
            ))
            .hint("Give one that is"));
        }
        found.extend(inside);
    }
    if given.is_empty() && is_first {
        found.extend(search.around(&here));
        let mut others = search.below(&context.home, 1);
        others.extend(USUAL_FOLDERS.iter().flat_map(|name| search.below(&context.home.join(name), DEEPEST)));
        // A user who keeps a workspace has already chosen.
        if context.projects.is_empty() {
            found.extend(others);
        } else if let left @ [_, ..] = &new_ones(context, others, &found)[..] {
            let left: Vec<_> = left.iter().map(|folder| folder.display()).collect();
            notes.push(format!("Not added: {}. `opencode-relay init FOLDER` adds one.", text::some_of(&left, 5)));
        }
    }
    if search.budget == 0 {
        notes.push(format!("The search stopped after {MOST_FOLDERS} folders. Give narrower ones to add the rest."));
    }
    Ok(new_ones(context, found, &[]))
}

fn new_ones(context: &Context, mut found: Vec<PathBuf>, taken: &[PathBuf]) -> Vec<PathBuf> {
    let known = context.projects.iter().map(|project| &project.main_copy).chain(taken);
    let mut seen: HashSet<_> = known.map(|folder| paths::resolve(folder)).collect();
    found.retain(|folder| seen.insert(paths::resolve(folder)));
    found.sort();
    found
}

struct Search {
    home: PathBuf,
    /// The plugin's own folders, in which nothing is a project.
    ours: Vec<PathBuf>,
    budget: usize,
}

impl Search {
    fn new(context: &Context) -> Self {
        let ours = [install::root(&context.env), paths::resolve(&context.config.paths.worktree_root)].into();
        Self { home: paths::resolve(&context.home), ours, budget: MOST_FOLDERS }
    }

    /// A repository of dotfiles in HOME would make all of HOME a main copy.
    fn is_project(&self, folder: &Path) -> bool {
        folder.join(".git").exists() && folder.to_str().is_some() && {
            let real = paths::resolve(folder);
            !self.home.starts_with(&real) && !self.ours.iter().any(|own| real.starts_with(own))
        }
    }

    fn around(&self, folder: &Path) -> Option<PathBuf> {
        let root = folder.ancestors().find(|parent| folder.is_dir() && parent.join(".git").exists())?;
        self.is_project(root).then(|| root.into())
    }

    fn below(&mut self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        if self.is_project(folder) {
            return vec![folder.into()];
        }
        let is_worth_a_look = |inner: &PathBuf| {
            let name = paths::name_of(inner);
            !name.starts_with('.') && name != "node_modules" && inner.is_dir()
        };
        let inner = files::entries(folder).map(|entry| entry.path()).filter(is_worth_a_look);
        let inner: Vec<_> = inner.take(if depth == 0 { 0 } else { self.budget }).collect();
        self.budget -= inner.len();
        inner.iter().flat_map(|inner| self.below(inner, depth - 1)).collect()
    }
}
