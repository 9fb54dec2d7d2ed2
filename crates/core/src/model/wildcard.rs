//! The patterns of opencode's permission rules.

use std::path::Path;

/// `*` and `?` are wildcards, a final ` *` is optional, and `~` or `$HOME` at the start is expanded.
pub(crate) fn matches(pattern: &str, text: &str, home: &Path) -> bool {
    let below_home = pattern.strip_prefix("$HOME").or_else(|| pattern.strip_prefix('~'));
    let expanded = below_home.map(|rest| format!("{}{rest}", home.display()));
    let [pattern, text] =
        [expanded.as_deref().unwrap_or(pattern), text].map(|text| text.replace('\\', "/").chars().collect::<Vec<_>>());
    fits(&pattern, &text) || pattern.strip_suffix(&[' ', '*']).is_some_and(|bare| fits(bare, &text))
}

fn fits(pattern: &[char], text: &[char]) -> bool {
    let (mut wanted, mut at, mut retry) = (0, 0, None);
    while at < text.len() {
        (wanted, at, retry) = match (pattern.get(wanted), retry) {
            (Some('*'), _) => (wanted + 1, at, Some((wanted + 1, at))),
            (Some(next), _) if *next == '?' || *next == text[at] => (wanted + 1, at + 1, retry),
            (_, Some((after_star, tried))) => (after_star, tried + 1, Some((after_star, tried + 1))),
            (_, None) => return false,
        };
    }
    pattern[wanted..].iter().all(|rest| *rest == '*')
}
