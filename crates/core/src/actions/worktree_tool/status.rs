//! `status` and `diff`.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;

use bstr::ByteSlice;
use git2::{Delta, Diff, DiffDelta, DiffOptions, Patch, Tree};
use serde::Serialize;

use git::index_file::{self, Item};
use git::{refs, tree};
use sys::os::Stat;
use sys::{Error, Result, paths, text};

use super::base_merge::BaseMerge;
use super::comparison::Comparison;
use super::files_tree::{self, Wanted};
use super::{Report, overview};
use crate::access::policy::Policy;
use crate::model::worktree::Worktree;

const FILES_IN_STATUS: usize = 20;
const FILES_IN_SUMMARY: usize = 100;
/// On both sides of a file together. libgit2 takes about 80 bytes for each.
const MOST_LINES_COUNTED: usize = 200_000;
/// Below the host's own limit on a tool's output.
pub(super) const LONGEST_PATCH: usize = 40_000;
/// Of more changed files than this, the rest are not looked for in other worktrees.
const MOST_COMPARED: usize = 200;

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: String,
    pub renamed_from: Option<String>,
    /// git's letter: A, M, D, R or T.
    pub kind: char,
    /// Lines added and removed; `None` for a binary, hidden or large file.
    pub lines: Option<(usize, usize)>,
    pub is_uncommitted: bool,
}

#[derive(Debug, Serialize)]
pub struct Overlap {
    pub worktree: String,
    pub files: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Status {
    pub branch: String,
    pub base: String,
    pub ahead: usize,
    pub behind: usize,
    /// Since the base, committed or not.
    pub files: Vec<FileChange>,
    pub is_pushed: bool,
    pub is_merged: bool,
    /// The files that would conflict with the base; `None` if that cannot be told.
    pub conflicts: Option<Vec<String>>,
    pub overlaps: Vec<Overlap>,
}

pub(super) fn status(comparison: &Comparison, is_visible: &dyn Fn(&Worktree) -> bool) -> Result<Report> {
    let Comparison { worktree, own, head, base, .. } = comparison;
    let (work, (ahead, behind)) = (comparison.files(Wanted::NONE)?, comparison.ahead_and_behind()?);
    let files = changed_files(comparison, &comparison.diff(&comparison.tree_of(comparison.fork)?, &work)?, &work)?;
    let is_merged = comparison.is_merged() && worktree.has_committed(own);
    let conflicts = match head.zip(*base).filter(|_| behind > 0 && !is_merged) {
        Some((head, base)) => forecast(comparison, &work, [head, base]),
        None => Ok(Vec::new()),
    };
    let is_pushed = ahead > 0 && head.is_some_and(|head| refs::is_on_remote_or_in(own, head, []).unwrap_or(false));
    let status = Status {
        branch: refs::head_branch(own).map_or_else(|| "a detached HEAD".into(), |name| refs::short_name(&name).into()),
        base: worktree.base_label(),
        overlaps: overlaps(comparison, &files, is_visible),
        ahead,
        behind,
        files,
        is_pushed,
        is_merged,
        conflicts: conflicts.as_ref().ok().cloned(),
    };
    Ok(Report {
        text: status.describe(worktree, &conflicts),
        is_done: true,
        files: status.files.iter().map(|file| file.path.clone()).collect(),
        status: Some(status),
        patch: None,
    })
}

/// The files in which `update` would meet a conflict.
fn forecast(comparison: &Comparison, work: &Tree, [head, base]: [git2::Oid; 2]) -> Result<Vec<String>> {
    if !may_conflict(comparison, work, [head, base])? {
        return Ok(Vec::new());
    }
    let (git, index_copy) = (comparison.trial_git()?, comparison.trial_folder()?.join("index"));
    if !comparison.worktree.workdir.is_dir() || git::is_mid_operation(&comparison.worktree.git_dir()) {
        let merged = git::merge::commits(&git, "HEAD", &base.to_string())?;
        return Ok(merged.conflicts().iter().map(ToString::to_string).collect());
    }
    Ok(BaseMerge::of(comparison, &git, [head, base], work, &index_copy)?.conflicts())
}

/// Where the two sides have changed different places, git need not be started.
fn may_conflict(comparison: &Comparison, work: &Tree, [head, base]: [git2::Oid; 2]) -> Result<bool> {
    let own = &comparison.own;
    if !own.merge_bases(head, base).is_ok_and(|forks| forks.len() == 1) {
        return Ok(true);
    }
    let since_fork = |tree| tree::changed_paths(own, comparison.tree_of(comparison.fork)?.id(), tree);
    let theirs = since_fork(comparison.tree_of(Some(base))?.id())?;
    let ours = [since_fork(work.id())?, since_fork(comparison.tree_of(Some(head))?.id())?];
    Ok(ours.iter().flatten().any(|path| tree::meets(path, &theirs)))
}

impl Status {
    fn describe(&self, worktree: &Worktree, conflicts: &Result<Vec<String>>) -> String {
        let Self { branch, base, ahead, behind, .. } = self;
        let fate = match (self.is_merged, self.is_pushed, ahead) {
            (true, ..) => ", merged",
            (_, true, _) => ", pushed",
            (_, _, 0) => "",
            _ => ", not pushed",
        };
        let mut text = format!("{} on {branch}: {ahead} ahead of {base}, {behind} behind{fate}.\n", worktree.label());
        text += &summary(worktree, &self.files, FILES_IN_STATUS);
        _ = match conflicts.as_deref() {
            Err(error) => write!(
                text,
                "\nWhether it conflicts with {base} cannot be told: {}.",
                text::one_line(&error.to_string())
            ),
            Ok([]) if *behind > 0 && !self.files.is_empty() && !self.is_merged => {
                write!(text, "\nNo conflict with {base}.")
            }
            Ok([]) => Ok(()),
            Ok(files) => write!(text, "\nWould conflict with {base} in: {}.", text::some_of(files, 10)),
        };
        for Overlap { worktree, files } in self.overlaps.iter().take(5) {
            _ = write!(text, "\nThe worktree {worktree} also changes: {}.", text::some_of(files, 5));
        }
        text
    }
}

fn summary(worktree: &Worktree, files: &[FileChange], most: usize) -> String {
    let away = if worktree.workdir.is_dir() { "" } else { "It is put away, so only its commits are counted.\n" };
    if files.is_empty() {
        return format!("{away}No changes since the base.");
    }
    let (added, removed) =
        files.iter().filter_map(|file| file.lines).fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
    let mut text = format!("{away}{} changed, +{added} -{removed}:", text::count(files.len(), "file"));
    for file in files.iter().take(most) {
        let from = file.renamed_from.as_ref().map(|from| format!("{from} → ")).unwrap_or_default();
        let lines = file.lines.map(|(added, removed)| format!(" +{added} -{removed}")).unwrap_or_default();
        let line = format!(
            "{} {from}{}{lines}{}",
            file.kind,
            file.path,
            if file.is_uncommitted { " (uncommitted)" } else { "" }
        );
        _ = write!(text, "\n{}", text::one_line(&line));
    }
    if files.len() > most {
        _ = write!(text, "\nand {} more", files.len() - most);
    }
    text
}

/// The patch of each delta that may be shown.
fn patches<'a>(comparison: &'a Comparison, diff: &'a Diff) -> impl Fn(usize) -> Option<Patch<'a>> {
    let Comparison { context, worktree, .. } = comparison;
    let (policy, root) = (Policy::new(context, &context.home, Some(worktree)), paths::resolve(&worktree.workdir));
    let unread = comparison.own.blob(files_tree::UNREAD).ok();
    move |index| {
        let delta = diff.get_delta(index).filter(|delta| Some(delta.new_file().id()) != unread)?;
        let is_hidden = [delta.old_file(), delta.new_file()]
            .iter()
            .any(|file| file.path().is_some_and(|path| policy.is_denied(&root.join(path))));
        Patch::from_diff(diff, index).ok().flatten().filter(|_| !is_hidden)
    }
}

fn has_too_many_lines(own: &git2::Repository, delta: &DiffDelta) -> bool {
    let sides = [delta.old_file(), delta.new_file()].map(|file| file.exists().then(|| file.id()));
    let lines = |id| match size_of_blob(own, id) {
        Some(size) if size as u64 > files_tree::LARGEST_READ => size,
        Some(size) if size > MOST_LINES_COUNTED / 2 => {
            own.find_blob(id).map_or(size, |blob| blob.content().find_iter("\n").count())
        }
        size => size.unwrap_or(0),
    };
    sides.into_iter().flatten().map(lines).sum::<usize>() > MOST_LINES_COUNTED
}

/// A partial clone may lack the blob.
fn size_of_blob(repository: &git2::Repository, id: git2::Oid) -> Option<usize> {
    Some(repository.odb().ok()?.read_header(id).ok()?.0)
}

fn changed_files(comparison: &Comparison, diff: &Diff, work: &Tree) -> Result<Vec<FileChange>> {
    let (committed, patch) = (comparison.tree_of(comparison.head)?, patches(comparison, diff));
    // A look-up for each file would parse a large folder's tree each time.
    let uncommitted = tree::diff(&comparison.own, &committed, work, &mut DiffOptions::new())?;
    let uncommitted: HashSet<_> = uncommitted.deltas().filter_map(|delta| delta.new_file().path_bytes()).collect();
    let describe = |(index, delta): (usize, DiffDelta)| {
        let [old, new] = [delta.old_file(), delta.new_file()]
            .map(|file| paths::from_bytes(file.path_bytes().unwrap_or_default()).into_owned());
        let patch = (!has_too_many_lines(&comparison.own, &delta)).then(|| patch(index)).flatten();
        let lines = patch.filter(|patch| !patch.delta().flags().is_binary()).and_then(|patch| patch.line_stats().ok());
        let kind = match delta.status() {
            Delta::Added => 'A',
            Delta::Deleted => 'D',
            Delta::Renamed => 'R',
            Delta::Typechange => 'T',
            _ => 'M',
        };
        FileChange {
            path: new.display().to_string(),
            renamed_from: (old != new).then(|| old.display().to_string()),
            kind,
            lines: lines.map(|(_, added, removed)| (added, removed)),
            is_uncommitted: uncommitted.contains(&*paths::to_bytes(&new)),
        }
    };
    let mut files: Vec<_> = diff.deltas().enumerate().map(describe).collect();
    for path in comparison.dirty_submodules()? {
        match files.iter_mut().find(|file| file.path == path) {
            Some(file) => file.is_uncommitted = true,
            None => files.push(FileChange { path, renamed_from: None, kind: 'M', lines: None, is_uncommitted: true }),
        }
    }
    Ok(files)
}

/// A summary, and with `wanted` the patch of the files at or below those paths.
pub(super) fn diff(comparison: &Comparison, wanted: &[String], is_to_apply: bool, longest: usize) -> Result<Report> {
    let worktree = comparison.worktree;
    let folders: Vec<_> =
        wanted.iter().map(|path| paths::absolute(path, &worktree.workdir, &comparison.context.home)).collect();
    let includes =
        |name: &[u8]| folders.iter().any(|folder| worktree.workdir.join(paths::from_bytes(name)).starts_with(folder));
    let is_unlimited = longest == usize::MAX;
    let work = comparison.files(Wanted { includes: &includes, is_unlimited })?;
    let mut options = DiffOptions::new();
    options.show_binary(is_to_apply).old_prefix("a/")?.new_prefix("b/")?;
    if !is_unlimited || wanted.is_empty() {
        options.max_size(files_tree::LARGEST_READ as i64);
    }
    let diff = comparison.diff_with(&comparison.tree_of(comparison.fork)?, &work, &mut options)?;
    let files = changed_files(comparison, &diff, &work)?;
    let names = files.iter().map(|file| file.path.clone()).collect();
    if wanted.is_empty() || files.is_empty() {
        let hint = if files.is_empty() { "" } else { "\nGive paths, or \".\", to see the lines." };
        let text = summary(worktree, &files, FILES_IN_SUMMARY) + hint;
        return Ok(Report { patch: is_to_apply.then(Vec::new), ..Report::done(text, names) });
    }
    let is_wanted = |file: &FileChange| {
        [Some(&file.path), file.renamed_from.as_ref()].into_iter().flatten().any(|name| includes(name.as_bytes()))
    };
    let (mut bytes, mut left_out, patch) = (Vec::new(), Vec::new(), patches(comparison, &diff));
    for (index, file) in files.iter().enumerate().filter(|(_, file)| is_wanted(file)) {
        let lines = patch(index).and_then(|mut patch| patch.to_buf().ok());
        // The limit is on the text, which is longer where a byte is not UTF-8.
        let lines =
            lines.map(|lines| if is_to_apply { lines.to_vec() } else { lines.to_str_lossy().into_owned().into() });
        match lines.filter(|lines| bytes.len() + lines.len() <= longest) {
            Some(lines) => bytes.extend(lines),
            None => left_out.push(&file.path),
        }
    }
    if bytes.is_empty() && left_out.is_empty() {
        return Err(Error::input("nothing has changed there")
            .hint(format!("The changed files are: {}", text::some_of(&names, 20))));
    }
    let mut text = if is_to_apply { String::new() } else { bytes.to_str_lossy().into_owned() };
    if !left_out.is_empty() {
        _ = write!(text, "Left out, as too long for one reply or hidden: {}.", text::some_of(&left_out, 20));
    }
    Ok(Report { patch: is_to_apply.then_some(bytes), ..Report::done(text, names) })
}

fn overlaps(comparison: &Comparison, files: &[FileChange], is_visible: &dyn Fn(&Worktree) -> bool) -> Vec<Overlap> {
    if files.is_empty() {
        return Vec::new();
    }
    let others = overview::worktrees_of(comparison.context, &comparison.worktree.project_id);
    let overlap = |other: Worktree| {
        let theirs = Comparison::of(comparison.context, &other).ok()?;
        let (fork, head) = (theirs.tree_of(theirs.fork).ok()?, theirs.tree_of(theirs.head).ok()?);
        let id = |tree: &Tree, path: &str| tree.get_path(path.as_ref()).ok().map(|entry| entry.id());
        let paths = files.iter().take(MOST_COMPARED).map(|file| &file.path);
        let (committed, rest): (Vec<_>, Vec<_>) = paths.partition(|path| id(&fork, path) != id(&head, path));
        let committed = if !committed.is_empty() && theirs.is_merged() { Vec::new() } else { committed };
        let uncommitted = rest.into_iter().filter(|path| has_uncommitted(&theirs, path.as_ref(), id(&head, path)));
        let files: Vec<_> = committed.into_iter().chain(uncommitted).cloned().collect();
        (!files.is_empty()).then(|| Overlap { worktree: other.name.clone(), files })
    };
    let is_other = |other: &Worktree| {
        other.workdir != comparison.worktree.workdir && other.record.discarded.is_none() && is_visible(other)
    };
    others.into_iter().filter(is_other).filter_map(overlap).collect()
}

/// Looks at one file only, so that many large worktrees cost little.
fn has_uncommitted(theirs: &Comparison, path: &Path, committed: Option<git2::Oid>) -> bool {
    let (worktree, format) = (theirs.worktree, theirs.own.object_format());
    let is_in_place = worktree.workdir.is_dir();
    let file = if is_in_place { worktree.workdir.join(path) } else { worktree.shelf().join(path) };
    let Ok(metadata) = file.symlink_metadata() else {
        let is_sparse = worktree.git_dir().join("info/sparse-checkout").exists();
        return committed.is_some() && is_in_place && !is_sparse;
    };
    let may_be = |id| size_of_blob(&theirs.own, id).is_none_or(|size| size as u64 == metadata.len());
    let is_blob = |id| may_be(id) && tree::blob_id(format, &file, &metadata).is_ok_and(|found| found == id);
    if metadata.is_dir() || committed.is_some_and(is_blob) {
        return false;
    }
    // A filter or line endings may explain the difference. git's index knows if the file is as git left it.
    let bytes = std::fs::read(worktree.git_dir().join("index")).unwrap_or_default();
    let is_as_committed =
        |item: &Item| Some(item.id) == committed && item.stat().modified == Stat::from(&metadata).modified;
    !index_file::parse(&bytes, format)
        .is_some_and(|index| index.find(&paths::to_bytes(path)).is_some_and(is_as_committed))
}

impl Worktree {
    pub fn base_label(&self) -> String {
        git::id(&self.record.base).map_or_else(|| refs::short_name(&self.record.base).into(), git::short)
    }

    /// HEAD also moves when the base is brought in, which is no work of the agent's.
    pub(super) fn has_committed(&self, own: &git2::Repository) -> bool {
        refs::log(own, "HEAD").is_some_and(|log| {
            log.iter().any(|entry| entry.message_bytes().is_some_and(|message| message.starts_with(b"commit")))
        })
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests;
