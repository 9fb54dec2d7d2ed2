//! What opencode has told of its own configuration.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::permissions::Rules;

/// By the directories that this process serves.
#[derive(Default)]
pub(crate) struct HostFacts {
    pub skill_folders: BTreeMap<PathBuf, Vec<PathBuf>>,
    /// The user's own.
    pub rules: BTreeMap<PathBuf, Rules>,
    /// Those whose host was configured while the config was broken, and so without `[permissions]`.
    pub without_permissions: BTreeSet<PathBuf>,
}
