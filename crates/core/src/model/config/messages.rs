//! The `[messages]` table of the config.

use std::num::NonZeroU32;

use serde::Deserialize;

const MOST_IN_A_ROW: NonZeroU32 = NonZeroU32::new(20).unwrap();

#[derive(Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Messages {
    pub enabled: bool,
    pub wake_mode: WakeMode,
    pub reach: Reach,
    pub most_in_a_row: NonZeroU32,
    pub terminals: TerminalUse,
}

impl Default for Messages {
    fn default() -> Self {
        Self {
            enabled: true,
            wake_mode: WakeMode::Plan,
            reach: Reach::Chat,
            most_in_a_row: MOST_IN_A_ROW,
            terminals: TerminalUse::Inside,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum WakeMode {
    Plan,
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reach {
    Chat,
    Everyone,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum TerminalUse {
    /// The multiplexer that this process runs in.
    Inside,
    /// From outside tmux, its default server too.
    Always,
    Off,
}
