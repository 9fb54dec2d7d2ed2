//! What the launcher is told to enforce.

use std::path::{Path, PathBuf};

use crate::layers::may_exist;

/// What a command may do with a path and all below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Hidden,
    Read,
    Write,
}

/// The kernel feature that enforces a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Namespace,
    Landlock,
    Seatbelt,
}

impl Backend {
    /// The name in config, in messages and after [`PROBE_FLAG`](crate::PROBE_FLAG).
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Namespace, Self::Landlock, Self::Seatbelt].into_iter().find(|backend| backend.name() == name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// Absolute and free of symbolic links. It need not exist.
    pub path: PathBuf,
    pub access: Access,
}

/// The rule with the longest matching path decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// `None` runs the program unconfined.
    pub backend: Option<Backend>,
    /// What the launcher executes: a shell, or a program that the plugin runs itself.
    pub program: PathBuf,
    /// For paths that no rule covers: `Read` or `Write`.
    pub elsewhere: Access,
    /// In any order, with at most one for a path.
    pub rules: Vec<Rule>,
}

impl Plan {
    pub fn unconfined(program: PathBuf) -> Self {
        Self { backend: None, program, elsewhere: Access::Write, rules: Vec::new() }
    }

    /// What a command may do with `path`, which is absolute and free of symbolic links.
    pub fn access(&self, path: &Path) -> Access {
        self.rules
            .iter()
            .filter(|rule| path.starts_with(&rule.path))
            .max_by_key(|rule| rule.path.components().count())
            .map_or(self.elsewhere, |rule| rule.access)
    }

    /// Whether Landlock cannot allow new entries directly in this otherwise writable folder.
    ///
    /// Landlock only allows, and what it allows holds for a whole tree. So a folder with a stricter
    /// rule below it is granted entry by entry. This looks at the disk, as the launcher does: a rule
    /// whose path does not exist splits nothing.
    pub fn splits(&self, folder: &Path) -> bool {
        self.access(folder) == Access::Write
            && self
                .rules
                .iter()
                .any(|rule| rule.access < Access::Write && rule.path.starts_with(folder) && may_exist(&rule.path))
    }
}
