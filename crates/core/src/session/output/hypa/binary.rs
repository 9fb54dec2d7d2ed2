//! Finds Hypa's program, runs it, and makes it the `hypa` of a rewritten command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sys::program::{Output, Program};
use sys::{Result, files, paths};

use crate::access::policy::known_folders::expand;
use crate::model::context::Context;
use crate::model::install;

pub(super) const STORAGE_VARIABLE: &str = "HYPA_STORAGE_PATH";

pub(crate) struct Binary {
    pub path: PathBuf,
}

impl Binary {
    /// `directory` is the session's. A worktree is never searched: the agent can write there, and this runs unconfined.
    pub fn find(context: &Context, directory: &Path, name: &str) -> Self {
        if name.contains(['/', '\\']) {
            return Self { path: paths::absolute(name, directory, &context.home) };
        }
        let on_path = context.env.which(name).filter(|path| path.is_absolute());
        let in_package = |file: &str| {
            let starts = install::folders(&context.env)
                .into_iter()
                .chain([expand(context, "$CONFIG/opencode"), directory.into()]);
            let mut folders = starts.flat_map(|start| start.ancestors().map(Path::to_owned).collect::<Vec<_>>());
            folders.find_map(|folder| {
                Some(folder.join("node_modules/@hypabolic").join(file)).filter(|path| path.is_file())
            })
        };
        let system = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
        let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        let found = match on_path {
            Some(path) if !is_script(&path) => Some(path),
            other if name != "hypa" => other,
            script => in_package(&format!("hypa-{system}-{processor}/bin/hypa"))
                .or(script)
                .or_else(|| in_package("hypa/bin.js")),
        };
        Self { path: found.unwrap_or_else(|| name.into()) }
    }

    pub fn exists(&self) -> bool {
        self.path.is_absolute() && self.path.is_file()
    }

    fn argv(&self) -> Vec<PathBuf> {
        is_script(&self.path).then(|| "node".into()).into_iter().chain([self.path.clone()]).collect()
    }

    /// For the calls that execute nothing.
    pub(super) fn run(&self, context: &Context, arguments: &[&str], folder: &Path, limit: Duration) -> Result<Output> {
        context.secure_state()?;
        let argv = self.argv();
        let program = Program::new(&context.env, &argv[0]).args(&argv[1..]).args(arguments);
        program.env(STORAGE_VARIABLE, context.state("hypa/storage")).in_folder(folder).detached(limit).run()
    }

    pub fn version(&self, context: &Context, limit: Duration) -> Option<String> {
        let output = self.run(context, &["--version"], &context.home, limit).ok().filter(Output::succeeded)?;
        output.text().lines().next().map(Into::into)
    }

    /// Writes a `hypa` into `folder` that starts this program with its time limit lifted, and the runner that it uses.
    pub(super) fn write_starter(&self, folder: &Path) -> Result<()> {
        let quoted = |word: &PathBuf| format!("'{}'", word.display().to_string().replace('\'', r"'\''"));
        let program = self.argv().iter().map(quoted).collect::<Vec<_>>().join(" ");
        let starter = include_str!("starter.sh").replacen("# REAL", &format!("real() {{ {program} \"$@\"; }}"), 1);
        for (name, script) in [("hypa", starter.as_str()), ("hypa-runner", include_str!("runner.sh"))] {
            if files::read(&folder.join(name))?.is_none_or(|old| old != script.as_bytes()) {
                files::replace(&folder.join(name), script, 0o700)?;
            }
        }
        Ok(())
    }
}

fn is_script(path: &Path) -> bool {
    paths::resolve(path).extension().is_some_and(|extension| extension == "js")
}
