//! `init`: a first config, and this installation in opencode's plugin lists.
//!
//! Every file is worked out before one is written, so a mistake in any of them changes nothing.

mod config_text;
mod repositories;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use sys::{At, Env, Error, ErrorKind, Result, files, os, paths, text};

use super::opencode_config::OpencodeConfig;
use crate::model::context::Context;
use crate::model::install::{self, PACKAGE, VERSION};
use crate::model::runtime::Runtime;
use crate::model::{chat, config, project};

#[derive(Debug, Serialize)]
pub struct Initialized {
    /// What opencode's lists name.
    pub plugin: String,
    pub files: Vec<FileOutcome>,
    pub projects: Vec<FoundProject>,
    pub notes: Vec<String>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
pub struct FileOutcome {
    pub path: PathBuf,
    pub change: FileUpdate,
    #[serde(skip)]
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FileUpdate {
    Created,
    Updated,
    Unchanged,
}

#[derive(Debug, Serialize)]
pub struct FoundProject {
    pub id: String,
    pub path: PathBuf,
}

impl FileOutcome {
    fn new(path: &Path, before: Option<&str>, text: String) -> Self {
        let change = match before {
            None => FileUpdate::Created,
            Some(before) if before == text => FileUpdate::Unchanged,
            Some(_) => FileUpdate::Updated,
        };
        Self { path: path.into(), change, text }
    }

    /// Through a link, as dotfile managers make them, and with the mode kept: the file may hold keys.
    fn write(&self) -> Result<()> {
        let real = paths::resolve(&self.path);
        let mode = real.metadata().ok().map(|file| os::Stat::from(&file).mode & 0o777);
        files::replace_synced(&real, &self.text, mode.unwrap_or(0o666))?;
        mode.map_or(Ok(()), |mode| os::set_mode(&real, mode).at(&real))
    }
}

/// `folders` are repositories, or hold some. With none, the usual places are searched, but only for a first config.
pub fn init(runtime: &Runtime, folders: &[PathBuf], dry_run: bool) -> Result<Initialized> {
    chat::require_person(&runtime.env)?;
    let context = Context::load(runtime)?;
    let (plugin, mut notes) = (spec(&runtime.env)?, Vec::new());

    let before = files::read(&context.config_file)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let found = repositories::find(&context, folders, before.is_none(), &mut notes)?;
    let text = match &before {
        Some(before) => config_text::extended(&context, before, &found),
        None => config_text::first(&context, &found),
    };
    let projects = projects_under(&context, &text)?;
    if projects.is_empty() {
        notes.push(format!(
            "No repository was found. Clone one into {}, or run `opencode-relay init FOLDER`.",
            context.config.projects.scan_dir.display()
        ));
    }
    let mut files = vec![FileOutcome::new(&context.config_file, before.as_deref(), text)];

    let (server, tui) = (OpencodeConfig::of_server(&context)?, OpencodeConfig::of_tui(&context)?);
    carry_over_tui_settings(&server, &tui);
    for (settings, schema) in [(&server, "config"), (&tui, "tui")] {
        if settings.deciding().before.is_none() {
            settings.deciding().add("$schema", format!("https://opencode.ai/{schema}.json").into());
        }
        list_plugin(settings, &plugin, &context.home, &mut notes);
        let outcomes = settings
            .0
            .iter()
            .filter_map(|file| Some(FileOutcome::new(&file.path, file.before.as_deref(), file.text()?)));
        files.extend(outcomes);
    }

    let changed = || files.iter().filter(|file| file.change != FileUpdate::Unchanged);
    if let Some(file) = changed().find(|file| file.path.exists() && !os::is_writable(&file.path)) {
        let path = file.path.display();
        return Err(Error::new(ErrorKind::System, format!("{path} is read-only"))
            .hint(format!("Make it writable, or add {plugin:?} to opencode's \"plugin\" lists yourself")));
    }
    changed().filter(|_| !dry_run).try_for_each(FileOutcome::write)?;
    Ok(Initialized { plugin, files, projects, notes, dry_run })
}

/// This installation's path, so that opencode runs the very version that this command has.
fn spec(env: &Env) -> Result<String> {
    let root = install::root(env);
    if !root.join("plugin/server.js").is_file() {
        return Err(Error::input(format!("this command is not inside an installation of {PACKAGE}"))
            .hint("Run the one in the package's bin folder"));
    }
    let is_passing =
        root.iter().map(|name| name.to_string_lossy()).any(|name| name == "_npx" || name.starts_with("bunx-"));
    match (is_passing, root == install::native()) {
        (false, _) => Ok(root.display().to_string()),
        // Only a registry has platform packages, so opencode can fetch it from there too.
        (true, false) => Ok(format!("{PACKAGE}@{VERSION}")),
        (true, true) => {
            Err(Error::input("this copy is in a cache that may be emptied, which would leave opencode unguarded")
                .hint("Install it with `npm install -g`, then run `opencode-relay init`"))
        }
    }
}

/// Reads the new config as the plugin will.
fn projects_under(context: &Context, text: &str) -> Result<Vec<FoundProject>> {
    let scratch = context.env.scratch_folder()?;
    let draft = scratch.path().join("config.toml");
    files::write(&draft, text)?;
    let config = config::load(&draft, &context.home).map_err(|_| {
        Error::input(format!("{} lists its projects in a way that cannot be added to", context.config_file.display()))
            .hint("Add them there yourself")
    })?;
    Ok(project::all(&config)?
        .into_iter()
        .map(|project| FoundProject { id: project.id, path: project.main_copy })
        .collect())
}

/// opencode 1 moves these into `tui.json` by itself, but only while there is no such file.
fn carry_over_tui_settings(server: &OpencodeConfig, tui: &OpencodeConfig) {
    let new = tui.deciding();
    for old in server.0.iter().rev().filter(|_| new.before.is_none()) {
        let top = ["theme", "keybinds"].into_iter().filter_map(|key| Some((key.to_owned(), old.value(key)?)));
        let inner = old.value("tui").as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        top.chain(inner).for_each(|(key, value)| new.add(&key, value));
    }
}

/// Leaves exactly one entry of this plugin, with the options that the user gave it: two would both guard.
fn list_plugin(settings: &OpencodeConfig, spec: &str, home: &Path, notes: &mut Vec<String>) {
    let deciding = settings.deciding();
    let mut ours: Vec<_> = settings.entries().filter(|entry| entry.spec == spec || entry.is_ours(home)).collect();
    let is_this_one = |entry: &super::opencode_config::PluginEntry| {
        entry.spec == spec || entry.path(home).is_some_and(|path| paths::resolve(&path) == Path::new(spec))
    };
    for other in ours.iter().filter(|entry| !is_this_one(entry)) {
        let (name, old) = (paths::name_of(&other.file.path), text::one_line(&other.spec));
        notes.push(format!("In {name}, this installation takes the place of {old}."));
    }
    let options = ours.iter().find_map(|entry| entry.options.clone());
    let is_well_placed = |entry: &super::opencode_config::PluginEntry| {
        entry.suits_both_majors && entry.file.path == deciding.path && entry.options == options
    };
    match ours.iter().position(is_well_placed).map(|position| ours.remove(position)) {
        Some(kept) if is_this_one(&kept) => {}
        Some(kept) => kept.point_at(spec),
        None => deciding.add_plugin(spec, options),
    }
    ours.into_iter().for_each(|entry| entry.remove());
}
