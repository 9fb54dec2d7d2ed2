//! Copies ignored files from the main copy: those that `.worktreeinclude` lists, and an ignored hooks folder.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use git::Git;
use git::ignore::{Ignores, Rules};
use sys::os::{self, Stat};
use sys::{At, Result, copy, files, parallel, paths};

use super::{Locked, build_output};
use crate::access::policy::{Policy, Zone};
use crate::model::worktree::Worktree;

const LIST: &str = ".worktreeinclude";
const LARGEST_SCRIPT: u64 = 1 << 20;

/// What is to be copied, in gitignore syntax.
pub(crate) struct Included {
    rules: Rules,
    text: String,
}

impl Worktree {
    /// The main copy's list counts, committed or not; the commit's own serves where that has none.
    pub fn included(&self) -> Result<Option<Included>> {
        let list =
            [&self.record.main_copy, &self.workdir].map(|root| root.join(LIST)).into_iter().find(|file| file.is_file());
        let mut text = list.map(|file| fs::read_to_string(&file).at(&file)).transpose()?.unwrap_or_default();
        let hooks = self.repository()?.config()?.get_string("core.hooksPath").ok();
        if let Some(folder) = hooks.filter(|folder| !folder.starts_with(['/', '~'])) {
            text += &format!("\n/{}", globset::escape(folder.trim_start_matches("./").trim_end_matches('/')));
        }
        let rules = Rules::parse(text.as_bytes());
        Ok((!rules.is_empty()).then_some(Included { rules, text }))
    }
}

impl Included {
    pub fn lists(&self, path: &Path, is_folder: bool) -> bool {
        self.rules.lists(&paths::to_bytes(path), is_folder)
    }
}

impl Locked<'_> {
    /// Returns the names of what was copied. Nothing that the worktree already has is replaced.
    pub(super) fn copy_included(&mut self) -> Result<Vec<String>> {
        let main = self.record.main_copy.clone();
        let Some(included) = self.included()?.filter(|_| main.join(".git").exists()) else { return Ok(Vec::new()) };
        (self.progress)("Copying ignored files");
        let policy = Policy::new(self.context, &self.context.home, Some(self));
        let staging = self.scratch("include")?;
        let mut copier = Copier {
            real_main: paths::resolve(&main),
            main,
            worktree: self,
            policy,
            included,
            staging,
            found: Vec::new(),
        };
        let names = copier.find_all()?;
        copier.copy_found()?;
        move_new_entries(&copier.staging, &self.workdir)?;
        files::remove(&copier.staging)?;
        Ok(names.into_iter().collect())
    }
}

struct Copier<'a> {
    main: PathBuf,
    real_main: PathBuf,
    worktree: &'a Worktree,
    policy: Policy<'a>,
    included: Included,
    /// Files are moved into place once complete, so a kill leaves no half of one there.
    staging: PathBuf,
    found: Vec<(PathBuf, Metadata)>,
}

impl Copier<'_> {
    fn find_all(&mut self) -> Result<BTreeSet<String>> {
        let listing = Git::at(&self.worktree.env, &self.main).slow([
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ]);
        let listing = listing.checked()?.stdout;
        let here = Ignores::of(&self.worktree.env, &self.worktree.repository()?, &self.worktree.workdir)?;
        let (mut names, mut done) = (BTreeSet::new(), None::<PathBuf>);
        for spelt in listing.split_str("\0").filter(|name| !name.is_empty()).map(paths::from_bytes) {
            let name: PathBuf = spelt.components().collect();
            if done.as_ref().is_some_and(|folder| name.starts_with(folder)) {
                continue;
            }
            let before = self.found.len();
            self.find(&name)?;
            // What this commit does not ignore would be committed with the next `git add`. A folder
            // may ignore itself from within, as husky's and a virtual environment do.
            let ignores_itself = || self.found[before..].iter().any(|(path, _)| path.ends_with(".gitignore"));
            let is_ignored = |path: &Path, is_folder| here.is_ignored(&paths::to_bytes(path), is_folder);
            if self.found.len() > before && !is_ignored(&name, self.main.join(&name).is_dir()) && !ignores_itself() {
                let added = self.found.split_off(before);
                self.found.extend(added.into_iter().filter(|(path, found)| is_ignored(path, found.is_dir())));
            }
            if self.found.len() > before {
                names.insert(spelt.display().to_string());
            }
            done = Some(name);
        }
        Ok(names)
    }

    fn find(&mut self, top: &Path) -> Result<()> {
        let source = self.main.join(top);
        let Some(metadata) = files::optional(source.symlink_metadata()).at(&source)? else { return Ok(()) };
        if self.consider(top.into(), metadata) {
            files::walk(&source, |entry| {
                let name = paths::below(&entry.path(), &self.main).to_owned();
                Ok(entry.metadata().is_ok_and(|metadata| self.consider(name, metadata)))
            })?;
        }
        Ok(())
    }

    /// Returns whether to look inside.
    fn consider(&mut self, name: PathBuf, metadata: Metadata) -> bool {
        let (source, is_folder) = (self.real_main.join(&name), metadata.is_dir());
        let is_listed = self.included.lists(&name, is_folder);
        if !is_listed && !is_folder
            || self.policy.is_denied(&source)
            || self.policy.is_denied(&self.worktree.workdir.join(&name))
        {
            return false;
        }
        // Such a folder is a checkout that belongs to some other repository.
        if is_folder && source.join(".git").is_file() {
            return false;
        }
        if !is_listed {
            // `.env` does not mean the one inside some dependency, and looking there takes long.
            return !build_output::is_known(&source) || self.included.text.contains(&paths::name_of(&name));
        }
        if is_folder || !files::exists(&self.worktree.workdir.join(&name)) {
            self.found.push((name, metadata));
        }
        is_folder
    }

    fn copy_found(&self) -> Result<()> {
        files::make_folder(&self.staging)?;
        let copy_one = |(): &mut (), (name, metadata): &(PathBuf, Metadata)| {
            let (source, target) = (self.main.join(name), self.staging.join(name));
            let copied = files::in_parent(&target, || match metadata.file_type() {
                kind if kind.is_dir() => fs::create_dir_all(&target),
                kind if kind.is_symlink() => {
                    self.relinked(name, &source.read_link()?).map_or(Ok(()), |to| os::symlink(&to, &target))
                }
                kind if kind.is_file() => {
                    copy::file(&source, &target, metadata).and_then(|()| self.repoint(name, metadata))
                }
                _ => Ok(()),
            });
            // A build in the main copy may delete a file meanwhile.
            files::optional(copied).map(drop).at(&source)
        };
        parallel::map(&self.found, 64, || Ok(()), copy_one)?;
        for (name, metadata) in self.found.iter().rev().filter(|(_, metadata)| metadata.is_dir()) {
            // The owner keeps the right to write, which moving a folder needs.
            os::set_mode(&self.staging.join(name), Stat::from(metadata).mode & 0o7777 | 0o700).at(name)?;
        }
        Ok(())
    }

    /// The target for the copy of a link; `None` if it would lead to a main copy or a hidden place.
    fn relinked(&self, name: &Path, target: &Path) -> Option<PathBuf> {
        let mut depth = name.components().count() - 1;
        let stays_inside = target.is_relative()
            && target.iter().all(|part| {
                depth = if part == ".." { depth.wrapping_sub(1) } else { depth + usize::from(part != ".") };
                depth != usize::MAX
            });
        if stays_inside {
            return Some(target.into());
        }
        let reached = paths::resolve(&self.real_main.join(name));
        match reached.strip_prefix(&self.real_main) {
            Ok(inside) => Some(self.worktree.workdir.join(inside)),
            Err(_)
                if matches!(self.policy.zone(&reached), Zone::MainCopy(_) | Zone::Hidden(_) | Zone::OtherWorktree) =>
            {
                None
            }
            Err(_) => Some(if target.is_absolute() { target.into() } else { reached }),
        }
    }

    /// Virtual environments and package managers write their own absolute path into scripts. Left so,
    /// the worktree's tests would run the main copy's code.
    fn repoint(&self, name: &Path, metadata: &Metadata) -> std::io::Result<()> {
        let (file, folder) = (paths::name_of(name), paths::name_of(files::parent(name)));
        let holds_paths = ["bin", ".bin", "Scripts"].contains(&folder.as_str())
            || [".pth", ".egg-link", "pyvenv.cfg", "direct_url.json", ".modules.yaml"]
                .iter()
                .any(|end| file.ends_with(end))
            || file.starts_with("__editable__") && file.ends_with(".py");
        if !holds_paths || metadata.len() > LARGEST_SCRIPT {
            return Ok(());
        }
        let copy = self.staging.join(name);
        let text = fs::read(&copy)?;
        let to = paths::to_bytes(&self.worktree.workdir);
        let changed = [&self.main, &self.real_main]
            .iter()
            .fold(text.clone(), |text, from| with_path(&text, &paths::to_bytes(from), &to));
        if changed != text && !text.contains(&0) {
            fs::remove_file(&copy)?;
            fs::write(&copy, changed)?;
            fs::set_permissions(&copy, metadata.permissions())?;
        }
        Ok(())
    }
}

/// Replaces the path `from`, but not a longer name that begins like it.
fn with_path(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut parts = text.split_str(from);
    let mut result = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let goes_on =
            part.first().is_some_and(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_.".contains(byte));
        result.extend([if goes_on { from } else { to }, part].concat());
    }
    result
}

/// Moves whatever `to` lacks, and follows no link there.
fn move_new_entries(from: &Path, to: &Path) -> Result<()> {
    files::walk(from, |entry| {
        let target = to.join(paths::below(&entry.path(), from));
        match target.symlink_metadata() {
            Ok(existing) => Ok(existing.is_dir()),
            Err(_) => files::rename(&entry.path(), &target).map(|()| false),
        }
    })
}
