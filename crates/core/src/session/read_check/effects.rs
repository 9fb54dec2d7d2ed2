//! What a tool call does to files, as far as its arguments and its output tell.

use std::path::{Path, PathBuf};

use bash::{How, Reading, Touch};
use sys::paths;

use super::view::Intent;
use crate::model::patch;
use crate::model::tool_call::ToolCall;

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

/// The files that a command plainly writes or replaces.
pub(crate) fn written(reading: &Reading) -> impl Iterator<Item = PathBuf> {
    reading.touches.iter().filter(|touch| touch.how.changes()).map(|touch| paths::resolve(&touch.path))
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
