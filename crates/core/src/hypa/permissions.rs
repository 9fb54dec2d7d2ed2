//! opencode's permission rules for shell commands, read as opencode reads them.

use serde_json::Value;

use crate::opencode2::permission_for;
use crate::wildcard::matches;

/// Each is a `permission` table of the host's config, or a list of rules as either opencode writes them.
#[derive(Clone, Default)]
pub struct Permissions {
    pub general: Value,
    /// Of every agent that may be making the call.
    pub agents: Vec<Value>,
    pub session: Value,
    /// The plugin's own, which come last.
    pub added: Value,
    /// The host could not tell its rules, so they may forbid anything.
    pub are_unknown: bool,
}

impl Permissions {
    /// The last rule that matches wins, and with none a command is allowed.
    pub(super) fn allow(&self, command: &str) -> bool {
        let under = |agent: &Value| {
            let mut rules = [&self.general, agent, &self.session, &self.added].into_iter().flat_map(rules_of);
            let last = rules.rfind(|[tool, pattern, _]| matches(tool, "bash") && matches(pattern, command));
            last.is_none_or(|[.., action]| action == "allow")
        };
        !self.are_unknown && if self.agents.is_empty() { under(&Value::Null) } else { self.agents.iter().all(under) }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("*")
}

/// Tool, pattern and action.
fn rules_of(rules: &Value) -> Vec<[&str; 3]> {
    match rules {
        Value::String(action) => vec![["*", "*", action]],
        Value::Array(list) => {
            let parts = |rule| match Value::get(rule, "effect") {
                Some(effect) => [permission_for(text(&rule["action"])), text(&rule["resource"]), text(effect)],
                None => ["permission", "pattern", "action"].map(|key| text(&rule[key])),
            };
            list.iter().map(parts).collect()
        }
        Value::Object(tools) => {
            let of_tools = tools.iter().flat_map(|(tool, rules)| match rules {
                Value::Object(patterns) => {
                    patterns.iter().map(|(pattern, action)| [tool.as_str(), pattern, text(action)]).collect()
                }
                Value::Null => Vec::new(),
                action => vec![[tool.as_str(), "*", text(action)]],
            });
            of_tools.collect()
        }
        _ => Vec::new(),
    }
}
