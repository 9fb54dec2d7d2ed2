//! `projects.json`: the projects that agents registered.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use sys::lock::{Lock, Mode};
use sys::{Result, files};

use crate::model::config::{Config, ProjectId};

/// Long enough for someone else's move across file systems.
const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RegistryEntry {
    pub id: String,
    pub name: Option<String>,
    pub repo_path: PathBuf,
    /// Set while the repository is on its way from there, so that the next caller can finish the move.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving_from: Option<PathBuf>,
}

impl RegistryEntry {
    pub fn has_arrived(&self) -> bool {
        self.moving_from.is_none() || self.repo_path.try_exists().unwrap_or(true)
    }
}

pub(crate) fn file(config: &Config) -> PathBuf {
    config.paths.state_dir.join("projects.json")
}

/// A main copy outside the workspace is protected only while it is listed, so the list is kept twice.
fn backup_file(config: &Config) -> PathBuf {
    config.paths.state_dir.join("projects.spare.json")
}

pub(crate) fn read(config: &Config) -> Result<Vec<RegistryEntry>> {
    let mut entries: Vec<RegistryEntry> = match files::read_json(&file(config)) {
        Ok(entries) => entries.unwrap_or_default(),
        Err(damage) => {
            tracing::warn!(error = %damage, "reading the backup list of projects");
            files::read_json(&backup_file(config)).ok().flatten().ok_or(damage)?
        }
    };
    // The predecessor accepted ids such as `../x`, which would lead out of the worktree root.
    for entry in entries.iter_mut().filter(|entry| ProjectId::try_from(entry.id.clone()).is_err()) {
        entry.id = id_from(&entry.id);
    }
    Ok(entries)
}

/// A usable id from a folder's name.
pub(crate) fn id_from(name: &str) -> String {
    let id: String = name.chars().map(|c| if c.is_alphanumeric() || "._".contains(c) { c } else { '-' }).collect();
    Some(id.trim_matches(['.', '-'])).filter(|id| !id.is_empty()).unwrap_or("project").into()
}

/// The right to change the list.
pub(crate) struct Registry<'a> {
    config: &'a Config,
    pub entries: Vec<RegistryEntry>,
    _lock: Lock,
}

impl<'a> Registry<'a> {
    pub fn lock(config: &'a Config) -> Result<Self> {
        let lock =
            Lock::wait(&config.paths.state_dir.join("locks/projects"), Mode::Exclusive, PATIENCE, "the project list")?;
        Ok(Self { config, entries: read(config)?, _lock: lock })
    }

    pub fn save(&self) -> Result<()> {
        files::write_record(&backup_file(self.config), &self.entries)?;
        files::write_record(&file(self.config), &self.entries)
    }
}
