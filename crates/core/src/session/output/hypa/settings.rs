//! The opencode-hypa plugin's four settings. A variable wins over an option; a bad value gives the default.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use sys::{Env, Result, files, paths};

use crate::model::config::output::EngineChoice;
use crate::model::context::Context;
use crate::model::tool_call::Args;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Source {
    Env,
    Options,
    Default,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HypaSetting<T> {
    pub value: T,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnAsk {
    Allow,
    Deny,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HypaSettings {
    pub binary: HypaSetting<String>,
    pub rewrite_timeout_ms: HypaSetting<u64>,
    pub ask_non_interactive: HypaSetting<OnAsk>,
    pub enabled: HypaSetting<bool>,
    /// About the values that were ignored.
    pub complaints: Vec<String>,
}

struct Reader<'a> {
    env: &'a Env,
    options: &'a Args,
    complaints: Vec<String>,
}

impl Reader<'_> {
    /// `parse` gets an option's value, or a variable's as a string.
    fn read<T>(
        &mut self,
        [option, variable, accepted]: [&str; 3],
        default: T,
        parse: fn(&Value) -> Option<T>,
    ) -> HypaSetting<T> {
        let from_variable = self.env.filled(variable);
        let from_option = self.options.get(option).filter(|value| !value.is_null());
        let given = from_variable.map(|text| (text.into(), Source::Env, variable));
        if let Some((value, source, name)) = given.or_else(|| Some((from_option?.clone(), Source::Options, option))) {
            match parse(&value) {
                Some(value) => return HypaSetting { value, source },
                None => self.complaints.push(format!("{name} is ignored: it has to be {accepted}")),
            }
        }
        HypaSetting { value: default, source: Source::Default }
    }
}

fn word(value: &Value) -> Option<String> {
    Some(value.as_str()?.trim().to_lowercase())
}

impl HypaSettings {
    pub fn read(env: &Env, options: &Args) -> Self {
        let mut reader = Reader { env, options, complaints: Vec::new() };
        let binary = ["binary", "OPENCODE_HYPA_BIN", "a program's name or path"];
        let timeout = ["rewriteTimeoutMs", "OPENCODE_HYPA_REWRITE_TIMEOUT_MS", "a whole number above 0"];
        let ask = ["askNonInteractive", "OPENCODE_HYPA_ASK_NON_INTERACTIVE", "allow or deny"];
        let enabled = ["enabled", "OPENCODE_HYPA_ENABLED", "true or false"];
        Self {
            binary: reader.read(binary, "hypa".into(), |value| {
                Some(value.as_str()?.trim().to_owned()).filter(|name| !name.is_empty())
            }),
            rewrite_timeout_ms: reader.read(timeout, 5000, |value| {
                let limit = value.as_f64().or_else(|| word(value)?.parse().ok())?;
                (limit >= 1.0 && limit.fract() == 0.0).then_some(limit as u64)
            }),
            ask_non_interactive: reader
                .read(ask, OnAsk::Deny, |value| serde_json::from_value(word(value)?.into()).ok()),
            enabled: reader.read(enabled, true, |value| match word(value).as_deref() {
                Some("1" | "true" | "yes" | "on") => Some(true),
                Some("0" | "false" | "no" | "off") => Some(false),
                _ => value.as_bool(),
            }),
            complaints: reader.complaints,
        }
    }

    /// The engine in effect. Hypa's commands need a POSIX shell.
    pub fn engine(&self, context: &Context) -> EngineChoice {
        let chosen = context.config.output.engine;
        let wants_hypa = chosen == EngineChoice::Hypa || self.binary.source != Source::Default;
        match chosen {
            _ if !context.config.general.enabled => EngineChoice::Off,
            EngineChoice::Off => EngineChoice::Off,
            _ if wants_hypa && self.enabled.value && cfg!(unix) => EngineChoice::Hypa,
            _ => EngineChoice::Builtin,
        }
    }

    /// As the host in that directory last recorded them. The dialogs run apart from it, and get no options.
    pub fn recorded(context: &Context, directory: &Path) -> Self {
        files::read_json(&record(context, directory))
            .ok()
            .flatten()
            .unwrap_or_else(|| Self::read(&context.env, &Args::new()))
    }

    /// Most users give none, and then nothing is written.
    pub fn record(&self, context: &Context, directory: &Path) -> Result<()> {
        let sources =
            [self.binary.source, self.rewrite_timeout_ms.source, self.ask_non_interactive.source, self.enabled.source];
        if sources == [Source::Default; 4] && self.complaints.is_empty() {
            return files::remove(&record(context, directory));
        }
        context.secure_state()?;
        files::write_json(&record(context, directory), self)
    }
}

fn record(context: &Context, directory: &Path) -> PathBuf {
    context.state("hypa").join(format!("{:016x}.json", xxh3_64(&paths::to_bytes(directory))))
}
