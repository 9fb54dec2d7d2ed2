//! pytest's summary of warnings, which names each place twice or more, and often repeats a message. Nothing is lost.
//!
//! ```text
//! app/a.py:11
//! app/a.py:11
//!   /project/a.py:11: DeprecationWarning: …
//! ```

use crate::fold::{Fate, Line};

pub(super) fn merge(lines: &mut [Line]) {
    let (mut is_in_summary, mut previous) = (false, None);
    for at in 0..lines.len() {
        let text = lines[at].text;
        if text.starts_with("==") {
            (is_in_summary, previous) = (text.contains(" warnings summary "), None);
        }
        let warning = text.strip_prefix("  ").filter(|_| is_in_summary && !lines[at].is_pinned());
        let Some((place, message)) = warning.and_then(place_and_message) else { continue };
        let names_it = |line: &&Line| line.text.contains(':') && place.ends_with(line.text.trim_start_matches("../"));
        let count = lines[..at].iter().rev().take_while(names_it).count();
        lines[at - count..at].iter_mut().for_each(|line| line.fate = Fate::Merged);
        let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
        let said = if previous.replace(message) == Some(message) { "(the same warning)" } else { message };
        lines[at].rewritten = Some(format!("  {place}: {said}{times}"));
    }
}

fn place_and_message(text: &str) -> Option<(&str, &str)> {
    let (place, message) = text.split_once(": ")?;
    let (_, line) = place.rsplit_once(':')?;
    (!place.starts_with(' ') && line.parse::<u32>().is_ok()).then_some((place, message))
}
