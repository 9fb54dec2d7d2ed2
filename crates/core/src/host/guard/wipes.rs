//! Read before edit for commands: one that would plainly wipe someone's unread changes is refused like `write`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use bash::{GitCall, How, Reading};
use git::Git;
use sys::{Result, paths, text};

use super::{Judge, shell};
use crate::actions::activity::CallEffect;
use crate::session::read_check::Edits;
use crate::session::read_check::view::Intent;

const MOST_EXPLAINED: usize = 3;
/// After one of these, the same command may well have put the changes where they are safe.
const SAVING: [&str; 3] = ["add", "commit", "stash"];

pub(super) fn reaches_unnamed_files(reading: &Reading) -> bool {
    reading.wipes.iter().any(|touch| touch.recursive && touch.path.is_dir()) || discarding(reading).next().is_some()
}

/// Also leaves the unread changes with the call, so that its result can name those that it wiped after all.
pub(super) fn judge(judge: &mut Judge) {
    let (CallEffect::Command(_), Some(edits)) = (&judge.effect, Edits::of(judge.session, judge.policy.worktree)) else {
        return;
    };
    let unread = edits.unread_changes();
    if unread.is_empty() {
        return;
    }
    let named: Vec<_> =
        judge.reading.wipes.iter().map(|touch| (shell::locate(&judge.policy, touch).0, touch)).collect();
    let mut discarded = HashSet::new();
    for (folder, listing) in discarding(&judge.reading) {
        // If git cannot list them, it cannot discard them either.
        discarded.extend(listed_by_git(judge, folder, &listing).unwrap_or_default());
    }
    let is_wiped = |path: &&PathBuf| {
        let reaches = |(place, touch): &(PathBuf, &bash::Touch)| {
            *path == place || touch.recursive && touch.how == How::Unlink && path.starts_with(place)
        };
        discarded.contains(*path) || named.iter().any(reaches)
    };
    let wiped: Vec<_> = unread.iter().map(|file| &file.path).filter(is_wiped).collect();
    let (first, rest) = wiped.split_at(wiped.len().min(MOST_EXPLAINED));
    let mut lines: Vec<_> = first.iter().filter_map(|path| edits.objection(path, path, &Intent::Overwrite)).collect();
    if !rest.is_empty() {
        let names: Vec<_> = rest.iter().map(|path| path.display()).collect();
        lines.push(format!("The same goes for: {}.", text::some_of(&names, 10)));
    }
    let objection = (!lines.is_empty()).then(|| {
        format!("This command would wipe changes that you have not read. Read those files first, or leave them out of it.\n{}", lines.join("\n"))
    });
    judge.object_to_unread(objection);
    if let CallEffect::Command(command) = &mut judge.effect {
        command.unread = unread;
    }
}

/// For each git call that throws uncommitted changes away: its folder, and the git command that lists those files.
fn discarding(reading: &Reading) -> impl Iterator<Item = (&Path, Vec<&str>)> {
    let before_saving = reading.git.iter().take_while(|call| !SAVING.contains(&call.subcommand.as_str()));
    before_saving.filter_map(|call| Some((call.cwd.as_deref()?, listing_for(call)?)))
}

fn listing_for(call: &GitCall) -> Option<Vec<&str>> {
    // An argument that is not known could name any file, or none.
    let args: Vec<_> = call.args.iter().map(Option::as_deref).collect::<Option<_>>()?;
    let (flags, after_dashes) =
        args.iter().position(|arg| *arg == "--").map_or((&args[..], None), |at| (&args[..at], Some(&args[at + 1..])));
    let has = |short: char, long: &str| {
        flags.iter().any(|arg| {
            arg.split('=').next() == Some(long) || !arg.starts_with("--") && arg.starts_with('-') && arg.contains(short)
        })
    };
    let operands: Vec<_> = flags.iter().copied().filter(|arg| !arg.starts_with('-')).collect();
    let paths = [&operands[..], after_dashes.unwrap_or_default()].concat();
    let changed = |against: Option<&'static str>, paths: &[_]| {
        [&["diff", "--name-only", "-z", "--no-renames"][..], against.as_slice(), &["--"], paths].concat()
    };
    Some(match call.subcommand.as_str() {
        _ if has('\0', "--patch") || has('p', "--interactive") => return None,
        "reset" if has('\0', "--hard") => changed(Some("HEAD"), &[]),
        "checkout" | "switch" if has('f', "--force") && after_dashes.is_none() || has('\0', "--discard-changes") => {
            changed(Some("HEAD"), &[])
        }
        "checkout" if !paths.is_empty() && !has('b', "--orphan") && !has('B', "--detach") => {
            // A first operand that is no file names a commit, from which the index is overwritten too.
            let is_file =
                |name: &&str| name.contains(['*', ':']) || call.cwd.as_ref().is_some_and(|cwd| cwd.join(name).exists());
            match operands.first().filter(|first| after_dashes.is_some() || !is_file(first)) {
                Some(_) if paths.len() == 1 => return None,
                Some(_) => changed(Some("HEAD"), &paths[1..]),
                None => changed(None, &paths),
            }
        }
        "restore" if !paths.is_empty() && (!has('S', "--staged") || has('W', "--worktree")) => {
            changed(has('S', "--staged").then_some("HEAD"), &paths)
        }
        "clean" if !has('n', "--dry-run") && !has('e', "--exclude") && !has('i', "--interactive") => {
            let ignored: &[_] = match (has('x', "-x"), has('X', "-X")) {
                (true, _) => &[],
                (_, true) => &["--exclude-standard", "--ignored"],
                _ => &["--exclude-standard"],
            };
            let folders = (!has('d', "-d") && paths.is_empty()).then_some("--directory");
            [&["ls-files", "--others", "--full-name", "-z"][..], ignored, folders.as_slice(), &["--"], &paths].concat()
        }
        _ => return None,
    })
}

fn listed_by_git(judge: &Judge, folder: &Path, listing: &[&str]) -> Result<Vec<PathBuf>> {
    let (folder, Some(worktree)) = (paths::resolve(folder), judge.policy.worktree) else { return Ok(Vec::new()) };
    let Some(root) = folder.ancestors().find(|root| root.join(".git").exists()) else { return Ok(Vec::new()) };
    let confinement = crate::access::sandbox::confine_to(&judge.session.context, worktree, &[])?;
    let git = Git::at(&judge.session.context.env, &folder).with_setting("diff.relative", "false");
    let names = git.slow(listing).confined(confinement.as_ref()).checked()?.stdout;
    Ok(names.split_str("\0").map(|name| root.join(paths::from_bytes(name))).collect())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use bash::Start;

    fn read(text: &str) -> Reading {
        bash::read(text, &Start { cwd: "/".as_ref(), home: "/none".as_ref(), variable: &|_| None }).unwrap()
    }

    #[test]
    fn git_is_asked_for_just_the_files_that_a_command_would_discard() {
        let cases = [
            ("git checkout .", "diff -- ."),
            ("git checkout -q -- a b", "diff -- a b"),
            ("git checkout main -- a", "diff HEAD -- a"),
            ("git checkout main", ""),
            ("git checkout -b feature", ""),
            ("git checkout -f main", "diff HEAD --"),
            ("git switch --discard-changes main", "diff HEAD --"),
            ("git switch -c feature", ""),
            ("git restore a", "diff -- a"),
            ("git restore --staged a", ""),
            ("git restore -SW a", "diff HEAD -- a"),
            ("git reset --hard origin/main", "diff HEAD --"),
            ("git reset HEAD~", ""),
            ("git stash -u && git reset --hard", ""),
            ("git clean -fd", "ls-files --others --exclude-standard --"),
            ("git clean -f", "ls-files --others --exclude-standard --directory --"),
            ("git clean -fdx src", "ls-files --others -- src"),
            ("git clean -nd", ""),
        ];
        let asked = |text| {
            let reading = read(text);
            let words = discarding(&reading).flat_map(|(_, listing)| listing);
            words
                .filter(|word| !["--name-only", "-z", "--no-renames", "--full-name"].contains(word))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(cases.map(|(text, _)| (text, asked(text))), cases.map(|(text, wanted)| (text, wanted.to_owned())));
    }
}
