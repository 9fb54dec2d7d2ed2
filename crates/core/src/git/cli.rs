//! Runs the `git` program so that it never asks a question.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::settings::Settings;
use crate::sandbox::Confinement;
use crate::system::program::Program;

/// Filters, hooks and huge trees take their time.
const SLOW_LIMIT: Duration = Duration::from_secs(3600);

/// git, aimed at one repository.
pub(crate) struct Git<'a> {
    pub folder: PathBuf,
    /// Named outright for a worktree, whose own `.git` file the agent can edit.
    pub git_dir: Option<PathBuf>,
    has_files: bool,
    confinement: Option<&'a Confinement>,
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
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.into(), git_dir: None, has_files: false, confinement: None }
    }

    /// On an agent's git directory, whose config and hooks are the agent's, with its files in `folder`.
    pub fn on_files(git_dir: &Path, folder: &Path, confinement: Option<&'a Confinement>) -> Self {
        Self { folder: folder.into(), git_dir: Some(git_dir.into()), has_files: true, confinement }
    }

    /// On a git directory alone.
    pub fn on_git_dir(git_dir: &Path, confinement: Option<&'a Confinement>) -> Self {
        Self { folder: git_dir.into(), git_dir: Some(git_dir.into()), has_files: false, confinement }
    }

    /// For a quick command that starts no other program.
    pub fn run(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program<'a> {
        let mut git = Program::new("git").in_folder(&self.folder).unset(Self::REDIRECTING_VARIABLES);
        if let Some(git_dir) = &self.git_dir {
            git = git.arg("--git-dir").arg(git_dir);
            // A submodule's `core.worktree` may name a folder that is put away.
            git = git.arg("--work-tree").arg(if self.has_files { &self.folder } else { git_dir });
        }
        git.args(["-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"])
            .args(args)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_ASKPASS", "")
            .env("SSH_ASKPASS_REQUIRE", "never")
            .env("GCM_INTERACTIVE", "never")
            .env("GIT_EDITOR", "true")
            .env("GIT_OPTIONAL_LOCKS", "0")
            .confined(self.confinement)
    }

    /// To be given its arguments. From git 2.54 the config can name hooks too, and each has to be turned off by name.
    pub fn without_hooks(&self) -> crate::Result<Program<'a>> {
        let settings = Settings::of(self)?;
        let names = settings.all().filter_map(|setting| setting.key.strip_prefix("hook.")?.strip_suffix(".event"));
        // Unlike `-c`, this takes a name with `=` in it.
        let switches = names.map(|name| format!("--config-env=hook.{name}.enabled=OPENCODE_RELAY_HOOK_ENABLED"));
        Ok(self.run(["-c", "core.hooksPath=/dev/null"]).args(switches).env("OPENCODE_RELAY_HOOK_ENABLED", "false"))
    }

    /// For a command that may run filters or hooks.
    pub fn slow(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program<'a> {
        self.network(args, SLOW_LIMIT)
    }

    pub fn network(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>, limit: Duration) -> Program<'a> {
        self.run(args).detached(limit)
    }

    /// Whether nothing is uncommitted, and no merge or rebase is under way.
    pub fn is_clean(&self) -> crate::Result<bool> {
        Ok(self.open()?.state() == git2::RepositoryState::Clean
            && self.slow(["status", "--porcelain"]).checked()?.stdout.is_empty())
    }

    pub fn open(&self) -> crate::Result<git2::Repository> {
        self.git_dir.as_deref().map_or_else(|| super::open(&self.folder), super::open_git_dir)
    }
}
