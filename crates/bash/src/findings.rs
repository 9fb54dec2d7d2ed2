//! Collects what the walk finds, and counts the work that it takes.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use crate::{GitCall, How, Reading, Touch};

/// Work is counted in bytes handled; other steps cost as much as this many bytes.
pub const STEP_COST: usize = 48;
pub const SYSCALL_COST: usize = 256;
const MAX_REMEMBERED: usize = 64;

pub struct Findings {
    reading: Reading,
    spent: usize,
    budget: usize,
    /// Folders that the command makes, which the file system does not show yet.
    new_folders: Vec<PathBuf>,
    /// Symlinks that the command removes, which later paths no longer lead through.
    removed_links: Vec<PathBuf>,
    /// While this is set, a touch does not count as a wipe.
    pub keeps_content: bool,
}

/// The lengths of the lists at one moment, for `rewind`.
pub struct Mark {
    touches: usize,
    git: usize,
    removed_links: usize,
    wipes: usize,
}

impl Findings {
    pub fn new(command: &str) -> Self {
        let budget = (2 << 20) + 48 * command.len();
        Self {
            reading: Reading::default(),
            spent: 0,
            budget,
            new_folders: Vec::new(),
            removed_links: Vec::new(),
            keeps_content: false,
        }
    }

    pub fn spend(&mut self, work: usize) {
        self.spent = self.spent.saturating_add(work);
    }

    /// Over budget, loops, calls, variables, braces and globs are no longer expanded but count as unknown,
    /// so that the rest of the command is still read.
    pub fn over_budget(&self) -> bool {
        self.spent > self.budget
    }

    pub fn must_give_up(&self) -> bool {
        self.spent > 3 * self.budget
    }

    pub fn touch(&mut self, path: PathBuf, how: How, recursive: bool) {
        self.spend(STEP_COST + path.as_os_str().len() * (1 + self.removed_links.len()));
        let through_removed_link = |link: &PathBuf| path.starts_with(link) && (how != How::Unlink || path != *link);
        if is_stream(&path) || self.must_give_up() || self.removed_links.iter().any(through_removed_link) {
            return;
        }
        if how == How::Unlink && self.removed_links.len() < MAX_REMEMBERED && !self.over_budget() {
            self.spend(SYSCALL_COST);
            self.removed_links.extend(path.is_symlink().then(|| path.clone()));
        }
        self.reading.may_write |= how.changes();
        if matches!(how, How::Write | How::Unlink) && !self.keeps_content {
            self.reading.wipes.push(Touch { path: path.clone(), how, recursive });
        }
        self.reading.touches.push(Touch { path, how, recursive });
    }

    pub fn set_may_write(&mut self) {
        self.reading.may_write = true;
    }

    /// Notes a background job, which writes the files that were written since `mark`.
    pub fn add_job_since(&mut self, mark: Mark) {
        let written = self.reading.touches.iter().skip(mark.touches).filter(|touch| touch.how == How::Write);
        let written: Vec<_> = written.map(|touch| touch.path.clone()).collect();
        self.spend(STEP_COST * written.len());
        self.reading.job.get_or_insert_default().extend(written);
    }

    pub fn add_git_call(&mut self, call: GitCall) {
        self.spend(call.cwd.as_ref().map_or(0, |cwd| cwd.as_os_str().len()));
        self.reading.git.push(call);
    }

    pub fn add_program(&mut self, name: &str) {
        self.reading.programs.push(name.into());
    }

    pub fn add_new_folder(&mut self, path: &Path) {
        if self.new_folders.len() < MAX_REMEMBERED {
            self.new_folders.push(path.into());
        }
    }

    pub fn is_folder(&mut self, path: &Path) -> bool {
        self.spend(SYSCALL_COST + path.as_os_str().len() * self.new_folders.len());
        self.new_folders.iter().any(|folder| folder.starts_with(path)) || path.is_dir()
    }

    pub fn mark(&self) -> Mark {
        let Reading { touches, git, wipes, .. } = &self.reading;
        Mark { touches: touches.len(), git: git.len(), removed_links: self.removed_links.len(), wipes: wipes.len() }
    }

    pub fn rewind(&mut self, Mark { touches, git, removed_links, wipes }: Mark) {
        self.reading.wipes.truncate(wipes);
        self.reading.touches.truncate(touches);
        self.reading.git.truncate(git);
        self.removed_links.truncate(removed_links);
    }

    pub fn finish(mut self) -> Reading {
        self.reading.may_write |= self.over_budget();
        // Compared as strings, since `Path` ignores the trailing slash that `Unlink` depends on.
        let touches = &self.reading.touches;
        let mut first =
            first_occurrences(touches.iter().map(|touch| (touch.path.as_os_str(), touch.how, touch.recursive)));
        self.reading.touches.retain(|_| first.next() == Some(true));
        let mut first = first_occurrences(self.reading.programs.iter());
        self.reading.programs.retain(|_| first.next() == Some(true));
        self.reading
    }
}

/// For each item, whether it is the first of its value.
fn first_occurrences<T: Hash + Eq>(items: impl ExactSizeIterator<Item = T>) -> std::vec::IntoIter<bool> {
    let mut seen = HashSet::with_capacity(items.len());
    items.map(|item| seen.insert(item)).collect::<Vec<_>>().into_iter()
}

/// These name the command's own streams or process. Resolved here, they would lead to the host's.
fn is_stream(path: &Path) -> bool {
    let Some(path) = path.to_str() else { return false };
    matches!(path, "/dev/null" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr" | "/dev/tty")
        || ["/dev/fd/", "/dev/tcp/", "/dev/udp/", "/proc/self/"].iter().any(|prefix| path.starts_with(prefix))
}
