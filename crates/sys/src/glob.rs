//! Finds what a glob matches on disk. The caller does the matching, as each has its own dialect.

use std::collections::VecDeque;
use std::fs::DirEntry;
use std::path::PathBuf;

use crate::{Error, files};

/// Whether it is a glob, rather than a plain name.
pub fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

/// The plain folders with which a glob starts, each with its `/`, and the rest.
pub fn split(glob: &str) -> (&str, &str) {
    let plain = glob.split_inclusive('/').take_while(|part| !has_wildcard(part));
    glob.split_at(plain.map(str::len).sum())
}

/// How many levels below its start the `rest` of a glob can match.
pub fn depth(rest: &str) -> usize {
    if rest.contains("**") { usize::MAX } else { rest.split('/').count() }
}

/// What to do after an entry.
#[derive(PartialEq)]
pub enum Next {
    /// Look inside it too, if it is a folder.
    Enter,
    Skip,
    Stop,
}

#[derive(Default)]
pub struct Walk {
    pub is_cut_short: bool,
    /// For each folder that could not be listed.
    pub errors: Vec<Error>,
}

/// Visits the entries below each start, down to its depth. Shallow ones go first, so a `**` from HOME stays quick.
pub fn walk(starts: Vec<(PathBuf, usize)>, most_entries: usize, mut visit: impl FnMut(&DirEntry) -> Next) -> Walk {
    let (mut pending, mut entries_left, mut errors) = (VecDeque::from(starts), most_entries, Vec::new());
    while let Some((folder, depth)) = pending.pop_front() {
        for entry in files::list(&folder).map_err(|error| errors.push(error)).unwrap_or_default() {
            match if entries_left == 0 { Next::Stop } else { visit(&entry) } {
                Next::Stop => return Walk { is_cut_short: true, errors },
                Next::Enter if depth > 1 && files::is_folder(&entry) => pending.push_back((entry.path(), depth - 1)),
                _ => {}
            }
            entries_left -= 1;
        }
    }
    Walk { is_cut_short: false, errors }
}
