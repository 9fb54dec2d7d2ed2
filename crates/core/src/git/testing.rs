//! A throwaway repository, driven by the real git.

use std::path::{Path, PathBuf};

use crate::system::program::Program;

pub(crate) struct Repo {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

impl Repo {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let repo = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        repo.sh("git init -qb main; git config user.name Test; git config user.email test@example.invalid");
        repo
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// Every step has to succeed. Returns the trimmed output.
    pub fn sh(&self, script: &str) -> String {
        let shell = Program::new("bash").args(["-ec", script]).in_folder(&self.root);
        shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_EDITOR", "true").checked().expect(script).text()
    }

    pub fn id(&self, revision: &str) -> git2::Oid {
        super::id(&self.sh(&format!("git rev-parse '{revision}'"))).unwrap()
    }
}
