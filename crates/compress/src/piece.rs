//! The result as it grows: kept lines, and gaps that say what is missing.

use std::fmt;

use crate::scan::Alarm;

/// Why a line is left out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Omission {
    Passing,
    Routine,
    /// It equals the line above.
    Copy,
    Frame,
    /// For want of room.
    Cut,
    CutAlarm,
}

/// Every omission, and nothing else, leaves a note that starts so.
pub(super) const MARKER: &str = "[… ";
const LABELS: [&str; 6] = ["passing", "routine", "identical", "library", "cut", "cut error or warning"];

/// How many lines are left out, for each reason.
#[derive(Clone, Copy, Default)]
pub(super) struct Gap([u64; LABELS.len()]);

impl Gap {
    pub fn add(&mut self, omission: Omission) {
        self.0[omission as usize] += 1;
    }

    fn join(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut separator = MARKER;
        for (count, label) in self.0.iter().zip(LABELS).filter(|(count, _)| **count > 0) {
            write!(out, "{separator}{count} {label}")?;
            separator = ", ";
        }
        out.write_str(if self.0.iter().sum::<u64>() == 1 { " line]" } else { " lines]" })
    }
}

pub(super) enum Piece {
    Line { text: String, alarm: Alarm },
    Gap(Gap),
}

#[derive(Default)]
pub(super) struct Pieces(pub Vec<Piece>);

impl Pieces {
    pub fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (Some(Piece::Gap(gap)), Piece::Gap(next)) => gap.join(next),
            (_, piece) => self.0.push(piece),
        }
    }

    pub fn render(&self) -> String {
        let mut result = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Line { text, .. } => result.push_str(text),
                Piece::Gap(gap) => result.push_str(&gap.to_string()),
            }
            result.push('\n');
        }
        result
    }
}
