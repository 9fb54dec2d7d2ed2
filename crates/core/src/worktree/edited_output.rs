//! Work inside dependencies and build output: what an agent edited there, and what changed after the install or build.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use sys::{Result, files, paths};

use super::authorship::{Authors, Log, Time, time_of};
use super::build_output;
use crate::model::worktree::Worktree;

/// Package managers write one of these last.
const RECEIPTS: [&str; 5] = [".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity", "RECORD"];
/// With no receipt to go by, more later files than this are another build, not edits.
const MOST_EDITS: usize = 100;
/// With nothing else to go by, a build is taken to end this long after half of its files were written.
const REST_OF_A_BUILD: Time = 2_000_000_000;

fn list_file(worktree: &Worktree) -> PathBuf {
    worktree.own_folder.join("edited-output")
}

/// Remembers those of the files that are build output. Their links are resolved.
pub(crate) fn note(worktree: &Worktree, edited: &[PathBuf]) -> Result<()> {
    if edited.is_empty() {
        return Ok(());
    }
    let root = paths::resolve(&worktree.workdir);
    let is_output = |file: &&PathBuf| {
        build_output::is_known_file(file)
            || file.ancestors().skip(1).take_while(|folder| *folder != root).any(build_output::is_known)
    };
    let inside = edited.iter().filter(|file| file.starts_with(&root) && **file != root).filter(is_output);
    remember(worktree, inside.map(|file| paths::below(file, &root)))
}

pub(crate) fn remember<'a>(worktree: &Worktree, names: impl Iterator<Item = &'a Path>) -> Result<()> {
    // A NUL goes first, in case a kill tore the last name.
    let text: Vec<_> = names.flat_map(|name| [&[0], &paths::to_bytes(name)[..]].concat()).collect();
    if text.is_empty() {
        return Ok(());
    }
    files::append(&list_file(worktree), &text).and_then(|()| files::sync(&list_file(worktree)))
}

pub(super) struct EditedOutput {
    /// Below the worktree.
    noted: BTreeSet<PathBuf>,
    authors: Authors,
}

impl EditedOutput {
    pub fn of(worktree: &Worktree) -> Result<Self> {
        let text = files::read(&list_file(worktree))?.unwrap_or_default();
        let noted = text.split_str("\0").map(|name| paths::from_bytes(name).into_owned()).collect();
        Ok(Self { noted, authors: Authors::read(Log::of(worktree))? })
    }

    pub fn is_noted(&self, name: &Path) -> bool {
        self.noted.contains(name)
    }

    /// Of the `files` in an output folder that was made at `born`, each with its time of modification.
    pub fn among(&self, files: &[(PathBuf, Time)], born: Time) -> Vec<PathBuf> {
        let is_in_command = |(name, time): &(PathBuf, Time)| {
            self.authors.call_at(name, *time).filter(|call| call.files.is_none()).map(|call| call.end)
        };
        let is_receipt =
            |name: &Path| name.file_name().is_some_and(|name| RECEIPTS.iter().any(|receipt| name == *receipt));
        let receipt = files.iter().filter(|(name, _)| is_receipt(name)).map(|(_, time)| *time).max();
        let median = || {
            let mut times: Vec<_> = files.iter().map(|(_, time)| *time).collect();
            times.sort_unstable();
            times.get(times.len().saturating_sub(1) / 2).map_or(0, |time| time + REST_OF_A_BUILD)
        };
        // Copies keep their times, which are then older than the folder.
        let built = receipt.or_else(|| files.iter().filter_map(is_in_command).min()).unwrap_or_else(median).max(born);
        let is_later = |file: &&(PathBuf, Time)| {
            file.1 > built && !is_cache(&file.0) && (receipt.is_some() || is_in_command(file).is_none())
        };
        let mut later: Vec<_> = files.iter().filter(is_later).collect();
        if receipt.is_none() && later.len() > MOST_EDITS {
            later.clear();
        }
        let noted = files.iter().filter(|(name, _)| self.is_noted(name));
        later.into_iter().chain(noted).map(|(name, _)| name.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// What tools write among the dependencies as they run, such as `node_modules/.vite` and `.pyc` files.
fn is_cache(name: &Path) -> bool {
    let parts: Vec<_> = name.iter().map(|part| part.to_string_lossy()).collect();
    let is_hidden_folder =
        |pair: &[std::borrow::Cow<str>]| pair[0] == "node_modules" && pair[1].starts_with('.') && pair[1] != ".pnpm";
    build_output::is_known_file(name) || parts.windows(2).any(is_hidden_folder)
}

/// What has to stay with an edited file: its whole package, or the next install would replace it.
pub(super) fn unit_of(name: &Path) -> PathBuf {
    let parts: Vec<_> = name.iter().collect();
    let Some(at) = parts.iter().rposition(|part| *part == "node_modules") else { return name.into() };
    let is_scoped = parts.get(at + 1).is_some_and(|part| part.as_encoded_bytes().starts_with(b"@"));
    parts.iter().take(at + 2 + usize::from(is_scoped)).collect()
}

pub(super) fn time_of_file(found: &std::fs::Metadata) -> Time {
    found.modified().map_or(Time::MAX, time_of)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_changed_after_the_install_or_build_is_work() {
        const SECOND: Time = 1_000_000_000;
        let installed = [("node_modules/a/index.js", 10), ("node_modules/.package-lock.json", 11)];
        let built = [("dist/a.js", 10), ("dist/b.js", 10), ("dist/c.js", 11)];
        // The files with their seconds, one more file, when the folder was made, and whether that file is work.
        let cases = [
            (&installed[..], ("node_modules/a/patched.js", 12), 9, true),
            (&installed, ("node_modules/a/old.js", 10), 9, false),
            (&installed, ("node_modules/a/copied.js", 12), 13, false),
            (&installed, ("node_modules/.vite/deps.js", 12), 9, false),
            (&installed, ("node_modules/.pnpm/a/node_modules/a/index.js", 12), 9, true),
            (&installed, ("node_modules/a/noted.js", 10), 9, true),
            (&built, ("dist/d.js", 12), 9, false),
            (&built, ("dist/by-hand.js", 60), 9, true),
        ];
        let noted = BTreeSet::from(["node_modules/a/noted.js".into()]);
        let edited = EditedOutput { noted, authors: Authors::unknown(Log::in_folder("/none".as_ref())) };
        for (others, file, born, is_work) in cases {
            let files: Vec<_> =
                others.iter().chain([&file]).map(|(name, time)| (PathBuf::from(name), time * SECOND)).collect();
            assert_eq!(
                edited.among(&files, born * SECOND),
                Vec::from_iter(is_work.then(|| PathBuf::from(file.0))),
                "{file:?}"
            );
        }
        assert_eq!(unit_of("web/node_modules/@a/b/lib/c.js".as_ref()), Path::new("web/node_modules/@a/b"));
    }
}
