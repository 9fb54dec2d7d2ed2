//! The core uses opencode 1's names for tools, their arguments and permissions. These are the others.

use super::tool_call::ToolCall;

/// Which opencode is calling.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Major {
    #[default]
    One,
    Two,
}

impl Major {
    /// `subagent` is not `task` here: opencode 2 does not read `@path` into its prompt.
    pub(crate) fn core_tool(self, tool: &str) -> &str {
        match (self, tool) {
            (Self::Two, "shell") => "bash",
            (Self::Two, "patch") => "apply_patch",
            _ => tool,
        }
    }

    /// The host's name for the argument that differs, and the core's.
    fn renamed_argument(self, tool: &str) -> Option<(&'static str, &'static str)> {
        match (self, tool) {
            (Self::Two, "read" | "write" | "edit") => Some(("path", "filePath")),
            (Self::Two, "skill") => Some(("id", "name")),
            _ => None,
        }
    }

    /// A value that already has the core's name is dropped, so it cannot be judged in place of the real one.
    pub(crate) fn core_call(self, mut call: ToolCall) -> ToolCall {
        if let Some((theirs, ours)) = self.renamed_argument(&call.tool) {
            call.args.remove(ours);
            let value = call.args.remove(theirs);
            call.args.extend(value.map(|value| (ours.to_owned(), value)));
        }
        ToolCall { tool: self.core_tool(&call.tool).into(), ..call }
    }

    pub(crate) fn hosts_argument<'a>(self, tool: &str, argument: &'a str) -> &'a str {
        self.renamed_argument(tool).filter(|(_, ours)| *ours == argument).map_or(argument, |(theirs, _)| theirs)
    }
}

/// The permission that covers a tool, under any of its names.
pub(crate) fn permission_for(tool: &str) -> &str {
    match Major::Two.core_tool(tool) {
        "subagent" => "task",
        "write" | "apply_patch" => "edit",
        other => other,
    }
}
