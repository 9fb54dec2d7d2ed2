//! Shell output: the built-in compressor, Hypa's rewrites, and the dialogs that show both.

use std::collections::BTreeMap;

use napi::bindgen_prelude::*;
use napi_derive::napi;

use crate::boundary::{Args, RUNTIME, in_background, or_empty, text, to_js};
use crate::session::session_call;
use crate::tool_calls::{ToolCall, core_call};

session_call!(optional CommandOutput {
    pub command: String,
    #[doc = "Absent if the command was stopped."]
    #[napi(ts_type = "number | null")]
    pub exit_code: Option<Either<i32, Null>>,
    pub output: String,
    #[doc = "A file with all of the output, if `output` is only its tail. The result is no longer than that tail."]
    pub output_path: Option<String>,
});

#[napi(object, object_from_js = false)]
pub struct Compressed {
    pub output: String,
    pub shortened: bool,
    /// The file with all of it. Only a call with a session saves one.
    pub full_output: Option<String>,
}

/// Shortens a command's output with the built-in engine. What is short, or was asked for, comes back unchanged.
#[napi(catch_unwind)]
pub fn compress(call: CommandOutput) -> Compressed {
    let caller = call.caller();
    let CommandOutput { command, exit_code, output, output_path, .. } = call;
    let exit_code = if let Some(Either::A(code)) = exit_code { Some(code) } else { None };
    let ran = relay_core::Ran { command, exit_code, output, output_path: output_path.map(Into::into) };
    let relay_core::Compressed { output, shortened, full_output } =
        relay_core::compress(&RUNTIME, caller.as_ref(), ran);
    Compressed { output, shortened, full_output: full_output.map(text) }
}

#[napi(object, object_to_js = false)]
pub struct SentResult {
    pub tool: String,
    /// The call's command, pattern or path.
    pub subject: Option<String>,
    /// Absent if the request does not hold it, as after pruning.
    pub output: Option<String>,
    /// What the host adds apart from the output, such as the exit status.
    pub remark: Option<String>,
    /// The call was refused, or the tool threw.
    pub is_error: Option<bool>,
    /// Calls that the model made together have the same one.
    pub step: u32,
}

session_call!(SentResults {
    #[doc = "Every tool result of one request, in order."]
    pub results: Vec<SentResult>,
});

/// For each result, the text to send in this request if that differs: references stand for what an earlier one shows.
#[napi(catch_unwind)]
pub fn without_repeats(call: SentResults) -> crate::boundary::Result<Vec<Option<String>>> {
    let caller = call.caller();
    let results = call.results.into_iter().map(|result| relay_core::SentResult {
        tool: result.tool,
        subject: result.subject.unwrap_or_default(),
        output: result.output.unwrap_or_default(),
        remark: result.remark.unwrap_or_default(),
        is_error: result.is_error.unwrap_or(false),
        step: result.step,
    });
    relay_core::without_repeats(&caller, &results.collect::<Vec<_>>()).map_err(to_js)
}

/// Hypa's verdict. `Rewritten` and `GenericWrapper` replace the command; `Deny` and `Ask` block it.
#[napi(string_enum)]
pub enum RewriteOutcome {
    Rewritten,
    GenericWrapper,
    Passthrough,
    Deny,
    Ask,
}

macro_rules! convert_outcome {
    ($from:ty => $to:ty) => {
        impl From<$from> for $to {
            fn from(outcome: $from) -> Self {
                match outcome {
                    <$from>::Rewritten => Self::Rewritten,
                    <$from>::GenericWrapper => Self::GenericWrapper,
                    <$from>::Passthrough => Self::Passthrough,
                    <$from>::Deny => Self::Deny,
                    <$from>::Ask => Self::Ask,
                }
            }
        }
    };
}
convert_outcome!(RewriteOutcome => relay_core::RewriteOutcome);
convert_outcome!(relay_core::RewriteOutcome => RewriteOutcome);

#[napi(object)]
pub struct RewriteRecord {
    pub input: String,
    pub command: String,
    pub outcome: RewriteOutcome,
}

impl From<RewriteRecord> for relay_core::RewriteRecord {
    fn from(RewriteRecord { input, command, outcome }: RewriteRecord) -> Self {
        Self { input, command, outcome: outcome.into() }
    }
}

#[napi(object, object_to_js = false)]
pub struct HypaOptions {
    /// Where the host runs its sessions.
    pub directory: String,
    /// The plugin's options: `binary`, `rewriteTimeoutMs`, `askNonInteractive` and `enabled`.
    #[napi(ts_type = "Record<string, unknown>")]
    pub options: Option<Args>,
}

/// For the host's start: lets the dialogs, which run apart from it, show its settings.
#[napi(catch_unwind)]
pub fn record_hypa_options(host: HypaOptions) {
    relay_core::record_hypa_options(&RUNTIME, host.directory.as_ref(), &or_empty(host.options));
}

#[napi(object, object_from_js = false)]
pub struct HypaOffer {
    pub command: String,
    pub workdir: Option<String>,
    pub is_background: bool,
}

/// What to hand to `rewrite` for a call that `guard` has allowed, or null if Hypa has no part in it.
#[napi(catch_unwind, ts_args_type = "call: ToolCall, options?: Record<string, unknown>")]
pub fn hypa_offer(call: ToolCall, options: Option<Args>) -> Option<HypaOffer> {
    let (caller, call) = (call.caller(), core_call(call.tool, call.args, call.call_id));
    let offer = relay_core::hypa_offer(&caller, &call, or_empty(options))?;
    Some(HypaOffer { command: offer.command, workdir: offer.workdir.map(text), is_background: offer.is_background })
}

session_call!(optional RewriteCall {
    pub command: String,
    pub workdir: Option<String>,
    #[doc = "Such a command may be denied, but is never rewritten."]
    pub is_background: Option<bool>,
    #[doc = "The plugin's options. The `OPENCODE_HYPA_*` variables win over them."]
    #[napi(
        ts_type = "{ binary?: string, rewriteTimeoutMs?: number, askNonInteractive?: 'allow' | 'deny', enabled?: boolean }"
    )]
    pub options: Option<Args>,
    #[doc = "The host's rules: in general, of each agent that may be calling, and of the session. Each is a `permission`"]
    #[doc = "table or a list of rules. Only what they allow outright is rewritten, and nothing if they `areUnknown`."]
    #[napi(ts_type = "{ general?: unknown, agents?: unknown[], session?: unknown, areUnknown?: boolean }")]
    pub permissions: Option<Args>,
});

#[napi(object, object_from_js = false)]
pub struct Rewrite {
    pub outcome: RewriteOutcome,
    pub input: String,
    /// What to run, unless there is a refusal.
    pub command: String,
    /// Why the command must not run.
    pub refusal: Option<String>,
    /// To add to the command's environment.
    pub variables: BTreeMap<String, String>,
}

/// Asks Hypa which command runs in place of this one. Under another engine, or if Hypa fails: `Passthrough`.
#[napi(catch_unwind)]
pub fn rewrite(call: RewriteCall) -> Rewrite {
    let caller = call.caller();
    let offer = relay_core::Offer {
        command: call.command,
        workdir: call.workdir.map(Into::into),
        is_background: call.is_background.unwrap_or(false),
        options: or_empty(call.options),
        permissions: or_empty(call.permissions).into(),
    };
    let relay_core::Rewrite { record, refusal, variables } = relay_core::rewrite(&RUNTIME, caller.as_ref(), &offer);
    Rewrite { outcome: record.outcome.into(), input: record.input, command: record.command, refusal, variables }
}

/// `rewrite` on another thread.
#[napi(catch_unwind, ts_return_type = "Promise<Rewrite>")]
pub fn rewrite_async(env: &Env, call: RewriteCall) -> Result<Object<'_>> {
    in_background(env, None, move |_| Ok(rewrite(call)))
}

#[napi(object, object_from_js = false)]
pub struct DialogDefinition {
    /// Also its slash command.
    pub name: String,
    pub title: String,
}

#[napi(catch_unwind)]
pub fn dialog_definitions() -> Vec<DialogDefinition> {
    let definitions = relay_core::dialog_definitions().into_iter();
    definitions.map(|dialog| DialogDefinition { name: dialog.name.into(), title: dialog.title.into() }).collect()
}

session_call!(optional DialogCall {
    #[doc = "A name from `dialogDefinitions`."]
    pub name: String,
});

#[napi(object, object_from_js = false)]
pub struct Dialog {
    pub title: String,
    pub message: String,
}

/// A dialog's text as of now.
#[napi(catch_unwind, ts_return_type = "Promise<Dialog>")]
pub fn dialog(env: &Env, call: DialogCall) -> Result<Object<'_>> {
    in_background(env, None, move |_| {
        let dialog =
            relay_core::dialog(&RUNTIME, &call.name, call.directory.as_ref().map(Into::into), call.caller().as_ref())?;
        Ok(Dialog { title: dialog.title.into(), message: dialog.message })
    })
}
