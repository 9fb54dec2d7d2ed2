//! The environment's variables. Nothing else reads them, so a test can bring its own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use crate::{At, Result};

#[derive(Clone, Debug)]
pub enum Env {
    /// This process's, as they are at each look.
    Process,
    Fixed(Arc<BTreeMap<OsString, OsString>>),
}

impl Env {
    pub fn fixed(variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        Self::Fixed(Arc::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()))
    }

    pub fn get(&self, name: &str) -> Option<OsString> {
        match self {
            Self::Process => std::env::var_os(name),
            Self::Fixed(variables) => variables.get(OsStr::new(name)).cloned(),
        }
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)?.into_string().ok()
    }

    /// Like `text`, where an empty value counts as none.
    pub fn filled(&self, name: &str) -> Option<String> {
        self.text(name).filter(|value| !value.is_empty())
    }

    /// A relative path counts as none.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<PathBuf> {
        match self {
            Self::Process => std::env::home_dir().filter(|home| home.is_absolute()),
            Self::Fixed(_) => self.path("HOME"),
        }
    }

    pub fn temp_dir(&self) -> PathBuf {
        match self {
            Self::Process => std::env::temp_dir(),
            Self::Fixed(_) => self.path("TMPDIR").unwrap_or_else(std::env::temp_dir),
        }
    }

    /// A new folder in `temp_dir`, which goes when it is dropped.
    pub fn scratch_folder(&self) -> Result<tempfile::TempDir> {
        let parent = self.temp_dir();
        tempfile::tempdir_in(&parent).at(&parent)
    }

    /// Finds a program as a shell would.
    pub fn which(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        match self {
            Self::Process => which::which(program).ok(),
            Self::Fixed(_) => which::which_in(program, self.get("PATH"), "/").ok(),
        }
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        if let Self::Fixed(variables) = self {
            command.env_clear().envs(variables.iter());
        }
        command
    }
}
