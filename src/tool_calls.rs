//! Before, during and after a call of one of the host's tools.

use std::collections::BTreeMap;

use napi_derive::napi;

use crate::boundary::{Args, Result, text, to_js};
use crate::session::session_call;

session_call!(ToolCall {
    #[doc = "As opencode 1 names it: `read`, `write`, `edit`, `apply_patch`, `glob`, `grep`, `lsp`, `bash`, `task`,"]
    #[doc = "`skill`, or any other plugin's tool."]
    pub tool: String,
    #[doc = "The host's id for the call. Give it if `afterTool` or `toolFailed` will report the call's end."]
    pub call_id: Option<String>,
    #[napi(ts_type = "Record<string, unknown>")]
    pub args: Option<Args>,
});

#[napi(discriminant = "decision", discriminant_case = "lowercase", object_from_js = false)]
pub enum Verdict {
    Allow {
        /// The arguments to replace before the call runs.
        changes: BTreeMap<String, String>,
    },
    Deny {
        /// Why, and what to do instead.
        reason: String,
    },
}

/// Judges a tool call before it runs. A guard that cannot decide denies.
#[napi(catch_unwind)]
pub fn guard(call: ToolCall) -> Verdict {
    match relay_core::guard(&call.caller(), &core_call(call.tool, call.args, call.call_id)) {
        relay_core::Verdict::Allow(changes) => Verdict::Allow { changes },
        relay_core::Verdict::Deny(reason) => Verdict::Deny { reason },
    }
}

fn core_call(tool: String, args: Option<Args>, id: Option<String>) -> relay_core::ToolCall {
    relay_core::ToolCall { tool, args: args.map(|args| args.0).unwrap_or_default(), id }
}

/// Who wrote a command. Only the model's are confined.
#[napi(string_enum = "lowercase")]
pub enum Issuer {
    Model,
    User,
}

session_call!(ShellStart {
    pub issuer: Issuer,
    pub command: Option<String>,
});

#[napi(object, object_from_js = false)]
pub struct ShellEnvironment {
    /// To add to the command's environment.
    pub variables: BTreeMap<String, String>,
    /// To hand to `afterTool`.
    pub ticket: Option<String>,
}

/// The variables for one shell command: those of `on_switch`, the ports, and the launcher's ticket.
#[napi(catch_unwind)]
pub fn shell_environment(start: ShellStart) -> Result<ShellEnvironment> {
    let issuer = match start.issuer {
        Issuer::Model => relay_core::Issuer::Model,
        Issuer::User => relay_core::Issuer::User,
    };
    let found = relay_core::shell_environment(&start.caller(), issuer, start.command.as_deref().unwrap_or_default())
        .map_err(to_js)?;
    Ok(ShellEnvironment { variables: found.variables, ticket: found.ticket.map(text) })
}

session_call!(FinishedCall {
    pub tool: String,
    pub call_id: Option<String>,
    #[doc = "As they ran, except for a skill's name, which is the one that was asked for."]
    #[napi(ts_type = "Record<string, unknown>")]
    pub args: Option<Args>,
    pub output: String,
    #[doc = "A shell command's, unless it was stopped."]
    pub exit_code: Option<i32>,
    pub ticket: Option<String>,
});

/// The output to show in place of a finished call's, or null if it can stay.
#[napi(catch_unwind)]
pub fn after_tool(call: FinishedCall) -> Result<Option<String>> {
    let caller = call.caller();
    let finished = relay_core::Finished {
        call: core_call(call.tool, call.args, call.call_id),
        output: call.output,
        exit_code: call.exit_code,
        ticket: call.ticket.map(Into::into),
    };
    relay_core::after_tool(&caller, &finished).map_err(to_js)
}

session_call!(FailedCall {
    pub call_id: String,
});

/// Reports a call that `guard` allowed, and that then failed or was refused by the host.
#[napi(catch_unwind)]
pub fn tool_failed(call: FailedCall) -> Result<()> {
    relay_core::tool_failed(&call.caller(), &call.call_id).map_err(to_js)
}
