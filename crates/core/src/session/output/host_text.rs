//! What opencode itself writes at the end of a command's output.

use std::path::PathBuf;

/// The plugin's own, for opencode 1, which does not tell the model.
pub(super) const EXIT_NOTE: &str = "[exit status ";

/// Whether it ends as the result of a command does that failed or was stopped.
pub(super) fn tells_of_failure(text: &str) -> bool {
    let last = text.trim_end().rsplit('\n').next().unwrap_or_default();
    [EXIT_NOTE, "Exited with code ", "Command exceeded timeout of ", "</shell_metadata>"]
        .iter()
        .any(|start| last.starts_with(start))
        && last != "Exited with code 0"
}

/// Splits off the remark on a command that was stopped.
pub(super) fn split_remark(output: &str, exit_code: Option<i32>) -> (&str, &str) {
    let of_opencode_1 = || output.rfind("\n\n<shell_metadata>\n").filter(|_| exit_code.is_none());
    let of_opencode_2 =
        || output.rfind("\n\nCommand exceeded timeout of ").filter(|at| !output[at + 2..].contains('\n'));
    output.split_at(of_opencode_2().or_else(of_opencode_1).unwrap_or(output.len()))
}

/// opencode 2 names the file with all of a long output only in its text.
pub(crate) fn file_named_in(output: &str, exit_code: Option<i32>) -> Option<PathBuf> {
    let (_, line) = split_remark(output, exit_code).0.rsplit_once("\n\n[showing lines ")?;
    let file = line.split_once("; full output saved to ")?.1.strip_suffix(']')?;
    (!line.contains('\n')).then(|| file.into())
}
