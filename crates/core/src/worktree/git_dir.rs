//! A worktree's git directory, private or shared, and the links between it and the files.

use std::path::{Path, PathBuf};

use git2::{Oid, Repository};

use git::settings::{self, Setting, Settings};
use git::{Git, refs};
use sys::{At, Error, Result, copy, files, paths};

use super::Locked;
use crate::model::config::GitDir;
use crate::model::worktree::Worktree;

/// Keeps `git worktree prune` away while the files are not in their place.
const LOCK_REASON: &str = "put away by opencode-relay";

fn line(prefix: &str, path: &Path) -> Vec<u8> {
    [prefix.as_bytes(), &paths::to_bytes(path), b"\n"].concat()
}

/// The path in one of git's link files, which may be relative to the file's folder.
pub(super) fn read_link(file: &Path) -> Option<PathBuf> {
    let text = std::fs::read(file).ok()?;
    let path = paths::from_bytes(text.strip_prefix(b"gitdir: ").unwrap_or(&text).trim_ascii_end()).into_owned();
    Some(paths::normalize(&files::parent(file).join(path)))
}

/// Where a submodule's git directory says that its files are.
pub(super) fn folder_named_by(git_dir: &Path) -> Option<PathBuf> {
    let config = settings::read_file(&git_dir.join("config")).ok()?;
    let folder = &config.iter().rfind(|setting| setting.key == "core.worktree")?.value;
    Some(paths::normalize(&git_dir.join(paths::from_bytes(folder))))
}

pub(super) fn write_link(folder: &Path, git_dir: &Path) -> Result<()> {
    files::write_if_changed(&folder.join(".git"), line("gitdir: ", git_dir))
}

pub(super) fn copy_sparse_patterns(source: &Repository, settings: &Settings, git_dir: &Path) -> Result<()> {
    if settings.flag("core.sparsecheckout") == Some(true) {
        let patterns = source.path().join("info/sparse-checkout");
        files::optional(copy::atomically(&patterns, &git_dir.join("info/sparse-checkout"))).at(&patterns)?;
    }
    Ok(())
}

/// A free name under the main copy's `.git/worktrees`.
pub(super) fn vacant_shared_place(main: &Repository, worktree: &Worktree) -> Result<PathBuf> {
    let names = (0..).map(|n| if n == 0 { worktree.name.clone() } else { format!("{}{n}", worktree.name) });
    let mut places = names.map(|name| main.commondir().join("worktrees").join(name));
    places.find(|place| !place.exists()).ok_or_else(|| Error::git("no name is free under .git/worktrees"))
}

impl Worktree {
    /// Whether the user has run `git worktree lock` on it.
    pub fn is_locked_by_user(&self) -> bool {
        std::fs::read(self.git_dir().join("locked")).is_ok_and(|reason| reason != LOCK_REASON.as_bytes())
    }
}

impl Locked<'_> {
    /// Makes the git directory with HEAD on the plugin's branch. A private one gets that branch, at `start`.
    pub(super) fn make_git_dir(&self, main: &Repository, settings: &Settings, start: Option<Oid>) -> Result<()> {
        let reference = refs::branch(&self.record.branch);
        if self.kind() == GitDir::Shared && refs::checked_out_in(main, &reference).is_some() {
            let branch = &self.record.branch;
            return Err(Error::git(format!("`{branch}` is checked out elsewhere"))
                .hint("Ask the user to leave that branch there"));
        }
        let is_new = self.kind() == GitDir::Private && !self.common_dir().join("HEAD").exists();
        if is_new {
            self.top_mirror().create(self.context, settings, &self.record.branch, None)?;
        }
        self.make_checkout_dir(main, settings, &reference)?;
        if let (GitDir::Private, Some(start)) = (self.kind(), start) {
            let repository = self.repository()?;
            if repository.find_reference(&reference).is_err() {
                match is_new {
                    true => refs::swap(&self.env, &repository, &reference, None, Some(start))?,
                    false => refs::swap_without_git(&repository, &reference, None, start)?,
                }
            }
        }
        Ok(())
    }

    /// Built aside, since a half-made one would break the main copy's `git worktree list` and `git gc`.
    fn make_checkout_dir(&self, main: &Repository, settings: &Settings, reference: &str) -> Result<()> {
        let draft = self.checkout_dir_draft();
        files::remove(&draft)?;
        let uses_reftable = self.kind() == GitDir::Shared && refs::uses_reftable(main);
        files::write(
            &draft.join("HEAD"),
            format!("ref: {}\n", if uses_reftable { "refs/heads/.invalid" } else { reference }),
        )?;
        files::write(&draft.join("gitdir"), line("", &self.workdir.join(".git")))?;
        files::write(&draft.join("locked"), LOCK_REASON)?;
        if uses_reftable {
            files::write(&draft.join("commondir"), "..\n")?;
            files::make_folder(&draft.join("reftable"))?;
            files::write(&draft.join("refs/heads"), "this repository uses the reftable format\n")?;
            Git::on_git_dir(&self.env, &draft, None)
                .without_hooks()?
                .run(["symbolic-ref", "HEAD", reference])
                .checked()?;
        }
        files::write(&draft.join("commondir"), "../..\n")?;

        // As `git worktree add` does, take over the sparse patterns and the checkout's own settings.
        copy_sparse_patterns(main, settings, &draft)?;
        if self.kind() == GitDir::Shared && settings.flag("extensions.worktreeconfig") == Some(true) {
            let mut own = settings::read_file(&main.path().join("config.worktree"))?;
            own.retain(|Setting { key, .. }| key != "core.bare" && key != "core.worktree");
            files::write(&draft.join("config.worktree"), settings::to_text(&own))?;
        }
        files::remove(&self.git_dir())?;
        files::rename(&draft, &self.git_dir())
    }

    pub(super) fn checkout_dir_draft(&self) -> PathBuf {
        self.common_dir().join(format!("relay-draft-{}", paths::name_of(&self.git_dir())))
    }

    /// Rebuilds a git directory that was pruned or deleted, from the branch in the main copy. The files stay.
    pub(super) fn mend_git_dir(&mut self) -> Result<()> {
        let git_dir = self.git_dir();
        let marker = self.own_folder.join("rebuilding");
        if git_dir.join("HEAD").exists() && self.common_dir().join("HEAD").exists() && !marker.exists() {
            return self.link_git_dir();
        }
        let main = self.main_repository()?;
        let reference = refs::branch(&self.record.branch);
        let existing = main.refname_to_id(&reference).ok();
        let mut recorded = [self.record.published, self.record.base_commit].into_iter().flatten();
        let start = existing.or_else(|| recorded.find(|id| main.find_commit(*id).is_ok()));
        files::write(&marker, "")?;
        if !git_dir.join("HEAD").exists() || self.kind() == GitDir::Private {
            self.make_git_dir(&main, &Settings::of(&Git::at(&self.env, &self.record.main_copy))?, start)?;
        }
        if self.kind() == GitDir::Shared && existing.is_none() && start.is_some() {
            refs::swap(&self.env, &main, &reference, None, start)?;
        }
        if start.is_some() {
            Git::on_git_dir(&self.env, &git_dir, self.confinement(&[])?.as_ref())
                .slow(["read-tree", "HEAD"])
                .checked()?;
        }
        self.notes.push(format!("The worktree's git directory was gone. It was made again on {}.", self.record.branch));
        files::remove(&marker)
    }

    /// The agent can edit these links, and the plugin's own git work must not follow them elsewhere.
    pub fn link_git_dir(&self) -> Result<()> {
        let (git_dir, common) = (self.git_dir(), self.common_dir());
        // If the main copy is gone, writing the links would make folders in its place.
        if !git_dir.join("HEAD").exists() {
            self.main_repository()?;
            return Err(Error::git("the worktree's git directory is gone").hint("The next turn makes it again"));
        }
        if self.kind() == GitDir::Private {
            let inner = ["objects", "refs", "refs/heads", "logs", "lfs", "worktrees"].map(|name| common.join(name));
            if let Some(link) = inner.iter().chain([&git_dir]).find(|folder| folder.is_symlink()) {
                return Err(Error::git(format!("{} is a link", link.display())).hint("Replace it with a real folder"));
            }
        }
        files::write_if_changed(&git_dir.join("commondir"), "../..\n")?;
        let link = self.workdir.join(".git");
        if read_link(&git_dir.join("gitdir"))
            .is_none_or(|found| found != link && paths::resolve(&found) != paths::resolve(&link))
        {
            files::write(&git_dir.join("gitdir"), line("", &link))?;
        }
        Ok(())
    }

    /// Ties the files, which are in their place, to the git directory.
    pub(super) fn link_files(&self) -> Result<()> {
        for (git_dir, path) in self.repositories() {
            let folder = self.workdir.join(&path);
            let link = folder.join(".git");
            let is_astray = read_link(&link).is_some_and(|found| found != git_dir && !found.exists());
            let is_top = path.as_os_str().is_empty();
            if is_top && !link.is_dir()
                || is_astray && paths::resolve(&folder).starts_with(paths::resolve(&self.workdir))
            {
                write_link(&folder, &git_dir)?;
            }
            let has_moved = |named: PathBuf| !named.exists() && read_link(&link).as_ref() == Some(&git_dir);
            if !is_top && folder_named_by(&git_dir).is_some_and(has_moved) {
                let confinement = self.confinement(&[])?;
                let git = Git::on_files(&self.env, &git_dir, &folder, confinement.as_ref());
                git.run(["config", "core.worktree"]).arg(&folder).checked()?;
            }
        }
        if !self.is_locked_by_user() {
            files::remove(&self.git_dir().join("locked"))?;
        }
        Ok(())
    }

    pub(super) fn lock_against_pruning(&self) -> Result<()> {
        if self.is_locked_by_user() { Ok(()) } else { files::write(&self.git_dir().join("locked"), LOCK_REASON) }
    }
}
