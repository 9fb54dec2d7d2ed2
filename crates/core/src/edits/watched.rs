//! Expands `watched_files`.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::cleanup::build_output;
use crate::system::{files, paths};
use crate::wildcard::has_wildcard;
use crate::{Error, Result};

pub(crate) const MOST_FILES: usize = 2000;
/// For each glob. Shallow folders go first, so a `**` that starts at HOME stays quick.
pub(crate) const MOST_ENTRIES: usize = 50_000;

/// The files that the globs match, relative ones from `base`, and whether a limit cut the search short.
pub(crate) fn expand<'a>(
    globs: impl IntoIterator<Item = &'a str>,
    base: &Path,
    home: &Path,
) -> Result<(BTreeSet<PathBuf>, bool)> {
    let (mut found, mut is_cut_short) = (BTreeSet::new(), false);
    for glob in globs {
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
            found.extend(start.is_file().then_some(start));
            continue;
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
        while let Some((folder, depth)) = pending.pop_front() {
            for entry in files::entries(&folder) {
                if budget == 0 || found.len() >= MOST_FILES {
                    (is_cut_short, pending) = (true, VecDeque::new());
                    break;
                }
                budget -= 1;
                let (path, name) = (entry.path(), paths::name_of(&entry.path()));
                if !files::is_folder(&entry) {
                    found.extend(
                        (matcher.is_match(paths::below(&path, &start)) && path.is_file())
                            .then(|| paths::resolve(&path)),
                    );
                } else if depth > 1
                    && (rest.contains(&name)
                        || ![".git", ".action_guard"].contains(&&*name) && !build_output::is_known(&path))
                {
                    pending.push_back((path, depth - 1));
                }
            }
        }
    }
    Ok((found, is_cut_short))
}
