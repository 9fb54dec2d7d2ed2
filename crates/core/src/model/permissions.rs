//! opencode's permission rules, read as opencode reads them.

use std::path::Path;

use serde_json::Value;

use super::config::{Effect, PermissionRule};
use super::context::Context;
use super::host_names::permission_for;
use super::tool_call::Args;
use super::wildcard::matches;

#[derive(Clone)]
struct Rule {
    /// A pattern for opencode 1's names of permissions.
    tools: String,
    resources: String,
    effect: Effect,
}

/// The last one that matches wins.
#[derive(Clone, Default)]
pub(crate) struct Rules(Vec<Rule>);

impl Rules {
    /// From a `permission` table of the host's config, or a list of rules as either opencode writes them.
    pub fn parse(rules: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or("*").to_owned();
        let rule = |tools: &str, resources: &str, effect: &Value| Rule {
            tools: tools.into(),
            resources: resources.into(),
            effect: serde::Deserialize::deserialize(effect).unwrap_or(Effect::Deny),
        };
        let listed = |item: &Value| match item.get("effect") {
            Some(effect) => rule(permission_for(&text(&item["action"])), &text(&item["resource"]), effect),
            None => rule(&text(&item["permission"]), &text(&item["pattern"]), &item["action"]),
        };
        let of_tool = |(tool, rules): (&String, &Value)| match rules {
            Value::Object(patterns) => patterns.iter().map(|(pattern, effect)| rule(tool, pattern, effect)).collect(),
            Value::Null => Vec::new(),
            effect => vec![rule(tool, "*", effect)],
        };
        Self(match rules {
            Value::String(_) => vec![rule("*", "*", rules)],
            Value::Array(list) => list.iter().map(listed).collect(),
            Value::Object(tools) => tools.iter().flat_map(of_tool).collect(),
            _ => Vec::new(),
        })
    }

    /// Those of `[permissions]`, for a session in that directory.
    pub fn configured(context: &Context, directory: &Path) -> Self {
        let rule = |rule: &PermissionRule| Rule {
            tools: permission_for(&rule.action).into(),
            resources: rule.pattern().into(),
            effect: rule.effect,
        };
        let rules = context.config.permissions.in_force();
        Self(if !rules.is_empty() && context.serves(directory) { rules.iter().map(rule).collect() } else { Vec::new() })
    }

    /// Those that ask or deny.
    pub fn restrictions(mut self) -> Self {
        self.0.retain(|rule| rule.effect != Effect::Allow);
        self
    }

    /// Leaves out those that cover the tool only through a wildcard.
    pub fn naming(mut self, tool: &str) -> Self {
        self.0.retain(|rule| rule.tools == tool);
        self
    }

    pub fn followed_by(mut self, later: &Self) -> Self {
        self.0.extend_from_slice(&later.0);
        self
    }

    /// For one use of a tool, where the tool and the resource may each have several spellings.
    pub fn effect(&self, tool: &[&str], resource: &[&str], home: &Path) -> Option<Effect> {
        let covers = |pattern: &str, spellings: &[&str]| spellings.iter().any(|text| matches(pattern, text, home));
        self.0
            .iter()
            .rfind(|rule| covers(&rule.tools, tool) && covers(&rule.resources, resource))
            .map(|rule| rule.effect)
    }
}

/// The host's rules for one call.
#[derive(Clone)]
pub struct HostPermissions {
    /// For each agent that may be making the call. There is none if the host could not tell its rules.
    by_agent: Vec<Rules>,
}

impl From<Args> for HostPermissions {
    fn from(mut given: Args) -> Self {
        let [general, agents, session, are_unknown] =
            ["general", "agents", "session", "areUnknown"].map(|key| given.remove(key).unwrap_or_default());
        let agents = match agents {
            _ if are_unknown == true => Vec::new(),
            Value::Array(agents) if !agents.is_empty() => agents,
            Value::Array(_) | Value::Null => vec![Value::Null],
            _ => Vec::new(),
        };
        let of_agent =
            |agent| Rules::parse(&general).followed_by(&Rules::parse(agent)).followed_by(&Rules::parse(&session));
        Self { by_agent: agents.iter().map(of_agent).collect() }
    }
}

impl HostPermissions {
    pub(crate) fn followed_by(&self, later: &Rules) -> Self {
        Self { by_agent: self.by_agent.iter().map(|rules| rules.clone().followed_by(later)).collect() }
    }

    /// Whether every agent may run the command unasked.
    pub(crate) fn allow(&self, command: &str, home: &Path) -> bool {
        let allow =
            |rules: &Rules| rules.effect(&["bash"], &[command], home).is_none_or(|effect| effect == Effect::Allow);
        !self.by_agent.is_empty() && self.by_agent.iter().all(allow)
    }
}
