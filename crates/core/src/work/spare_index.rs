//! A copy of a worktree's index, on which git can work without a lock on the real one.

use std::ffi::OsStr;

use git2::Oid;

use crate::error::At;
use crate::git::Git;
use crate::system::copy;
use crate::system::program::Program;
use crate::{Error, Result};

pub(super) struct SpareIndex<'a> {
    git: &'a Git<'a>,
    pub file: tempfile::TempPath,
}

impl<'a> SpareIndex<'a> {
    pub fn copy(git: &'a Git<'a>) -> Result<Self> {
        let git_dir = git.git_dir.clone().unwrap_or_default();
        let file = tempfile::Builder::new().prefix("relay-index-").tempfile_in(&git_dir).at(&git_dir)?.into_temp_path();
        let real = git_dir.join("index");
        match real.metadata() {
            // With its time, by which git knows which entries it cannot trust.
            Ok(metadata) => copy::file(&real, &file, &metadata).at(&real)?,
            Err(_) => std::fs::remove_file(&file).at(&file)?,
        }
        Ok(Self { git, file })
    }

    pub fn with_all_files(git: &'a Git<'a>) -> Result<Self> {
        let index = Self::copy(git)?;
        // Exit status 1 only says that some file lies outside a sparse checkout.
        let added = index.git(["add", "--all"]).run()?;
        if matches!(added.code(), Some(0 | 1)) {
            Ok(index)
        } else {
            Err(Error::git(format!("git add {}", added.failure())))
        }
    }

    pub fn git(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Program<'a> {
        self.git
            .slow(["-c", "core.safecrlf=false", "-c", "core.splitIndex=false"])
            .args(args)
            .env("GIT_INDEX_FILE", &self.file)
    }

    pub fn write_tree(&self) -> Result<Oid> {
        super::printed_id(self.git(["write-tree"]))
    }
}
