//! Reads a shell command and says which paths it touches, as far as its text tells.
//!
//! The text is parsed, then walked as bash would run it, following the working directory and the
//! variables. Whatever only running it could tell is unknown, and an unknown path is not reported:
//! the kernel sandbox still enforces the policy, so a miss costs less than a false alarm.
//!
//! Nothing is executed. The file system is only looked at, for globs and to see what is a folder.

mod assignments;
mod braces;
mod builtins;
mod dispatch;
mod escapes;
mod expand;
mod files;
mod findings;
mod git;
mod glob;
mod grammar;
mod lexer;
mod options;
mod pipelines;
mod read_only;
mod shell;
mod syntax;
#[cfg(test)]
mod tests;
mod usage;
mod walk;
mod words;

use std::path::{Path, PathBuf};

pub use git::clone_name;

pub use assignments::assignments;
use lexer::StackLimit;
pub use pipelines::pipelines;

const MAX_BYTES: usize = 256 * 1024;
const MAX_NESTING: usize = 100;

/// What fits in a small part of the caller's stack, even in a debug build.
const CALLER_LIMIT: StackLimit = StackLimit { nesting: 12, stack_cost: 2048 };
const THREAD_LIMIT: StackLimit = StackLimit { nesting: MAX_NESTING, stack_cost: usize::MAX };
/// Address space only: a page is not backed until it is used.
const THREAD_STACK: usize = 128 << 20;

/// Where a command starts.
pub struct Start<'a> {
    pub cwd: &'a Path,
    pub home: &'a Path,
    /// Looks a name up in the command's environment.
    pub variable: &'a (dyn Fn(&str) -> Option<String> + Sync),
}

/// What a command's text shows that it does, in order.
#[derive(Debug, Default)]
pub struct Reading {
    /// Without repeats, and without streams such as `/dev/null` and `/dev/stderr`.
    pub touches: Vec<Touch>,
    pub git: Vec<GitCall>,
    /// Base names of what is run, builtins and wrappers such as `sudo` included, without repeats.
    pub programs: Vec<String>,
    /// False only if the text shows that no file changes.
    pub may_write: bool,
    /// The touches that destroy a file's content: `>` and `rm`, but not `>>` or `mv`'s source.
    pub wipes: Vec<Touch>,
    /// `Some` if it may leave a background job running, with the files that the job is known to write.
    pub job: Option<Vec<PathBuf>>,
}

/// One use of a path.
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
    /// A program works in the folder, as with `git -C`.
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
    /// What follows the subcommand. `None` is an argument whose value the text does not tell.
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

/// Says what `command` is known to touch when bash runs it from `start`.
pub fn read(command: &str, start: &Start) -> Result<Reading, Unreadable> {
    if command.len() > MAX_BYTES {
        return Err(Unreadable::TooLong);
    }
    match walk::read(command, start, CALLER_LIMIT) {
        Err(Unreadable::TooDeep) => read_on_a_large_stack(command, start),
        result => result,
    }
}

/// The wait needs no deadline, as the work itself is bounded.
fn read_on_a_large_stack(command: &str, start: &Start) -> Result<Reading, Unreadable> {
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(THREAD_STACK)
            .spawn_scoped(scope, || walk::read(command, start, THREAD_LIMIT))
            .map_err(|error| Unreadable::Failed(error.to_string()))?
            .join()
            .unwrap_or_else(|_| Err(Unreadable::Failed("the parser panicked".into())))
    })
}
