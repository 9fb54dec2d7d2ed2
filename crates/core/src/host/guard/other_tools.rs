//! Other plugins' and MCP tools. Nothing is known of them, so nothing is changed, and only a path
//! argument in a main copy or a hidden place is refused.

use serde_json::Value;

use git::remote;
use sys::paths;

use super::{Judge, LONGEST_PATH};
use crate::access::policy::Zone;
use crate::model::tool_call::{Args, ToolCall};

const PATH_WORDS: &[&str] = &["path", "file", "dir", "folder", "cwd"];
/// The value of such a key is prose, even if it looks like a path.
const TEXT_WORDS: &[&str] = &[
    "content",
    "text",
    "query",
    "message",
    "prompt",
    "pattern",
    "description",
    "title",
    "body",
    "note",
    "summary",
    "string",
    "name",
];
/// Beside such a key a relative path is one in a remote service.
const REMOTE_KEYS: &[&str] = &["owner", "repo", "url", "bucket", "host", "project_id"];

pub(super) fn judge(judge: &mut Judge, call: &ToolCall) {
    let (home, directory) = (&judge.session.context.home, &judge.session.directory);
    for spelt in paths_in(&call.args) {
        // The tool knows nothing of the worktree, and starts where the session does.
        let path = if spelt.starts_with("file://") { remote::local_path(spelt, directory, home) } else { None };
        let path = path.unwrap_or_else(|| paths::absolute(spelt, directory, home));
        let (real, zone) = judge.policy.locate(&path);
        if zone.is_main_copy() || matches!(zone, Zone::Hidden(_)) {
            judge.object(judge.policy.explain(&path, &real, zone));
        }
    }
}

pub(super) fn paths_in(args: &Args) -> Vec<&str> {
    let is_remote = REMOTE_KEYS.iter().any(|key| args.contains_key(*key));
    let mut found = Vec::new();
    let mut pending: Vec<_> = args.iter().collect();
    while let Some((key, value)) = pending.pop() {
        match value {
            Value::Object(inner) => pending.extend(inner),
            Value::Array(items) => pending.extend(items.iter().map(|item| (key, item))),
            Value::String(text) if !text.is_empty() && text.len() <= LONGEST_PATH && !text.contains('\n') => {
                let key = key.to_lowercase();
                let names_a_path = PATH_WORDS.iter().any(|word| key.contains(word)) && !key.contains("content");
                let is_absolute =
                    text.starts_with("~/") || text.starts_with("file://") || std::path::Path::new(text).is_absolute();
                let is_text = !names_a_path && TEXT_WORDS.iter().any(|word| key.contains(word));
                if is_absolute && !is_text || names_a_path && !is_remote && !text.contains("://") {
                    found.push(text.as_str());
                }
            }
            _ => {}
        }
    }
    found
}
