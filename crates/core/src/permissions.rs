//! opencode's permission rules, read as opencode reads them.

use serde_json::{Value, json};

use crate::Args;
use crate::config::PermissionRule;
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

impl From<Args> for Permissions {
    fn from(mut given: Args) -> Self {
        let [general, agents, session, unknown] =
            ["general", "agents", "session", "areUnknown"].map(|key| given.remove(key).unwrap_or_default());
        let are_unknown = unknown == true || !agents.is_array() && !agents.is_null();
        Self {
            general,
            agents: agents.as_array().cloned().unwrap_or_default(),
            session,
            added: Value::Null,
            are_unknown,
        }
    }
}

impl Permissions {
    /// Whether every agent may run the command unasked.
    pub(crate) fn allow(&self, command: &str) -> bool {
        let under = |agent| {
            effect([&self.general, agent, &self.session, &self.added], |tools| matches(tools, "bash"), command)
                == "allow"
        };
        !self.are_unknown && if self.agents.is_empty() { under(&Value::Null) } else { self.agents.iter().all(under) }
    }
}

/// The last rule that matches wins, and with none everything is allowed.
pub(crate) fn effect<'a, const N: usize>(
    layers: [&'a Value; N],
    is_about_it: impl Fn(&str) -> bool,
    resource: &str,
) -> &'a str {
    let mut rules = layers.into_iter().flat_map(rules_of);
    rules.rfind(|[tools, pattern, _]| is_about_it(tools) && matches(pattern, resource)).map_or("allow", |rule| rule[2])
}

/// The rules of `[permissions]`, as opencode 2 writes its own.
pub(crate) fn as_list<'a>(rules: impl IntoIterator<Item = &'a PermissionRule>) -> Value {
    let item =
        |rule: &PermissionRule| json!({ "action": rule.action, "resource": rule.pattern(), "effect": rule.effect });
    rules.into_iter().map(item).collect()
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
