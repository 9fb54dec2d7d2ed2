//! The profile for macOS's `sandbox-exec`. It is only text, so it is built and tested on every system.
//!
//! Paths travel as parameters and never enter the text, so no file name can change a rule.

use std::ffi::OsString;
use std::path::Path;

use crate::{Access, Plan, layers};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    /// For `-p`.
    pub text: String,
    /// `NAME=path`, each for one `-D`.
    pub parameters: Vec<OsString>,
}

impl Profile {
    /// Rules whose path fails `exists` are left out.
    pub fn new(plan: &Plan, exists: impl FnMut(&Path) -> bool) -> Self {
        let mut profile = Self { text: include_str!("seatbelt.sbpl").to_owned(), parameters: Vec::new() };
        let layers = layers::of(plan, exists);
        for layer in &layers {
            let actions: &[&str] = match layer.access {
                Access::Hidden => &["deny file-read* file-write*"],
                Access::Read => &["allow file-read*", "deny file-write*"],
                Access::Write => &["allow file-read* file-write*"],
            };
            profile.add(actions, "subpath", layer.path);
        }
        for folder in layers::ancestors(&layers, Access::Hidden) {
            profile.add(&["allow file-read-metadata"], "literal", folder);
        }
        // A rename counts as unlinking the old name.
        for folder in layers::ancestors(&layers, Access::Write) {
            profile.add(&["deny file-write-unlink"], "literal", folder);
        }
        profile
    }

    fn add(&mut self, actions: &[&str], filter: &str, path: &Path) {
        let name = format!("P{}", self.parameters.len());
        for action in actions {
            self.text += &format!("({action} ({filter} (param \"{name}\")))\n");
        }
        let mut parameter = OsString::from(name + "=");
        parameter.push(path);
        self.parameters.push(parameter);
    }
}
