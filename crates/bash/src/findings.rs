//! Collects what the walk finds, and counts the work that it takes.

use std::collections::HashSet;
use std::hash::Hash;
use std::path::{Path, PathBuf};

use crate::{GitCall, How, Reading, Touch};

/// Work is counted in bytes handled; these are the equivalents of other steps.
pub const STEP: usize = 48;
pub const SYSTEM_CALL: usize = 256;
const MAX_REMEMBERED: usize = 64;

pub struct Findings {
    reading: Reading,
    spent: usize,
    allowance: usize,
    /// Folders that the command makes, which the file system does not show yet.
    made: Vec<PathBuf>,
    /// Symlinks that the command removes, which later paths no longer lead through.
    cut: Vec<PathBuf>,
    /// Set while what is touched keeps its content.
    pub keeps_content: bool,
}

/// A point that the findings can be taken back to.
pub struct Mark([usize; 4]);

impl Findings {
    pub fn new(command: &str) -> Self {
        let allowance = (2 << 20) + 48 * command.len();
        Self {
            reading: Reading::default(),
            spent: 0,
            allowance,
            made: Vec::new(),
            cut: Vec::new(),
            keeps_content: false,
        }
    }

    pub fn spend(&mut self, work: usize) {
        self.spent = self.spent.saturating_add(work);
    }

    /// From here on, whatever multiplies the text (loops, calls, variables, braces, globs) is unknown,
    /// so that the rest of the command is still read.
    pub fn frugal(&self) -> bool {
        self.spent > self.allowance
    }

    pub fn exhausted(&self) -> bool {
        self.spent > 3 * self.allowance
    }

    pub fn touch(&mut self, path: PathBuf, how: How, recursive: bool) {
        self.spend(STEP + path.as_os_str().len() * (1 + self.cut.len()));
        let through_cut_link = |link: &PathBuf| path.starts_with(link) && (how != How::Unlink || path != *link);
        if is_stream(&path) || self.exhausted() || self.cut.iter().any(through_cut_link) {
            return;
        }
        if how == How::Unlink && self.cut.len() < MAX_REMEMBERED && !self.frugal() {
            self.spend(SYSTEM_CALL);
            self.cut.extend(path.is_symlink().then(|| path.clone()));
        }
        self.reading.may_write |= how.changes();
        if matches!(how, How::Write | How::Unlink) && !self.keeps_content {
            self.reading.wipes.push(Touch { path: path.clone(), how, recursive });
        }
        self.reading.touches.push(Touch { path, how, recursive });
    }

    pub fn may_write(&mut self) {
        self.reading.may_write = true;
    }

    /// What was found since the mark goes on in the background.
    pub fn leave_job(&mut self, Mark([touches, ..]): Mark) {
        let written = self.reading.touches.iter().skip(touches).filter(|touch| touch.how == How::Write);
        let written: Vec<_> = written.map(|touch| touch.path.clone()).collect();
        self.spend(STEP * written.len());
        self.reading.job.get_or_insert_default().extend(written);
    }

    pub fn git(&mut self, call: GitCall) {
        self.spend(call.cwd.as_ref().map_or(0, |cwd| cwd.as_os_str().len()));
        self.reading.git.push(call);
    }

    pub fn program(&mut self, name: &str) {
        self.reading.programs.push(name.into());
    }

    pub fn make_folder(&mut self, path: &Path) {
        if self.made.len() < MAX_REMEMBERED {
            self.made.push(path.into());
        }
    }

    pub fn is_folder(&mut self, path: &Path) -> bool {
        self.spend(SYSTEM_CALL + path.as_os_str().len() * self.made.len());
        self.made.iter().any(|made| made.starts_with(path)) || path.is_dir()
    }

    pub fn mark(&self) -> Mark {
        Mark([self.reading.touches.len(), self.reading.git.len(), self.cut.len(), self.reading.wipes.len()])
    }

    pub fn rewind(&mut self, Mark([touches, git, cut, wipes]): Mark) {
        self.reading.wipes.truncate(wipes);
        self.reading.touches.truncate(touches);
        self.reading.git.truncate(git);
        self.cut.truncate(cut);
    }

    pub fn finish(mut self) -> Reading {
        self.reading.may_write |= self.frugal();
        // By spelling: paths compare equal with and without the trailing slash that `Unlink` depends on.
        let touches = &self.reading.touches;
        let mut first = firsts(touches.iter().map(|touch| (touch.path.as_os_str(), touch.how, touch.recursive)));
        self.reading.touches.retain(|_| first.next() == Some(true));
        let mut first = firsts(self.reading.programs.iter());
        self.reading.programs.retain(|_| first.next() == Some(true));
        self.reading
    }
}

/// For each item, whether it is the first of its value.
fn firsts<T: Hash + Eq>(items: impl ExactSizeIterator<Item = T>) -> std::vec::IntoIter<bool> {
    let mut seen = HashSet::with_capacity(items.len());
    items.map(|item| seen.insert(item)).collect::<Vec<_>>().into_iter()
}

/// These name the command's own streams or process. Resolved here, they would lead to the host's.
fn is_stream(path: &Path) -> bool {
    let Some(path) = path.to_str() else { return false };
    matches!(path, "/dev/null" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr" | "/dev/tty")
        || ["/dev/fd/", "/dev/tcp/", "/dev/udp/", "/proc/self/"].iter().any(|prefix| path.starts_with(prefix))
}
