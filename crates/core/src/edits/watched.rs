//! Expands `watched_files`.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use sys::{Error, Result, files, paths};

use crate::cleanup::build_output;
use crate::wildcard::has_wildcard;

pub(crate) const MOST_FILES: usize = 2000;
/// For each glob. Shallow folders go first, so a `**` that starts at HOME stays quick.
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
        let parts: Vec<_> = glob.split('/').collect();
        let whole = paths::absolute(glob, base, home);
        let plain =
            if whole.exists() { parts.len() } else { parts.iter().take_while(|part| !has_wildcard(part)).count() };
        let start = paths::resolve(&paths::absolute(
            parts[..plain].iter().map(|part| format!("{part}/")).collect::<String>(),
            base,
            home,
        ));
        if plain == parts.len() && !start.is_dir() {
            let is_file = start.is_file();
            self.files.extend(is_file.then_some(start));
            return Ok(is_file);
        }
        // A folder stands for all that is in it.
        let rest = if plain == parts.len() { "**".into() } else { parts[plain..].join("/") };
        let matcher = GlobBuilder::new(&rest)
            .literal_separator(true)
            .build()
            .map_err(|error| Error::input(error.to_string()))?
            .compile_matcher();
        let depth = if rest.contains("**") { usize::MAX } else { parts.len() - plain };
        let (mut pending, mut budget) = (VecDeque::from([(start.clone(), depth)]), MOST_ENTRIES);
        let mut has_matched = false;
        while let Some((folder, depth)) = pending.pop_front() {
            let entries =
                files::list(&folder).inspect_err(|error| self.gaps.push(format!("a folder is not watched: {error}")));
            for entry in entries.unwrap_or_default() {
                if budget == 0 || self.files.len() >= MOST_FILES {
                    self.is_cut_short = true;
                    return Ok(true);
                }
                budget -= 1;
                let (path, name) = (entry.path(), paths::name_of(&entry.path()));
                if !files::is_folder(&entry) {
                    let is_match = matcher.is_match(paths::below(&path, &start)) && path.is_file();
                    self.files.extend(is_match.then(|| paths::resolve(&path)));
                    has_matched |= is_match;
                } else if depth > 1
                    && (rest.contains(&name)
                        || ![".git", ".action_guard"].contains(&&*name) && !build_output::is_known(&path))
                {
                    pending.push_back((path, depth - 1));
                }
            }
        }
        Ok(has_matched)
    }
}
