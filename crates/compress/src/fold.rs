//! Chooses the lines of a log that can go. A line is kept unless there is a reason to drop it.

use crate::diagnostics;
use crate::piece::{Gap, Omission, Piece, Pieces};
use crate::rules::{Rules, Ruling};
use crate::scan::{self, Alarm, Figure, Scan};
use crate::shapes::{Member, Shapes};

/// A few passing lines may be a tool's whole answer.
const FEWEST_PASSING: usize = 6;
/// The lines after an alarm that are taken for its message even if they are not indented.
const MESSAGE_LINES: usize = 3;
/// A gap's marker is about this long, so less text than this stays.
const SMALLEST_GAP: usize = 60;
/// A longer line is data, whatever it starts with.
const LONGEST_RULED: usize = 2000;

/// When the lines of one shape are folded, and how many stay as examples. The last one stays too.
#[derive(Clone, Copy)]
struct Quota {
    from: u32,
    examples: u32,
}

const ROUTINE: Quota = Quota { from: 10, examples: 2 };
const NUMBERED: Quota = Quota { from: 30, examples: 3 };
const LOGGED_WARNING: Quota = Quota { from: 12, examples: 5 };
const LOGGED_ERROR: Quota = Quota { from: 40, examples: 20 };

#[derive(Clone, Copy)]
enum Class {
    Kept,
    Blank,
    Ruled(Ruling),
    Frame,
    Alike(Member, Quota),
    Repeat,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Shown,
    Omitted(Omission),
    /// Its place is named beside an earlier line with the same message.
    Merged,
}

pub(super) struct Line<'a> {
    pub text: &'a str,
    pub scan: Scan,
    pub fate: Fate,
    /// It is part of a diff, or a rule's `keep` matches it.
    pub is_pinned: bool,
    class: Class,
}

impl Line<'_> {
    pub fn indent(&self) -> usize {
        self.text.len() - self.text.trim_ascii_start().len()
    }
}

pub(super) struct Folder<'a> {
    rules: Rules<'a>,
    /// Whether lines may go that no rule knows and that have no log level.
    folds_unknown: bool,
    shapes: Shapes,
    figures: Vec<Figure>,
    is_in_hunk: bool,
}

impl<'a> Folder<'a> {
    pub fn new(rules: Rules<'a>, folds_unknown: bool) -> Self {
        Self { rules, folds_unknown, shapes: Shapes::default(), figures: Vec::new(), is_in_hunk: false }
    }

    pub fn fold(&mut self, window: &str, is_last: bool, pieces: &mut Pieces) {
        self.shapes.start_window();
        let mut lines: Vec<Line> = Vec::new();
        for text in window.lines() {
            lines.push(self.classify(text, lines.last()));
        }
        self.choose(&mut lines, is_last);
        spare_context(&mut lines);
        let mut also = diagnostics::merge(&mut lines);
        let mut at = 0;
        while let Some(line) = lines.get(at) {
            let (length, gap) = gap_at(&lines[at..]);
            match gap {
                Some(gap) => pieces.push(Piece::Gap(gap)),
                None if line.fate == Fate::Merged => {}
                None => {
                    for (offset, Line { text, scan, is_pinned, .. }) in lines[at..at + length].iter().enumerate() {
                        let text =
                            also.remove(&(at + offset)).map_or_else(|| (*text).into(), |also| format!("{text}{also}"));
                        let alarm = if *is_pinned { scan.alarm.max(Alarm::Warning) } else { scan.alarm };
                        pieces.push(Piece::Line { text, alarm, wording: scan.wording });
                    }
                }
            }
            at += length;
        }
    }

    fn classify<'t>(&mut self, text: &'t str, previous: Option<&Line>) -> Line<'t> {
        self.is_in_hunk = text.starts_with("@@ -")
            || self.is_in_hunk && text.bytes().next().is_none_or(|first| b" +-\\".contains(&first));
        let text = if self.is_in_hunk { text } else { text.trim_ascii_end() };
        let trimmed = text.trim_ascii_start();
        let mut line = Line {
            text,
            scan: scan::scan(trimmed, &mut self.figures),
            fate: Fate::Shown,
            is_pinned: false,
            class: Class::Kept,
        };
        let scan = line.scan;
        let ruling = (trimmed.len() <= LONGEST_RULED).then(|| self.rules.ruling(trimmed)).flatten();
        line.is_pinned = ruling == Some(Ruling::Keep) || self.is_in_hunk;
        line.class = match ruling {
            _ if line.is_pinned => Class::Kept,
            _ if trimmed.is_empty() => Class::Blank,
            // A test may well be named after an error.
            Some(ruling @ (Ruling::Passing | Ruling::Heading)) if !scan.is_loud && !scan.is_total => {
                line.scan.alarm = Alarm::None;
                Class::Ruled(ruling)
            }
            Some(Ruling::Noise) if scan.alarm == Alarm::None && !scan.is_total => Class::Ruled(Ruling::Noise),
            _ if previous.is_some_and(|frame| is_source_of(frame, &line)) && scan.alarm != Alarm::Error => Class::Frame,
            _ if !scan.is_loud && is_frame(trimmed) && self.rules.is_in_library(trimmed) => Class::Frame,
            _ if is_quoted(trimmed) => Class::Kept,
            _ if previous.is_some_and(|line| line.text == text) && scan.is_prose => Class::Repeat,
            _ => self.by_likeness(trimmed, scan),
        };
        if matches!(line.class, Class::Frame) {
            line.scan.alarm = Alarm::None;
        }
        line
    }

    fn by_likeness(&mut self, text: &str, scan: Scan) -> Class {
        let (hash, quota) = match scan.alarm {
            Alarm::Error if scan.is_record => (scan.wording, LOGGED_ERROR),
            Alarm::Warning if scan.is_record => (scan.wording, LOGGED_WARNING),
            Alarm::None if scan.is_row || scan.is_total && !scan.is_record => return Class::Kept,
            Alarm::None if !self.folds_unknown && !scan.has_level => return Class::Kept,
            Alarm::None if diagnostics::starts_with_place(text) => return Class::Kept,
            Alarm::None if scan.is_routine => (scan.shape, ROUTINE),
            Alarm::None if scan.is_prose => (scan.wording, NUMBERED),
            _ => return Class::Kept,
        };
        Class::Alike(self.shapes.add(hash, &self.figures), quota)
    }

    /// Goes backwards, since a heading follows the fate of the line below it.
    fn choose(&self, lines: &mut [Line], is_last: bool) {
        let passing = lines.iter().filter(|line| matches!(line.class, Class::Ruled(Ruling::Passing))).count();
        let (mut is_next_omitted, mut is_ending) = (false, is_last);
        for line in lines.iter_mut().rev() {
            let omission = match line.class {
                Class::Blank => continue,
                Class::Ruled(Ruling::Passing) if passing >= FEWEST_PASSING => Some(Omission::Passing),
                Class::Ruled(Ruling::Heading) if is_next_omitted => Some(Omission::Routine),
                // A group of headings with nothing below them.
                Class::Ruled(Ruling::Heading) => {
                    is_next_omitted = true;
                    continue;
                }
                Class::Ruled(Ruling::Noise) => Some(Omission::Routine),
                Class::Frame => Some(Omission::Frame),
                Class::Repeat => Some(Omission::Similar),
                Class::Alike(member, quota) => {
                    let count = self.shapes.count(member);
                    let is_shown =
                        member.number <= quota.examples || member.stands_out || is_last && member.number == count;
                    (count >= quota.from && !is_shown).then_some(Omission::Similar)
                }
                _ => None,
            };
            // How an output ends tells how far the program got.
            line.fate = omission.filter(|_| !is_ending).map_or(Fate::Shown, Fate::Omitted);
            (is_next_omitted, is_ending) = (line.fate != Fate::Shown, false);
        }
    }
}

fn is_frame(text: &str) -> bool {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '#');
    ["at ", "File \"", "from /", "❯ "].iter().any(|start| text.starts_with(start))
        || text.ends_with(')') && text.contains(" (node:")
        || after_number.len() < text.len() && (after_number.starts_with(": ") || after_number.starts_with(" /"))
}

/// Python prints a frame's source below it, and underlines that.
fn is_source_of(frame: &Line, line: &Line) -> bool {
    matches!(frame.class, Class::Frame)
        && (frame.text.trim_ascii_start().starts_with("File \"") && line.indent() > frame.indent()
            || line.text.bytes().all(|byte| b" ^~".contains(&byte)))
}

/// Source, data or a difference that a message quotes.
fn is_quoted(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'{' | b'"' | b'<' | b'|', ..] | [b'+' | b'-' | b'>' | b'E', b' ', ..] | [.., b';' | b'{' | b'}' | b',']
    ) || diagnostics::is_source(text)
}

/// Brings back what an alarm needs to be understood: the step before it, its message, and the frame that threw.
fn spare_context(lines: &mut [Line]) {
    let mut covered = 0;
    for at in 0..lines.len() {
        let alarm = &lines[at];
        if alarm.scan.alarm == Alarm::None || alarm.fate != Fate::Shown {
            continue;
        }
        let (indent, is_error, is_record) = (alarm.indent(), alarm.scan.alarm == Alarm::Error, alarm.scan.is_record);
        if is_error && let Some(before) = at.checked_sub(1) {
            let start =
                (before.saturating_sub(2)..=before).rfind(|&line| is_frame(lines[line].text.trim_ascii_start()));
            for line in &mut lines[start.unwrap_or(before)..at] {
                if matches!(line.class, Class::Frame)
                    || matches!(line.class, Class::Alike(..)) && line.scan.alarm == Alarm::None
                {
                    line.fate = Fate::Shown;
                }
            }
        }
        for (below, line) in lines.iter_mut().enumerate().skip(covered.max(at + 1)) {
            let distance = below - at;
            let is_near = distance <= MESSAGE_LINES && !is_record && !line.scan.is_routine;
            if matches!(line.class, Class::Ruled(_)) || line.indent() <= indent && !is_near && !line.text.is_empty() {
                break;
            }
            let is_routine = line.scan.is_routine && distance > MESSAGE_LINES;
            if matches!(line.class, Class::Alike(..)) && !is_routine
                || matches!(line.class, Class::Frame) && distance == 1
            {
                line.fate = Fate::Shown;
            }
            covered = below;
        }
    }
}

/// How many lines at the start go together, and the gap to put in their place if that is worth it.
fn gap_at(lines: &[Line]) -> (usize, Option<Gap>) {
    let (mut gap, mut length, mut bytes) = (Gap::default(), 1, 0);
    for (at, line) in lines.iter().enumerate() {
        match line.fate {
            Fate::Omitted(omission) => gap.add(omission),
            Fate::Shown if at > 0 && line.text.is_empty() => continue,
            _ => break,
        }
        (length, bytes) = (at + 1, bytes + line.text.len() + 1);
    }
    (length, (bytes >= SMALLEST_GAP).then_some(gap))
}
