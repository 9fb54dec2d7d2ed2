//! The rule of read before edit, for one session and one file. The plugin enforces it, and `watch` audits it.

use std::ops::Range;
use std::time::Duration;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use similar::{DiffTag, TextDiff};

use sys::text;

const DIFF_TIME: Duration = Duration::from_millis(200);
const MOST_DIFF_LINES: usize = 24;

/// Counted from 0.
pub(crate) type Lines = Range<usize>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum View {
    /// The file is known to exist, but the session has not looked at it.
    Unseen,
    Current,
    /// Someone else has changed it.
    Stale {
        /// The hash of the content before that.
        earlier: Option<u64>,
        /// What the session has read of the present content.
        read: Vec<Lines>,
    },
}

/// What a tool is about to do to a file.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Intent {
    /// Replaces this text.
    Replace(String),
    /// Changes, moves or deletes it.
    Patch,
    Overwrite,
}

impl View {
    pub fn stale(earlier: Option<u64>) -> Self {
        Self::Stale { earlier, read: Vec::new() }
    }

    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Stale { .. })
    }

    /// Someone else changed the content's hash from `old` to `new`.
    pub fn outdate(&mut self, old: Option<u64>, new: Option<u64>) {
        *self = match self {
            Self::Stale { earlier, .. } if earlier.is_some() && *earlier == new => Self::Current,
            Self::Stale { earlier, .. } => Self::stale(*earlier),
            _ => Self::stale(old),
        };
    }

    /// The session was shown `lines` of `now`, or all of it.
    pub fn show(&mut self, lines: Option<Lines>, earlier: Option<&[u8]>, now: &[u8]) {
        if let (Self::Stale { read, .. }, Some(lines)) = (&mut *self, lines) {
            read.push(lines);
            if !unread(read, earlier, now).is_empty() {
                return;
            }
        }
        *self = Self::Current;
    }

    pub fn permits(&self, intent: &Intent, now: &[u8]) -> bool {
        match (self, intent) {
            (Self::Current, _) => true,
            (Self::Unseen, intent) => *intent != Intent::Overwrite || now.is_empty(),
            (Self::Stale { earlier: None, .. }, Intent::Overwrite) => now.is_empty(),
            // opencode falls back to a loose match, which could land anywhere. An exact one cannot.
            (Self::Stale { read, .. }, Intent::Replace(old)) if !read.is_empty() => {
                let line_at = |offset: usize| now[..offset].find_iter("\n").count();
                let mut places =
                    now.find_iter(old).map(|start| line_at(start)..line_at(start + old.len() - 1) + 1).peekable();
                places.peek().is_some() && places.all(|place| is_covered(read, &place))
            }
            (Self::Stale { .. }, _) => false,
        }
    }

    /// What has to be read before it is current.
    pub fn unread(&self, earlier: Option<&[u8]>, now: &[u8]) -> Vec<Lines> {
        match self {
            Self::Stale { read, .. } => unread(read, earlier, now),
            _ => Vec::new(),
        }
    }
}

fn is_covered(read: &[Lines], wanted: &Lines) -> bool {
    let mut reached = wanted.start;
    while let Some(end) = read.iter().filter(|lines| lines.contains(&reached)).map(|lines| lines.end).max() {
        reached = end;
    }
    reached >= wanted.end
}

/// The changed places that were not read. With the earlier content unknown, any line may be one.
fn unread(read: &[Lines], earlier: Option<&[u8]>, now: &[u8]) -> Vec<Lines> {
    let count = now.lines().count();
    let mut changed: Vec<_> = match earlier {
        None => std::iter::once(0..count).collect(),
        Some(earlier) => {
            let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(earlier, now);
            let places = diff.ops().iter().filter(|step| step.tag() != DiffTag::Equal).map(|step| step.new_range());
            // A deletion is seen from the line that now stands in its place.
            places
                .map(|place| place.start.min(count.saturating_sub(1))..place.end.max(place.start + 1).min(count))
                .collect()
        }
    };
    changed.retain(|place| !is_covered(read, place));
    changed
}

/// A few lines of unified diff; `None` for binary data.
pub(crate) fn short_diff(earlier: &[u8], now: &[u8]) -> Option<String> {
    let (earlier, now) = (earlier.to_str().ok()?, now.to_str().ok()?);
    let diff =
        TextDiff::configure().timeout(DIFF_TIME).diff_lines(earlier, now).unified_diff().context_radius(1).to_string();
    let mut lines: Vec<_> = diff.lines().take(MOST_DIFF_LINES).map(|line| text::shortened(line, 200)).collect();
    lines.extend((diff.lines().count() > MOST_DIFF_LINES).then(|| "…".into()));
    Some(lines.join("\n")).filter(|diff| !diff.contains('\0'))
}

/// The numbered lines in a `read` result; `None` if it has none, as for an image.
pub(crate) fn lines_shown(output: &str) -> Option<Lines> {
    let content = output.split("\n</content>").next().unwrap_or(output);
    // An old opencode has the first line right after the tag.
    let lines = content.lines().map(|line| line.strip_prefix("<content>").unwrap_or(line));
    let mut numbers = lines.filter_map(|line| line.split_once(':')?.0.parse::<usize>().ok());
    let first = numbers.next()?;
    Some(first.saturating_sub(1)..numbers.next_back().unwrap_or(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EARLIER: &[u8] = b"a\nb\nc\nd\ne\nf\n";
    const NOW: &[u8] = b"a\nB\nc\nd\nE\nf\n";

    #[test]
    fn reading_one_changed_part_does_not_excuse_another() {
        let mut view = View::stale(Some(1));
        view.show(Some(0..3), Some(EARLIER), NOW);
        let permits = |view: &View, old: &str| view.permits(&Intent::Replace(old.into()), NOW);
        assert!(permits(&view, "B\nc\n"));
        assert!(!permits(&view, "c\nd") && !permits(&view, "E") && !permits(&view, "b"));
        assert!(!view.permits(&Intent::Overwrite, NOW) && !view.permits(&Intent::Patch, NOW));
        view.show(Some(4..5), Some(EARLIER), NOW);
        assert_eq!(view, View::Current);
    }

    #[test]
    fn a_deletion_at_the_end_is_seen_from_the_last_line() {
        let mut view = View::stale(Some(1));
        view.show(Some(0..1), Some(EARLIER), b"a\nb\n");
        assert!(view.is_stale());
        view.show(Some(1..2), Some(EARLIER), b"a\nb\n");
        assert_eq!(view, View::Current);
    }

    #[test]
    fn lines_are_found_in_each_opencodes_result() {
        for output in [
            "<content>\n3: c\n4: d\n</content>",
            "<content>3: c\n4: d\n</content>",
            "Read file f, lines 3-4\n3: c\n4: d",
        ] {
            assert_eq!(lines_shown(output), Some(2..4), "{output}");
        }
    }

    #[test]
    fn a_change_that_is_taken_back_is_none() {
        let mut view = View::Current;
        view.outdate(Some(1), Some(2));
        assert!(view.is_stale());
        view.outdate(Some(2), Some(1));
        assert_eq!(view, View::Current);
    }
}
