//! Runs the `git` program so that it never asks a question.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sys::Env;
use sys::confinement::Confinement;
use sys::program::Program;

use crate::settings::Settings;

/// Filters, hooks and huge trees take their time.
const SLOW_LIMIT: Duration = Duration::from_secs(3600);

/// git, aimed at one repository.
#[derive(Clone)]
pub struct Git<'a> {
    pub env: Env,
    pub folder: PathBuf,
    /// Named outright for a worktree, whose own `.git` file the agent can edit.
    pub git_dir: Option<PathBuf>,
    has_files: bool,
    confinement: Option<&'a Confinement>,
    options: Vec<String>,
    variables: Vec<(String, OsString)>,
}

impl<'a> Git<'a> {
    /// These would aim git at another repository, as when opencode is started from a hook.
    pub const REDIRECTING_VARIABLES: &'static [&'static str] = &[
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_COMMON_DIR",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_NAMESPACE",
        "GIT_CONFIG",
    ];

    /// In a folder of the user's, such as a main copy.
    pub fn at(env: &Env, folder: &Path) -> Self {
        let (options, variables) = Default::default();
        Self {
            env: env.clone(),
            folder: folder.into(),
            git_dir: None,
            has_files: false,
            confinement: None,
            options,
            variables,
        }
    }

    /// On an agent's git directory, whose config and hooks are the agent's, with its files in `folder`.
    pub fn on_files(env: &Env, git_dir: &Path, folder: &Path, confinement: Option<&'a Confinement>) -> Self {
        Self { has_files: true, folder: folder.into(), ..Self::on_git_dir(env, git_dir, confinement) }
    }

    /// On a git directory alone.
    pub fn on_git_dir(env: &Env, git_dir: &Path, confinement: Option<&'a Confinement>) -> Self {
        Self { git_dir: Some(git_dir.into()), confinement, ..Self::at(env, git_dir) }
    }

    pub fn in_folder(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub fn with_variable(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Unlike `-c`, this takes a key with `=` in it.
    pub fn with_setting(mut self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let variable = format!("OPENCODE_RELAY_SETTING_{}", self.options.len());
        self.options.push(format!("--config-env={key}={variable}"));
        self.with_variable(&variable, value)
    }

    /// For a quick command that starts no other program.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program<'a> {
        let mut git = Program::new(&self.env, "git").in_folder(&self.folder).unset(Self::REDIRECTING_VARIABLES);
        if let Some(git_dir) = &self.git_dir {
            git = git.arg("--git-dir").arg(git_dir);
            // A submodule's `core.worktree` may name a folder that is put away.
            git = git.arg("--work-tree").arg(if self.has_files { &self.folder } else { git_dir });
        }
        (self.variables.iter().fold(git, |git, (name, value)| git.env(name, value)))
            .args(["-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(&self.options)
            .args(args)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "")
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env("GCM_INTERACTIVE", "never")
            .env("GIT_EDITOR", "true")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .confined(self.confinement)
    }

    /// From git 2.54 the config can name hooks too, and each has to be turned off by name.
    pub fn without_hooks(&self) -> sys::Result<Self> {
        let settings = Settings::of(self)?;
        let names = settings.all().filter_map(|setting| setting.key.strip_prefix("hook.")?.strip_suffix(".event"));
        let git = self.clone().with_setting("core.hooksPath", "/dev/null");
        Ok(names.fold(git, |git, name| git.with_setting(&format!("hook.{name}.enabled"), "false")))
    }

    /// Has git sync the objects and refs that it writes.
    pub fn syncing(self) -> Self {
        self.with_setting("core.fsync", "committed,reference")
    }

    /// For a command that may run filters or hooks.
    pub fn slow(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program<'a> {
        self.network(args, SLOW_LIMIT)
    }

    pub fn network(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, limit: Duration) -> Program<'a> {
        self.run(args).detached(limit)
    }

    /// For a command that prints one object's id.
    pub fn id_from(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> sys::Result<git2::Oid> {
        crate::id(&self.slow(args).checked()?.text()).ok_or_else(|| sys::Error::git("git printed no object id"))
    }

    /// The ids that these files would be stored under, filters and all. With `-w` among the options they are stored.
    pub fn hash_files(&self, names: &[&[u8]], options: &[&str]) -> sys::Result<Vec<git2::Oid>> {
        let mut ids = Vec::new();
        // Within Windows' limit on a command line, unless the names are very long.
        for names in names.chunks(200) {
            let names = names.iter().map(|name| sys::paths::from_bytes(name).into_owned());
            let hash = self.slow(["-c", "core.safecrlf=false", "hash-object"]).args(options).arg("--").args(names);
            ids.extend(hash.checked()?.text().lines().filter_map(crate::id));
        }
        Ok(ids)
    }

    /// Whether nothing is uncommitted, and no merge or rebase is under way.
    pub fn is_clean(&self) -> sys::Result<bool> {
        Ok(self.open()?.state() == git2::RepositoryState::Clean
            && self.slow(["status", "--porcelain"]).checked()?.stdout.is_empty())
    }

    pub fn open(&self) -> sys::Result<git2::Repository> {
        self.git_dir.as_deref().map_or_else(|| crate::open(&self.folder), crate::open_git_dir)
    }
}
