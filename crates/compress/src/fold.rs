//! Chooses the lines of a log that can go. Lines that differ are data, so one goes only if a rule knows it.

use crate::piece::{Gap, Omission, Piece, Pieces};
use crate::rules::{Rules, Ruling};
use crate::scan::{self, Alarm, Scan};
use crate::{diagnostics, frames, warnings};

/// A few passing lines may be a tool's whole answer.
const FEWEST_PASSING: usize = 6;
/// A gap's marker is about this long, so less text than this stays.
const SMALLEST_GAP: usize = 60;
/// A longer line is data, whatever it starts with.
const LONGEST_RULED: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Shown,
    Omitted(Omission),
    /// Another line has been rewritten to stand for it.
    Merged,
}

pub(super) struct Line<'a> {
    pub text: &'a str,
    /// What is shown in place of `text`.
    pub rewritten: Option<String>,
    pub scan: Scan,
    pub fate: Fate,
    /// A line of a diff counts as one that a rule keeps.
    ruling: Option<Ruling>,
}

impl Line<'_> {
    pub fn indent(&self) -> usize {
        self.text.len() - self.text.trim_ascii_start().len()
    }

    pub fn is_pinned(&self) -> bool {
        self.ruling == Some(Ruling::Keep)
    }

    fn piece(&mut self) -> Piece {
        let alarm = if self.is_pinned() { self.scan.alarm.max(Alarm::Warning) } else { self.scan.alarm };
        Piece::Line { text: self.rewritten.take().unwrap_or_else(|| self.text.into()), alarm }
    }
}

pub(super) struct Folder<'a> {
    rules: Rules<'a>,
    /// The command asked for the name of each test.
    shows_passing: bool,
    is_in_hunk: bool,
}

impl<'a> Folder<'a> {
    pub fn new(rules: Rules<'a>, shows_passing: bool) -> Self {
        Self { rules, shows_passing, is_in_hunk: false }
    }

    pub fn fold(&mut self, window: &str, is_last: bool, pieces: &mut Pieces) {
        let mut lines: Vec<_> = window.lines().map(|text| self.read(text)).collect();
        self.omit_ruled(&mut lines);
        frames::omit_libraries(&mut lines, &self.rules);
        warnings::merge(&mut lines);
        diagnostics::merge(&mut lines);
        omit_copies(&mut lines);
        // How an output ends tells how far the program got.
        let last = lines.iter_mut().rfind(|line| !line.text.is_empty()).filter(|_| is_last);
        if let Some(Line { fate: fate @ Fate::Omitted(_), .. }) = last {
            *fate = Fate::Shown;
        }
        let mut rest = &mut lines[..];
        while !rest.is_empty() {
            let (length, gap) = gap_at(rest);
            let (run, after) = rest.split_at_mut(length);
            match gap {
                Some(gap) => pieces.push(Piece::Gap(gap)),
                None => {
                    run.iter_mut().filter(|line| line.fate != Fate::Merged).for_each(|line| pieces.push(line.piece()))
                }
            }
            rest = after;
        }
    }

    fn read<'t>(&mut self, text: &'t str) -> Line<'t> {
        self.is_in_hunk = text.starts_with("@@ -")
            || self.is_in_hunk && text.bytes().next().is_none_or(|first| b" +-\\".contains(&first));
        let text = if self.is_in_hunk { text } else { text.trim_ascii_end() };
        let trimmed = text.trim_ascii_start();
        let mut scan = scan::scan(trimmed);
        let ruling = match (trimmed.len() <= LONGEST_RULED).then(|| self.rules.ruling(trimmed)).flatten() {
            _ if self.is_in_hunk => Some(Ruling::Keep),
            // A test may well be named after an error.
            ruling @ Some(Ruling::Passing | Ruling::Heading) if !scan.is_loud && !scan.is_total => {
                scan.alarm = Alarm::None;
                ruling
            }
            ruling @ Some(Ruling::Noise) if scan.alarm == Alarm::None && !scan.is_total => ruling,
            ruling => ruling.filter(|ruling| *ruling == Ruling::Keep),
        };
        Line { text, rewritten: None, scan, fate: Fate::Shown, ruling }
    }

    /// Goes backwards, since a heading follows the fate of the line below it.
    fn omit_ruled(&self, lines: &mut [Line]) {
        let passing = lines.iter().filter(|line| line.ruling == Some(Ruling::Passing)).count();
        let omits_passing = passing >= FEWEST_PASSING && !self.shows_passing;
        let mut is_next_needless = false;
        for line in lines.iter_mut().rev().filter(|line| !line.text.is_empty()) {
            line.fate = match line.ruling {
                Some(Ruling::Passing) if omits_passing => Fate::Omitted(Omission::Passing),
                Some(Ruling::Heading) if is_next_needless => Fate::Omitted(Omission::Routine),
                Some(Ruling::Noise) => Fate::Omitted(Omission::Routine),
                _ => Fate::Shown,
            };
            // A heading above a heading has nothing below it.
            is_next_needless = line.fate != Fate::Shown || line.ruling == Some(Ruling::Heading);
        }
    }
}

/// A line that only says again what the one above it says. Source and data that a message quotes keep their shape.
fn omit_copies(lines: &mut [Line]) {
    for run in lines.chunk_by_mut(|a, b| a.text == b.text) {
        let is_plain = |line: &Line| line.fate == Fate::Shown && line.rewritten.is_none() && !line.is_pinned();
        if run.len() > 1 && run.iter().all(is_plain) && is_sentence(run[0].text.trim_ascii_start()) {
            run[1..].iter_mut().for_each(|line| line.fate = Fate::Omitted(Omission::Copy));
        }
    }
}

fn is_sentence(text: &str) -> bool {
    let is_quoted = matches!(
        text.as_bytes(),
        [b'{' | b'"' | b'<' | b'|', ..] | [b'+' | b'-' | b'>' | b'E', b' ', ..] | [.., b';' | b'{' | b'}' | b',']
    );
    !is_quoted && text.contains(char::is_alphabetic)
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
