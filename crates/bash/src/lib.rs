//! Reads a shell command and says which paths it plainly touches.
//!
//! The text is parsed, then walked as bash would run it, following the working directory and the
//! variables. Whatever only running it could tell is unknown, and an unknown path is not reported:
//! the kernel sandbox stands behind this, so a miss costs less than a false alarm.
//!
//! Nothing is executed. The file system is only looked at, for globs and to see what is a folder.

mod assignments;
mod braces;
mod builtins;
mod escapes;
mod expand;
mod files;
mod findings;
mod git;
mod glob;
mod grammar;
mod launch;
mod lexer;
mod options;
mod outline;
mod read_only;
mod shell;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod walk;
mod words;

use std::path::{Path, PathBuf};

pub use git::clone_name;

pub use assignments::assignments;
use lexer::Room;
pub use outline::pipelines;

const MAX_BYTES: usize = 256 * 1024;
const MAX_NESTING: usize = 100;

/// What fits in a small part of the caller's stack, even in a debug build.
const CALLERS_ROOM: Room = Room { nesting: 12, weight: 2048 };
const THREADS_ROOM: Room = Room { nesting: MAX_NESTING, weight: usize::MAX };
/// Address space only: a page is not backed until it is used.
const THREADS_STACK: usize = 128 << 20;

/// Where a command starts.
pub struct Start<'a> {
    pub cwd: &'a Path,
    pub home: &'a Path,
    /// Looks a name up in the command's environment.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

/// What a command plainly does, in the order of its text.
#[derive(Debug, Default)]
pub struct Reading {
    /// Without repeats, and without streams such as `/dev/null` and `/dev/stderr`.
    pub touches: Vec<Touch>,
    pub git: Vec<GitCall>,
    /// Base names of what is run, builtins and wrappers such as `sudo` included, without repeats.
    pub programs: Vec<String>,
    /// False only if it is plain that no file changes. What cannot be told from the text counts as a change.
    pub may_write: bool,
    /// Those of the touches that lose what a file holds, as `>` and `rm` do, and `>>` and `mv`'s source do not.
    pub wipes: Vec<Touch>,
    /// If it may leave something running after its end: the files that this plainly writes.
    pub job: Option<Vec<PathBuf>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Touch {
    /// Absolute. `..` is left in, to be resolved through links, except by `cd`, which is logical as in bash.
    pub path: PathBuf,
    pub how: How,
    /// It reaches everything below the path, as `rm -r` does.
    pub recursive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum How {
    /// The shell changes into the folder.
    Enter,
    /// A program is pointed at the folder, as by `git -C`.
    Run,
    /// Only names or metadata are read.
    List,
    /// Content is read.
    Read,
    /// The whole file reaches the command's own output.
    Print,
    /// Content is written or an entry is made, following a final symlink.
    Write,
    /// The entry itself is removed, renamed or replaced. A final symlink is followed only before a trailing slash.
    Unlink,
    /// Permissions, owner or attributes are changed.
    Modes,
}

impl How {
    pub fn changes(self) -> bool {
        matches!(self, Self::Write | Self::Unlink | Self::Modes)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitCall {
    /// The folder after any `-C`, if it is known.
    pub cwd: Option<PathBuf>,
    pub subcommand: String,
    /// What follows the subcommand. `None` is an argument that is not plain from the text.
    pub args: Vec<Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("the command is longer than {} KiB", MAX_BYTES / 1024)]
    TooLong,
    #[error("the command is nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("the command expands to too much to follow")]
    TooComplex,
    #[error("the command is not valid bash: {0}")]
    Syntax(String),
    #[error("the command could not be read: {0}")]
    Failed(String),
}

/// Says what `command` plainly touches when bash runs it from `start`.
pub fn read(command: &str, start: &Start) -> Result<Reading, Unreadable> {
    if command.len() > MAX_BYTES {
        return Err(Unreadable::TooLong);
    }
    match walk::read(command, start, CALLERS_ROOM) {
        Err(Unreadable::TooDeep) => read_on_a_large_stack(command, start),
        result => result,
    }
}

/// The wait needs no deadline, as the work itself is bounded.
fn read_on_a_large_stack(command: &str, start: &Start) -> Result<Reading, Unreadable> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(THREADS_STACK)
            .spawn_scoped(scope, || walk::read(command, start, THREADS_ROOM))
            .map_err(|error| Unreadable::Failed(error.to_string()))?
            .join()
            .unwrap_or_else(|_| Err(Unreadable::Failed("the parser panicked".into())))
    })
}
