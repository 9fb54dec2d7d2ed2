//! opencode as `init` and `doctor` meet it from outside: its config files and its plugin lists.

mod settings_file;

use std::path::{Path, PathBuf};

use serde_json::Value;

use git::remote;
use sys::{Result, files, paths};

use crate::model::context::Context;
use crate::model::install::PACKAGE;

pub(crate) use settings_file::{PluginEntry, SettingsFile};

/// In opencode's order: a later file's `plugin` list replaces an earlier one's.
const SERVER_FILES: &[&str] = &["config.json", "opencode.json", "opencode.jsonc"];
const TUI_FILES: &[&str] = &["tui.json", "tui.jsonc"];

/// The user's files for one half of opencode. There is at least one, though it may not exist yet.
pub(crate) struct OpencodeConfig(pub Vec<SettingsFile>);

impl OpencodeConfig {
    pub fn of_server(context: &Context) -> Result<Self> {
        Self::read(context, SERVER_FILES, "opencode.json")
    }

    /// Only opencode 1 needs the plugin listed here.
    pub fn of_tui(context: &Context) -> Result<Self> {
        Self::read(context, TUI_FILES, "tui.json")
    }

    fn read(context: &Context, names: &[&str], usual: &str) -> Result<Self> {
        let folder = context.folder_from("XDG_CONFIG_HOME", ".config").join("opencode");
        let mut present: Vec<_> =
            names.iter().map(|name| folder.join(name)).filter(|file| files::exists(file)).collect();
        // opencode 2 does not read `config.json`.
        if present.iter().all(|file| file.ends_with("config.json")) {
            present.push(folder.join(usual));
        }
        present.into_iter().map(SettingsFile::read).collect::<Result<_>>().map(Self)
    }

    /// The file whose plugin list opencode uses, so that a new entry neither hides the user's nor is hidden.
    pub fn deciding(&self) -> &SettingsFile {
        self.0.iter().rfind(|file| file.value("plugin").is_some()).unwrap_or(&self.0[self.0.len() - 1])
    }

    pub fn entries(&self) -> impl Iterator<Item = PluginEntry<'_>> {
        self.0.iter().flat_map(SettingsFile::entries)
    }
}

impl PluginEntry<'_> {
    /// The folder or file that it names, unless it names a package.
    pub fn path(&self, home: &Path) -> Option<PathBuf> {
        let folder = files::parent(&self.file.path);
        if self.spec.starts_with("file://") {
            return remote::local_path(&self.spec, folder, home);
        }
        let is_path = self.spec.starts_with(['.', '~']) || Path::new(&self.spec).is_absolute();
        is_path.then(|| paths::absolute(&self.spec, folder, home))
    }

    /// Whether it is some installation of this plugin, or was until its folder went.
    pub fn is_ours(&self, home: &Path) -> bool {
        let Some(path) = self.path(home) else { return self.spec.split('@').next() == Some(PACKAGE) };
        if !path.exists() {
            return path.ends_with(PACKAGE);
        }
        // A file in the package, such as `plugin/server.js`, counts too.
        let mut folders = path.ancestors().take(if path.is_file() { 3 } else { 1 });
        let manifest = folders.find_map(|folder| {
            files::read_json::<Value>(&folder.join("package.json")).ok()?.filter(|found| found["name"].is_string())
        });
        manifest.is_some_and(|manifest| manifest["name"] == PACKAGE)
    }
}
