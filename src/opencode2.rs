//! What only the adapter for opencode 2 needs.

use napi::bindgen_prelude::{Env, Object};
use napi_derive::napi;
use relay_core::opencode2;

use crate::boundary::{RUNTIME, Result, in_background, text, to_js};
use crate::session::session_call;

#[napi(string_enum = "lowercase", namespace = "adapter")]
pub enum PermissionEffect {
    Allow,
    Ask,
    Deny,
}

impl From<PermissionEffect> for relay_core::Effect {
    fn from(effect: PermissionEffect) -> Self {
        match effect {
            PermissionEffect::Allow => Self::Allow,
            PermissionEffect::Ask => Self::Ask,
            PermissionEffect::Deny => Self::Deny,
        }
    }
}

impl From<relay_core::Effect> for PermissionEffect {
    fn from(effect: relay_core::Effect) -> Self {
        match effect {
            relay_core::Effect::Allow => Self::Allow,
            relay_core::Effect::Ask => Self::Ask,
            relay_core::Effect::Deny => Self::Deny,
        }
    }
}

#[napi(namespace = "adapter", object, object_to_js = false)]
pub struct PermissionRule {
    pub action: String,
    pub resource: String,
    pub effect: PermissionEffect,
}

#[napi(namespace = "adapter", object, object_to_js = false)]
pub struct HostFacts {
    pub directory: String,
    /// The one that the host would start for a command, once that is known.
    pub shell: Option<String>,
    /// Each skill's file.
    pub skills: Vec<String>,
    /// The default agent's.
    pub rules: Vec<PermissionRule>,
}

#[napi(namespace = "adapter", object, object_from_js = false)]
pub struct HostSettings {
    /// To start for the model's commands.
    pub shell: Option<String>,
    /// A skill to add without listing it.
    pub stand_in_id: String,
    pub stand_in_file: String,
}

/// `configureHost` for opencode 2. Call it again whenever the facts may have changed.
#[napi(catch_unwind, namespace = "adapter", js_name = "v2Configure")]
pub fn v2_configure(host: HostFacts) -> Result<HostSettings> {
    let to_core = |PermissionRule { action, resource, effect }| relay_core::PermissionRule {
        action,
        resource: Some(resource),
        effect: effect.into(),
    };
    let facts = opencode2::Facts {
        shell: host.shell.map(Into::into),
        skills: host.skills.into_iter().map(Into::into).collect(),
        rules: host.rules.into_iter().map(to_core).collect(),
    };
    let settings = opencode2::configure(&RUNTIME, host.directory.as_ref(), facts).map_err(to_js)?;
    Ok(HostSettings {
        shell: settings.shell.map(text),
        stand_in_id: settings.stand_in.0.into(),
        stand_in_file: text(settings.stand_in.1),
    })
}

#[napi(namespace = "adapter", object, object_to_js = false)]
pub struct PermissionQuestion {
    pub directory: String,
    pub action: String,
    pub resources: Vec<String>,
    /// By the host's own rules.
    pub effect: PermissionEffect,
}

/// Applies `[permissions]` after the host's own rules.
#[napi(catch_unwind, namespace = "adapter", js_name = "v2Permission")]
pub fn v2_permission(question: PermissionQuestion) -> PermissionEffect {
    let PermissionQuestion { directory, action, resources, effect } = question;
    opencode2::permission(&RUNTIME, directory.as_ref(), &action, &resources, effect.into()).into()
}

session_call!(UsersMessages {
    #[doc = "Of the messages in the user's role, some of which the host has added."]
    pub texts: Vec<String>,
});

#[napi(namespace = "adapter", discriminant = "action", discriminant_case = "lowercase", object_from_js = false)]
pub enum Revision {
    Keep,
    Drop,
    Replace { text: String },
}

/// What the model is to get of each: no instructions twice or from hidden files, and background output shortened.
#[napi(catch_unwind, namespace = "adapter", js_name = "v2ReviseMessages", ts_return_type = "Promise<Array<Revision>>")]
pub fn v2_revise_messages(env: &Env, messages: UsersMessages) -> napi::Result<Object<'_>> {
    let caller = messages.caller();
    let revise = move |text: &String| match opencode2::revise_message(&caller, text) {
        opencode2::Revision::Keep => Revision::Keep,
        opencode2::Revision::Drop => Revision::Drop,
        opencode2::Revision::Replace(text) => Revision::Replace { text },
    };
    in_background(env, None, move |_| Ok(messages.texts.iter().map(revise).collect::<Vec<_>>()))
}

/// A shell call that `guard` has allowed, and that is not over yet.
#[napi(namespace = "adapter", object, object_to_js = false)]
pub struct OpenCommand {
    pub session_id: String,
    pub command: Option<String>,
    pub workdir: Option<String>,
    /// Its shell has not been started.
    pub is_waiting: bool,
}

impl From<OpenCommand> for opencode2::OpenCommand {
    fn from(OpenCommand { session_id, command, workdir, is_waiting }: OpenCommand) -> Self {
        Self { session_id, command, workdir, is_waiting }
    }
}

fn to_core(open: Vec<OpenCommand>) -> Vec<opencode2::OpenCommand> {
    open.into_iter().map(Into::into).collect()
}

/// The index of the call that a starting shell is for. With none it may be the user's.
#[napi(catch_unwind, namespace = "adapter", js_name = "v2ShellOwner")]
pub fn v2_shell_owner(open: Vec<OpenCommand>, command: String, folder: Option<String>) -> Option<u32> {
    opencode2::owner(&to_core(open), &command, folder.as_deref()).map(|index| index as u32)
}

/// The index of another session's call that this one could be taken for, and that has to start first.
#[napi(catch_unwind, namespace = "adapter", js_name = "v2ShellTwin")]
pub fn v2_shell_twin(open: Vec<OpenCommand>, call: OpenCommand) -> Option<u32> {
    opencode2::twin(&to_core(open), &call.into()).map(|index| index as u32)
}
