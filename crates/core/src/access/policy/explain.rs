//! Says why a path is out of reach and what to do instead, for a model and for the person in the chat.

use std::path::{Path, PathBuf};

use sys::{files, paths, text};

use super::{HiddenBy, Policy, Zone};

impl Policy<'_> {
    /// `real` is where `spelt` leads.
    pub fn explain(&self, spelt: &Path, real: &Path, zone: Zone) -> String {
        let shown = |path: &Path| text::one_line(&text::shortened(&path.display().to_string(), 400));
        let through_link = real != spelt && self.worktree.is_some_and(|worktree| spelt.starts_with(&worktree.workdir));
        let subject =
            if through_link { format!("{} leads to {}, which", shown(spelt), shown(real)) } else { shown(spelt) };
        let stay = self.worktree.map(|worktree| format!("Work in {}", worktree.workdir.display()));
        let ask = "ask the user to add the folder to guard.allow_dirs";
        // Users of the predecessor list the workspace in `deny_paths`, and still need to be pointed to the worktree.
        if let Some(matching) = self.matching_path(real).filter(|matching| !self.is_denied(matching)) {
            return format!(
                "{subject} is in the project's main copy, which agents leave alone. Use {} instead.",
                shown(&matching)
            );
        }
        let reason = match zone {
            Zone::MainCopy(main) => format!(
                "is in the main copy of `{0}`, which agents leave alone. Call switch_project with `{0}` to get a worktree of it",
                main.project_id
            ),
            Zone::Workspace => {
                "is in the workspace, which holds the main copies. Use list_project and switch_project, \
                or register_project for a new repository"
                    .into()
            }
            Zone::OtherWorktree => {
                format!(
                    "is not in this session's worktree. {}",
                    stay.unwrap_or_else(|| "Call switch_project to get one".into())
                )
            }
            Zone::Protected(what) => format!("is {what}, which is protected. Ask the user to make the change"),
            Zone::Hidden(HiddenBy::DenyPaths) => "is hidden by guard.deny_paths. Do without it, or ask the user".into(),
            Zone::Hidden(HiddenBy::State) => "is the plugin's own state, which is hidden. Use its tools instead".into(),
            // `allow_dirs` would not open it.
            Zone::Readable if real.ancestors().any(|folder| self.places.guarded.contains_key(folder)) => {
                "is in a protected folder, and can only be read. Work on a copy of it".into()
            }
            Zone::Readable if self.is_bound() => format!("is read-only here. Copy it into the worktree, or {ask}"),
            Zone::Readable => "is read-only here. Work on a copy of it".into(),
            Zone::Outside | Zone::Own | Zone::Open => {
                format!("is outside this session's worktree. {}, or {ask}", stay.unwrap_or_default())
            }
        };
        format!("{subject} {reason}.")
    }

    /// The worktree's counterpart of a path in its own project's main copy.
    fn matching_path(&self, real: &Path) -> Option<PathBuf> {
        let worktree = self.worktree.filter(|worktree| worktree.is_recorded())?;
        let inside = real.strip_prefix(paths::resolve(&worktree.record.main_copy)).ok()?;
        let is_elsewhere =
            matches!(self.zone(real), Zone::MainCopy(_) | Zone::Workspace | Zone::Hidden(HiddenBy::DenyPaths));
        let root = if inside.starts_with(".git") {
            files::parent(&worktree.common_dir()).to_owned()
        } else {
            worktree.workdir.clone()
        };
        let matching = paths::normalize(&root.join(inside));
        (is_elsewhere && paths::resolve(&matching) != real).then_some(matching)
    }
}
