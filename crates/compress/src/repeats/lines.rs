//! A result's lines, apart from their numbers, so that `cat`, `nl` and `read` of one file compare equal.

use xxhash_rust::xxh3::xxh3_64;

use super::Call;

/// Fewer lines than this that count up may be hits or data, so their numbers are part of their text.
const FEWEST_NUMBERED: usize = 6;

pub(super) struct Line<'a> {
    /// With its line end.
    pub whole: &'a str,
    /// Without its number.
    pub text: &'a str,
    pub hash: u64,
    /// It is one more than the number of the line above, unless this line is a border.
    pub number: Option<u32>,
    /// It starts a result, or a stretch with or without numbers. No run reaches across its upper edge.
    pub is_border: bool,
    /// A later result had something else at its upper edge, so no run reaches across that either.
    pub is_disputed: bool,
    /// How many references lead from it to its text.
    pub hops: u8,
}

/// How a number is written in front of a line.
#[derive(Clone, Copy, PartialEq)]
struct Style {
    /// With its padding; 0 if it has none.
    width: usize,
    mark: u8,
}

/// `12: ` from `read`; `    12⇥` from `nl` and `cat -n`; `12:` and `12-` from `grep -n`.
fn numbered<'a>(line: &'a str, call: Call) -> Option<(u32, Style, &'a str)> {
    let padding = line.bytes().take_while(|byte| *byte == b' ').count();
    let end = padding + line[padding..].bytes().take_while(u8::is_ascii_digit).count();
    let digits = Some(&line[padding..end]).filter(|digits| !digits.is_empty() && !digits.starts_with('0'))?;
    let text = match call {
        Call::Read(_) => line[end..].strip_prefix(": "),
        _ => line[end..].strip_prefix(['\t', ':', '-']),
    }?;
    Some((digits.parse().ok()?, Style { width: if padding > 0 { end } else { 0 }, mark: line.as_bytes()[end] }, text))
}

/// Adds the lines of `output`. Within it no number is used twice, so that a number names one line.
pub(super) fn split<'a>(output: &'a str, call: Call, lines: &mut Vec<Line<'a>>) {
    let all: Vec<_> = output.split_inclusive('\n').map(|whole| (whole, numbered(whole, call))).collect();
    let counts_up = |above: &(_, Option<(u32, Style, _)>), below: &(_, Option<(u32, Style, _)>)| {
        above.1.zip(below.1).is_some_and(|(above, below)| above.0 == below.0 - 1 && above.1 == below.1)
    };
    let (mut highest, mut is_border) = (0, true);
    for block in all.chunk_by(counts_up) {
        let is_numbered = block.len() >= FEWEST_NUMBERED && block[0].1.is_some_and(|(first, ..)| first > highest);
        is_border |= is_numbered;
        for &(whole, parts) in block {
            highest = highest.max(parts.map_or(0, |(number, ..)| number));
            let parts = parts.filter(|_| is_numbered);
            let (number, text) = parts.map_or((None, whole), |(number, _, text)| (Some(number), text));
            lines.push(Line {
                whole,
                text,
                hash: xxh3_64(text.as_bytes()),
                number,
                is_border,
                is_disputed: false,
                hops: 0,
            });
            is_border = false;
        }
        is_border = is_numbered;
    }
}
