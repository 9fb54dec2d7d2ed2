//! What a tool call does to files, as far as its arguments and its output tell.

use std::path::{Path, PathBuf};

use super::view::Intent;
use crate::command::{How, Reading, Touch};
use crate::guard::{ToolCall, patch};
use crate::system::paths;

const PROGRAMS_THAT_ONLY_READ: &[&str] = &[
    "[", "basename", "cat", "cd", "cut", "date", "df", "diff", "dirname", "du", "echo", "false", "file", "find", "git",
    "grep", "head", "jq", "ls", "nl", "printf", "pwd", "realpath", "rg", "sed", "sleep", "stat", "tail", "test", "tr",
    "true", "wc", "which",
];
const GIT_THAT_ONLY_READS: &[&str] =
    &["blame", "describe", "diff", "grep", "log", "ls-files", "rev-parse", "shortlog", "show", "status"];
const LARGEST_PRINTED: u64 = 1 << 20;

/// Each path, as spelt, that a file tool is about to change.
pub(crate) fn intents(call: &ToolCall) -> Vec<(String, Intent)> {
    let intent = match (call.tool.as_str(), call.text("oldString")) {
        ("write", _) | ("edit", Some("")) => Intent::Overwrite,
        ("edit", Some(old)) => Intent::Replace(old.into()),
        ("multiedit", _) => Intent::Patch,
        ("apply_patch" | "patch", _) => {
            let mut found = Vec::new();
            patch::with_paths(call.text("patchText").unwrap_or_default(), |header, path| {
                let makes_it = header.contains("Add") || header.contains("Move");
                // A file that the same patch deletes first is judged by that.
                if !found.iter().any(|(known, _)| known == path) {
                    found.push((path.to_owned(), if makes_it { Intent::Overwrite } else { Intent::Patch }));
                }
                String::new()
            });
            return found;
        }
        _ => return Vec::new(),
    };
    call.text("filePath").map(|path| (path.to_owned(), intent)).into_iter().collect()
}

/// Whether a command plainly changes no file. A turn of such commands needs no checkpoint.
pub(crate) fn only_reads(command: &str, reading: &Reading) -> bool {
    let harmless_redirects =
        ["2>&1", ">/dev/null", "> /dev/null"].iter().map(|redirect| command.matches(redirect).count()).sum::<usize>();
    let has_signs =
        ["$", "`", "-delete", "-exec", "-ok", "-fprint", "-fls", "--output", "--pre", "w "].iter().any(|sign| {
            match *sign {
                "w " => command.contains(sign) && reading.programs.iter().any(|program| program == "sed"),
                _ => command.contains(sign),
            }
        });
    // `scripts/test` is not `test`.
    let is_own_script = |word: &str| {
        word.rsplit_once('/').is_some_and(|(_, name)| reading.programs.iter().any(|program| program == name))
    };
    !has_signs
        && !command.split(|c: char| c.is_whitespace() || ";|&()'\"".contains(c)).any(is_own_script)
        && command.matches('>').count() == harmless_redirects
        && reading.programs.iter().all(|program| PROGRAMS_THAT_ONLY_READ.contains(&program.as_str()))
        && reading.git.iter().all(|call| GIT_THAT_ONLY_READS.contains(&call.subcommand.as_str()))
        && written(reading).next().is_none()
}

/// Whether a command may leave something running after its end.
pub(crate) fn leaves_a_job(command: &str) -> bool {
    let plain =
        ["&&", ">&", "&>", "|&"].iter().fold(command.to_owned(), |text, other_use| text.replace(other_use, " "));
    plain.contains('&') || plain.split_whitespace().any(|word| ["setsid", "tmux", "screen", "pm2"].contains(&word))
}

/// The files that a command plainly writes or replaces.
pub(crate) fn written(reading: &Reading) -> impl Iterator<Item = PathBuf> {
    reading
        .touches
        .iter()
        .filter(|touch| matches!(touch.how, How::Write | How::Unlink | How::Modes))
        .map(|touch| paths::resolve(&touch.path))
}

/// The files that a command showed whole, as `content` gives them.
pub(crate) fn printed(reading: &Reading, output: &str, content: impl Fn(&Path) -> Option<Vec<u8>>) -> Vec<PathBuf> {
    let shown = |touch: &Touch| {
        let path = paths::resolve(&touch.path);
        let bytes = path
            .metadata()
            .is_ok_and(|file| file.is_file() && file.len() <= LARGEST_PRINTED)
            .then(|| content(&path))??;
        let (text, mut rest) = (String::from_utf8_lossy(&bytes), output);
        let is_whole = match touch.how {
            // Line by line, so that `cat -n` counts too, and an output that was cut does not.
            How::Print => {
                text.lines().all(|line| rest.split_once(line.trim_end()).map(|(_, after)| rest = after).is_some())
            }
            _ => text.trim() == output.trim(),
        };
        is_whole.then_some(path)
    };
    reading
        .touches
        .iter()
        .filter(|touch| matches!(touch.how, How::Print | How::Read) && !touch.recursive)
        .filter_map(shown)
        .collect()
}
