//! Config values that are checked as they are read, so that a mistake is reported with its line.

use serde::Deserialize;
use toml::Value;

const LONGEST_ID: usize = 100;

/// Names a folder below the worktree root.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ProjectId(pub String);

impl TryFrom<String> for ProjectId {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let is_odd = |c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c);
        if id.is_empty()
            || id.len() > LONGEST_ID
            || id.starts_with(['.', '-'])
            || id.trim() != id
            || id.contains(is_odd)
        {
            return Err(format!(
                "{:?} is not a valid project id. Use a plain folder name of up to {LONGEST_ID} bytes, \
                 with no slash and no leading dot or dash",
                sys::text::shortened(&id, LONGEST_ID)
            ));
        }
        Ok(Self(id))
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct BranchPrefix(pub String);

impl TryFrom<String> for BranchPrefix {
    type Error = String;

    fn try_from(prefix: String) -> Result<Self, String> {
        match git2::Branch::name_is_valid(&format!("{prefix}x")) {
            Ok(true) => Ok(Self(prefix)),
            _ => Err(format!("git allows no branch name that starts with {prefix:?}")),
        }
    }
}

/// One shell command, or a list of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Commands(pub Vec<String>);

impl TryFrom<Value> for Commands {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let list = if value.is_array() { value } else { Value::Array(vec![value]) };
        let commands: Vec<String> = list.try_into().map_err(|_| "expected a command in quotes, or a list of them")?;
        Ok(Self(commands.into_iter().filter(|command| !command.trim().is_empty()).collect()))
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) enum BaseBranch {
    Named(String),
    /// Prints the ref.
    Command(String),
}

impl TryFrom<Value> for BaseBranch {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        match (&value, value.get("command")) {
            (Value::String(name), _) => Ok(Self::Named(name.trim().into())),
            (Value::Table(table), Some(Value::String(command))) if table.len() == 1 => {
                Ok(Self::Command(command.clone()))
            }
            _ => Err(r#"expected a ref in quotes, or { command = "…" }"#),
        }
    }
}

/// An entry of `deny_paths` or `allow_paths`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct PathPattern(pub String);

impl TryFrom<String> for PathPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        let pattern = pattern.trim();
        if pattern.is_empty() {
            return Err("an empty pattern matches nothing. Remove it".into());
        }
        // Taken literally it would match nothing, and leave open what the user meant to hide.
        if pattern.starts_with('$') {
            return Err(format!("variables are not expanded in {pattern:?}. Write the path out, with ~ for HOME"));
        }
        globset::Glob::new(pattern).map_err(|error| error.to_string())?;
        Ok(Self(pattern.into()))
    }
}
