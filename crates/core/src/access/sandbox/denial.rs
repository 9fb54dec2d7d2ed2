//! Recognises, in a command's output, that the sandbox stopped it, and says what to do instead.

use std::path::Path;

use relay_sandbox::Backend;
use sys::{Env, os, paths};

use crate::access::policy::{Policy, Zone};

const READ_ONLY: &[&str] = &["read-only file system", "erofs"];
const DENIED: &[&str] = &["permission denied", "eacces", "operation not permitted", "eperm", "resource busy"];
/// What a namespace answers for a file in a hidden folder.
const MISSING: &[&str] = &["no such file", "enoent"];
const SUDO: &[&str] = &["no new privileges", "uid", "read-only", "not permitted"];
/// Only the end of a long output is searched: that is where a command says why it failed.
const MOST_LINES: usize = 200;
/// Some tools name the path a few lines before the cause.
const LINES_OF_CONTEXT: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Complaint {
    Sudo,
    ReadOnly,
    Denied,
    Missing,
    /// Node's recursive `mkdir` reports a read-only place as a missing one.
    NotMade,
}

/// The end of a command's output, in which something may have been refused.
pub(crate) struct Suspicion<'a> {
    /// The last one first.
    lines: Vec<(&'a str, Option<Complaint>)>,
    has_failed: bool,
}

impl<'a> Suspicion<'a> {
    /// A command that succeeded counts too: `| tail` hides the status of the one before it.
    pub fn of(output: &'a str, exit_code: Option<i32>) -> Option<Self> {
        let has_failed = exit_code != Some(0);
        let lines = output.lines().rev().take(MOST_LINES).filter(|line| line.len() < 4096);
        let lines: Vec<_> = lines.map(|line| (line, complaint_in(line))).collect();
        lines.iter().any(|(_, complaint)| complaint.is_some()).then_some(Self { lines, has_failed })
    }

    pub fn explain(&self, policy: &Policy, backend: Backend, folder: &Path) -> Option<String> {
        for (index, (_, complaint)) in self.lines.iter().enumerate().rev() {
            let Some(complaint) = *complaint else { continue };
            if complaint == Complaint::Sudo {
                return Some(
                    "sudo does not work inside the sandbox. Do without it, or ask the user to run that command.".into(),
                );
            }
            let context = if self.has_failed && complaint != Complaint::Missing { LINES_OF_CONTEXT } else { 1 };
            for (line, _) in self.lines[index..].iter().take(context) {
                for word in possible_paths(line) {
                    let spelt = paths::absolute(word, folder, &policy.context.home);
                    if let Some(reason) = blame(policy, backend, complaint, &spelt)
                        .filter(|_| !is_program(&policy.context.env, &spelt, line, word))
                    {
                        return Some(format!("The sandbox stopped this: {reason}"));
                    }
                }
            }
        }
        let is_read_only = self.lines.iter().any(|(_, complaint)| *complaint == Some(Complaint::ReadOnly));
        let worktree = policy.worktree.filter(|_| is_read_only && self.has_failed)?;
        Some(format!(
            "The sandbox keeps everything read-only but {}, the temp folder and package caches. Write there, or ask the \
             user to add the folder to guard.allow_dirs.",
            worktree.workdir.display()
        ))
    }
}

fn complaint_in(line: &str) -> Option<Complaint> {
    let line = line.to_ascii_lowercase();
    let has = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
    if line.starts_with("sudo: ") && has(SUDO) {
        return Some(Complaint::Sudo);
    }
    if has(MISSING) && line.contains(", mkdir '") {
        return Some(Complaint::NotMade);
    }
    let kinds = [(READ_ONLY, Complaint::ReadOnly), (DENIED, Complaint::Denied), (MISSING, Complaint::Missing)];
    kinds.into_iter().find(|(signs, _)| has(signs)).map(|(_, complaint)| complaint)
}

/// Why the sandbox would cause this complaint about this path, if it would.
fn blame(policy: &Policy, backend: Backend, complaint: Complaint, spelt: &Path) -> Option<String> {
    let (real, zone) = policy.locate(spelt);
    let is_ours = match complaint {
        _ if matches!(zone, Zone::Hidden(_)) => true,
        Complaint::ReadOnly | Complaint::NotMade => true,
        // A namespace says "read-only" for a write, so its "denied" comes from the file's own mode.
        Complaint::Denied => backend != Backend::Namespace && user_may_change(&real),
        Complaint::Missing | Complaint::Sudo => false,
    };
    if is_ours && !zone.is_writable() {
        return Some(policy.explain(spelt, &real, zone));
    }
    let is_split =
        is_ours && backend == Backend::Landlock && zone == Zone::Open && is_beside_something_guarded(policy, &real);
    is_split.then(|| {
        format!(
            "{} is directly beside a protected folder, where Landlock lets no command add or remove an entry. \
             Make that file, or a file in that folder, with the write tool first, or use another folder.",
            spelt.display()
        )
    })
}

/// Whether the same user could write, make or remove it outside the sandbox.
fn user_may_change(path: &Path) -> bool {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    os::is_writable(path) || folder.is_some_and(os::is_writable)
}

fn is_beside_something_guarded(policy: &Policy, path: &Path) -> bool {
    let folder = path.ancestors().skip(1).find(|folder| folder.exists());
    folder.is_some_and(|folder| policy.guarded_below(folder).is_some() || policy.hides_something_in(folder))
}

/// A message starts with the name of the program that prints it.
fn is_program(env: &Env, path: &Path, line: &str, word: &str) -> bool {
    line.starts_with(word) && path.is_file() && env.which(path).is_some()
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
