//! A spare checkout: a large project's files, laid out ahead of time for its next worktree to take.
//!
//! It is built aside and appears in one rename, and it is claimed in one rename, so nobody gets half
//! of one. It is sealed with every file's `stat`, so one that anybody has touched is thrown away.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bstr::BString;
use git2::Oid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use git::checkout::{self, LaidOut, Reusable};
use git::settings::Settings;
use git::{Git, index, tree};
use sys::lock::{Lock, Mode};
use sys::os::Stat;
use sys::program::Program;
use sys::{At, Env, Error, Result, copy, files, parallel, paths};

use super::Locked;
use super::checkpoint::listing;
use super::checkpoint::snapshot::{self, Version, fingerprint};
use super::survey::{Reproducible, Survey};
use crate::model::context::Context;
use crate::model::runtime::Runtime;
use crate::model::worktree::{OWN_FOLDER, Worktree, open_main_copy};
use crate::model::{install, project};

/// The hidden subcommand that makes one.
pub const SPARE_COMMAND: &str = "make-spare";
pub(crate) const NAME: &str = "(spare)";

const FORMAT: u32 = 2;
/// Below both, a checkout takes a few hundredths of a second.
const LEAST_FILES: usize = 1000;
const LEAST_BYTES: u64 = 50 << 20;
/// Besides four times its own size.
const ROOM_TO_LEAVE: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Label<Name> {
    format: u32,
    tree: String,
    /// A hash of the index, which lies beside the sealed files.
    index: u64,
    laid_out: LaidOut,
    seal: Vec<Sealed<Name>>,
}

/// A folder, with its own fingerprint and its files'.
#[derive(Serialize, Deserialize)]
struct Sealed<Name> {
    path: Name,
    fingerprint: u64,
    files: Vec<(Name, u64)>,
}

pub(crate) fn folder(context: &Context, project_id: &str) -> PathBuf {
    context.config.paths.worktree_root.join(OWN_FOLDER).join(project_id).join("spare")
}

fn draft(context: &Context, project_id: &str) -> PathBuf {
    folder(context, project_id).with_extension("draft")
}

fn lock_file(context: &Context, project_id: &str) -> PathBuf {
    context.state("locks/spare").join(project_id)
}

pub(super) fn is_worth_having(context: &Context, files: usize, bytes: u64) -> bool {
    let needed = (bytes + files as u64 * 4096) * 4 + ROOM_TO_LEAVE;
    context.config.worktree.spare
        && (files >= LEAST_FILES || bytes >= LEAST_BYTES)
        && files::free_space(&context.config.paths.worktree_root) >= Some(needed)
}

/// Has a process of its own make one, since the host may end with this message.
pub(super) fn order(env: &Env, project_id: &str, commit: Oid) {
    let started = Program::new(env, install::command_line())
        .args([SPARE_COMMAND, "--", project_id, &commit.to_string()])
        .in_background();
    _ = started.inspect_err(|error| tracing::warn!(%error, "no spare checkout ordered"));
}

/// Lowers this whole process's priority, so it is for the command line only.
pub fn make_spare(runtime: &Runtime, project_id: &str, commit: &str) -> Result<()> {
    give_way();
    let context = runtime.context()?;
    let project = project::find(&context, project_id)?;
    let commit = git::id(commit).ok_or_else(|| Error::input("that is no commit id"))?;
    // The maker of the spare that was just claimed may not have let go yet.
    let _making =
        Lock::wait(&lock_file(&context, project_id), Mode::Exclusive, Duration::from_secs(2), "a spare checkout")?;
    if folder(&context, project_id).exists() {
        return Ok(());
    }
    files::remove(&draft(&context, project_id))?;
    files::make_folder(&draft(&context, project_id).join("files"))?;
    complete(&context, project, commit, Vec::new())
}

fn give_way() {
    #[cfg(unix)]
    // SAFETY: these calls take plain numbers, and concern only this process.
    unsafe {
        libc::setpriority(libc::PRIO_PROCESS, 0, 19);
        // The lowest level of the best-effort class, for this process.
        #[cfg(target_os = "linux")]
        libc::syscall(libc::SYS_ioprio_set, 1, 0, 2 << 13 | 7);
    }
}

/// Turns the draft, which holds the `present` files and no others, into the spare.
fn complete(
    context: &Context,
    project: &project::Project,
    commit: Oid,
    present: Vec<(tree::Entry, Stat)>,
) -> Result<()> {
    let draft = draft(context, &project.id);
    let build = || {
        let (main, root) = (open_main_copy(&project.id, &project.main_copy)?, draft.join("files"));
        let (settings, reusable) = (
            Settings::of(&Git::at(&context.env, &project.main_copy))?,
            Reusable { present, source_checkout: Some(&project.main_copy) },
        );
        let laid_out = checkout::lay_out(
            &Git::on_files(&context.env, main.path(), &root, None),
            &settings,
            commit,
            reusable,
            &draft.join("index"),
        )?;
        let seal = seal(&root)?;
        let (tree, index) = (main.find_commit(commit)?.tree_id().to_string(), index_hash(&draft)?);
        let label = Label { format: FORMAT, tree, index, laid_out, seal };
        files::write(&draft.join("label"), postcard::to_stdvec(&label).map_err(std::io::Error::other).at(&draft)?)?;
        std::fs::rename(&draft, folder(context, &project.id)).at(&draft)
    };
    build()
        .inspect(|()| tracing::info!(project = project.id, "spare checkout made"))
        .inspect_err(|_| _ = files::remove(&draft))
}

fn index_hash(spare: &Path) -> Result<u64> {
    std::fs::read(spare.join("index")).map(|bytes| xxh3_64(&bytes)).at(spare)
}

fn seal(root: &Path) -> Result<Vec<Sealed<BString>>> {
    let (mut sealed, mut pending) = (Vec::new(), vec![BString::from("")]);
    while let Some(path) = pending.pop() {
        let full = root.join(paths::from_bytes(&path));
        // Dated back, as the files are, so that even a change within the same tick shows.
        let earlier = SystemTime::now() - Duration::from_secs(2);
        std::fs::File::open(&full).and_then(|folder| folder.set_modified(earlier)).at(&full)?;
        let listing = listing::list(&full).ok_or_else(|| std::io::Error::other("it cannot be listed")).at(&full)?;
        let (folders, files): (Vec<_>, Vec<_>) =
            listing.entries.into_iter().partition(|(_, stat)| Version::new(stat.mode, &[]).is_folder());
        pending.extend(folders.iter().map(|(name, _)| snapshot::join(&path, name)));
        let files = files.into_iter().map(|(name, stat)| (name, fingerprint(&stat))).collect();
        sealed.push(Sealed { path, fingerprint: fingerprint(&listing.stat), files });
    }
    Ok(sealed)
}

/// Fills a new worktree's empty draft, from the spare if there is a sound one.
pub(super) fn check_out(worktree: &Locked, git: &Git, settings: &Settings, commit: Oid) -> Result<LaidOut> {
    let (index_file, mut present) = (worktree.git_dir().join("index"), Vec::new());
    let claimed = worktree.scratch("spare")?;
    let is_usable = worktree.context.config.worktree.spare && !checkout::only_git_can(settings);
    if is_usable && std::fs::rename(worktree.project_folder.join("spare"), &claimed).is_ok() {
        let repository = git.open()?;
        let label = std::fs::read(claimed.join("label")).unwrap_or_default();
        if let Some(label) = sound_label(&label, &claimed, &git.folder) {
            tracing::debug!(project = worktree.project_id, "taking the spare checkout");
            let is_current = label.tree == repository.find_commit(commit)?.tree_id().to_string()
                && label.laid_out.rules == checkout::outer_rules(&repository, settings);
            let known = if is_current {
                Some(Vec::new())
            } else {
                index::read_own(&claimed.join("index"), repository.object_format())
            };
            if let Some(known) = known {
                files::rename(&claimed.join("files"), &git.folder)?;
                present = known;
            }
            if is_current {
                // A shared git directory may be on another file system.
                copy::link(&claimed.join("index"), &index_file).at(&index_file)?;
                files::remove(&claimed)?;
                return checkout::finish(git, label.laid_out);
            }
        }
        files::remove(&claimed)?;
    }
    checkout::check_out(git, settings, commit, Reusable { present, source_checkout: Some(&worktree.record.main_copy) })
}

/// `new_folder` was just made, and shows the mode that today's umask gives.
fn sound_label<'a>(bytes: &'a [u8], spare: &Path, new_folder: &Path) -> Option<Label<&'a [u8]>> {
    let (label, root): (Label<&[u8]>, _) = (postcard::from_bytes(bytes).ok()?, &spare.join("files"));
    if label.format != FORMAT || index_hash(spare).ok()? != label.index {
        return None;
    }
    let mode = |folder: &Path| folder.symlink_metadata().ok().map(|found| Stat::from(&found).mode);
    let holds = |(): &mut (), Sealed { path, fingerprint, files }: &Sealed<&[u8]>| {
        Ok(listing::is_unchanged(&root.join(paths::from_bytes(path)), *fingerprint, files.iter().copied()))
    };
    let checks = parallel::map(&label.seal, 8, || Ok(()), holds).ok()?;
    (mode(root) == mode(new_folder) && !checks.contains(&false)).then_some(label)
}

/// Whether a worktree that is about to be removed should leave its files as the spare.
pub(crate) fn is_wanted_from(worktree: &Locked, survey: &Survey) -> bool {
    let (context, id) = (worktree.context, &worktree.project_id);
    let is_recent =
        |name: String| Worktree::named(context, id, &name).is_ok_and(|other| !is_stale(context, &other.record_file()));
    is_worth_having(context, survey.reproducible.len(), survey.reproducible.iter().map(|file| file.stat.size).sum())
        && context.project(id).is_some()
        && !folder(context, id).exists()
        && Worktree::names_in(context, id).any(is_recent)
        && Settings::of(&Git::at(&context.env, &worktree.project.main_copy))
            .is_ok_and(|settings| !checkout::only_git_can(&settings))
}

/// Makes the spare from the shelf, keeping only files that were shown to hold their stored bytes.
pub(crate) fn recycle(worktree: &Locked, survey: &Survey) -> Result<()> {
    let (context, repository) = (worktree.context, worktree.repository()?);
    let Some(_making) = Lock::attempt(&lock_file(context, &worktree.project_id), Mode::Exclusive)? else {
        return Ok(());
    };
    let Some(commit) = super::base::newest(&worktree.main_repository()?, &worktree.record.base) else { return Ok(()) };
    let (draft, entries) =
        (draft(context, &worktree.project_id), tree::list(&repository, repository.refname_to_id("HEAD")?)?.entries);
    files::remove(&draft)?;
    files::make_folder(&draft.join("files"))?;

    // As a draft it is known to hold nothing, should a kill leave it half emptied.
    files::rename(&worktree.shelf(), &worktree.draft())?;
    // Files move one by one into new folders, so nothing else of the old worktree comes along.
    let usual = Stat::from(&draft.metadata().at(&draft)?).mode & 0o777;
    let stored: HashMap<_, _> =
        survey.reproducible.iter().filter(|file| !file.recipe.is_converted).map(|file| (&*file.path, file)).collect();
    let mut present = Vec::new();
    for entry in entries {
        let (name, wanted) = (
            paths::from_bytes(&entry.path).into_owned(),
            if entry.mode == tree::EXECUTABLE { usual } else { usual & 0o666 },
        );
        let (from, to) = (worktree.draft().join(&name), draft.join("files").join(&name));
        let is_sound = |file: &&&Reproducible| {
            file.recipe.permissions == wanted
                && from.symlink_metadata().is_ok_and(|now| now.is_file() && Stat::from(&now) == file.stat)
        };
        if stored.get(&*name).filter(is_sound).is_some() && files::rename(&from, &to).is_ok() {
            present.push((entry, Stat::from(&to.symlink_metadata().at(&to)?)));
        }
    }
    complete(context, &worktree.project, commit, present)
}

fn is_stale(context: &Context, path: &Path) -> bool {
    context.clock.age(path).is_none_or(|age| context.config.worktree.is_stale(age))
}

/// Removes a spare that is stale or unwanted, and what a killed maker left. Returns the spare's size if it goes.
pub(crate) fn expire(context: &Context, project_id: &str, is_dry_run: bool) -> Option<u64> {
    let (spare, draft) = (folder(context, project_id), draft(context, project_id));
    let is_wanted =
        context.config.worktree.spare && context.project(project_id).is_some() && !is_stale(context, &spare);
    let size = (spare.exists() && !is_wanted).then(|| files::disk_use(&spare));
    if !is_dry_run && (size.is_some() || draft.exists()) {
        let remove = || {
            let Some(_making) = Lock::attempt(&lock_file(context, project_id), Mode::Exclusive)? else {
                return Ok(None);
            };
            files::remove(&draft)?;
            // Another process may have claimed it.
            let taken = size.map(|_| files::optional(std::fs::rename(&spare, &draft)).at(&spare)).transpose()?;
            files::remove(&draft).map(|()| taken.flatten())
        };
        remove().inspect_err(|error| tracing::warn!(project_id, %error, "spare checkout not removed")).ok()??;
    }
    size
}
