//! What the tests of several crates share.

use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};

/// Property tests try the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Default::default() }
}

/// A throwaway repository, driven by the real git.
pub struct Repo {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

impl Repo {
    pub fn init() -> Self {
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
        let mut shell = Command::new("bash");
        shell.args(["-ec", script]).current_dir(&self.root);
        let output = shell.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_EDITOR", "true").output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    pub fn id(&self, revision: &str) -> String {
        self.sh(&format!("git rev-parse '{revision}'"))
    }
}
