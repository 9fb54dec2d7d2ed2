//! Before, during and after a call of one of the host's tools.

use std::collections::BTreeMap;

use napi::bindgen_prelude::{Either, Env, Object};
use napi_derive::napi;
use serde_json::Value;

use crate::boundary::{Args, Result, in_background, or_empty, text, to_js};
use crate::output::RewriteRecord;
use crate::session::session_call;

session_call!(ToolCall {
    #[doc = "In opencode 1: `read`, `write`, `edit`, `apply_patch`, `glob`, `grep`, `lsp`, `bash`, `task`,"]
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

impl From<relay_core::Verdict> for Verdict {
    fn from(verdict: relay_core::Verdict) -> Self {
        match verdict {
            relay_core::Verdict::Allow(changes) => Self::Allow { changes },
            relay_core::Verdict::Deny(reason) => Self::Deny { reason },
        }
    }
}

/// Judges a tool call before it runs. A guard that cannot decide denies.
#[napi(catch_unwind)]
pub fn guard(call: ToolCall) -> Verdict {
    relay_core::guard(&call.caller(), core_call(call.tool, call.args, call.call_id)).into()
}

/// `guard` for a host: where the worktree has to be made again or scanned first, that happens on another thread.
#[napi(catch_unwind, ts_return_type = "Verdict | Promise<Verdict>")]
pub fn guard_async(env: &Env, call: ToolCall) -> napi::Result<Either<Verdict, Object<'_>>> {
    match relay_core::guard_at_once(&call.caller(), core_call(call.tool, call.args, call.call_id)) {
        Ok(verdict) => Ok(Either::A(verdict.into())),
        Err(waiting) => in_background(env, None, move |_| Ok(Verdict::from(waiting.verdict()))).map(Either::B),
    }
}

pub(crate) fn core_call(tool: String, args: Option<Args>, id: Option<String>) -> relay_core::ToolCall {
    relay_core::ToolCall { tool, args: or_empty(args), id }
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
    #[doc = "As they ran."]
    #[napi(ts_type = "Record<string, unknown>")]
    pub args: Option<Args>,
    #[doc = "What the arguments that `guard` changed had been."]
    #[napi(ts_type = "Record<string, unknown>")]
    pub replaced: Option<Args>,
    pub title: Option<String>,
    pub output: String,
    #[doc = "A shell command's, unless it was stopped."]
    pub exit_code: Option<i32>,
    #[doc = "`output` is only the tail of a command's."]
    pub is_cut: Option<bool>,
    #[doc = "The file with all of it, unless the text names that as opencode 2 does."]
    pub output_path: Option<String>,
    #[doc = "From `shellEnvironment`."]
    pub ticket: Option<String>,
    #[doc = "From `rewrite`."]
    pub rewrite: Option<RewriteRecord>,
});

/// Only what has to change in a call's result.
#[napi(object, object_from_js = false)]
pub struct Revised {
    pub output: Option<String>,
    pub title: Option<String>,
    #[napi(ts_type = "Record<string, unknown>")]
    pub metadata: Value,
    /// For the host's record of the call.
    pub args: BTreeMap<String, String>,
}

fn revise(call: FinishedCall) -> relay_core::Result<Revised> {
    let caller = call.caller();
    let finished = relay_core::Finished {
        call: core_call(call.tool, call.args, call.call_id),
        replaced: or_empty(call.replaced),
        title: call.title.unwrap_or_default(),
        output: call.output,
        exit_code: call.exit_code,
        is_cut: call.is_cut.unwrap_or(false),
        output_path: call.output_path.map(Into::into),
        ticket: call.ticket.map(Into::into),
        rewrite: call.rewrite.map(Into::into),
    };
    let relay_core::Revised { output, title, metadata, args } = relay_core::after_tool(&caller, finished)?;
    Ok(Revised { output, title, metadata: metadata.into(), args })
}

/// Records what a call has read or changed, and gives what the model is to see of it: a command's output shortened
/// and with its exit status, a search without hidden files. If it throws, the output must not be shown.
#[napi(catch_unwind)]
pub fn after_tool(call: FinishedCall) -> Result<Revised> {
    revise(call).map_err(to_js)
}

/// `afterTool` on another thread, for an output that is cut, whose file may be very large.
#[napi(catch_unwind, ts_return_type = "Promise<Revised>")]
pub fn after_tool_async(env: &Env, call: FinishedCall) -> napi::Result<Object<'_>> {
    in_background(env, None, move |_| revise(call))
}

session_call!(FailedCall {
    pub call_id: String,
});

/// Reports a call that `guard` allowed, and that then failed or was refused by the host.
#[napi(catch_unwind)]
pub fn tool_failed(call: FailedCall) -> Result<()> {
    relay_core::tool_failed(&call.caller(), &call.call_id).map_err(to_js)
}
