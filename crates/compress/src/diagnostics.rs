//! A compiler's or linter's message that recurs is shown once, with all of its places.
//!
//! Three layouts are known: `place: message`, a message with its place below it, and an indented
//! `line:column message` under a file's name. The source excerpt of a repeat is all that is lost.
//! Messages merge only within one unbroken list, or a later run or section would look clean.

use std::collections::{HashMap, HashSet};

use crate::fold::{Fate, Line};
use crate::scan::Alarm;

/// An error's excerpt is worth seeing more than once.
const ERROR_EXCERPTS: usize = 3;
const MOST_WORDINGS: usize = 8;
/// Keeps the list of places from becoming one huge line.
const PLACES_PER_LINE: usize = 40;

struct Diagnostic<'a> {
    place: &'a str,
    message: &'a str,
    /// Its lines, excerpt included.
    length: usize,
    /// The line of its file's name, where that is not part of the place.
    heading: Option<usize>,
}

struct First<'a> {
    line: usize,
    /// What its excerpt says besides the source.
    remarks: Vec<&'a str>,
    excerpts: usize,
    places: Vec<&'a str>,
}

/// The messages since the last line that was none.
#[derive(Default)]
struct List<'a> {
    firsts: HashMap<(Option<usize>, &'a str), Vec<First<'a>>>,
    seen: HashSet<(Option<usize>, &'a str, &'a str)>,
}

impl List<'_> {
    fn close(&mut self, lines: &mut [Line]) {
        if self.seen.is_empty() {
            return;
        }
        for first in std::mem::take(self).firsts.into_values().flatten().filter(|first| !first.places.is_empty()) {
            let line = &mut lines[first.line];
            line.rewritten = Some(format!("{} [… also at {}]", line.text, first.places.join(", ")));
        }
    }
}

pub(super) fn merge(lines: &mut [Line]) {
    let (mut list, mut at, mut heading) = (List::default(), 0, 0);
    while at < lines.len() {
        let line = &lines[at];
        heading = if line.indent() == 0 { at } else { heading };
        let is_open = line.fate == Fate::Shown && !line.is_pinned() && line.rewritten.is_none();
        let Some(Diagnostic { place, message, length, heading }) =
            is_open.then(|| read(&lines[at..], heading)).flatten()
        else {
            if !is_part_of_a_list(line.text) {
                list.close(lines);
            }
            at += 1;
            continue;
        };
        // One run does not say the same of the same place twice.
        if list.seen.contains(&(heading, place, message)) {
            list.close(lines);
        }
        list.seen.insert((heading, place, message));
        let remarks = remarks(&lines[at + 1..at + length]);
        let is_shown_again = length > 1 && lines[at].scan.alarm == Alarm::Error;
        let firsts = list.firsts.entry((heading, message)).or_default();
        let says_as_much = |first: &&mut First| {
            first.places.len() < PLACES_PER_LINE && remarks.iter().all(|remark| first.remarks.contains(remark))
        };
        match firsts.iter_mut().rev().take(MOST_WORDINGS).find(says_as_much) {
            Some(first) if is_shown_again && first.excerpts < ERROR_EXCERPTS => first.excerpts += 1,
            Some(first) => {
                first.places.push(place);
                let start = at - usize::from(is_introduced_alone(lines, at, length));
                lines[start..at + length].iter_mut().for_each(|line| line.fate = Fate::Merged);
            }
            None => firsts.push(First { line: at, remarks, excerpts: 1, places: Vec::new() }),
        }
        at += length;
    }
    list.close(lines);
}

fn is_part_of_a_list(text: &str) -> bool {
    let is_gccs_heading = || text.split_once(": In ").is_some_and(|(file, _)| !file.contains(' '));
    text.is_empty()
        || starts_with_place(text)
        || is_source(text)
        || text.starts_with("    ") && is_excerpt(text)
        || is_gccs_heading()
}

/// Whether the line above is gcc's `file: In function …`, and serves no other message.
fn is_introduced_alone(lines: &[Line], at: usize, length: usize) -> bool {
    let file = at.checked_sub(1).and_then(|above| lines[above].text.split_once(": In ")).map(|(file, _)| file);
    let is_next_in =
        |file| lines.get(at + length).is_some_and(|next| next.text.starts_with(file) && starts_with_place(next.text));
    file.is_some_and(|file| lines[at].text.starts_with(file) && !is_next_in(file))
}

fn read<'a>(lines: &[Line<'a>], heading: usize) -> Option<Diagnostic<'a>> {
    let text = lines[0].text;
    if let Some(place) = lines.get(1).and_then(|next| place_below(next.text)) {
        let belongs = |line: &&Line| {
            is_excerpt(line.text)
                || ["help: ", "note: "].iter().any(|label| line.text.trim_ascii_start().starts_with(label))
        };
        let length = 2 + lines[2..].iter().take_while(belongs).count();
        let blank = lines.get(length).is_some_and(|line| line.text.is_empty());
        return Some(Diagnostic { place, message: text, length: length + usize::from(blank), heading: None });
    }
    let (place, message) = text.trim_ascii_start().split_once(' ')?;
    let is_position =
        |place: &str| place.split_once(':').is_some_and(|(line, column)| is_number(line) && is_number(column));
    let indent = lines[0].indent();
    if indent > 0 && is_position(place) && lines[0].scan.alarm != Alarm::None {
        return Some(Diagnostic { place, message: message.trim_ascii_start(), length: 1, heading: Some(heading) });
    }
    // A note or a frame means something only where it stands, and so does a message that goes on below.
    if indent > 0
        || !starts_with_place(text)
        || message.starts_with("note")
        || message.starts_with("in ")
        || message.len() < 20
    {
        return None;
    }
    let length = 1 + lines[1..].iter().take_while(|line| line.indent() > 0 && is_excerpt(line.text)).count();
    let goes_on = lines.get(length).is_some_and(|next| next.indent() > 0 || next.text.contains(": note:"));
    (!goes_on).then(|| Diagnostic { place: place.trim_end_matches(':'), message, length, heading: None })
}

fn place_below(text: &str) -> Option<&str> {
    let text = text.trim_ascii_start();
    let boxed = || text.strip_prefix(",-[").or_else(|| text.strip_prefix("╭─["))?.strip_suffix(']');
    text.strip_prefix("--> ").or_else(boxed)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `a.c:1:`, `a.c:1:2:` or `a.ts(1,2):`.
fn starts_with_place(text: &str) -> bool {
    let Some(place) = text.split(' ').next().and_then(|word| word.strip_suffix(':')) else { return false };
    let file = place.trim_end_matches(|c: char| c.is_ascii_digit() || ":,()".contains(c));
    file.contains('.') && place[file.len()..].contains([':', '('])
}

/// A numbered line of source, or of a suggested change.
fn is_source(text: &str) -> bool {
    let text = text.trim_ascii_start();
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len()
        && matches!(
            rest.trim_ascii_start().as_bytes(),
            [b'|', ..] | [0xe2, 0x94, 0x82, ..] | [b'+' | b'-' | b'~', b' ', ..]
        )
}

fn is_excerpt(text: &str) -> bool {
    is_source(text)
        || text == "..."
        || text.starts_with(' ') && text.trim_ascii_start().starts_with(['|', '=', '-', '+', ':', '`', '·', '╰'])
}

/// The words in an excerpt, without its source, its suggested changes and its place.
fn remarks<'a>(excerpt: &[Line<'a>]) -> Vec<&'a str> {
    let has_source = excerpt.iter().any(|line| is_source(line.text));
    let is_change = |line: &Line| {
        has_source && !line.scan.is_loud && matches!(line.text.trim_ascii_start().as_bytes(), [b'-' | b'+', b' ', ..])
    };
    let worded =
        excerpt.iter().filter(|line| !is_source(line.text) && place_below(line.text).is_none() && !is_change(line));
    let words = worded.map(|line| line.text.trim_start_matches(|mark| " |^~-_+.:`·│─┬╰".contains(mark)));
    words.filter(|words| !words.is_empty()).collect()
}
