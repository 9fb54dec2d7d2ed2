//! Changes files, an index and refs together, or not at all.
//!
//! Everything that can be slow or run out of space happens first, in a staging folder. Then a plan is synced to disk,
//! and the new files are renamed into place while a hard link keeps each old one. Going back therefore takes only
//! renames. After a kill, `recover` reads the plan and goes back, unless the last ref had already moved.

mod ref_move;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind as IoKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::BString;
use serde::{Deserialize, Serialize};

use sys::confinement::Confinement;
use sys::os::{self, Stat};
use sys::{At, Env, Error, ErrorKind, Result, copy, files, lock, paths, text};

use self::ref_move::RefMove;
use crate::{Git, index};

const VERSION: u32 = 1;
/// By this, an `index.lock` that a kill left behind is told from one of git's.
const LOCK_TEXT: &[u8] = b"held by opencode-relay\n";
/// An editor's `git status` holds the index's lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct Plan {
    /// The action's name, for messages and reflogs.
    action: String,
    staging: BString,
    locks: Vec<BString>,
    steps: Vec<(BString, Step)>,
    refs: Vec<RefMove>,
}

#[derive(Serialize, Deserialize)]
enum Step {
    /// `None` is no file.
    Replace {
        old: Option<FileIdentity>,
        new: Option<FileIdentity>,
    },
    MakeFolder,
    /// If it is empty by then.
    RemoveFolder {
        mode: u32,
    },
    SetMode {
        old: u32,
        new: u32,
    },
}

/// What stays the same when a file is renamed or linked, and changes when it is edited.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct FileIdentity {
    modified: (i64, u32),
    size: u64,
    mode: u32,
}

impl From<Stat> for FileIdentity {
    fn from(Stat { modified, size, mode, .. }: Stat) -> Self {
        Self { modified, size, mode }
    }
}

/// Dropped without `commit`, it has changed nothing. Callers exclude each other.
pub struct Transaction {
    file: PathBuf,
    plan: Plan,
    made_folders: BTreeSet<PathBuf>,
    is_under_way: bool,
}

fn stored(path: &Path) -> BString {
    paths::to_bytes(path).into_owned().into()
}

impl Transaction {
    /// `file` gets the plan, and exists until all is over. `staging` should be on the files' own file system.
    pub fn begin(action: &str, file: &Path, staging: &Path) -> Result<Self> {
        let plan = Plan { action: action.into(), staging: stored(staging), ..Plan::default() };
        let transaction = Self { file: file.into(), plan, made_folders: BTreeSet::new(), is_under_way: false };
        transaction.save()?;
        files::remove(staging)?;
        files::make_private_folder(staging)?;
        ["old", "new", "work"].iter().try_for_each(|name| files::make_folder(&staging.join(name)))?;
        Ok(transaction)
    }

    /// An empty folder in which to prepare the new files.
    pub fn work_folder(&self) -> PathBuf {
        paths::from_bytes(&self.plan.staging).join("work")
    }

    fn save(&self) -> Result<()> {
        let bytes = postcard::to_stdvec(&(VERSION, &self.plan)).map_err(io::Error::other).at(&self.file)?;
        files::replace_synced(&self.file, bytes, 0o600)
    }

    /// Keeps git from changing that index until the end.
    pub fn lock_index(&mut self, git_dir: &Path) -> Result<()> {
        let (lock, began) = (git_dir.join("index.lock"), Instant::now());
        self.plan.locks.push(stored(&lock));
        self.save()?;
        loop {
            match files::draft_of(&lock, LOCK_TEXT, 0o666)?.persist_noclobber(&lock).map_err(|failure| failure.error) {
                Err(error) if error.kind() == IoKind::AlreadyExists && began.elapsed() < LOCK_PATIENCE => {
                    lock::pause(began)
                }
                Err(error) if error.kind() == IoKind::AlreadyExists => {
                    let cause = format!("{} exists", lock.display());
                    return Err(Error::new(ErrorKind::Busy, cause)
                        .hint("Wait for that git command, or delete the file if none is running"));
                }
                other => return other.map(drop).at(&lock),
            }
        }
    }

    /// Plans to put the file `new`, or nothing, in the place of the one that was `seen`. Paths have no links in them.
    pub fn replace(&mut self, path: &Path, seen: Option<Stat>, new: Option<&Path>) -> Result<()> {
        if new.is_some() {
            self.make_folder(files::parent(path));
        }
        let slot = self.plan.slot("new", self.plan.steps.len());
        let new = new.map(|file| move_file(file, &slot).and_then(|()| identity(&slot))).transpose().at(path)?;
        self.plan.steps.push((stored(path), Step::Replace { old: seen.map(Into::into), new: new.flatten() }));
        Ok(())
    }

    /// Plans to give a file this content, whatever it has now.
    pub fn write(&mut self, path: &Path, content: Option<&[u8]>, mode: u32) -> Result<()> {
        let draft = self.work_folder().join("draft");
        content.map(|content| files::replace(&draft, content, mode)).transpose()?;
        self.replace(&paths::resolve_parent(path), Stat::of(path).at(path)?, content.map(|_| &*draft))
    }

    /// Plans to put `new` in the place of a git directory's index, which is locked.
    pub fn replace_index(&mut self, git_dir: &Path, new: &Path) -> Result<()> {
        let index = paths::resolve(git_dir).join("index");
        self.replace(&index, Stat::of(&index).at(&index)?, new.exists().then_some(new))
    }

    /// With its parents, where they are missing.
    pub fn make_folder(&mut self, path: &Path) {
        let is_there = |folder: &Path| folder.is_dir() && paths::resolve(folder) == folder;
        let missing = path.ancestors().take_while(|folder| !self.made_folders.contains(*folder) && !is_there(folder));
        for folder in missing.collect::<Vec<_>>().into_iter().rev() {
            self.made_folders.insert(folder.into());
            self.plan.steps.push((stored(folder), Step::MakeFolder));
        }
    }

    /// It stays if anything is left in it.
    pub fn remove_folder(&mut self, path: &Path) -> Result<()> {
        if let Some(found) = Stat::of(path).at(path)?.filter(Stat::is_folder) {
            self.plan.steps.push((stored(path), Step::RemoveFolder { mode: found.mode & 0o7777 }));
        }
        Ok(())
    }

    /// For a folder. One that is yet to be made has no `old` mode.
    pub fn set_mode(&mut self, path: &Path, old: Option<u32>, new: u32) {
        if old != Some(new) {
            self.plan
                .steps
                .push((stored(path), Step::SetMode { old: old.unwrap_or(0o700) & 0o7777, new: new & 0o7777 }));
        }
    }

    /// Refs move after the files, in the order given.
    pub fn move_ref(&mut self, git_dir: &Path, name: &str, old: Option<String>, new: Option<String>) {
        if old != new {
            self.plan.refs.push(RefMove { git_dir: stored(git_dir), name: name.into(), old, new });
        }
    }

    /// `checkouts` are those whose indexes it has locked. They get the new files' `stat` data at the end.
    pub fn commit(mut self, env: &Env, confinement: Option<&Confinement>, checkouts: &[&Git]) -> Result<()> {
        let slots = (0..self.plan.steps.len()).map(|step| self.plan.slot("new", step));
        files::sync_all(&slots.filter(|slot| files::exists(slot)).collect::<Vec<_>>())?;
        self.save()?;
        self.is_under_way = true;
        let Err(error) =
            self.plan.apply(env, confinement).and_then(|()| files::rename(&self.file, &done_file(&self.file)))
        else {
            // git's plumbing would take the renamed files for changed. Its other commands do without this.
            checkouts.iter().for_each(|git| _ = self.refresh_index(git));
            // The work is done, and the next call tidies up if this fails.
            _ = self.plan.tidy_up(&self.file).inspect_err(|error| tracing::warn!(%error, "staging folder left"));
            return Ok(());
        };
        match self.plan.end(&self.file, env, confinement) {
            Ok(Ending::Finished) => Ok(()),
            Ok(Ending::TakenBack(note)) => {
                Err(Error::new(error.kind, format!("{error}. Nothing was changed{}", note.unwrap_or_default())))
            }
            Err(second) => Err(Error::new(error.kind, format!("{error}")).hint(format!(
                "Taking the first steps back failed too ({second}), and the next call goes on with that"
            ))),
        }
    }

    fn refresh_index(&self, git: &Git) -> Result<()> {
        let (index, copy) =
            (git.git_dir.clone().unwrap_or_default().join("index"), self.work_folder().join("refreshed"));
        index::refresh(&index::working_on_copy(git, &index, &copy)?);
        files::sync(&copy).and_then(|()| move_file(&copy, &index).at(&index))
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if !self.is_under_way {
            // If this fails the plan stays, and `recover` tries again.
            _ = self.plan.tidy_up(&self.file);
        }
    }
}

fn done_file(file: &Path) -> PathBuf {
    file.with_extension("done")
}

pub fn was_cut_off(file: &Path) -> bool {
    files::exists(file) || files::exists(&done_file(file))
}

/// Ends a transaction that a kill cut off. Returns what to tell the agent, if anything.
pub fn recover(file: &Path, env: &Env, confinement: Option<&Confinement>) -> Result<Option<String>> {
    let done = files::read(&done_file(file))?;
    let is_done = done.is_some();
    let Some(bytes) = done.map_or_else(|| files::read(file), |bytes| Ok(Some(bytes)))? else { return Ok(None) };
    let damaged = |_| {
        let cause = format!("{} is damaged", file.display());
        Error::new(ErrorKind::State, cause).hint("Ask the user to check `git status`, and to delete that file")
    };
    let (version, rest) = postcard::take_from_bytes(&bytes).map_err(damaged)?;
    files::check_version(file, version, VERSION)?;
    let plan: Plan = postcard::from_bytes(rest).map_err(damaged)?;
    if is_done {
        return plan.tidy_up(file).map(|()| None);
    }
    Ok(Some(match plan.end(file, env, confinement)? {
        Ending::Finished => format!("The last {} was interrupted at its very end, and is complete.", plan.action),
        Ending::TakenBack(note) => {
            format!("The last {} was interrupted, and has been taken back{}.", plan.action, note.unwrap_or_default())
        }
    }))
}

enum Ending {
    Finished,
    /// With the end of a sentence about files that could not be.
    TakenBack(Option<String>),
}

impl Plan {
    fn slot(&self, side: &str, step: usize) -> PathBuf {
        paths::from_bytes(&self.staging).join(side).join(step.to_string())
    }

    fn apply(&self, env: &Env, confinement: Option<&Confinement>) -> Result<()> {
        let mut changed = BTreeSet::new();
        for (number, (path, step)) in self.steps.iter().enumerate() {
            let path = paths::from_bytes(path);
            self.take_step(number, &path, step).at(&path)?;
            changed.insert(path.into_owned());
        }
        files::sync_all(&changed.into_iter().filter(|path| files::parent(path).is_dir()).collect::<Vec<_>>())?;
        self.refs.iter().try_for_each(|moved| moved.set(&moved.old, &moved.new, &self.action, env, confinement))
    }

    fn take_step(&self, number: usize, path: &Path, step: &Step) -> io::Result<()> {
        let changed = || Err(io::Error::other("someone has changed it just now. Try again"));
        match step {
            _ if paths::resolve_parent(path) != path => changed(),
            Step::Replace { old, .. } if identity(path)? != *old => changed(),
            Step::Replace { old, new } => {
                if old.is_some() {
                    link_or_copy(path, &self.slot("old", number))?;
                }
                match new {
                    Some(_) => move_file(&self.slot("new", number), path),
                    None => files::optional(fs::remove_file(path)).map(drop),
                }
            }
            Step::MakeFolder => fs::create_dir(path),
            Step::RemoveFolder { .. } => remove_if_empty(path, &self.slot("old", number)),
            Step::SetMode { new, .. } => os::set_mode(path, *new),
        }
    }

    /// Keeps it all if the last ref has moved, since others may have built on that. Otherwise takes it all back.
    fn end(&self, file: &Path, env: &Env, confinement: Option<&Confinement>) -> Result<Ending> {
        self.refs.iter().try_for_each(RefMove::clear_locks)?;
        if self.refs.last().map_or(Ok(false), RefMove::has_arrived)? {
            return self.tidy_up(file).map(|()| Ending::Finished);
        }
        let (aside, mut edited) =
            (file.with_file_name(format!("interrupted-{}", sys::Clock::default().unix_time())), Vec::new());
        for (number, (path, step)) in self.steps.iter().enumerate().rev() {
            let (path, old) = (paths::from_bytes(path), self.slot("old", number));
            if !self.take_back_step(number, &path, step).at(&path)? {
                let name = format!("{number}-{}", paths::name_of(&path));
                files::in_parent(&aside.join(&name), || move_file(&old, &aside.join(&name))).at(&old)?;
                edited.push(path.display().to_string());
            }
        }
        // After the files, as this needs space.
        for moved in self.refs.iter().rev() {
            if moved.present()? == moved.new {
                moved.set(&moved.new, &moved.old, &format!("{} taken back", self.action), env, confinement)?;
            }
        }
        let note = (!edited.is_empty()).then(|| {
            let names = text::some_of(&edited, 10);
            format!(
                ", but for files that someone has changed since: {names}. Their earlier versions are in {}",
                aside.display()
            )
        });
        self.tidy_up(file).map(|()| Ending::TakenBack(note))
    }

    /// Can be repeated, and does nothing to a step that was not taken. False if the old file's place is taken.
    fn take_back_step(&self, number: usize, path: &Path, step: &Step) -> io::Result<bool> {
        let (old_slot, new_slot) = (self.slot("old", number), self.slot("new", number));
        let is_in_place = paths::resolve_parent(path) == path && files::parent(path).is_dir();
        let now = if is_in_place { Stat::of(path)? } else { None };
        match step {
            Step::Replace { old: None, new }
                if !files::exists(&new_slot) && now.is_some() && now.map(Into::into) == *new =>
            {
                fs::remove_file(path)?;
            }
            Step::Replace { old: Some(old), new } if files::exists(&old_slot) => match now.map(Into::into) {
                now if is_in_place && (now == *new || now.is_none()) => move_file(&old_slot, path)?,
                now => return Ok(now == Some(*old) || now == identity(&old_slot)?),
            },
            Step::MakeFolder if is_in_place => _ = fs::remove_dir(path),
            Step::RemoveFolder { mode } if is_in_place && now.is_none() => {
                if old_slot.exists() {
                    fs::rename(&old_slot, path)?
                } else {
                    fs::create_dir(path)?
                }
                os::set_mode(path, *mode)?;
            }
            Step::SetMode { old, new } if now.is_some_and(|now| now.is_folder() && now.mode & 0o7777 == *new) => {
                os::set_mode(path, *old)?;
            }
            _ => {}
        }
        Ok(true)
    }

    fn tidy_up(&self, file: &Path) -> Result<()> {
        // Without its staging folder, a plan would pass for one whose every step was taken.
        files::optional(fs::rename(file, done_file(file))).at(file)?;
        for lock in self.locks.iter().map(|lock| paths::from_bytes(lock)) {
            if lock.metadata().is_ok_and(|found| found.len() == LOCK_TEXT.len() as u64)
                && files::read(&lock)?.as_deref() == Some(LOCK_TEXT)
            {
                files::remove(&lock)?;
            }
        }
        files::remove(&paths::from_bytes(&self.staging))?;
        files::remove(&done_file(file))
    }
}

fn identity(path: &Path) -> io::Result<Option<FileIdentity>> {
    Ok(Stat::of(path)?.map(Into::into))
}

/// By a rename where possible, since making it again would need space.
fn remove_if_empty(folder: &Path, slot: &Path) -> io::Result<()> {
    let is_empty = |folder: &Path| fs::read_dir(folder).map(|mut entries| entries.next().is_none());
    if !is_empty(folder)? {
        return Ok(());
    }
    match fs::rename(folder, slot) {
        Ok(()) if is_empty(slot)? => Ok(()),
        Ok(()) => fs::rename(slot, folder),
        Err(_) => match fs::remove_dir(folder) {
            Err(error) if matches!(error.kind(), IoKind::DirectoryNotEmpty | IoKind::ResourceBusy) => Ok(()),
            other => other,
        },
    }
}

/// A hard link, or a copy where there can be none.
fn link_or_copy(file: &Path, name: &Path) -> io::Result<()> {
    fs::hard_link(file, name).or_else(|_| copy_whole(file, name))
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == IoKind::CrossesDevices => {
            copy_whole(from, to).and_then(|()| fs::remove_file(from))
        }
        other => other,
    }
}

/// `to` appears whole, with the same `Identity` unless it is a link.
fn copy_whole(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = from.symlink_metadata()?;
    let make = |draft: &Path| match metadata.is_symlink() {
        true => os::symlink(&from.read_link()?, draft),
        false => copy::file(from, draft, &metadata)
            .and_then(|()| os::sync_path(draft))
            .inspect_err(|_| _ = fs::remove_file(draft)),
    };
    Ok(tempfile::Builder::new().prefix("tmp_").make_in(files::parent(to), make)?.persist(to)?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
