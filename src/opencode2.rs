//! What only the adapter for opencode 2 needs.

use napi_derive::napi;
use relay_core::opencode2;

use crate::boundary::{Result, text, to_js};
use crate::session::session_call;

#[napi(object, object_from_js = false)]
pub struct RenamedTool {
    pub tool: String,
    /// What `guard` and `afterTool` call it.
    pub core_tool: String,
    pub argument: Option<String>,
    pub core_argument: Option<String>,
}

/// The tools and arguments that opencode 2 names otherwise than opencode 1.
#[napi(catch_unwind, js_name = "v2Names")]
pub fn v2_names() -> Vec<RenamedTool> {
    let convert = |renamed: &opencode2::Renamed| {
        let (argument, core_argument) = renamed.argument.map(|(theirs, ours)| (theirs.into(), ours.into())).unzip();
        RenamedTool { tool: renamed.tool.into(), core_tool: renamed.core_tool.into(), argument, core_argument }
    };
    opencode2::RENAMED.iter().map(convert).collect()
}

#[napi(string_enum = "lowercase")]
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

#[napi(object)]
pub struct PermissionRule {
    pub action: String,
    pub resource: String,
    pub effect: PermissionEffect,
}

#[napi(object, object_to_js = false)]
pub struct HostFacts {
    pub directory: String,
    /// The one that the host would start for a command, once that is known.
    pub shell: Option<String>,
    /// Each skill's file.
    pub skills: Vec<String>,
    /// The default agent's.
    pub rules: Vec<PermissionRule>,
}

#[napi(object, object_from_js = false)]
pub struct HostSettings {
    /// To start for the model's commands.
    pub shell: Option<String>,
    /// A skill to add without listing it.
    pub stand_in_id: String,
    pub stand_in_file: String,
    /// The rules of `[permissions]` that ask or deny, for `rewrite`.
    pub restrictions: Vec<PermissionRule>,
}

/// `configureHost` for opencode 2. Call it again whenever the facts may have changed.
#[napi(catch_unwind, js_name = "v2Configure")]
pub fn v2_configure(host: HostFacts) -> Result<HostSettings> {
    let to_core =
        |PermissionRule { action, resource, effect }| opencode2::Rule { action, resource, effect: effect.into() };
    let from_core =
        |opencode2::Rule { action, resource, effect }| PermissionRule { action, resource, effect: effect.into() };
    let facts = opencode2::Facts {
        shell: host.shell.map(Into::into),
        skills: host.skills.into_iter().map(Into::into).collect(),
        rules: host.rules.into_iter().map(to_core).collect(),
    };
    let settings = opencode2::configure(host.directory.as_ref(), facts).map_err(to_js)?;
    Ok(HostSettings {
        shell: settings.shell.map(text),
        stand_in_id: settings.stand_in.0.into(),
        stand_in_file: text(settings.stand_in.1),
        restrictions: settings.restrictions.into_iter().map(from_core).collect(),
    })
}

#[napi(object, object_to_js = false)]
pub struct PermissionQuestion {
    pub directory: String,
    pub action: String,
    pub resources: Vec<String>,
    /// By the host's own rules.
    pub effect: PermissionEffect,
}

/// Applies `[permissions]` after the host's own rules.
#[napi(catch_unwind, js_name = "v2Permission")]
pub fn v2_permission(question: PermissionQuestion) -> PermissionEffect {
    let PermissionQuestion { directory, action, resources, effect } = question;
    opencode2::permission(directory.as_ref(), &action, &resources, effect.into()).into()
}

session_call!(HostsMessage {
    pub text: String,
});

/// Whether a message with AGENTS.md files, added by the host, is to be kept from the model.
#[napi(catch_unwind, js_name = "v2ShouldDropInstructions")]
pub fn v2_should_drop_instructions(message: HostsMessage) -> bool {
    opencode2::should_drop_instructions(&message.caller(), &message.text)
}

#[napi(object, object_to_js = false)]
pub struct HostProcess {
    pub argv: Vec<String>,
    pub ppid: u32,
}

/// Whether this server ends with the turn of the `opencode run` that started it.
#[napi(catch_unwind, js_name = "v2ServesOneRun")]
pub fn v2_serves_one_run(process: HostProcess) -> bool {
    opencode2::serves_one_run(&process.argv, process.ppid)
}
