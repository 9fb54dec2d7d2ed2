//! What a host needs at its start: changes to its configuration, and the tools to offer.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::boundary::{Args, OnProgress, RUNTIME, Result, in_background, or_empty, text, to_js};
use crate::session::session_call;

/// The parts of opencode's configuration that the plugin changes.
#[napi(object)]
pub struct HostConfig {
    /// Where the host runs its sessions.
    pub directory: String,
    pub shell: Option<String>,
    #[napi(
        ts_type = "'allow' | 'ask' | 'deny' | Record<string, 'allow' | 'ask' | 'deny' | Record<string, 'allow' | 'ask' | 'deny'> | undefined>"
    )]
    pub permission: Option<Value>,
    pub skill_paths: Option<Vec<String>>,
    /// For an old opencode, which skips a skill that has none.
    pub needs_skill_descriptions: Option<bool>,
}

/// Takes the user's values, and returns those to use: the launcher as the shell, and more permissions and skills.
#[napi(catch_unwind)]
pub fn configure_host(config: HostConfig) -> Result<HostConfig> {
    let HostConfig { directory, shell, permission, skill_paths, needs_skill_descriptions } = config;
    let users = relay_core::HostConfig {
        shell: shell.map(Into::into),
        permission,
        skill_paths: skill_paths.unwrap_or_default(),
        needs_skill_descriptions: needs_skill_descriptions.unwrap_or(false),
    };
    let config = relay_core::configure_host(&RUNTIME, directory.as_ref(), users).map_err(to_js)?;
    let skill_paths = Some(config.skill_paths).filter(|paths| !paths.is_empty());
    Ok(HostConfig {
        directory,
        shell: config.shell.map(text),
        permission: config.permission,
        skill_paths,
        needs_skill_descriptions,
    })
}

#[napi(namespace = "adapter", object, object_to_js = false)]
pub struct HostProcess {
    pub argv: Vec<String>,
    pub ppid: u32,
}

/// Whether the host ends with the turn of an `opencode run`, so that no message may wake its sessions.
#[napi(catch_unwind, namespace = "adapter")]
pub fn serves_one_run(process: HostProcess) -> bool {
    relay_core::serves_one_run(&RUNTIME, &process.argv, process.ppid)
}

#[napi(object, object_to_js = false)]
pub struct HostPlace {
    pub directory: String,
}

#[napi(object, object_from_js = false)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    #[napi(ts_type = "{ type: 'object', properties: Record<string, object>, required: string[] }")]
    pub schema: Value,
}

/// The tools to offer to a session in that directory.
#[napi(catch_unwind)]
pub fn tool_definitions(place: HostPlace) -> Vec<ToolDefinition> {
    let convert = |tool: relay_core::ToolDefinition| ToolDefinition {
        name: tool.name.into(),
        description: tool.description.into(),
        schema: tool.schema,
    };
    relay_core::tool_definitions(&RUNTIME, place.directory.as_ref()).into_iter().map(convert).collect()
}

session_call!(OwnToolCall {
    #[doc = "A name from `toolDefinitions`."]
    pub tool: String,
    #[napi(ts_type = "Record<string, unknown>")]
    pub args: Option<Args>,
});

/// Checks the arguments, runs one of the plugin's tools on another thread, and gives the text for the model.
#[napi(
    catch_unwind,
    ts_args_type = "call: OwnToolCall, onProgress?: (line: string) => void",
    ts_return_type = "Promise<string>"
)]
pub fn run_tool(env: &Env, call: OwnToolCall, on_progress: Option<OnProgress>) -> napi::Result<Object<'_>> {
    in_background(env, on_progress, move |progress| {
        relay_core::run_tool(&call.caller(), &call.tool, &or_empty(call.args), progress)
    })
}
