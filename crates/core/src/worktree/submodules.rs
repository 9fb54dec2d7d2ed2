//! Submodules, checked out from the main copy's objects with no network. Each is a mirror of its own.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use git::Git;
use git::checkout::{self, Reusable};
use git::settings::{self, Settings};
use git::tree::{self, Entry};
use sys::confinement::Confinement;
use sys::{Result, files, paths, text};

use super::mirror::Mirror;
use super::{Locked, git_dir};
use crate::model::worktree::{Submodule, Worktree};

const MOST_NESTING: usize = 16;

impl Worktree {
    /// The git directory and relative folder of the worktree itself and of each submodule, parents first.
    pub fn repositories(&self) -> Vec<(PathBuf, PathBuf)> {
        let top = self.git_dir();
        let submodules =
            self.record.submodules.iter().map(|submodule| (top.join(&submodule.git_dir), submodule.path.clone()));
        [(top.clone(), PathBuf::new())].into_iter().chain(submodules).collect()
    }

    /// The submodules that the plugin checked out, parents first, for a record that has to be made again.
    pub(super) fn submodules_on_disk(&self) -> Vec<Submodule> {
        let (memos, mut found) = (self.own_folder.join("mirror"), Vec::new());
        let submodule = |git_dir: &Path| {
            let folder = git_dir::folder_named_by(&self.git_dir().join(git_dir))?;
            let path = folder.strip_prefix(&self.workdir).ok()?.to_owned();
            Some(Submodule { git_dir: git_dir.into(), path, pinned: String::new() })
        };
        _ = files::walk(&memos.join("modules"), |entry| {
            if entry.path().join("memo.json").is_file() {
                found.extend(submodule(paths::below(&entry.path(), &memos)));
            }
            Ok(true)
        });
        found
    }

    /// `None` if the main copy has not initialised the submodule.
    pub fn submodule_mirror(&self, submodule: &Submodule) -> Option<Mirror> {
        let in_place = self.record.main_copy.join(&submodule.path);
        let source = if in_place.join(".git").exists() {
            in_place
        } else {
            let main = self.main_repository().ok()?;
            [main.path(), main.commondir()]
                .map(|folder| folder.join(&submodule.git_dir))
                .into_iter()
                .find(|folder| folder.is_dir())?
        };
        let git_dir = self.git_dir().join(&submodule.git_dir);
        Some(Mirror {
            source,
            store: self.store().join(&submodule.git_dir),
            store_lock: self.store_lock(),
            common: git_dir.clone(),
            git_dir,
            memo: self.own_folder.join("mirror").join(&submodule.git_dir),
        })
    }
}

impl Locked<'_> {
    /// Fills the gitlinks among `entries`, and theirs in turn, in the draft.
    pub(super) fn add_submodules(&mut self, entries: &[Entry], confinement: Option<&Confinement>) -> Result<()> {
        let mut pending = declared(&self.draft(), None, entries);
        let mut left_empty = Vec::new();
        while let Some(submodule) = pending.pop() {
            let has_commit = |mirror: &Mirror| {
                let source = git::open(&mirror.source).ok();
                source.zip(git::id(&submodule.pinned)).is_some_and(|(source, id)| source.find_commit(id).is_ok())
            };
            let is_too_deep = submodule.git_dir.iter().filter(|part| *part == "modules").count() > MOST_NESTING;
            match self.submodule_mirror(&submodule).filter(|mirror| !is_too_deep && has_commit(mirror)) {
                Some(mirror) => {
                    let entries = self.check_out_submodule(&submodule, &mirror, confinement)?;
                    pending.extend(declared(&self.draft(), Some(&submodule), &entries));
                    self.record.submodules.push(submodule);
                }
                None => left_empty.push(submodule.path.display().to_string()),
            }
        }
        if !left_empty.is_empty() {
            self.notes.push(format!(
                "The main copy lacks the commits of these submodules, so they are empty: {}. \
                 `git submodule update --init --recursive` fetches them.",
                text::some_of(&left_empty, 5)
            ));
        }
        Ok(())
    }

    fn check_out_submodule(
        &self,
        submodule: &Submodule,
        mirror: &Mirror,
        confinement: Option<&Confinement>,
    ) -> Result<Vec<Entry>> {
        let settings = Settings::of(&Git::at(&self.env, &mirror.source))?;
        mirror.create(self.context, &settings, &self.record.branch, Some(&self.workdir.join(&submodule.path)))?;
        files::write(&mirror.git_dir.join("HEAD"), format!("{}\n", submodule.pinned))?;
        git_dir::copy_sparse_patterns(&git::open(&mirror.source)?, &settings, &mirror.git_dir)?;
        let git = Git::on_files(&self.env, &mirror.git_dir, &self.draft().join(&submodule.path), confinement);
        let commit = git.open()?.refname_to_id("HEAD")?;
        let entries = checkout::check_out(
            &git,
            &settings,
            commit,
            Reusable { source_checkout: Some(&mirror.source), ..Reusable::default() },
        )?
        .gitlinks;
        git_dir::write_link(&git.folder, &mirror.git_dir)?;
        Ok(entries)
    }
}

/// The gitlinks that `.gitmodules` gives a name.
fn declared(root: &Path, parent: Option<&Submodule>, entries: &[Entry]) -> Vec<Submodule> {
    let mut gitlinks = entries.iter().filter(|entry| entry.mode == tree::GITLINK).peekable();
    let (git_dir, folder) = parent.map(|parent| (parent.git_dir.clone(), parent.path.clone())).unwrap_or_default();
    let file = root.join(&folder).join(".gitmodules");
    if gitlinks.peek().is_none() || file.is_symlink() {
        return Vec::new();
    }
    let declarations = settings::read_file(&file).unwrap_or_default();
    let names: HashMap<_, _> = declarations
        .iter()
        .filter_map(|setting| {
            Some((&setting.value, Path::new(setting.key.strip_prefix("submodule.")?.strip_suffix(".path")?)))
        })
        // The name comes from the repository, and becomes a path.
        .filter(|(_, name)| {
            name.file_name().is_some() && name.components().all(|part| matches!(part, Component::Normal(_)))
        })
        .collect();
    let submodule = |entry: &Entry| {
        let path = folder.join(paths::from_bytes(&entry.path).to_str()?);
        Some(Submodule {
            git_dir: git_dir.join("modules").join(names.get(&entry.path)?),
            path,
            pinned: entry.id.to_string(),
        })
    };
    gitlinks.filter_map(submodule).collect()
}
