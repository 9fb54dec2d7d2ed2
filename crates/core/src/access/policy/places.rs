//! The part of the policy that is the same for every session, indexed so that a look-up costs only the path's depth.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use relay_sandbox::ssh_config;
use sys::files;
use sys::paths::{self, Resolver};

use super::known_folders::{self, CACHES, expand};
use crate::model::config::path_patterns::{PathRules, Patterns};
use crate::model::context::Context;
use crate::model::host_facts::HostFacts;
use crate::model::install;

pub(crate) const OPENCODES_CONFIG: &str = "opencode's configuration";
pub(crate) const PROGRAMS_ON_PATH: &str = "a folder of programs on PATH";

/// A folder or file that agents may not change.
#[derive(Debug)]
pub(crate) enum Guarded {
    MainCopy { project_id: String },
    Workspace,
    Worktrees,
    State,
    Other(&'static str),
}

/// Every path in here has its links resolved.
pub(crate) struct Places {
    pub(super) guarded: HashMap<PathBuf, Guarded>,
    pub(super) state: PathBuf,
    /// opencode 2's plan mode writes here, inside a folder that is otherwise protected.
    pub(super) plans: PathBuf,
    pub(super) writable: HashSet<PathBuf>,
    /// The package caches among those.
    pub(super) caches: HashSet<PathBuf>,
    /// For the file tools to read.
    pub(super) readable: HashSet<PathBuf>,
    pub(super) read_only_when_bound: HashMap<PathBuf, &'static str>,
    pub(super) denied: Patterns,
    pub(super) allowed: Patterns,
    pub(super) allowed_anywhere: Patterns,
    pub(super) pattern_paths: OnceLock<Vec<PathBuf>>,
}

impl Places {
    pub fn of(context: &Context) -> Arc<Self> {
        context.derived.get_or_make(|| Self::new(context))
    }

    fn new(context: &Context) -> Self {
        let (guard, home) = (&context.config.guard, &context.home);
        let mut resolver = Resolver::default();
        let mut real = |path: PathBuf| resolver.resolve(&path);
        let table = |entries: &'static [&str]| entries.iter().map(|entry| expand(context, entry));

        let caches =
            CACHES.iter().flat_map(|cache| cache.places(context, &|name| context.env.text(name))).map(|(path, _)| path);
        let caches: HashSet<_> = caches.chain(known_folders::configured_caches(context)).map(&mut real).collect();
        let path_folders = std::env::split_paths(&context.env.get("PATH").unwrap_or_default()).collect::<Vec<_>>();
        let in_caches = path_folders.into_iter().filter(|folder| folder.is_absolute()).map(&mut real);
        let in_caches = in_caches.filter(|folder| folder.ancestors().any(|parent| caches.contains(parent)));
        let mut read_only_when_bound: HashMap<_, _> = in_caches.map(|folder| (folder, PROGRAMS_ON_PATH)).collect();
        read_only_when_bound
            .extend(table(known_folders::START_UP_FILES).map(|path| (real(path), "part of the user's own set-up")));

        let open = guard.allow_dirs.iter().cloned().chain(known_folders::temporary_folders(&context.env));
        let open = open.chain([expand(context, "$DATA/opencode/plans")]).chain(ssh_socket_folder(context));
        let skills: Vec<_> = context.memory.lock::<HostFacts>().skill_folders.values().flatten().cloned().collect();
        let toolchains = ["RUSTUP_HOME", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"]
            .into_iter()
            .filter_map(|name| context.env.path(name));
        let readable =
            table(known_folders::HANDED_OVER).chain(table(known_folders::DEPENDENCY_SOURCES)).chain(toolchains);
        let readable = readable.chain(skills).filter(|folder| !home.starts_with(folder));
        let PathRules { denied, allowed, allowed_anywhere } = context.path_rules.clone();
        Self {
            plans: real(home.join(".opencode")).join("plan"),
            state: real(context.config.paths.state_dir.clone()),
            writable: open.map(&mut real).chain(caches.iter().cloned()).collect(),
            caches,
            readable: readable.map(&mut real).collect(),
            guarded: guarded(context).into_iter().map(|(path, what)| (real(path), what)).collect(),
            read_only_when_bound,
            denied,
            allowed,
            allowed_anywhere,
            pattern_paths: OnceLock::new(),
        }
    }

    /// The folders outside a worktree that the file tools may use.
    pub fn usable_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.writable.iter().chain(&self.readable)
    }

    /// The paths that `deny_paths` and `allow_paths` stand for at present.
    pub(super) fn pattern_paths(&self) -> &[PathBuf] {
        self.pattern_paths.get_or_init(|| {
            let mut resolver = Resolver::default();
            [self.denied.paths(), self.allowed.paths()].concat().iter().map(|path| resolver.resolve(path)).collect()
        })
    }
}

/// Of two entries for one path, the later one counts.
fn guarded(context: &Context) -> Vec<(PathBuf, Guarded)> {
    let folders = &context.config.paths;
    let opencodes = known_folders::OPENCODE_CONFIG.iter().map(|entry| expand(context, entry));
    let opencodes = opencodes
        .chain(["OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"].into_iter().filter_map(|name| context.env.path(name)));
    let mut all: Vec<_> = opencodes.map(|path| (path, Guarded::Other(OPENCODES_CONFIG))).collect();
    all.extend(links_in(&expand(context, "$CONFIG/opencode")).map(|link| (link, Guarded::Other(OPENCODES_CONFIG))));
    all.extend(
        install::folders(&context.env).into_iter().map(|folder| (folder, Guarded::Other("the plugin's installation"))),
    );
    all.extend(
        [context.config_file.clone(), context.config_folder()]
            .map(|path| (path, Guarded::Other("the plugin's configuration"))),
    );
    all.push((folders.workspace_root.clone(), Guarded::Workspace));
    for project in &context.projects {
        let main_copy = || Guarded::MainCopy { project_id: project.id.clone() };
        all.extend(
            outside_git_dir(&project.main_copy).map(|folder| (folder, Guarded::Other("a main copy's git directory"))),
        );
        all.push((project.main_copy.clone(), main_copy()));
    }
    all.push((folders.worktree_root.clone(), Guarded::Worktrees));
    all.push((folders.state_dir.clone(), Guarded::State));
    all
}

/// A dotfile manager links single files into a config folder.
pub(super) fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::entries(folder)
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path())
}

/// A main copy that is a linked worktree or a submodule keeps its branches elsewhere.
fn outside_git_dir(main_copy: &Path) -> Option<PathBuf> {
    let link = main_copy.join(".git");
    link.symlink_metadata().ok().filter(|entry| !entry.is_dir())?;
    // Read by hand, since a repository that libgit2 cannot open needs protecting too.
    let pointer = |file: PathBuf, prefix: &str| {
        let text = std::fs::read(&file).ok()?;
        Some(files::parent(&file).join(paths::from_bytes(text.strip_prefix(prefix.as_bytes())?.trim_ascii())))
    };
    let git_dir = if link.is_dir() { link } else { pointer(link, "gitdir:")? };
    let common = paths::resolve(&pointer(git_dir.join("commondir"), "").unwrap_or(git_dir));
    (!common.starts_with(paths::resolve(main_copy))).then_some(common)
}

/// ssh gives up if it cannot make its `ControlPath` socket.
pub(crate) fn ssh_control_folder(home: &Path) -> Option<PathBuf> {
    let config = std::fs::read(home.join(".ssh/config")).ok()?;
    let socket = ssh_config::arguments(&config, "ControlPath")
        .filter_map(|socket| Some(String::from_utf8(socket).ok()?.replace("%d", "~")))
        .find(|socket| socket.starts_with(['~', '/']))?;
    Some(files::parent(&paths::absolute(socket, home, home)).into())
}

/// A folder that holds only sockets can be writable; `~/.ssh` itself and HOME cannot.
fn ssh_socket_folder(context: &Context) -> Option<PathBuf> {
    ssh_control_folder(&context.home).filter(|folder| !context.home.join(".ssh").starts_with(folder))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_git_directory_outside_the_main_copy_is_found_without_opening_it() {
        let folder = tempfile::tempdir().unwrap();
        let root = paths::resolve(folder.path());
        let contents = [
            ("real/.git/worktrees/linked/commondir", "../..\n"),
            ("linked/.git", "gitdir: ../real/.git/worktrees/linked\n"),
            ("submodule/.git", "gitdir: ../real/.git/modules/lib\n"),
            ("inside/.git", "gitdir: ./.bare\n"),
        ];
        contents.iter().for_each(|(name, content)| files::write(&root.join(name), content).unwrap());
        let cases = [
            ("real", None),
            ("inside", None),
            ("linked", Some("real/.git")),
            ("submodule", Some("real/.git/modules/lib")),
        ];
        for (main_copy, wanted) in cases {
            assert_eq!(outside_git_dir(&root.join(main_copy)), wanted.map(|name| root.join(name)), "{main_copy}");
        }
    }
}
