//! Recognises, in a command's output, that the sandbox stopped it, and says what to do instead.

use std::path::Path;

use relay_shell::Backend;

use crate::policy::{Policy, Zone};
use crate::system::paths;

const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const DENIED: &[&str] = &["permission denied", "eacces", "operation not permitted", "eperm", "resource busy"];
/// Only the end of a long output is searched: that is where a command says why it failed.
const MOST_LINES: usize = 200;
/// Some tools name the path a few lines before the cause.
const LINES_OF_CONTEXT: usize = 4;

pub(crate) fn explain(policy: &Policy, backend: Backend, folder: &Path, output: &str) -> Option<String> {
    let lines: Vec<_> = output.lines().rev().take(MOST_LINES).filter(|line| line.len() < 4096).collect();
    let mut is_read_only_somewhere = false;
    for (index, line) in lines.iter().enumerate().rev() {
        let lower = line.to_lowercase();
        if lower.starts_with("sudo: ")
            && ["no new privileges", "uid", "read-only", "not permitted"].iter().any(|sign| lower.contains(sign))
        {
            return Some(
                "sudo does not work inside the sandbox. Do without it, or ask the user to run that command.".into(),
            );
        }
        let is_read_only = READ_ONLY.iter().any(|sign| lower.contains(sign));
        if !is_read_only && !DENIED.iter().any(|sign| lower.contains(sign)) {
            continue;
        }
        is_read_only_somewhere |= is_read_only;
        for word in lines[index..].iter().take(LINES_OF_CONTEXT).flat_map(|line| possible_paths(line)) {
            let spelt = paths::absolute(word, folder, &policy.setup.home);
            let (real, zone) = policy.locate(&spelt);
            // The namespace says "read-only" for a write, so its "denied" is the file's own mode, unless the file is hidden.
            let is_ours = is_read_only || backend != Backend::Namespace || matches!(zone, Zone::Hidden(_));
            if is_ours && !zone.is_writable() && !is_program(&real, line, word) {
                return Some(format!("The sandbox stopped this: {}", policy.explain(&spelt, &real, zone)));
            }
            if backend == Backend::Landlock && zone == Zone::Open && is_beside_something_guarded(policy, &real) {
                return Some(format!(
                    "The sandbox stopped this: {} is directly beside a protected folder, where Landlock lets no command \
                     add or remove an entry. Create a file in it with the write tool first, or use another folder.",
                    spelt.display()
                ));
            }
        }
    }
    let worktree = policy.worktree.filter(|_| is_read_only_somewhere)?;
    Some(format!(
        "The sandbox keeps everything read-only but {}, the temp folder and package caches. Write there, or ask the \
         user to add the folder to guard.allow_dirs.",
        worktree.workdir.display()
    ))
}

fn is_beside_something_guarded(policy: &Policy, path: &Path) -> bool {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    folder.is_some_and(|folder| policy.guarded_below(folder).is_some() || policy.hides_something_in(folder))
}

/// A message starts with the name of the program that prints it.
fn is_program(path: &Path, line: &str, word: &str) -> bool {
    line.starts_with(word) && path.is_file() && which::which(path).is_ok()
}

/// Quoted texts, the parts between colons, and words with a slash: each kind from the right, as a target comes last.
fn possible_paths(line: &str) -> impl Iterator<Item = &str> {
    let quoted: Vec<_> = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2).collect();
    let parts = line.rsplit(": ").map(|part| part.find(" /").map_or(part, |start| &part[start + 1..]));
    let words =
        line.rsplit(' ').map(|word| word.trim_matches([':', ',', '(', ')'])).filter(|word| word.starts_with('/'));
    quoted
        .into_iter()
        .rev()
        .chain(parts.filter(|part| !part.contains(['\'', '"', '`', '('])))
        .chain(words)
        .filter(|text| !text.trim().is_empty())
}
