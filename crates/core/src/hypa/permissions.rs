//! opencode's permission rules for shell commands, read as opencode reads them.

use serde_json::Value;

/// Each is a `permission` table of the host's config, or a list of `{permission, pattern, action}`.
#[derive(Default)]
pub struct Permissions {
    pub general: Value,
    /// Of every agent that may be making the call.
    pub agents: Vec<Value>,
    pub session: Value,
}

impl Permissions {
    /// The last rule that matches wins, and with none a command is allowed.
    pub(super) fn allow(&self, command: &str) -> bool {
        let under = |agent: &Value| {
            let mut rules = [&self.general, agent, &self.session].into_iter().flat_map(rules_of);
            let last = rules.rfind(|[tool, pattern, _]| matches(tool, "bash") && matches(pattern, command));
            last.is_none_or(|[.., action]| action == "allow")
        };
        if self.agents.is_empty() { under(&Value::Null) } else { self.agents.iter().all(under) }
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
            list.iter().map(|rule| ["permission", "pattern", "action"].map(|key| text(&rule[key]))).collect()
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

/// `*` and `?` are wildcards, a final ` *` is optional, and `~` or `$HOME` at the start is expanded.
fn matches(pattern: &str, text: &str) -> bool {
    let below_home = pattern.strip_prefix("$HOME").or_else(|| pattern.strip_prefix('~'));
    let expanded = below_home.zip(std::env::home_dir()).map(|(rest, home)| format!("{}{rest}", home.display()));
    let [pattern, text] =
        [expanded.as_deref().unwrap_or(pattern), text].map(|text| text.replace('\\', "/").chars().collect::<Vec<_>>());
    wildcard(&pattern, &text) || pattern.strip_suffix(&[' ', '*']).is_some_and(|bare| wildcard(bare, &text))
}

fn wildcard(pattern: &[char], text: &[char]) -> bool {
    let (mut wanted, mut at, mut retry) = (0, 0, None);
    while at < text.len() {
        (wanted, at, retry) = match (pattern.get(wanted), retry) {
            (Some('*'), _) => (wanted + 1, at, Some((wanted + 1, at))),
            (Some(next), _) if *next == '?' || *next == text[at] => (wanted + 1, at + 1, retry),
            (_, Some((after_star, tried))) => (after_star, tried + 1, Some((after_star, tried + 1))),
            (_, None) => return false,
        };
    }
    pattern[wanted..].iter().all(|rest| *rest == '*')
}
