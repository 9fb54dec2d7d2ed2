//! Mends and judges the paths of `apply_patch`.

use super::{Judge, Use};
use crate::model::patch::with_paths;
use crate::model::tool_call::ToolCall;

pub(super) fn judge(judge: &mut Judge, call: &ToolCall) {
    let Some(patch) = call.text("patchText") else { return };
    let mended = with_paths(patch, |_, spelt| {
        let path = judge.mend(spelt);
        judge.check(&path, Use::Write);
        path.display().to_string()
    });
    judge.change(call, "patchText", mended);
}
