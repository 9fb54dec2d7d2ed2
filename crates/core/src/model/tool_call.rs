//! A model's call of a tool.

pub type Args = serde_json::Map<String, serde_json::Value>;

pub struct ToolCall {
    pub tool: String,
    pub args: Args,
    /// The host's id for the call, by which its end is reported.
    pub id: Option<String>,
}

impl ToolCall {
    pub fn new(tool: &str, args: Args) -> Self {
        Self { tool: tool.into(), args, id: None }
    }

    /// A value of another type is left for the host's own validation to refuse.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.args.get(key)?.as_str()
    }
}
