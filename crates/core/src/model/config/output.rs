//! The `[output]` table of the config.

use serde::Deserialize;

use compress::{Engine, Pattern, Rule};

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OutputSettings {
    pub engine: EngineChoice,
    pub keep_days: u32,
    pub references: bool,
    pub verbatim: Vec<Pattern>,
    rules: Vec<Rule>,
}

impl Default for OutputSettings {
    fn default() -> Self {
        Self { engine: EngineChoice::Builtin, keep_days: 7, references: true, verbatim: Vec::new(), rules: Vec::new() }
    }
}

impl OutputSettings {
    pub fn is_on(&self) -> bool {
        self.engine != EngineChoice::Off
    }

    pub fn engine_for<'a>(&'a self, command: &'a str) -> Engine<'a> {
        Engine::new(command, &self.verbatim, &self.rules)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum EngineChoice {
    Builtin,
    Hypa,
    Off,
}

impl EngineChoice {
    pub fn name(self) -> &'static str {
        match self {
            Self::Builtin => "builtin",
            Self::Hypa => "hypa",
            Self::Off => "off",
        }
    }
}
