//! Which paths a session may write, only read, or not see.
//!
//! `Policy::zone` is the one decision. The file tools' guard asks it about each path, and the
//! sandbox's plan is made by asking it about every place where its answer can change.

mod explain;
pub(crate) mod known_folders;
mod places;
mod rule;

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use git::ignore::Ignores;
use sys::{Result, files, paths};

use crate::model::config::GitDir;
use crate::model::context::Context;
use crate::model::variables::Variables;
use crate::model::worktree::Worktree;
use places::{Guarded, OPENCODES_CONFIG, PROGRAMS_ON_PATH};

pub(crate) use places::{Places, ssh_control_folder};

pub use rule::Rule;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Zone<'a> {
    /// The session's worktree and git directory.
    Own,
    /// Writable, though not its own.
    Open,
    /// Read-only, and open to the file tools: attachments, skills, dependency sources.
    Readable,
    /// Not protected, but outside the folders that a bound session may use.
    Outside,
    MainCopy(MainCopy<'a>),
    /// In the workspace, but in no project.
    Workspace,
    OtherWorktree,
    Protected(&'static str),
    Hidden(HiddenBy),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MainCopy<'a> {
    pub project_id: &'a str,
    pub root: &'a Path,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum HiddenBy {
    DenyPaths,
    State,
}

impl Zone<'_> {
    pub fn is_writable(self) -> bool {
        matches!(self, Self::Own | Self::Open)
    }

    pub fn is_main_copy(self) -> bool {
        matches!(self, Self::MainCopy(_) | Self::Workspace)
    }
}

pub(crate) struct Policy<'a> {
    pub context: &'a Context,
    pub worktree: Option<&'a Worktree>,
    places: Arc<Places>,
    pub directory: PathBuf,
    /// Where the links among opencode's configuration in `directory` lead.
    linked_config: Vec<PathBuf>,
    /// These win over everything but a `deny_paths` match inside them.
    own: Vec<PathBuf>,
    /// Writable, unless protected.
    open: Vec<PathBuf>,
    /// Folders in a cache that the session's own variables put on PATH.
    programs: Vec<PathBuf>,
    /// The session's own parts of the hidden state folder.
    lent: Vec<(PathBuf, Zone<'a>)>,
}

impl<'a> Policy<'a> {
    /// `directory` is the session's; `worktree` is `None` for an unbound session.
    pub fn new(context: &'a Context, directory: &Path, worktree: Option<&'a Worktree>) -> Self {
        let own = worktree.into_iter().flat_map(|worktree| {
            let git_dir = if worktree.kind() == GitDir::Private { worktree.common_dir() } else { worktree.git_dir() };
            [paths::resolve_parent(&worktree.workdir), paths::resolve_parent(&git_dir)]
        });
        let remotes = worktree.into_iter().flat_map(|worktree| &worktree.record.remotes_on_disk);
        let (own, open) = (own.collect(), remotes.map(|remote| paths::resolve(remote)).collect());
        let config = known_folders::OPENCODE_CONFIG[..3].iter().map(|name| directory.join(name));
        let links = config.filter(|path| path.is_symlink()).chain(places::links_in(&directory.join(".opencode")));
        Self {
            context,
            worktree,
            places: Places::of(context),
            directory: paths::resolve(directory),
            linked_config: links.map(|link| paths::resolve(&link)).collect(),
            own,
            open,
            programs: Vec::new(),
            lent: Vec::new(),
        }
    }

    /// Opens folders inside the state folder to this session alone.
    pub fn lending(mut self, folders: [(PathBuf, Zone<'a>); 2]) -> Self {
        let state = &self.context.config.paths.state_dir;
        self.lent = folders.map(|(folder, zone)| (self.places.state.join(paths::below(&folder, state)), zone)).into();
        self
    }

    /// Adds folders of the plugin's own in which one of its programs has to write.
    pub fn also_owning(mut self, folders: &[PathBuf]) -> Self {
        self.own.extend(folders.iter().map(|folder| paths::resolve(folder)));
        self
    }

    /// Adds the caches that a session's own variables move.
    pub fn with_caches_of(mut self, environment: &Variables) -> Self {
        let moved = known_folders::CACHES.iter().filter(|cache| cache.is_moved_by(environment));
        let places = moved.flat_map(|cache| cache.places(self.context, &|name| environment.get(name).cloned()));
        self.open.extend(places.map(|(path, _)| paths::resolve(&path)));
        let path = environment.get("PATH").map_or("", String::as_str);
        let is_in_cache = |folder: &PathBuf| folder.ancestors().any(|parent| self.places.caches.contains(parent));
        // Poetry keeps a project's own environment in its cache, and installs programs into it.
        let is_projects = |folder: &PathBuf| folder.with_file_name("pyvenv.cfg").exists();
        let folders = std::env::split_paths(path).filter(|folder| is_in_cache(folder) && !is_projects(folder));
        self.programs = folders.map(|folder| paths::resolve(&folder)).collect();
        self
    }

    pub fn is_bound(&self) -> bool {
        self.worktree.is_some()
    }

    /// `path` has its links resolved.
    pub fn zone(&self, path: &Path) -> Zone<'_> {
        let is_own = self.own.iter().any(|root| path.starts_with(root));
        if self.places.allowed.covers(path, None) {
            return if is_own { Zone::Own } else { Zone::Open };
        }
        if self.is_denied(path) {
            return Zone::Hidden(HiddenBy::DenyPaths);
        }
        if is_own {
            return Zone::Own;
        }
        if let Some((_, zone)) = self.lent.iter().find(|(folder, _)| path.starts_with(folder)) {
            return *zone;
        }
        if path.starts_with(&self.places.plans) {
            return Zone::Open;
        }
        let (mut is_readable, mut is_writable, mut set_up) = (false, !self.is_bound(), None);
        for folder in path.ancestors() {
            let in_session = |names: &[&str]| {
                folder
                    .strip_prefix(&self.directory)
                    .is_ok_and(|name| names.iter().any(|known| name == Path::new(known)))
            };
            is_readable |= self.places.readable.contains(folder) || in_session(known_folders::HANDED_OVER_IN_SESSION);
            let zone = match self.places.guarded.get_key_value(folder) {
                Some((root, Guarded::MainCopy { project_id })) => Some(Zone::MainCopy(MainCopy { project_id, root })),
                Some((_, Guarded::Workspace)) => Some(Zone::Workspace),
                Some((_, Guarded::Worktrees)) => Some(Zone::OtherWorktree),
                Some((_, Guarded::State)) => Some(Zone::Hidden(HiddenBy::State)),
                Some((_, Guarded::Other(what))) => Some(Zone::Protected(what)),
                None => (in_session(&known_folders::OPENCODE_CONFIG[..3])
                    || self.linked_config.iter().any(|known| known == folder))
                .then_some(Zone::Protected(OPENCODES_CONFIG)),
            };
            if let Some(zone) = zone {
                return if is_readable { Zone::Readable } else { zone };
            }
            if self.is_bound() && !is_writable {
                let programs = self.programs.iter().any(|known| known == folder).then_some(&PROGRAMS_ON_PATH);
                set_up = set_up.or(self.places.read_only_when_bound.get(folder)).or(programs);
            }
            is_writable |= self.places.writable.contains(folder) || self.open.iter().any(|open| open == folder);
        }
        match set_up {
            Some(what) => Zone::Protected(what),
            None if is_writable => Zone::Open,
            None if is_readable => Zone::Readable,
            None => Zone::Outside,
        }
    }

    /// The zone of a path that may go through links. A hidden name is hidden wherever it leads.
    pub fn locate(&self, spelt: &Path) -> (PathBuf, Zone<'_>) {
        let real = paths::resolve(spelt);
        let is_hidden_link =
            real != spelt && !self.places.denied.is_empty() && self.is_denied(&paths::resolve_parent(spelt));
        let zone = if is_hidden_link { Zone::Hidden(HiddenBy::DenyPaths) } else { self.zone(&real) };
        (real, zone)
    }

    /// Whether `deny_paths` hides it. A pattern that covers the session's own folders from above does not.
    pub fn is_denied(&self, path: &Path) -> bool {
        let own = self.own.iter().find(|root| path.starts_with(root));
        let places = &self.places;
        places.denied.covers(path, own.map(PathBuf::as_path))
            && !places.allowed_anywhere.covers(path, None)
            && !places.allowed.covers(path, None)
    }

    pub fn file_tools_may_read(&self, zone: Zone) -> bool {
        match zone {
            Zone::Own | Zone::Open | Zone::Readable => true,
            Zone::Outside | Zone::Protected(_) => !self.is_bound(),
            // It may be another chat's.
            Zone::OtherWorktree => {
                !self.is_bound()
                    && (self.context.config.worktree.share_between_chats
                        || crate::model::chat::chat(&self.context.env).is_none())
            }
            Zone::MainCopy(_) | Zone::Workspace | Zone::Hidden(_) => false,
        }
    }

    pub fn hides_something_in(&self, folder: &Path) -> bool {
        self.places.pattern_paths().iter().any(|path| path.starts_with(folder) && path.exists() && self.is_denied(path))
    }

    /// A place below `folder` that may not be changed.
    pub fn guarded_below(&self, folder: &Path) -> Option<&Path> {
        let below = self.places.guarded.keys().filter(|path| path.starts_with(folder) && path.exists());
        below.filter(|path| !self.zone(path).is_writable()).min().map(PathBuf::as_path)
    }

    /// Every path at which a shell's access can differ from that of its parent folder.
    pub fn boundaries(&self) -> impl Iterator<Item = PathBuf> {
        let places = &self.places;
        // A main copy inside the workspace needs no rule of its own, and there may be hundreds.
        let is_covered = |path: &&PathBuf| {
            matches!(path.parent().and_then(|parent| places.guarded.get(parent)), Some(Guarded::Workspace))
        };
        let guarded = places
            .guarded
            .iter()
            .filter(move |(path, what)| !matches!(what, Guarded::MainCopy { .. }) || !is_covered(path));
        let when_bound = places.writable.iter().chain(places.read_only_when_bound.keys()).filter(|_| self.is_bound());
        let fixed = guarded.map(|(path, _)| path).chain(when_bound).chain(places.pattern_paths());
        let in_session = known_folders::OPENCODE_CONFIG[..3].iter().map(|name| self.directory.join(name));
        let fixed = fixed.chain(self.lent.iter().map(|(folder, _)| folder)).chain(&self.linked_config);
        fixed.chain(&self.own).chain(&self.open).chain(&self.programs).cloned().chain(in_session)
    }

    /// A cache key: two policies of one `Context` have the same key if their `boundaries` and zones are the same.
    pub fn key(&self) -> u64 {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        let lists = [std::slice::from_ref(&self.directory), &self.linked_config, &self.own, &self.open, &self.programs];
        lists.iter().for_each(|list| list.iter().map(|path| path.as_os_str()).collect::<Vec<_>>().hash(&mut hasher));
        self.lent.iter().for_each(|(path, zone)| (path.as_os_str(), zone.is_writable()).hash(&mut hasher));
        hasher.finish()
    }

    /// What a glob such as `**/.env` hides at the top of the worktree. Only ignored files: git would
    /// take a hidden one that it tracks, or could add, for damaged. Where git cannot tell, the file is hidden.
    pub fn hidden_at_the_top(&self) -> Result<Vec<PathBuf>> {
        let (Some(worktree), Some(root), true) = (self.worktree, self.own.first(), self.places.denied.has_globs())
        else {
            return Ok(Vec::new());
        };
        let mut hidden: Vec<_> = files::list(root)?.iter().map(|entry| entry.path()).collect();
        hidden.retain(|path| self.is_denied(path) && !path.is_symlink());
        let repository = (!hidden.is_empty()).then(|| worktree.repository().ok()).flatten();
        let with_rules = |repository| Some((Ignores::of(&self.context.env, &repository, root).ok()?, repository));
        let Some((ignores, repository)) = repository.and_then(with_rules) else { return Ok(hidden) };
        let is_tracked = |name: &Path| repository.head().and_then(|head| head.peel_to_tree()?.get_path(name)).is_ok();
        hidden.retain(|path| {
            let name = paths::below(path, root);
            ignores.is_ignored(&paths::to_bytes(name), path.is_dir()) && !is_tracked(name)
        });
        Ok(hidden)
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
