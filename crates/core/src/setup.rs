//! The config and all that follows from it, loaded once and again whenever its files change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::Mutex;

use sys::env::folder_variable;
use sys::stamp::Stamp;
use sys::{Error, ErrorKind, Result, files, os, paths};

use crate::config::{self, Config};
use crate::log;
use crate::policy::{PathRules, Places};
use crate::project::{self, Project};

const CONFIG_FOLDER: &str = ".config/opencode-relay";
const CONFIG_VARIABLE: &str = "OPENCODE_RELAY_CONFIG";

pub(crate) struct Setup {
    pub home: PathBuf,
    pub config_file: PathBuf,
    pub config: Config,
    pub projects: Vec<Project>,
    pub path_rules: PathRules,
    stamp: Stamp,
    pub loaded: Instant,
    places: OnceLock<Places>,
}

static CURRENT: Mutex<Option<Arc<Setup>>> = Mutex::new(None);

impl Setup {
    /// Costs three `stat` calls while nothing has changed.
    pub fn current() -> Result<Arc<Self>> {
        let cached = CURRENT.lock().clone();
        match cached {
            Some(setup) if setup.stamp.holds() && setup.config_file == config_file(&home()?) => Ok(setup),
            _ => Self::fresh(),
        }
    }

    /// For the start of a turn.
    pub fn recent() -> Result<Arc<Self>> {
        let setup = Self::current()?;
        if setup.loaded.elapsed().as_secs() < 1 { Ok(setup) } else { Self::fresh() }
    }

    /// Also sees what the stamp does not cover: a folder that became a repository, a link that was moved.
    pub fn fresh() -> Result<Arc<Self>> {
        let setup = Self::load().map_err(|error| {
            tracing::error!(%error, "config not loaded");
            let message = format!(
                "opencode-relay cannot use its settings. {error}. Tools are refused until the user mends that file"
            );
            Error::new(ErrorKind::Config, message)
        })?;
        Ok(CURRENT.lock().insert(Arc::new(setup)).clone())
    }

    pub fn load() -> Result<Self> {
        let home = home()?;
        let config_file = config_file(&home);
        let before = Stamp::take(vec![config_file.clone()]);
        let config = config::load(&config_file, &home)?;
        log::direct_to(&config.general.log_file, config.general.log_level.into());
        let path_rules = PathRules::new(&config.guard, &home).map_err(|error| error.during(config_file.display()))?;

        let watched = vec![config_file.clone(), config.projects.scan_dir.clone(), project::registry::file(&config)];
        let stamp = Some(Stamp::take(watched)).filter(|_| before.holds()).unwrap_or_default();
        let projects = project::all(&config)?;
        tracing::debug!(file = %config_file.display(), found = config_file.exists(), projects = projects.len(), "config loaded");
        Ok(Self {
            home,
            config_file,
            config,
            projects,
            path_rules,
            stamp,
            loaded: Instant::now(),
            places: OnceLock::new(),
        })
    }

    /// For what has to go on while the config is broken.
    pub fn current_or_defaults() -> Result<Arc<Self>> {
        Self::current().or_else(|_| Self::defaults().map(Arc::new))
    }

    /// Stands in for a broken config where something has to be set up for the time when it is mended.
    pub fn defaults() -> Result<Self> {
        let home = home()?;
        let (config_file, config) = (config_file(&home), Config::default().anchored(&home));
        Ok(Self {
            home,
            config_file,
            config,
            projects: Vec::new(),
            path_rules: PathRules::default(),
            stamp: Stamp::default(),
            loaded: Instant::now(),
            places: OnceLock::new(),
        })
    }

    pub fn places(&self) -> &Places {
        self.places.get_or_init(|| Places::new(self))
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
        folder_variable(variable).unwrap_or_else(|| self.home.join(default))
    }
}

fn home() -> Result<PathBuf> {
    let home = std::env::home_dir().filter(|home| home.is_absolute());
    home.ok_or_else(|| Error::new(ErrorKind::Config, "HOME is not set to an absolute path"))
}

fn config_file(home: &Path) -> PathBuf {
    let chosen = std::env::var_os(CONFIG_VARIABLE).filter(|path| !path.is_empty());
    paths::absolute(chosen.unwrap_or_else(|| Path::new(CONFIG_FOLDER).join("config.toml").into()), home, home)
}

/// Whether `path` is the config file, which an agent may always read in order to say what is wrong with it.
pub(crate) fn is_config_file(path: &Path) -> bool {
    home().is_ok_and(|home| path.is_absolute() && paths::resolve(path) == paths::resolve(&config_file(&home)))
}
