//! The audit's files: `guard_config.json`, and the baseline, session and traces under `.action_guard/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use sys::{At, Env, Error, ErrorKind, Result, files, paths, text};

use super::AuditStatus;
use super::observer::Observer;
use crate::model::runtime::Runtime;

const VERSION: u32 = 1;
const SAMPLE: &str = "opencode_target.md";

/// A SHA-256 for each file, by its path below the project's folder where it is there.
pub(super) type Hashes = BTreeMap<String, String>;

#[derive(Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WatchSettings {
    project_dir: PathBuf,
    pub watched_files: Vec<String>,
    pub model: Option<String>,
    pub instruct_required_reads: bool,
    /// A command line, or an argv.
    opencode_command: Value,
}

impl Default for WatchSettings {
    fn default() -> Self {
        let (watched_files, opencode_command) = (vec![SAMPLE.into()], "opencode".into());
        Self { project_dir: ".".into(), watched_files, model: None, instruct_required_reads: false, opencode_command }
    }
}

/// An audit that is set up in a folder.
pub struct Audit {
    pub(super) env: Env,
    pub(super) settings: WatchSettings,
    /// With its links resolved.
    pub(super) project: PathBuf,
    pub(super) home: PathBuf,
    config_file: PathBuf,
    state: PathBuf,
}

impl Audit {
    pub fn open(runtime: &Runtime, config_file: &Path) -> Result<Self> {
        let config_file = std::path::absolute(config_file).at(config_file)?;
        let unusable = |cause: String| Error::new(ErrorKind::Config, format!("{}: {cause}", config_file.display()));
        let text = files::optional(std::fs::read_to_string(&config_file))
            .map_err(|error| unusable(format!("{error}. Save it as UTF-8")))?;
        let text =
            text.ok_or_else(|| unusable("there is no such file. `opencode-relay watch init` makes one".into()))?;
        let settings: WatchSettings =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| unusable(error.to_string()))?;
        let (folder, home) = (files::parent(&config_file), runtime.env.home().unwrap_or_default());
        let project = paths::resolve(&paths::absolute(&settings.project_dir, folder, &home));
        if !project.is_dir() {
            return Err(unusable(format!("project_dir, {}, is no folder. Correct it", project.display())));
        }
        Ok(Self { env: runtime.env.clone(), state: folder.join(".action_guard"), settings, project, home, config_file })
    }

    /// Creates the state and, if there is no config, one that watches a sample file.
    pub fn init(runtime: &Runtime, config_file: &Path) -> Result<Self> {
        if !files::exists(config_file) {
            let config_file = std::path::absolute(config_file).at(config_file)?;
            let (sample, text) = (
                config_file.with_file_name(SAMPLE),
                serde_json::to_string_pretty(&WatchSettings::default()).unwrap_or_default(),
            );
            if !files::exists(&sample) {
                files::write(&sample, "# A watched file\n\nChange this text, then ask opencode to edit it.\n")?;
            }
            files::write(&config_file, text + "\n")?;
        }
        let audit = Self::open(runtime, config_file)?;
        if audit.baseline()?.is_none() {
            audit.scan()?;
        }
        Ok(audit)
    }

    pub fn config_file(&self) -> &Path {
        &self.config_file
    }

    pub(super) fn argv(&self) -> Result<Vec<String>> {
        let is_program = |text: &str| paths::absolute(text, files::parent(&self.config_file), &self.home).is_file();
        let argv: Option<Vec<String>> = match &self.settings.opencode_command {
            Value::String(line) if is_program(line) => Some(vec![line.clone()]),
            Value::String(line) => shlex::split(line),
            other => serde_json::from_value(other.clone()).ok(),
        };
        let mut argv = argv.filter(|argv| !argv.is_empty()).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("{}: opencode_command has to be a command, or a list of its words", self.config_file.display()),
            )
        })?;
        if argv[0].contains('/') {
            argv[0] = paths::absolute(&argv[0], files::parent(&self.config_file), &self.home).display().to_string();
        }
        Ok(argv)
    }

    pub(super) fn write(&self, name: &str, value: &impl Serialize) -> Result<PathBuf> {
        files::write_if_changed(&self.state.join(".gitignore"), "*\n")?;
        files::write_record(&self.state.join(name), value).map(|()| self.state.join(name))
    }

    pub(super) fn name_of(&self, path: &Path) -> String {
        paths::below(path, &self.project).display().to_string()
    }

    /// A bare map from path to hash, or to an object with one, is read too.
    pub(super) fn baseline(&self) -> Result<Option<Hashes>> {
        let file = self.state.join("file_state.json");
        let rescan =
            |error: Error| Error::new(error.kind, format!("{error}. `opencode-relay watch scan` makes a new baseline"));
        let Some(state) = files::read_json::<Value>(&file).map_err(rescan)? else { return Ok(None) };
        files::check_version(&file, state["version"].as_u64().unwrap_or(0) as u32, VERSION)?;
        let entry = |(path, known): (&String, &Value)| {
            let hash = known.as_str().or_else(|| known["sha256"].as_str()).or_else(|| known["hash"].as_str())?;
            Some((self.name_of(&paths::absolute(path, &self.project, &self.home)), hash.to_owned()))
        };
        Ok(Some(state.get("files").unwrap_or(&state).as_object().into_iter().flatten().filter_map(entry).collect()))
    }

    pub(super) fn set_baseline(&self, hashes: &Hashes) -> Result<()> {
        self.write("file_state.json", &serde_json::json!({ "version": VERSION, "files": hashes })).map(drop)
    }

    /// Records the watched files' hashes as the baseline.
    pub fn scan(&self) -> Result<AuditStatus> {
        let observer = Observer::new(self)?;
        self.set_baseline(&observer.hashes())?;
        self.status_by(observer)
    }

    pub fn session(&self) -> Option<String> {
        let stored: Value = files::read_json(&self.state.join("session.json")).ok()??;
        let id = ["session_id", "sessionID"].iter().find_map(|key| stored[key].as_str())?;
        Some(text::one_line(id)).filter(|id| !id.is_empty() && !id.starts_with('-'))
    }

    pub fn reset_session(&self) -> Result<()> {
        files::remove(&self.state.join("session.json"))
    }
}
