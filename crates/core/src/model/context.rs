//! What a call works with: its runtime, and the config as it was loaded for it, with all that follows from that.

use std::path::{Path, PathBuf};
use std::time::Instant;

use sys::stamp::Stamp;
use sys::{Clock, Env, Error, ErrorKind, Memory, Result, files, os, paths};

use super::config::path_patterns::PathRules;
use super::config::{self, Config};
use super::log;
use super::project::{self, Project};
use super::runtime::Runtime;

const CONFIG_FOLDER: &str = ".config/opencode-relay";
const CONFIG_VARIABLE: &str = "OPENCODE_RELAY_CONFIG";

pub(crate) struct Context {
    pub env: Env,
    pub clock: Clock,
    /// Lasts as long as the runtime.
    pub memory: Memory,
    /// What was worked out from this very load of the config.
    pub derived: Memory,
    pub home: PathBuf,
    pub config_file: PathBuf,
    pub config: Config,
    pub projects: Vec<Project>,
    pub path_rules: PathRules,
    stamp: Stamp,
    pub loaded: Instant,
}

impl Context {
    pub fn load(runtime: &Runtime) -> Result<Self> {
        let defaults = Self::defaults(runtime)?;
        let Self { config_file, home, .. } = &defaults;
        let before = Stamp::take(vec![config_file.clone()]);
        let config = config::load(config_file, home)?;
        log::direct_to(&config.general.log_file, config.general.log_level.into());
        let path_rules = PathRules::new(&config.guard, home).map_err(|error| error.during(config_file.display()))?;

        let watched = vec![config_file.clone(), config.projects.scan_dir.clone(), project::registry::file(&config)];
        let stamp = Some(Stamp::take(watched)).filter(|_| before.holds()).unwrap_or_default();
        let projects = project::all(&config)?;
        tracing::debug!(file = %config_file.display(), found = config_file.exists(), projects = projects.len(), "config loaded");
        Ok(Self { config, projects, path_rules, stamp, loaded: Instant::now(), ..defaults })
    }

    /// Stands in for a broken config where something has to be set up for the time when it is mended.
    pub fn defaults(runtime: &Runtime) -> Result<Self> {
        let home = home(&runtime.env)?;
        Ok(Self {
            env: runtime.env.clone(),
            clock: runtime.clock,
            memory: runtime.memory.clone(),
            derived: Memory::default(),
            config_file: config_file(&runtime.env, &home),
            config: Config::default().anchored(&home),
            home,
            projects: Vec::new(),
            path_rules: PathRules::default(),
            stamp: Stamp::default(),
            loaded: Instant::now(),
        })
    }

    /// Costs three `stat` calls.
    pub(super) fn is_current(&self) -> bool {
        self.stamp.holds() && home(&self.env).is_ok_and(|home| self.config_file == config_file(&self.env, &home))
    }

    pub fn project(&self, id: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.id == id)
    }

    /// The config's usual folder, which is protected even while it is empty.
    pub fn config_folder(&self) -> PathBuf {
        self.home.join(CONFIG_FOLDER)
    }

    /// A path in the state folder, for reading.
    pub fn state(&self, name: impl AsRef<Path>) -> PathBuf {
        self.config.paths.state_dir.join(name)
    }

    /// The state holds environment values, so nobody else may enter it, whoever made the folder.
    pub fn secure_state(&self) -> Result<()> {
        let folder = &self.config.paths.state_dir;
        files::make_private_folder(folder)?;
        if folder.metadata().is_ok_and(|folder| os::Stat::from(&folder).mode & 0o077 != 0)
            && let Err(error) = os::set_mode(folder, 0o700)
        {
            // Some file systems have no modes. The files that hold secrets are private by themselves.
            tracing::warn!(folder = %folder.display(), %error, "the state folder is open to other users");
        }
        Ok(())
    }

    /// Whether the project tools, the guard and the context apply to a session that runs in `directory`.
    pub fn serves(&self, directory: &Path) -> bool {
        let general = &self.config.general;
        let serves = general.enabled
            && (directory.starts_with(&general.home)
                || paths::resolve(directory).starts_with(paths::resolve(&general.home)));
        if !serves {
            tracing::debug!(directory = %directory.display(), enabled = general.enabled, "session opted out");
        }
        serves
    }

    /// Where an `XDG_*` or similar variable points, or else `default` below HOME.
    pub fn folder_from(&self, variable: &str, default: &str) -> PathBuf {
        self.env.path(variable).unwrap_or_else(|| self.home.join(default))
    }
}

fn home(env: &Env) -> Result<PathBuf> {
    env.home().ok_or_else(|| Error::new(ErrorKind::Config, "HOME is not set to an absolute path"))
}

fn config_file(env: &Env, home: &Path) -> PathBuf {
    let chosen = env.get(CONFIG_VARIABLE).filter(|path| !path.is_empty());
    paths::absolute(chosen.unwrap_or_else(|| Path::new(CONFIG_FOLDER).join("config.toml").into()), home, home)
}

/// Whether `path` is the config file, which an agent may always read in order to say what is wrong with it.
pub(crate) fn is_config_file(env: &Env, path: &Path) -> bool {
    home(env).is_ok_and(|home| path.is_absolute() && paths::resolve(path) == paths::resolve(&config_file(env, &home)))
}
