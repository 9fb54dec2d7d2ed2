//! opencode 2's own tools that act beyond the reach of the sandbox. Most are called from inside `execute`.

use super::{Judge, Use};
use crate::actions::activity::CallEffect;
use crate::model::tool_call::ToolCall;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum HostsTool {
    MoveSession,
    ChangeWorktrees,
    Schedule,
    SaveImage,
}

impl HostsTool {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "opencode_session_move" => Some(Self::MoveSession),
            "opencode_worktree_create" | "opencode_worktree_remove" => Some(Self::ChangeWorktrees),
            "opencode_schedule_create" => Some(Self::Schedule),
            "experimental_image_generate" => Some(Self::SaveImage),
            _ => None,
        }
    }

    pub fn judge(self, judge: &mut Judge, call: &ToolCall) {
        match self {
            // The new directory decides whether the guard applies, and opencode runs the plugins that it finds there.
            Self::MoveSession => judge.object(
                "Moving a session could take it out of the guard's reach, so only the user may do that. Call \
                 switch_project to work on a project, or give a command a workdir."
                    .into(),
            ),
            Self::ChangeWorktrees => change_worktrees(judge, call),
            Self::Schedule => schedule(judge, call),
            Self::SaveImage => save_image(judge, call),
        }
    }
}

/// opencode runs `git worktree` in the repository of the session's directory.
fn change_worktrees(judge: &mut Judge, call: &ToolCall) {
    let directory = &judge.session.directory;
    let repository = directory.ancestors().find_map(|folder| git::open(folder).ok());
    let git_dir = repository.map(|repository| repository.commondir().to_owned());
    let target = call.text("directory").map(|spelt| judge.mend(spelt));
    let is_guarded = |path| {
        let (real, zone) = judge.policy.locate(path);
        !zone.is_writable() || judge.policy.guarded_below(&real).is_some()
    };
    if judge.bound.is_some() || git_dir.iter().chain(&target).any(|path| is_guarded(path)) {
        judge.object(
            "opencode's own worktree tools would change a repository or a folder that is protected here. Call \
             switch_project to get a worktree, and cleanup_worktrees or worktree's `discard` to remove one."
                .into(),
        );
    }
}

fn schedule(judge: &mut Judge, call: &ToolCall) {
    if ["if", "until"].iter().any(|key| call.args.get(*key).is_some_and(|check| check.get("run").is_some())) {
        judge.object(
            "opencode would run this schedule's command outside the sandbox. Schedule a prompt without `run`, and \
             make the check with the shell tool when it arrives."
                .into(),
        );
    }
}

fn save_image(judge: &mut Judge, call: &ToolCall) {
    judge.path_argument(call, "path", Use::Write);
    judge.effect = CallEffect::Command(Default::default());
    let sources = call.args.get("images").and_then(|images| images.as_array()).into_iter().flatten();
    for spelt in sources.filter_map(|source| source.as_str()).filter(|source| !source.starts_with("http")) {
        let session = judge.session;
        judge.check(&sys::paths::absolute(spelt, &session.directory, &session.context.home), Use::Read);
    }
}
