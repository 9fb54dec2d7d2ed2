//! Puts a worktree away, and brings it back byte for byte.
//!
//! The whole folder is renamed to the shelf. Then only two kinds of things are deleted from it: files
//! that the index can give again exactly, and known build output. All else stays the file that it was,
//! so nothing can be forgotten, no space is needed, and nothing ignored ever enters git's objects.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use git::tree::{self, Entry};
use git::{Git, checkout, index};
use sys::confinement::Confinement;
use sys::os::{self, Stat};
use sys::{At, Result, copy, files, parallel, paths, text};

use super::survey::{Reproducible, Survey};
use super::{Locked, edited_output};
use crate::model::worktree::{Preparation, Worktree};

/// `on_create` could overwrite a saved file, so each one up to this size is put back after it.
const LARGEST_GUARDED: u64 = 16 << 20;

/// How to make a deleted file again.
#[derive(Clone, Copy)]
pub(crate) struct Recipe {
    pub permissions: u32,
    /// Through git's filters, not from the stored bytes.
    pub is_converted: bool,
}

/// By path below the worktree.
pub(crate) type Recipes = BTreeMap<PathBuf, Recipe>;

impl Worktree {
    fn recipes_file(&self) -> PathBuf {
        self.own_folder.join("shelf.list")
    }

    /// The files that a restore has begun to write, and so may have left incomplete.
    fn returning_file(&self) -> PathBuf {
        self.own_folder.join("shelf.returning")
    }

    /// A file that an interrupted restore left half written is not work.
    pub fn half_returned(&self) -> Result<Recipes> {
        Ok(read_recipes(&self.returning_file())?.unwrap_or_default())
    }

    /// The files that are missing from the shelf on purpose. `None` if their list is lost or cut short.
    pub fn recipes(&self) -> Result<Option<Recipes>> {
        read_recipes(&self.recipes_file())
    }
}

fn read_recipes(file: &Path) -> Result<Option<Recipes>> {
    let recipe = |line: &[u8]| {
        let (facts, path) = line.split_once_str("\t")?;
        let (permissions, way) = facts.to_str().ok()?.split_once(' ')?;
        let recipe =
            Recipe { permissions: u32::from_str_radix(permissions, 8).ok()?, is_converted: way == "converted" };
        Some((paths::from_bytes(path).into_owned(), recipe))
    };
    let text = files::read(file)?.unwrap_or_default();
    let recipes: Recipes = text.split_str("\0").filter_map(recipe).collect();
    // The first format had no count.
    let count = text.split_str("\0").next().and_then(|first| first.to_str().ok()?.parse().ok());
    Ok((text.ends_with(b"\0") && count.unwrap_or(recipes.len().max(1)) == recipes.len()).then_some(recipes))
}

fn write_recipes<'a>(file: &Path, recipes: impl ExactSizeIterator<Item = (&'a PathBuf, &'a Recipe)>) -> Result<()> {
    let line = |(path, recipe): (&PathBuf, &Recipe)| {
        let way = if recipe.is_converted { "converted" } else { "stored" };
        [format!("{:o} {way}\t", recipe.permissions).as_bytes(), &paths::to_bytes(path), b"\0"].concat()
    };
    let count = format!("{}\0", recipes.len()).into_bytes();
    // The list is synced, since files are deleted once it exists.
    files::replace_synced(file, count.into_iter().chain(recipes.flat_map(line)).collect::<Vec<_>>(), 0o666)
}

impl Locked<'_> {
    /// A file that has changed since the survey is kept.
    pub fn shelve(&mut self, survey: &Survey) -> Result<()> {
        let shelf = self.shelf();
        if !shelf.exists() {
            files::remove(&self.returning_file())?;
            let prepare = || {
                write_recipes(&self.recipes_file(), survey.reproducible.iter().map(|file| (&file.path, &file.recipe)))?;
                edited_output::remember(self, survey.edited_output.iter().map(PathBuf::as_path))?;
                self.lock_against_pruning()
            };
            if prepare().is_err() {
                // On a full disk, the build output makes room for the list.
                survey.build_output.iter().try_for_each(|folder| files::remove(&self.workdir.join(folder)))?;
                prepare()?;
            }
            self.record.has_saved_files = survey.has_work();
            // Only listings use this flag, and a full disk must not stop the step that frees space.
            _ = self.save();
            files::rename(&self.workdir, &shelf)?;
            files::sync(&self.own_folder)?;
            _ = fs::remove_dir(files::parent(&self.workdir));
            tracing::info!(project = self.project_id, worktree = self.name, "worktree put away");
        }
        // First, since after a kill only `.gitignore` shows what is build output.
        for folder in &survey.build_output {
            files::remove(&shelf.join(folder))?;
        }
        let listed = self.recipes()?.unwrap_or_default();
        let delete = |(): &mut (), file: &Reproducible| {
            let path = shelf.join(&file.path);
            let is_unchanged = path.symlink_metadata().is_ok_and(|now| Stat::from(&now) == file.stat);
            if is_unchanged && listed.contains_key(&file.path) {
                // In a read-only folder it simply stays.
                _ = fs::remove_file(&path);
            }
            Ok(())
        };
        parallel::map(&survey.reproducible, 256, || Ok(()), delete)?;
        let usual_mode = Stat::from(&shelf.metadata().at(&shelf)?).mode;
        let folders: BTreeSet<_> = survey.reproducible.iter().flat_map(|file| file.path.ancestors().skip(1)).collect();
        for folder in
            folders.iter().rev().filter(|folder| !folder.as_os_str().is_empty()).map(|folder| shelf.join(folder))
        {
            if folder.symlink_metadata().is_ok_and(|found| Stat::from(&found).mode == usual_mode) {
                _ = fs::remove_dir(folder);
            }
        }
        Ok(())
    }

    pub(super) fn unshelve(&mut self) -> Result<()> {
        let (shelf, returning) = (self.shelf(), self.returning_file());
        (self.progress)("Bringing the worktree back");
        if !returning.exists() {
            self.guard_saved_files()?;
        }
        // A cleanup may have deleted more since a restore was interrupted.
        let mut recipes = self.half_returned()?;
        let confinement = self.confinement(std::slice::from_ref(&shelf))?;
        let listed = self.recipes()?;
        let is_list_lost = listed.is_none();
        let listed = listed.map_or_else(|| self.recipes_for_all_files(confinement.as_ref()), Ok)?;
        recipes.extend(listed.into_iter().filter(|(path, _)| !files::exists(&shelf.join(path))));
        write_recipes(&returning, recipes.iter())?;
        if is_list_lost && !recipes.is_empty() {
            self.notes.push("The list of its unchanged files was lost, so every tracked file is back, also any that had been deleted.".into());
        }
        for (git_dir, folder) in self.repositories().into_iter().filter(|(git_dir, _)| git_dir.exists()) {
            let git = Git::on_files(&self.env, &git_dir, &shelf.join(&folder), confinement.as_ref());
            if git.folder.is_dir() {
                // Nobody works in a shelf, so a lock was left by an earlier restore.
                files::remove(&git_dir.join("index.lock"))?;
                write_again(&git, &folder, &recipes)?;
            }
        }
        let missing = recipes.keys().filter(|path| !files::exists(&shelf.join(path)));
        let missing: Vec<_> = missing.map(|path| path.display().to_string()).collect();
        if !missing.is_empty() {
            self.notes.push(format!("git no longer has these unchanged files: {}.", text::some_of(&missing, 5)));
        }
        if files::exists(&self.workdir) {
            let aside = self.workdir.with_file_name(format!("{}-found-{}", self.name, self.context.clock.unix_time()));
            files::rename(&self.workdir, &aside)?;
            self.notes
                .push(format!("Someone had put files in the worktree's place. They are now in {}.", aside.display()));
        }
        self.record.needs.get_or_insert(Preparation::Again);
        self.save()?;
        files::rename(&shelf, &self.workdir)?;
        // The list goes only once the files that it stands for are on disk.
        files::sync_all(
            &recipes.keys().map(|path| self.workdir.join(path)).filter(|file| files::exists(file)).collect::<Vec<_>>(),
        )?;
        self.notes.push("The worktree had been put away, and is back as it was, less its build output.".into());
        files::remove(&returning).and(files::remove(&self.recipes_file()))
    }

    fn recipes_for_all_files(&self, confinement: Option<&Confinement>) -> Result<Recipes> {
        let mut recipes = Recipes::new();
        for (git_dir, folder) in self.repositories().into_iter().filter(|(git_dir, _)| git_dir.exists()) {
            let git = Git::on_git_dir(&self.env, &git_dir, confinement);
            let staged =
                index::read(&git, &git.open()?)?.into_iter().filter(|staged| staged.stage == 0 && !staged.is_skipped);
            for entry in staged.map(|staged| staged.entry).filter(|entry| entry.mode != tree::GITLINK) {
                let recipe = Recipe { permissions: entry.mode & 0o777, is_converted: true };
                recipes.insert(folder.join(paths::from_bytes(&entry.path)), recipe);
            }
        }
        Ok(recipes)
    }

    fn guarded_folder(&self) -> PathBuf {
        self.own_folder.join("guarded")
    }

    /// Takes a copy of the saved files before `on_create` runs again, since it may be `cp .env.example .env`.
    fn guard_saved_files(&self) -> Result<()> {
        let (shelf, guarded) = (self.shelf(), self.guarded_folder());
        files::remove(&guarded)?;
        if self.project.on_create.0.is_empty() {
            return Ok(());
        }
        files::walk_readable(&shelf, |entry| {
            let (source, metadata) = (entry.path(), entry.metadata().at(&entry.path())?);
            // A file that cannot be read was not made by `on_create`.
            let is_readable = || fs::File::open(&source).is_ok();
            if metadata.is_file() && metadata.len() <= LARGEST_GUARDED && entry.file_name() != ".git" && is_readable() {
                let target = guarded.join(paths::below(&source, &shelf));
                files::in_parent(&target, || copy::file(&source, &target, &metadata)).at(&source)?;
            }
            Ok(entry.file_name() != ".git")
        })
        .map(drop)
    }

    /// What they replace is kept, since it may be an edit that the user made meanwhile.
    pub fn put_back_guarded_files(&mut self) -> Result<()> {
        if self.shelf().exists() || !self.workdir.exists() {
            return Ok(());
        }
        let (guarded, root) = (self.guarded_folder(), paths::resolve(&self.workdir));
        let aside = self.context.state("replaced").join(self.label()).join(self.context.clock.unix_time().to_string());
        files::walk(&guarded, |entry| {
            let name = paths::below(&entry.path(), &guarded).to_owned();
            let target = root.join(&name);
            let is_plain_place = || paths::resolve_parent(&target) == target && !target.is_dir();
            if !files::is_folder(entry) && is_plain_place() && fs::read(entry.path()).ok() != fs::read(&target).ok() {
                if target.symlink_metadata().is_ok_and(|found| found.is_file()) {
                    copy::atomically(&target, &aside.join(name)).at(&target)?;
                }
                files::rename(&entry.path(), &target)?;
            }
            Ok(true)
        })?;
        self.notes.extend(aside.exists().then(|| {
            format!(
                "Saved files that changed during on_create were put back. The user finds the other versions in {}.",
                aside.display()
            )
        }));
        files::remove(&guarded)
    }
}

/// Writes the files of one repository, which lies at `folder` below the worktree.
fn write_again(git: &Git, folder: &Path, recipes: &Recipes) -> Result<()> {
    let recipe = |entry: &Entry| recipes.get(&folder.join(paths::from_bytes(&entry.path)));
    let staged = index::read(git, &git.open()?)?.into_iter().map(|staged| staged.entry);
    let entries: Vec<_> = staged.filter(|entry| recipe(entry).is_some()).collect();
    let is_converted = |entry: &Entry| recipe(entry).is_some_and(|recipe| recipe.is_converted);
    for entry in &entries {
        files::remove(&git.folder.join(paths::from_bytes(&entry.path)))?;
    }
    checkout::write_files(git, &entries.iter().filter(|entry| !is_converted(entry)).collect::<Vec<_>>(), None)?;
    // Into the same folder by way of a prefix, which leaves the index and its lock alone.
    checkout::write_converted(git, entries.iter().filter(|entry| is_converted(entry)), &["--prefix=./".as_ref()])?;
    for entry in &entries {
        let path = git.folder.join(paths::from_bytes(&entry.path));
        let (file, wanted) = (path.symlink_metadata().at(&path)?, recipe(entry).map_or(0, |recipe| recipe.permissions));
        if file.is_file() && Stat::from(&file).mode & 0o7777 != wanted {
            os::set_mode(&path, wanted).at(&path)?;
        }
    }
    index::refresh(git);
    Ok(())
}
