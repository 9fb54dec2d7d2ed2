//! A private repository that is kept in step with one of the user's: a main copy, or a submodule of it.
//!
//! Everything comes in by a three-way rule: what the source changed since the last time is applied,
//! unless the agent has changed the same thing.

mod branches;
mod config;
mod hook_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use git2::{ObjectFormat, Repository};
use serde::{Deserialize, Serialize};

use git::refs::{self, Refs};
use git::settings::{self, Setting, Settings};
use git::{Git, packed_refs, store, transfer};
use sys::lock::{Lock, Mode};
use sys::stamp::Stamp;
use sys::{Result, files, paths};

use crate::model::config::GitDir;
use crate::model::context::Context;
use crate::model::worktree::Worktree;

pub(crate) use config::remotes_on_disk;

pub(crate) struct Mirror {
    /// The user's repository: its root folder, or its git directory.
    pub source: PathBuf,
    pub store: PathBuf,
    /// Shared while the store is filled, exclusive while it is trimmed.
    pub store_lock: PathBuf,
    pub common: PathBuf,
    /// Holds HEAD. A submodule's is its common directory.
    pub git_dir: PathBuf,
    /// What came in last, out of the agent's reach.
    pub memo: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Memo {
    refs: Stamp,
    settings: Stamp,
    /// A hash of each hook and `info/` file as it came in.
    files: BTreeMap<PathBuf, u64>,
}

impl Worktree {
    pub(super) fn top_mirror(&self) -> Mirror {
        Mirror {
            source: self.record.main_copy.clone(),
            store: self.store(),
            store_lock: self.store_lock(),
            common: self.common_dir(),
            git_dir: self.git_dir(),
            memo: self.own_folder.join("mirror"),
        }
    }

    pub fn store_lock(&self) -> PathBuf {
        self.project_folder.join("store-lock")
    }

    /// Those whose source and private repository both exist.
    pub fn mirrors(&self) -> Vec<Mirror> {
        let top = (self.kind() == GitDir::Private).then(|| self.top_mirror());
        let submodules = self.record.submodules.iter().filter_map(|submodule| self.submodule_mirror(submodule));
        top.into_iter().chain(submodules).filter(|mirror| mirror.source.exists() && mirror.common.exists()).collect()
    }
}

impl Mirror {
    /// `files_at` is a submodule's folder; without it the repository is bare.
    pub fn create(
        &self,
        context: &Context,
        settings: &Settings,
        own_branch: &str,
        files_at: Option<&Path>,
    ) -> Result<()> {
        let source = git::open(&self.source)?;
        tracing::debug!(git_dir = %self.common.display(), "making a private git directory");
        files::remove(&self.memo)?;
        for folder in ["objects/pack", "refs/heads", "refs/tags", "hooks", "info"] {
            files::make_folder(&self.common.join(folder))?;
        }
        self.borrow_from_store()?;
        if let Some(roots) = files::read(&source.commondir().join("shallow"))? {
            files::write(&self.common.join("shallow"), roots)?;
        }
        files::write(&self.common.join("config"), settings::to_text(&own_settings(&source, settings, files_at)))?;
        // A name that nobody checks out: git will not update or delete the branch that HEAD is on.
        files::write(&self.common.join("HEAD"), "ref: refs/heads/relay-unborn\n")?;
        self.bring_in(context, &source, own_branch, Some(settings)).map(drop)
    }

    fn borrow_from_store(&self) -> Result<()> {
        let line = [&paths::to_bytes(&self.store.join("objects")), &b"\n"[..]].concat();
        let (file, list) = (self.common.join("objects/info/alternates"), "objects/info/alternates");
        if paths::resolve_parent(&file) != paths::resolve(&self.common).join(list) {
            return Ok(());
        }
        // The first line is ours.
        let present = files::read(&file)?.unwrap_or_default();
        let others = present.split_once_str("\n").map_or(&[][..], |(_, rest)| rest);
        files::write_if_changed(&file, [&line, others].concat())
    }

    pub fn mend_store(&self) -> Result<()> {
        self.borrow_from_store()?;
        if !self.store.join("objects").exists() {
            let _filling = self.lock_store()?;
            store::fill(&self.store, git::open(&self.source)?.commondir())?;
        }
        Ok(())
    }

    fn lock_store(&self) -> Result<Lock> {
        Lock::wait(&self.store_lock, Mode::Shared, Duration::from_secs(600), "trimming the object store")
    }

    fn memo(&self) -> Memo {
        files::read_json(&self.memo.join("memo.json")).ok().flatten().unwrap_or_default()
    }

    pub fn is_current(&self) -> bool {
        let memo = self.memo();
        memo.refs.holds() && memo.settings.holds()
    }

    /// The source's refs as they last came in.
    pub fn mirrored_refs(&self) -> Result<Refs> {
        packed_refs::read(&self.memo.join("refs"))
    }

    /// Returns the source's remotes on disk, if its settings had to be read again.
    pub fn refresh(&self, context: &Context, own_branch: &str) -> Result<Option<Vec<PathBuf>>> {
        self.bring_in(context, &git::open(&self.source)?, own_branch, None)
    }

    fn bring_in(
        &self,
        context: &Context,
        source: &Repository,
        own_branch: &str,
        known: Option<&Settings>,
    ) -> Result<Option<Vec<PathBuf>>> {
        let (mut memo, mut remotes) = (self.memo(), None);
        if !memo.settings.holds() {
            let read = known.is_none().then(|| Settings::of(&Git::at(&context.env, &self.source))).transpose()?;
            let Some(settings) = known.or(read.as_ref()) else { return Ok(None) };
            let hook_files = hook_files::list(source.commondir())?;
            let users =
                [context.home.join(".gitconfig"), context.folder_from("XDG_CONFIG_HOME", ".config").join("git/config")];
            memo.settings = Stamp::take(settings.files.iter().chain(&users).chain(&hook_files).cloned().collect());
            config::bring_in(self, settings, &context.home)?;
            hook_files::bring_in(&hook_files, source.commondir(), &self.common, &mut memo.files)?;
            remotes = Some(remotes_on_disk(settings, &self.source, &context.home));
        }
        if !memo.refs.holds() {
            let _filling = self.lock_store()?;
            memo.refs = Stamp::take(refs::storage(source.commondir())?);
            // Refs first: the objects found afterwards then cover them.
            let listed = branches::list(source, own_branch)?;
            store::fill(&self.store, source.commondir())?;
            transfer::take_over_shallow_roots(source.commondir(), &self.common)?;
            branches::bring_in(self, source, &listed)?;
        }
        files::write_json(&self.memo.join("memo.json"), &memo)?;
        Ok(remotes)
    }
}

/// The settings that describe the repository itself, and so never come from the source.
fn own_settings(source: &Repository, settings: &Settings, files_at: Option<&Path>) -> Vec<Setting> {
    let mut own =
        vec![Setting::new("core.bare", files_at.is_none().to_string()), Setting::new("core.logallrefupdates", "true")];
    own.extend(files_at.map(|folder| Setting::new("core.worktree", &*paths::to_bytes(folder))));
    let is_sha256 = source.object_format() == ObjectFormat::Sha256;
    own.push(Setting::new("core.repositoryformatversion", if is_sha256 { "1" } else { "0" }));
    own.extend(is_sha256.then(|| Setting::new("extensions.objectformat", "sha256")));
    // Turns the older way to name a promisor remote into today's, which needs no extension.
    let promisor = settings.get("extensions.partialclone").map(String::from_utf8_lossy);
    own.extend(promisor.map(|remote| Setting::new(&format!("remote.{remote}.promisor"), "true")));
    own
}
