//! Names the rule that put a path into its zone, for a person who wants to change the outcome.

use std::path::Path;

use serde::Serialize;

use sys::paths;

use super::{HiddenBy, Policy, Zone};
use crate::model::config::PathPattern;
use crate::model::config::path_patterns::Patterns;

#[derive(Clone, Debug, Serialize)]
pub struct Rule {
    /// A config key, or the name of a built-in rule.
    pub name: &'static str,
    pub detail: String,
}

impl Rule {
    pub(crate) fn new(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, detail: detail.into() }
    }
}

impl Policy<'_> {
    /// `real` and `zone` are what `locate` gave for `spelt`.
    pub fn rule(&self, spelt: &Path, real: &Path, zone: Zone) -> Rule {
        let (guard, entry) = (&self.context.config.guard, paths::resolve_parent(spelt));
        let matching = |patterns: &[PathPattern]| {
            let covers = |pattern: &&PathPattern| {
                let alone = Patterns::new([*pattern].into_iter(), &self.context.home);
                alone.is_ok_and(|alone| alone.covers(real, None) || alone.covers(&entry, None))
            };
            patterns.iter().find(covers).map(|pattern| format!("it matches {:?}", pattern.0)).unwrap_or_default()
        };
        let is_lifted = self.places.denied.covers(real, None) && self.places.allowed_anywhere.covers(real, None);
        let allowed_folder = guard.allow_dirs.iter().find(|folder| real.starts_with(paths::resolve(folder)));
        match zone {
            Zone::Own | Zone::Open if is_lifted || self.places.allowed.covers(real, None) => {
                Rule::new("guard.allow_paths", matching(&guard.allow_paths))
            }
            Zone::Own => Rule::new("own worktree", "a session may change its worktree and git directory"),
            Zone::Open if !self.is_bound() => {
                Rule::new("unbound", "a session in no project may change what is not protected")
            }
            Zone::Open => match allowed_folder {
                Some(folder) => Rule::new("guard.allow_dirs", format!("it is in {}", folder.display())),
                None => {
                    Rule::new("shared folder", "temporary folders, package caches and remotes on disk are writable")
                }
            },
            Zone::Readable => Rule::new("read-only", "attachments, skills and dependency sources can be read"),
            Zone::Outside => Rule::new("outside", "it is outside the worktree and guard.allow_dirs"),
            Zone::MainCopy(main) => Rule::new("main copy", format!("it is in the main copy of `{}`", main.project_id)),
            Zone::Workspace => Rule::new("paths.workspace_root", "the workspace holds the main copies"),
            Zone::OtherWorktree => Rule::new("paths.worktree_root", "it is not in this session's worktree"),
            Zone::Protected(what) => Rule::new("protected", format!("it is {what}")),
            Zone::Hidden(HiddenBy::DenyPaths) => Rule::new("guard.deny_paths", matching(&guard.deny_paths)),
            Zone::Hidden(HiddenBy::State) => Rule::new("paths.state_dir", "the plugin's state is hidden"),
        }
    }
}
