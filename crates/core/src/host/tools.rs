//! The tools that a model sees: their descriptions, the checking of their arguments, and their results as text.

use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value, json};

use sys::{Error, Result, text};

use crate::actions::register::{self, Registration};
use crate::actions::worktree_tool::{self, Action};
use crate::actions::{cleanup, list_projects, switch};
use crate::model::Progress;
use crate::model::caller::{Actor, Caller};
use crate::model::runtime::Runtime;
use crate::model::tool_call::Args;
use crate::session::{Session, mailbox};

#[derive(Clone, Copy)]
enum Type {
    Text,
    Flag,
    Number,
    Texts,
    Choice(&'static [&'static str]),
}

struct Parameter {
    name: &'static str,
    kind: Type,
    is_required: bool,
    description: &'static str,
}

const fn required(name: &'static str, kind: Type, description: &'static str) -> Parameter {
    Parameter { name, kind, is_required: true, description }
}

const fn optional(name: &'static str, kind: Type, description: &'static str) -> Parameter {
    Parameter { name, kind, is_required: false, description }
}

/// A call whose arguments have been checked.
struct OwnCall<'a> {
    caller: &'a Caller,
    args: &'a Args,
    progress: Progress<'a>,
}

impl OwnCall<'_> {
    fn text(&self, name: &str) -> Option<String> {
        Some(self.args.get(name)?.as_str()?.to_owned())
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.args.get(name)?.as_bool()
    }

    fn number(&self, name: &str) -> Option<u32> {
        whole_number(self.args.get(name)?)
    }

    fn texts(&self, name: &str) -> Vec<String> {
        let one_or_many =
            self.args.get(name).map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        one_or_many.into_iter().flatten().filter_map(Value::as_str).map(Into::into).collect()
    }
}

/// Models also write `"3"` and `"#3"`.
fn whole_number(value: &Value) -> Option<u32> {
    let number = value.as_f64().filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|number| number as u32);
    number.or_else(|| value.as_str()?.trim_start_matches('#').parse().ok())
}

struct Tool {
    name: &'static str,
    description: &'static str,
    parameters: &'static [Parameter],
    run: fn(&OwnCall) -> Result<String>,
}

const TOOLS: &[Tool] = &[
    Tool {
        name: "list_project",
        description: "List the git projects and their unfinished worktrees.",
        parameters: &[],
        run: |call| {
            Session::of(call.caller)?.require_served()?;
            Ok(to_json(&list_projects::list_projects(&call.caller.runtime)?))
        },
    },
    Tool {
        name: "switch_project",
        description: "Work on a project: makes or resumes this session's own git worktree of it, where file tools and commands then run.",
        parameters: &[
            required("project_id", Type::Text, ""),
            optional("worktree", Type::Text, "A name, to start or resume a piece of work"),
        ],
        run: |call| {
            let project_id = call.text("project_id").unwrap_or_default();
            Ok(to_json(&switch::switch_project(
                call.caller,
                &project_id,
                call.text("worktree").as_deref(),
                call.progress,
            )?))
        },
    },
    Tool {
        name: "register_project",
        description: "Add a git repository as a project and switch to it. A folder is moved into the workspace; a URL is cloned.",
        parameters: &[
            required("dir", Type::Text, "Folder or URL"),
            optional("id", Type::Text, "Default: the folder's name"),
            optional("name", Type::Text, ""),
            optional("move", Type::Flag, "false leaves the folder where it is"),
        ],
        run: |call| {
            let (dir, id, name) = (call.text("dir").unwrap_or_default(), call.text("id"), call.text("name"));
            let request = Registration { dir, id, name, move_into_workspace: call.flag("move") };
            Ok(to_json(&register::register_project(call.caller, &request, call.progress)?))
        },
    },
    Tool {
        name: "leave_project",
        description: "Leave the current project. Its worktree is kept.",
        parameters: &[],
        run: |call| Ok(to_json(&switch::leave_project(call.caller)?)),
    },
    Tool {
        name: "cleanup_worktrees",
        description: "Free disk: remove stale worktrees that are merged or unused, and put the others away. No work is lost.",
        parameters: &[optional("dry_run", Type::Flag, "")],
        run: |call| {
            Ok(cleanup::cleanup_worktrees(
                Actor::Agent(call.caller),
                call.flag("dry_run").unwrap_or(false),
                call.progress,
            )?
            .to_string())
        },
    },
    Tool {
        name: "worktree",
        description: "Act on this worktree. status, diff: changes since the base. update: bring in the base. checkpoints: recent turns. \
            undo, redo: the last turn's files and commits, shell included. merge: land on the base. discard: remove, recoverably.",
        parameters: &[
            required("action", Type::Choice(Action::NAMES), ""),
            optional("paths", Type::Texts, "diff: show their lines"),
            optional("leave_conflicts", Type::Flag, "update: leave markers to resolve"),
            optional("checkpoint", Type::Number, "undo: go back to before it"),
            optional("name", Type::Text, "Another worktree"),
        ],
        run: |call| {
            let name = call.text("action").unwrap_or_default();
            let action =
                Action::named(&name, call.texts("paths"), call.flag("leave_conflicts"), call.number("checkpoint"))?;
            Ok(worktree_tool::act_on_worktree(
                Actor::Agent(call.caller),
                call.text("name").as_deref(),
                &action,
                call.progress,
            )?
            .text)
        },
    },
    Tool {
        name: mailbox::TOOL,
        description: "Talk to other opencode agents. Send only when the user asks, or to answer a message.",
        parameters: &[
            required("action", Type::Choice(&["identify", "list", "send", "read"]), ""),
            optional("surface", Type::Text, "send, read: an identifier from list"),
            optional("message", Type::Text, ""),
            optional("wait", Type::Number, "send: seconds to await the answer"),
            optional("lines", Type::Number, ""),
            optional("name", Type::Text, "identify: a name to take"),
        ],
        run: |call| {
            let [surface, message, name] = ["surface", "message", "name"].map(|name| call.text(name));
            let [lines, wait] = ["lines", "wait"].map(|name| call.number(name).map(f64::from));
            let action = call.text("action").unwrap_or_default().parse()?;
            let request = mailbox::Request { action, surface, message, lines, name, wait };
            Ok(mailbox::agent_comm(call.caller, &request)?.to_string())
        },
    },
];

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|error| error.to_string())
}

pub(crate) fn is_ours(name: &str) -> bool {
    TOOLS.iter().any(|tool| tool.name == name)
}

pub struct ToolDefinition {
    pub name: &'static str,
    pub description: &'static str,
    /// A JSON schema of the arguments.
    pub schema: Value,
}

/// The tools for a session in `directory`. With a broken config they are offered, so that they can say what is wrong.
pub fn tool_definitions(runtime: &Runtime, directory: &Path) -> Vec<ToolDefinition> {
    // Every adapter asks this as it starts.
    crate::model::install::leave_receipt(&runtime.env);
    let is_served = runtime.context().map_or(true, |context| context.serves(directory));
    let define = |tool: &Tool| ToolDefinition { name: tool.name, description: tool.description, schema: tool.schema() };
    let has_mail = runtime.context().map_or(true, |context| mailbox::is_enabled(&context));
    TOOLS.iter().filter(|tool| if tool.name == mailbox::TOOL { has_mail } else { is_served }).map(define).collect()
}

pub fn run_tool(caller: &Caller, name: &str, args: &Args, progress: Progress) -> Result<String> {
    let tool = TOOLS
        .iter()
        .find(|tool| tool.name == name)
        .ok_or_else(|| Error::input(format!("there is no tool {name:?}")))?;
    tool.check(args)?;
    (tool.run)(&OwnCall { caller, args, progress })
}

impl Tool {
    fn schema(&self) -> Value {
        let property = |parameter: &Parameter| {
            let mut property = match parameter.kind {
                Type::Text => json!({ "type": "string" }),
                Type::Flag => json!({ "type": "boolean" }),
                Type::Number => json!({ "type": "integer" }),
                Type::Texts => json!({ "type": "array", "items": { "type": "string" } }),
                Type::Choice(choices) => json!({ "type": "string", "enum": choices }),
            };
            if !parameter.description.is_empty() {
                property["description"] = parameter.description.into();
            }
            (parameter.name.to_owned(), property)
        };
        let required: Vec<_> =
            self.parameters.iter().filter(|parameter| parameter.is_required).map(|parameter| parameter.name).collect();
        json!({ "type": "object", "properties": self.parameters.iter().map(property).collect::<Map<_, _>>(), "required": required })
    }

    /// opencode 1 validates nothing. A misspelt `dry_run` or `move` must not pass for an absent one.
    fn check(&self, args: &Args) -> Result<()> {
        let names = || self.parameters.iter().map(|parameter| parameter.name);
        // Some providers cannot call a tool without arguments, and make one up.
        if let Some(key) = args.keys().find(|key| !self.parameters.is_empty() && !names().any(|name| name == *key)) {
            let (key, valid) = (text::shortened(key, 50), names().collect::<Vec<_>>().join(", "));
            return Err(Error::input(format!("{} has no argument {key:?}", self.name))
                .hint(format!("Its arguments are: {valid}")));
        }
        for Parameter { name, kind, is_required, .. } in self.parameters {
            let value = args.get(*name).filter(|value| !value.is_null());
            let (fits, wanted) = match kind {
                Type::Text => (value.is_some_and(Value::is_string), "a string".into()),
                Type::Flag => (value.is_some_and(Value::is_boolean), "true or false".into()),
                Type::Number => (value.and_then(whole_number).is_some(), "a whole number".into()),
                Type::Texts => {
                    let are_texts = |value: &Value| {
                        value.as_array().map_or(value.is_string(), |all| all.iter().all(Value::is_string))
                    };
                    (value.is_some_and(are_texts), "a list of strings".into())
                }
                Type::Choice(choices) => (
                    value.and_then(Value::as_str).is_some_and(|given| choices.contains(&given)),
                    format!("one of {}", choices.join(", ")),
                ),
            };
            if !fits && (value.is_some() || *is_required) {
                return Err(Error::input(format!("{} needs `{name}` to be {wanted}", self.name)));
            }
        }
        Ok(())
    }
}
