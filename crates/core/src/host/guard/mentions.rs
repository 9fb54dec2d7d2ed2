//! `@path` in a subagent's prompt, which opencode reads into the first message with no hook and no question.

use sys::paths;

use super::{Judge, Use};
use crate::host::configure;
use crate::model::tool_call::ToolCall;

pub(super) fn judge(judge: &mut Judge, call: &ToolCall) {
    let Some(prompt) = call.text("prompt") else { return };
    let hosts_base = configure::repository_root(&judge.session.directory);
    let (mut mended, mut copied) = (String::new(), 0);
    for (start, spelt) in mentions(prompt) {
        let (meant, hosts) = (judge.mend(spelt), paths::absolute(spelt, hosts_base, &judge.session.context.home));
        // A scoped package or a person is no path.
        if meant.exists() {
            judge.check(&meant, Use::Read);
        }
        let absolute = format!("@{}", meant.display());
        let can_be_spelt = mentions(&absolute).next().is_some_and(|(_, whole)| whole.len() + 1 == absolute.len());
        if meant != hosts && (meant.exists() || hosts.exists()) {
            // A path that opencode would cut short is left to the subagent to read.
            let mention = if can_be_spelt && meant.exists() { absolute } else { format!("`@{spelt}`") };
            mended.extend([&prompt[copied..start], &mention]);
            copied = start + 1 + spelt.len();
        }
    }
    if copied > 0 {
        judge.change(call, "prompt", mended + &prompt[copied..]);
    }
}

/// Each `@`'s position and path, as opencode's ``(?<![\w`])@(\.?[^\s`,.]*(?:\.[^\s`,.]+)*)`` finds them.
fn mentions(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut taken = 0;
    text.match_indices('@').filter_map(move |(at, _)| {
        let follows_a_word = text[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || "_`".contains(c));
        if at < taken || follows_a_word {
            return None;
        }
        let is_plain = |c: char| !c.is_whitespace() && !"`,.\u{feff}".contains(c);
        let rest = &text[at + 1..];
        let mut after = rest.strip_prefix('.').unwrap_or(rest).trim_start_matches(is_plain);
        while let Some(more) = after.strip_prefix('.').filter(|more| more.starts_with(is_plain)) {
            after = more.trim_start_matches(is_plain);
        }
        taken = text.len() - after.len();
        Some((at, &text[at + 1..taken])).filter(|(_, path)| !path.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mentions_are_found_as_opencode_finds_them() {
        let text = "see @/a/b.txt, @../c.d. and (@~/.env) me@host `@quoted` @ @中文";
        let found: Vec<_> = mentions(text).map(|(_, path)| path).collect();
        assert_eq!(found, ["/a/b.txt", "../c.d", "~/.env)", "中文"]);
    }
}
