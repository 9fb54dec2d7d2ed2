//! The config file's keys and their defaults. `config.example.toml` explains each.

pub(crate) mod messages;
pub(crate) mod output;
mod parse;
pub(crate) mod path_patterns;
#[cfg(test)]
mod schema;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use sys::files::DAY;

pub(crate) use parse::load;
pub(crate) use values::{BaseBranch, BranchPrefix, Commands, PathPattern, ProjectId};

/// The config file's JSON schema.
pub const SCHEMA: &str = include_str!("../../../../../config.schema.json");

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub general: General,
    pub paths: Paths,
    pub projects: Projects,
    pub worktree: Worktrees,
    pub inject: Inject,
    pub guard: Guard,
    pub permissions: Permissions,
    pub list: List,
    pub messages: messages::Messages,
    pub output: output::OutputSettings,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct General {
    pub enabled: bool,
    pub home: PathBuf,
    pub log_level: LogLevel,
    /// A folder, despite its name.
    pub log_file: PathBuf,
}

impl Default for General {
    fn default() -> Self {
        Self { enabled: true, home: PathBuf::new(), log_level: LogLevel::Info, log_file: PathBuf::new() }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogLevel {
    Debug,
    Info,
    Warn,
    Error,
}

impl From<LogLevel> for tracing::Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Debug => Self::DEBUG,
            LogLevel::Info => Self::INFO,
            LogLevel::Warn => Self::WARN,
            LogLevel::Error => Self::ERROR,
        }
    }
}

/// Absolute once loaded. An empty value stands for the default, here and for every other folder.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Paths {
    pub workspace_root: PathBuf,
    pub worktree_root: PathBuf,
    pub state_dir: PathBuf,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Projects {
    pub scan_dir: PathBuf,
    pub items: Vec<ProjectItem>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectItem {
    #[cfg_attr(test, schemars(with = "ProjectId"))]
    pub id: toml::Spanned<ProjectId>,
    pub name: Option<String>,
    #[serde(default)]
    pub repo_path: PathBuf,
    pub description: Option<String>,
    pub base_branch: Option<BaseBranch>,
    pub fetch: Option<bool>,
    pub on_switch: Option<Commands>,
    pub on_create: Option<Commands>,
    pub allow_merge: Option<bool>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Worktrees {
    pub branch_prefix: BranchPrefix,
    pub git_dir: GitDir,
    pub end_of_session: EndOfSession,
    pub remote: String,
    pub stale_days: u32,
    pub fetch_timeout: u32,
    pub on_switch: Commands,
    pub on_create: Commands,
    pub on_create_timeout: u32,
    pub checkout_main_copy: bool,
    pub spare: bool,
    pub allow_merge: bool,
    pub share_between_chats: bool,
}

impl Worktrees {
    pub fn is_stale(&self, idle: Duration) -> bool {
        idle >= DAY * self.stale_days
    }

    /// The plugin's branch for the worktree of that name.
    pub fn branch_for(&self, name: &str) -> String {
        format!("{}{name}", self.branch_prefix.0)
    }
}

impl Default for Worktrees {
    fn default() -> Self {
        Self {
            branch_prefix: BranchPrefix("opencode/".into()),
            git_dir: GitDir::Private,
            end_of_session: EndOfSession::Keep,
            remote: "origin".into(),
            stale_days: 7,
            fetch_timeout: 15,
            on_switch: Commands::default(),
            on_create: Commands::default(),
            on_create_timeout: 600,
            checkout_main_copy: false,
            spare: true,
            allow_merge: false,
            share_between_chats: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum GitDir {
    Private,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum EndOfSession {
    Keep,
    Push,
    Cleanup,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Inject {
    pub enabled: bool,
    pub list_projects: bool,
    pub agents_md: bool,
    pub skills: bool,
    pub template: String,
}

impl Default for Inject {
    fn default() -> Self {
        let template = "You are working on the project {project_name} ({project_id}) in your own git worktree, \
            {workdir}, on branch {branch}. Relative paths and shell commands start there.";
        Self { enabled: true, list_projects: true, agents_md: true, skills: true, template: template.into() }
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Guard {
    pub enabled: bool,
    pub reject_on_violation: bool,
    pub sandbox: SandboxChoice,
    pub deny_paths: Vec<PathPattern>,
    pub allow_paths: Vec<PathPattern>,
    pub allow_dirs: Vec<PathBuf>,
    pub read_before_edit: ReadBeforeEdit,
    pub instruct_required_reads: bool,
    pub watched_files: Vec<PathPattern>,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            enabled: true,
            reject_on_violation: true,
            sandbox: SandboxChoice::Auto,
            deny_paths: Vec::new(),
            allow_paths: Vec::new(),
            allow_dirs: vec!["/tmp".into()],
            read_before_edit: ReadBeforeEdit::Enforce,
            instruct_required_reads: true,
            watched_files: Vec::new(),
        }
    }
}

impl Guard {
    pub fn enforces(&self) -> bool {
        self.enabled && self.reject_on_violation
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReadBeforeEdit {
    Enforce,
    Warn,
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum SandboxChoice {
    Auto,
    Namespace,
    Landlock,
    Seatbelt,
    Off,
}

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Permissions {
    pub enabled: bool,
    pub rules: Vec<PermissionRule>,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PermissionRule {
    pub action: String,
    pub resource: Option<String>,
    pub effect: Effect,
}

impl Permissions {
    pub fn in_force(&self) -> &[PermissionRule] {
        if self.enabled { &self.rules } else { &[] }
    }
}

impl PermissionRule {
    pub fn pattern(&self) -> &str {
        self.resource.as_deref().unwrap_or("*")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    // In order of strictness.
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct List {
    pub include_description: bool,
}

impl Default for List {
    fn default() -> Self {
        Self { include_description: true }
    }
}
