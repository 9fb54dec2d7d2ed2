//! Takes a checkout from one tree to another as `git read-tree -m -u` does, but as part of a transaction.
//!
//! git writes the new files, with their filters, into an empty folder. A failure there has touched nothing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use git2::{ObjectFormat, Oid, Repository};

use sys::os::{self, Stat};
use sys::{At, Result, files, paths};

use crate::Git;
use crate::index::Staged;
use crate::settings::Settings;
use crate::transaction::Transaction;
use crate::tree::{self, Difference, Entry};

pub struct FileSwitch {
    root: PathBuf,
    trees: [Oid; 2],
    pub differences: Vec<Difference>,
    /// What is on disk at the paths that change, less those that the index has as wanted already.
    seen: BTreeMap<BString, Option<Stat>>,
    /// The files whose uncommitted content would be overwritten, be they tracked, untracked or ignored.
    pub in_the_way: BTreeSet<BString>,
}

fn is_submodule(entry: &Option<Entry>) -> bool {
    entry.as_ref().is_some_and(|entry| entry.mode == tree::GITLINK)
}

impl FileSwitch {
    /// Looks at `git`'s folder, whose index holds `staged`.
    pub fn between(git: &Git, repository: &Repository, staged: &[Staged], trees: [Oid; 2]) -> Result<Self> {
        let differences = tree::differences(repository, trees[0], trees[1])?;
        let (root, mut seen, mut in_the_way) = (paths::resolve(&git.folder), BTreeMap::new(), BTreeSet::new());
        for Difference { path, old, new } in &differences {
            let position = staged.binary_search_by(|staged| staged.entry.path.cmp(path));
            let in_index = position.ok().map(|position| &staged[position].entry);
            if in_index == old.as_ref() {
                let full = root.join(paths::from_bytes(path));
                let is_below_link = paths::resolve_parent(&full) != full;
                seen.insert(path.clone(), if is_below_link { None } else { Stat::of(&full).at(&full)? });
            } else if in_index != new.as_ref() {
                in_the_way.insert(path.clone());
            }
        }
        let mut switch = Self { root, trees, differences, seen, in_the_way };
        switch.overlook_renames_of_case();
        switch.in_the_way.extend(switch.untracked_in_the_way()?);
        switch.in_the_way.extend(switch.edited(git, repository.object_format())?);
        Ok(switch)
    }

    fn full(&self, path: &[u8]) -> PathBuf {
        self.root.join(paths::from_bytes(path))
    }

    /// The differences that concern the disk, each with what is there.
    fn on_disk(&self) -> impl Iterator<Item = (&Difference, Option<Stat>)> {
        self.differences.iter().filter_map(|difference| Some((difference, *self.seen.get(&difference.path)?)))
    }

    fn removed_files(&self) -> impl Iterator<Item = (&BString, Stat)> {
        let removed =
            self.on_disk().filter(|(difference, _)| difference.new.is_none() || is_submodule(&difference.new));
        removed.filter_map(|(Difference { path, old, .. }, found)| {
            Some((path, found.filter(|found| old.is_some() && !found.is_folder())?))
        })
    }

    /// Where letter case does not count, the file that `A` is renamed from also answers to `a`.
    fn overlook_renames_of_case(&mut self) {
        let removed: HashSet<_> = self.removed_files().map(|(path, found)| (path.to_lowercase(), found)).collect();
        for Difference { path, .. } in self.differences.iter().filter(|difference| difference.old.is_none()) {
            if let Some(seen) = self.seen.get_mut(path) {
                seen.take_if(|found| removed.contains(&(path.to_lowercase(), *found)));
            }
        }
    }

    fn untracked_in_the_way(&self) -> Result<Vec<BString>> {
        let (removed, mut found): (HashSet<_>, _) =
            (self.removed_files().map(|(path, _)| &**path).collect(), Vec::new());
        for (Difference { path, old, new }, seen) in self.on_disk().filter(|(difference, _)| difference.new.is_some()) {
            match seen {
                None => {
                    let is_file =
                        |parent: &&bstr::BStr| self.full(parent).symlink_metadata().is_ok_and(|at| !at.is_dir());
                    let blocker = tree::parents(path).find(is_file);
                    found.extend(blocker.filter(|parent| !removed.contains(&parent.to_vec())).map(BString::from));
                }
                Some(seen) if seen.is_folder() && !is_submodule(new) => files::walk(&self.full(path), |entry| {
                    let inner = paths::to_bytes(paths::below(&entry.path(), &self.root)).into_owned();
                    let is_repository = entry.file_name() == ".git";
                    if is_repository || !files::is_folder(entry) && !removed.contains(&inner) {
                        found.push(inner.into());
                    }
                    Ok(!is_repository)
                })?,
                Some(seen) if !seen.is_folder() && (old.is_none() || is_submodule(old)) => found.push(path.clone()),
                Some(_) => {}
            }
        }
        Ok(found)
    }

    /// By content, whatever the index says or was told to assume.
    fn edited(&self, git: &Git, format: ObjectFormat) -> Result<Vec<BString>> {
        let (mut edited, mut maybe_converted) = (Vec::new(), Vec::new());
        for (difference, _) in self.on_disk().filter(|(_, seen)| seen.is_some_and(|seen| !seen.is_folder())) {
            let Some(old) = difference.old.as_ref().filter(|old| old.mode != tree::GITLINK) else { continue };
            let full = self.full(&old.path);
            let metadata = full.symlink_metadata().at(&full)?;
            let has_content = metadata.is_file() || metadata.is_symlink();
            if has_content && tree::blob_id(format, &full, &metadata).at(&full)? == old.id {
                continue;
            }
            if metadata.is_file() { maybe_converted.push(old) } else { edited.push(old.path.clone()) }
        }
        let ids = git.hash_files(&maybe_converted.iter().map(|old| old.path.as_slice()).collect::<Vec<_>>(), &[])?;
        let differing = maybe_converted.iter().enumerate().filter(|(number, old)| ids.get(*number) != Some(&old.id));
        edited.extend(differing.map(|(_, old)| old.path.clone()));
        Ok(edited)
    }

    /// Adds the files to the transaction, and brings `git`'s index, which is a copy, to the new tree.
    pub fn stage(&self, git: &Git, transaction: &mut Transaction) -> Result<()> {
        let written = transaction.work_folder().join("files");
        files::make_folder(&written)?;
        let read_tree = self.with_filters_run_in_place(git)?.in_folder(&written);
        read_tree
            .slow(["read-tree", "-m", "-u", "--no-recurse-submodules"])
            .args(self.trees.map(|id| id.to_string()))
            .checked()?;

        // A file outside a sparse checkout is not written.
        let new_file = |path: &[u8]| {
            let file = written.join(paths::from_bytes(path));
            Stat::of(&file).is_ok_and(|found| found.is_some_and(|found| !found.is_folder())).then_some(file)
        };
        let (arriving, going): (Vec<_>, Vec<_>) = self.on_disk().partition(|(difference, _)| {
            difference.new.is_some() && !is_submodule(&difference.new) && new_file(&difference.path).is_some()
        });
        let mut emptied = BTreeSet::new();
        for (Difference { path, old, new }, seen) in going.iter().filter(|(_, seen)| seen.is_some()) {
            if seen.is_some_and(|seen| !seen.is_folder()) {
                transaction.replace(&self.full(path), *seen, None)?;
            } else if is_submodule(old) && new.is_none() {
                emptied.insert(self.full(path));
            }
            emptied.extend(tree::parents(path).map(|parent| self.full(parent)));
        }
        for Difference { path, .. } in self.differences.iter().filter(|difference| difference.new.is_some()) {
            tree::parents(path).for_each(|parent| _ = emptied.remove(&self.full(parent)));
        }
        for (Difference { path, .. }, _) in
            arriving.iter().filter(|(_, seen)| seen.is_some_and(|seen| seen.is_folder()))
        {
            emptied.insert(self.full(path));
            files::walk(&self.full(path), |entry| {
                emptied.extend(files::is_folder(entry).then(|| entry.path()));
                Ok(true)
            })?;
        }
        emptied.iter().rev().try_for_each(|folder| transaction.remove_folder(folder))?;

        for (difference, seen) in arriving {
            let (file, seen) =
                (written.join(paths::from_bytes(&difference.path)), seen.filter(|seen| !seen.is_folder()));
            keep_permissions(difference, seen, &file)?;
            transaction.replace(&self.full(&difference.path), seen, Some(&file))?;
        }
        for (Difference { path, .. }, _) in going.iter().filter(|(difference, _)| is_submodule(&difference.new)) {
            if written.join(paths::from_bytes(path)).is_dir() {
                transaction.make_folder(&self.full(path));
            }
        }
        Ok(())
    }

    /// A filter may be a script of the project's, named by a relative path.
    fn with_filters_run_in_place<'a>(&self, git: &Git<'a>) -> Result<Git<'a>> {
        let settings = Settings::of(git)?;
        let filters = settings.all().filter(|setting| {
            setting.key.starts_with("filter.") && [".smudge", ".process"].iter().any(|end| setting.key.ends_with(end))
        });
        Ok(filters.fold(git.clone().with_variable("OPENCODE_RELAY_CHECKOUT", &self.root), |git, filter| {
            let enter = r#"cd "$OPENCODE_RELAY_CHECKOUT" || exit; export GIT_WORK_TREE="$PWD"; "#;
            let enter = if filter.value.is_empty() { "" } else { enter };
            git.with_setting(&filter.key, [enter.as_bytes(), &filter.value].concat().to_os_str_lossy())
        }))
    }
}

/// git writes each file with the usual permissions, which would open up one that its owner had closed.
fn keep_permissions(Difference { old, new, .. }: &Difference, seen: Option<Stat>, file: &Path) -> Result<()> {
    let is_same_kind = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.mode == new.mode);
    match seen.filter(|_| is_same_kind && !file.is_symlink()) {
        Some(seen) => os::set_mode(file, seen.mode & 0o7777).at(file),
        None => Ok(()),
    }
}
