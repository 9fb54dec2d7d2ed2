//! Makes a repository, on disk or at a URL, a project.

use std::path::{Path, PathBuf};
use std::time::Duration;

use git::{Git, remote};
use sys::lock::{Lock, Mode};
use sys::{At, Env, Error, Result, files, paths, text};

use super::switch::{self, Switched};
use crate::access::policy::{Policy, Zone};
use crate::model::Progress;
use crate::model::caller::Caller;
use crate::model::config::ProjectId;
use crate::model::context::Context;
use crate::model::project::registry::{self, Registry, RegistryEntry};
use crate::model::project::{Project, relocate};
use crate::session::Session;

const CLONE_LIMIT: Duration = Duration::from_secs(1800);
const LONGEST_NAME: usize = 200;

pub struct Registration {
    /// A folder or a URL.
    pub dir: String,
    pub id: Option<String>,
    pub name: Option<String>,
    /// Whether a folder is moved into the workspace. The default is yes.
    pub move_into_workspace: Option<bool>,
}

#[derive(serde::Serialize)]
pub struct Registered {
    pub id: String,
    pub name: String,
    #[serde(flatten)]
    pub switched: Switched,
}

pub fn register_project(caller: &Caller, request: &Registration, progress: Progress) -> Result<Registered> {
    let session = Session::for_project_tool(caller, "register a project")?;
    session.require_no_subagents()?;
    let (context, dir) = (&session.context, request.dir.trim());
    if dir.is_empty() {
        return Err(Error::input("dir is empty").hint("Give the repository's folder or its URL"));
    }
    let bound = match session.worktree() {
        // From another folder, a relative path could name, and move, another repository.
        Err(error) if Path::new(dir).is_relative() && !dir.starts_with('~') && !remote::is_url(dir) => {
            return Err(error);
        }
        other => other.ok().flatten(),
    };
    let base = session.base(bound.as_ref());
    let spelt = paths::absolute(dir, base, &context.home);
    let is_url = remote::is_url(dir) && !spelt.exists();

    let default_id = || registry::id_from(&if is_url { bash::clone_name(dir).into() } else { paths::name_of(&spelt) });
    let id = request.id.clone().filter(|id| !id.is_empty()).unwrap_or_else(default_id);
    let id = ProjectId::try_from(id).map_err(Error::input)?.0;
    let name = request.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let name = text::shortened(&text::one_line(name.unwrap_or(&id)), LONGEST_NAME);
    let repo_path = context.config.paths.workspace_root.join(&id);
    let entry = RegistryEntry { id: id.clone(), name: Some(name.clone()), repo_path, moving_from: None };

    let mut notes = match is_url {
        true => clone(&session, entry, dir, progress)?,
        false => adopt(&session, entry, &paths::resolve(&spelt), request.move_into_workspace != Some(false))?,
    };
    tracing::info!(project = id, "registered");
    let mut switched = switch::switch_project(caller, &id, None, progress)
        .map_err(|error| error.during(format_args!("`{id}` is registered, but the switch to it failed")))?;
    notes.append(&mut switched.notes);
    Ok(Registered { id, name, switched: Switched { notes, ..switched } })
}

fn adopt(session: &Session, entry: RegistryEntry, source: &Path, should_move: bool) -> Result<Vec<String>> {
    let context = &session.context;
    let mut registry = Registry::lock(&context.config)?;
    relocate::settle(context, &mut registry)?;
    let projects = crate::model::project::all(&context.config)?;
    // A repeat of a call that was cut off after the move.
    if !source.exists()
        && registry.entries.iter().any(|known| known.id == entry.id && known.repo_path == entry.repo_path)
    {
        let note = format!("{} does not exist, but `{}` is registered already.", source.display(), entry.id);
        return Ok(vec![note]);
    }
    check_place(session, source, &projects)?;
    let repository = open_root(source)?;
    check_new(context, &projects, &entry.id, origin_of(context, source).as_deref())?;

    if !should_move || files::parent(source) == paths::resolve(&context.config.paths.workspace_root) {
        registry.entries.push(RegistryEntry { repo_path: source.into(), ..entry });
        return registry.save().map(|()| Vec::new());
    }
    if repository.is_bare() {
        return Err(Error::input(format!(
            "{0} is a bare repository, and moving it would cut off its clones",
            source.display()
        ))
        .hint(format!("Register file://{0}, which clones it", source.display())));
    }
    if !paths::resolve(repository.commondir()).starts_with(source) {
        return Err(Error::input(format!(
            "{} is a linked worktree or a submodule, and moving it would cut it off from its repository",
            source.display()
        ))
        .hint("Register it with move: false"));
    }
    check_vacant(&entry.repo_path)?;
    let (target, identity_before) = (entry.repo_path.clone(), identity(&context.env, source));
    let mut notes = vec![format!("The repository was moved from {} into the workspace.", source.display())];
    notes.extend(relocate::relocate(context, &mut registry, entry, source)?);
    let identity_now = identity(&context.env, &target);
    if identity_now != identity_before {
        notes
            .push(format!("The move changed the git identity that applies, from {identity_before} to {identity_now}."));
    }
    Ok(notes)
}

fn clone(session: &Session, entry: RegistryEntry, url: &str, progress: Progress) -> Result<Vec<String>> {
    let context = &session.context;
    let workspace = &context.config.paths.workspace_root;
    if let Some(folder) = remote::local_path(url, workspace, &context.home) {
        check_place(session, &paths::resolve(&folder), &context.projects)?;
    }
    let origin = remote::identity(url, workspace, &context.home);
    let check = || {
        check_new(context, &crate::model::project::all(&context.config)?, &entry.id, Some(&origin))?;
        check_vacant(&entry.repo_path)
    };
    // The clone may take long, so only its name is locked, and everything is checked again after it.
    let _cloning =
        Lock::wait(&context.state("locks/clones").join(&entry.id), Mode::Exclusive, CLONE_LIMIT, "that clone")?;
    check()?;
    let draft = workspace.join(format!(".{}.relay-cloning", entry.id));
    files::remove(&draft)?;
    files::make_folder(workspace)?;
    let report = |line: &str| progress(&format!("Cloning {}: {line}", entry.id));
    let git = Git::at(&context.env, workspace);
    let cloned =
        git.network(["clone", "--recurse-submodules", "--", url], CLONE_LIMIT).arg(&draft).watched(&report).checked();
    let landed =
        cloned.map_err(|error| error.during("the clone failed; check the URL and your access")).and_then(|_| {
            let mut registry = Registry::lock(&context.config)?;
            check()?;
            registry.entries.push(RegistryEntry { moving_from: Some(draft.clone()), ..entry.clone() });
            registry.save()?;
            let renamed = std::fs::rename(&draft, &entry.repo_path).at(&entry.repo_path);
            relocate::settle(context, &mut registry).and_then(|notes| renamed.map(|()| notes))
        });
    _ = files::remove(&draft);
    landed
}

fn check_place(session: &Session, source: &Path, projects: &[Project]) -> Result<()> {
    let (context, shown) = (&session.context, source.display());
    let refuse = |why: String| Err(Error::input(format!("{shown} cannot be registered: {why}")));
    for project in projects {
        let main_copy = paths::resolve(&project.main_copy);
        if source.starts_with(&main_copy) {
            return refuse(format!("it belongs to the project `{}`. Use switch_project", project.id));
        }
        if main_copy.starts_with(source) {
            return refuse(format!("it holds the project `{}`. Give one repository's own folder", project.id));
        }
    }
    let folders = &context.config.paths;
    let anchors: [(&PathBuf, &str); 6] = [
        (&context.home, "HOME"),
        (&session.directory, "this session's directory"),
        (&folders.workspace_root, "the workspace"),
        (&folders.worktree_root, "the worktrees"),
        (&folders.state_dir, "the plugin's state"),
        (&context.config_file, "the plugin's config"),
    ];
    if let Some((_, what)) = anchors.iter().find(|(folder, _)| paths::resolve(folder).starts_with(source)) {
        return refuse(format!("it is or holds {what}. Give a repository in a folder of its own"));
    }
    let policy = Policy::new(context, &session.directory, None);
    match policy.zone(source) {
        Zone::Hidden(_) => refuse("it is hidden from agents. Ask the user to change guard.deny_paths".into()),
        Zone::OtherWorktree | Zone::Protected(_) => refuse("it is one of the folders that the plugin protects".into()),
        // In the workspace, and in worktrees, the hidden part would have another path.
        _ if policy.hides_something_in(source) => refuse(
            "guard.deny_paths hides a part of it, which a worktree would show. Ask the user to register it".into(),
        ),
        _ => Ok(()),
    }
}

fn open_root(source: &Path) -> Result<git2::Repository> {
    let shown = source.display();
    if !source.is_dir() {
        return Err(Error::input(format!("{shown} is not a folder")).hint("Give the repository's folder or its URL"));
    }
    let found = git::open_with(source, git2::RepositoryOpenFlags::CROSS_FS).map_err(|error| match error.code() {
        git2::ErrorCode::NotFound => format!("{shown} is not a git repository. Run `git init` there first"),
        _ => format!("{shown} cannot be opened: {}", error.message()),
    });
    let repository = found.map_err(Error::input)?;
    match paths::resolve(repository.workdir().unwrap_or(repository.path())) {
        root if root == source => Ok(repository),
        root => Err(Error::input(format!("{shown} is a subfolder of a repository"))
            .hint(format!("Register its root, {}", root.display()))),
    }
}

fn check_new(context: &Context, projects: &[Project], id: &str, origin: Option<&str>) -> Result<()> {
    let same_origin =
        |project: &&Project| origin.is_some() && origin_of(context, &project.main_copy).as_deref() == origin;
    if let Some(project) = projects.iter().find(same_origin) {
        return Err(
            Error::input(format!("this remote is already registered, as `{}`", project.id)).hint("Use switch_project")
        );
    }
    // On macOS and Windows, ids that differ only in case would share their folders.
    if projects.iter().any(|project| project.id.to_lowercase() == id.to_lowercase()) {
        return Err(Error::input(format!("there is already a project `{id}`")).hint("Give another id"));
    }
    Ok(())
}

fn check_vacant(target: &Path) -> Result<()> {
    match files::exists(target) {
        true => Err(Error::input(format!("{} already exists", target.display())).hint("Give another id")),
        false => Ok(()),
    }
}

/// Only the main remote counts: two forks may well share an `upstream`.
fn origin_of(context: &Context, folder: &Path) -> Option<String> {
    let repository = git::open(folder).ok()?;
    let find = |name: &String| repository.find_remote(name).ok();
    let main_remote =
        find(&context.config.worktree.remote).or_else(|| find(git::remotes(&repository).ok()?.first()?))?;
    Some(remote::identity(main_remote.url().ok()?, folder, &context.home))
}

fn identity(env: &Env, folder: &Path) -> String {
    let git = Git::at(env, folder);
    let value = |key| git.run(["config", key]).run().map(|output| output.text()).unwrap_or_default();
    match (value("user.name"), value("user.email")) {
        (name, email) if name.is_empty() && email.is_empty() => "none".into(),
        (name, email) => format!("{name} <{email}>"),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
