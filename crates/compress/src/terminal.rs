//! Text as a terminal would leave it: without colours, and with only the last drawing of a line.

use std::borrow::Cow;
use std::fmt::Write;

use bstr::ByteSlice;

use crate::scan::{self, Alarm};

const TO_FIRST_COLUMN: [&str; 3] = ["\x1b[G", "\x1b[0G", "\x1b[1G"];

pub(super) fn as_shown(text: &str) -> Cow<'_, str> {
    let is_plain = |text: &str| text.as_bytes().find_byteset(b"\x1b\r").is_none();
    if is_plain(text) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for line in text.lines() {
        if is_plain(line) {
            shown.push_str(line);
        } else if line.contains('G') && TO_FIRST_COLUMN.iter().any(|code| line.contains(code)) {
            draw(&TO_FIRST_COLUMN.iter().fold(line.to_owned(), |line, code| line.replace(code, "\r")), &mut shown);
        } else {
            draw(line, &mut shown);
        }
        shown.push('\n');
    }
    shown.into()
}

/// Only progress is drawn over. A message, or a record that merely ends in a carriage return, gets a line of its own.
fn draw(line: &str, shown: &mut String) {
    if !line.contains('\r') {
        return shown.extend(anstream::adapter::strip_str(line));
    }
    let plain = |drawing| match str::contains(drawing, '\x1b') {
        true => Cow::Owned(anstream::adapter::strip_str(drawing).collect()),
        false => Cow::Borrowed(drawing),
    };
    let mut drawings = line.split('\r').map(plain).filter(|drawing| !drawing.trim().is_empty()).peekable();
    let mut dropped = 0;
    while let Some(drawing) = drawings.next() {
        match drawings.peek() {
            None => shown.push_str(drawing.trim_end()),
            Some(next) if drawing == *next || is_progress(&drawing, next) => dropped += 1,
            Some(_) => _ = writeln!(shown, "{drawing}"),
        }
    }
    if dropped > 0 {
        _ = write!(shown, " [… redrawn {dropped}×]");
    }
}

/// It has a percentage, a count such as `3/20`, or a bar or spinner, and no news that the next drawing lacks.
fn is_progress(drawing: &str, next: &str) -> bool {
    let is_number = |text: &str| text.starts_with(|c: char| c.is_ascii_digit()) && !text.contains('/');
    let is_measure = |word: &str| {
        word.contains('%') || word.split_once('/').is_some_and(|(done, all)| is_number(done) && is_number(all))
    };
    let has_measure = drawing.split([' ', '(', '[', '|']).any(is_measure);
    let has_bar = drawing.contains(|c| matches!(c, '━' | '▀'..='▟' | '◐'..='◓' | '⠀'..='⣿'))
        || ["##", "=>"].iter().any(|bar| drawing.contains(bar) && drawing.contains('['))
        || drawing.trim().trim_matches(['|', '/', '-', '\\', '.'])
            == next.trim().trim_matches(['|', '/', '-', '\\', '.']);
    (has_measure || has_bar) && (letters(drawing).eq(letters(next)) || scan::scan(drawing).alarm == Alarm::None)
}

fn letters(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| byte.is_ascii_alphabetic() || *byte > 0xe2)
}
