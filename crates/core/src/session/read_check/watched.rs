//! Expands `watched_files`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use sys::glob::{self, Next};
use sys::{Error, Result, files, paths};

use crate::worktree::build_output;

pub(crate) const MOST_FILES: usize = 2000;
/// For each glob.
pub(crate) const MOST_ENTRIES: usize = 50_000;

#[derive(Default)]
pub(crate) struct Found {
    pub files: BTreeSet<PathBuf>,
    pub is_cut_short: bool,
    /// A sentence for each glob that matches nothing, and each folder that cannot be listed.
    pub gaps: Vec<String>,
}

/// The files that the globs match, relative ones from `base`.
pub(crate) fn search<'a>(globs: impl IntoIterator<Item = &'a str>, base: &Path, home: &Path) -> Result<Found> {
    let mut found = Found::default();
    for glob in globs {
        if !found.add(glob, base, home)? {
            found.gaps.push(format!("{glob:?} in watched_files matches no file yet. Check its spelling"));
        }
    }
    Ok(found)
}

impl Found {
    /// Returns whether the glob matches anything.
    fn add(&mut self, glob: &str, base: &Path, home: &Path) -> Result<bool> {
        // Brackets and braces are also ordinary characters in a name.
        let (start, rest) = if paths::absolute(glob, base, home).exists() { (glob, "") } else { glob::split(glob) };
        let start = paths::resolve(&paths::absolute(start, base, home));
        if rest.is_empty() && !start.is_dir() {
            let is_file = start.is_file();
            self.files.extend(is_file.then_some(start));
            return Ok(is_file);
        }
        // A folder stands for all that is in it.
        let rest = if rest.is_empty() { "**" } else { rest };
        let compiled = GlobBuilder::new(rest).literal_separator(true).build();
        let matcher = compiled.map_err(|error| Error::input(error.to_string()))?.compile_matcher();
        let mut has_matched = false;
        let walk = glob::walk(vec![(start.clone(), glob::depth(rest))], MOST_ENTRIES, |entry| {
            let (path, name) = (entry.path(), paths::name_of(&entry.path()));
            if self.files.len() >= MOST_FILES {
                return Next::Stop;
            }
            if files::is_folder(entry) {
                let is_generated = || [".git", ".action_guard"].contains(&&*name) || build_output::is_known(&path);
                return if rest.contains(&name) || !is_generated() { Next::Enter } else { Next::Skip };
            }
            let is_match = matcher.is_match(paths::below(&path, &start)) && path.is_file();
            self.files.extend(is_match.then(|| paths::resolve(&path)));
            has_matched |= is_match;
            Next::Skip
        });
        self.gaps.extend(walk.errors.iter().map(|error| format!("a folder is not watched: {error}")));
        self.is_cut_short |= walk.is_cut_short;
        Ok(has_matched || walk.is_cut_short)
    }
}
