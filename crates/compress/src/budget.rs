//! Cuts what is still too long for the host, which by itself would have shown the output's tail.
//!
//! That tail comes first, so that a failure is never harder to see than without the engine. What folding has
//! freed goes to earlier errors. If that is too little, the tail's oldest quiet lines make some room for them.

use std::collections::HashMap;
use std::ops::Range;

use crate::piece::{Gap, Omission, Piece, Pieces};
use crate::scan::Alarm;

const LONGEST_LINE: usize = 1000;
/// What the marker beside a run of lines may take.
const MARKER: usize = 120;
/// Alarms that differ only in their numbers wait, after this many, until all others have had their turn.
const FIRST_OF_A_KIND: u32 = 3;
/// The lines below an alarm, and above it, that are taken for its message.
const BELOW: usize = 12;
const ABOVE: usize = 2;
/// The most that earlier errors may take from the tail.
const RESERVE: usize = 2048;

/// Cuts what lies before the tail to about `most` bytes, errors last.
pub(super) fn thin(early: &mut Pieces, most: usize) {
    early.0.iter_mut().for_each(clip);
    if early.0.iter().map(size).sum::<usize>() > most {
        let mut choice = Choice::new(&early.0, most);
        choice.take_early(0..early.0.len());
        *early = cut(choice.chosen, std::mem::take(&mut early.0));
    }
}

/// Pieces that render to at most `most` bytes. `None` if the host's own cut shows more of what matters.
pub(super) fn fit(mut early: Pieces, tail: Pieces, most: usize) -> Option<Pieces> {
    let start = early.0.len();
    tail.0.into_iter().for_each(|piece| early.push(piece));
    let all = early.0;
    if all.iter().map(size).sum::<usize>() <= most {
        return Some(Pieces(all));
    }
    let (tail, reserve) = (start..all.len(), RESERVE.min(most / 4));
    let errors = Alarms::among(&all, 0..start).errors;
    let mut choice = Choice::new(&all, most);
    if !choice.take(tail.clone().rev(), most) || choice.room < reserve && !errors.is_empty() {
        choice = Choice::new(&all, most);
        let alarms = tail.clone().filter(|&at| alarm(&all[at]) != Alarm::None).rev();
        if errors.is_empty() || !choice.take(alarms.clone(), most) {
            return None;
        }
        // The latest messages come before the earlier errors, and the oldest after them.
        let messages = alarms.flat_map(|at| around(at, &tail));
        choice.take(tail.clone().rev(), most / 32);
        choice.take(messages.clone(), choice.room.saturating_sub(reserve).max(choice.room / 2));
        choice.take(errors.iter().flat_map(|&at| (at..start).take(2)), reserve);
        choice.take(messages, most);
        choice.take(tail.rev(), most);
    }
    choice.take_early(0..start);
    Some(cut(choice.chosen, all))
}

fn cut(chosen: Vec<bool>, all: Vec<Piece>) -> Pieces {
    let mut pieces = Pieces::default();
    for (piece, is_chosen) in all.into_iter().zip(chosen) {
        match piece {
            Piece::Line { alarm, .. } if !is_chosen => {
                let mut gap = Gap::default();
                gap.add(if alarm == Alarm::None { Omission::Cut } else { Omission::CutAlarm });
                pieces.push(Piece::Gap(gap));
            }
            piece => pieces.push(piece),
        }
    }
    pieces
}

fn alarm(piece: &Piece) -> Alarm {
    match piece {
        Piece::Line { alarm, .. } => *alarm,
        Piece::Gap(_) => Alarm::None,
    }
}

fn around(at: usize, within: &Range<usize>) -> Range<usize> {
    at.saturating_sub(ABOVE).max(within.start)..(at + 1 + BELOW).min(within.end)
}

fn size(piece: &Piece) -> usize {
    match piece {
        Piece::Line { text, .. } => text.len() + 1,
        Piece::Gap(gap) => gap.to_string().len() + 1,
    }
}

fn clip(piece: &mut Piece) {
    // The margin keeps a clipped line from being clipped again.
    if let Piece::Line { text, .. } = piece
        && text.len() > LONGEST_LINE + MARKER
    {
        let (head, tail) =
            (text.floor_char_boundary(LONGEST_LINE * 3 / 4), text.ceil_char_boundary(text.len() - LONGEST_LINE / 4));
        *text = format!("{} [… {} bytes cut] {}", &text[..head], tail - head, &text[tail..]);
    }
}

#[derive(Default)]
struct Alarms {
    errors: Vec<usize>,
    warnings: Vec<usize>,
    repeats: Vec<usize>,
}

impl Alarms {
    fn among(all: &[Piece], range: Range<usize>) -> Self {
        let (mut found, mut seen) = (Self::default(), HashMap::new());
        for at in range {
            let Piece::Line { alarm: alarm @ (Alarm::Error | Alarm::Warning), text } = &all[at] else { continue };
            let wording: Vec<_> = text.bytes().filter(|byte| !byte.is_ascii_digit()).collect();
            match alarm {
                _ if *seen.entry(wording).and_modify(|count| *count += 1).or_insert(1) > FIRST_OF_A_KIND => {
                    found.repeats.push(at);
                }
                Alarm::Error => found.errors.push(at),
                _ => found.warnings.push(at),
            }
        }
        found
    }
}

struct Choice<'a> {
    all: &'a [Piece],
    chosen: Vec<bool>,
    room: usize,
}

impl<'a> Choice<'a> {
    fn new(all: &'a [Piece], most: usize) -> Self {
        Self { all, chosen: vec![false; all.len()], room: most.saturating_sub(MARKER) }
    }

    /// Spends the room that is left on what lies before the tail.
    fn take_early(&mut self, early: Range<usize>) {
        let (Alarms { errors, warnings, repeats }, room) = (Alarms::among(self.all, early.clone()), self.room);
        // The first error is often the cause, and the last one what ended the run.
        self.take(errors.iter().copied(), room / 3);
        self.take(errors.iter().rev().copied(), room / 3);
        self.take(errors.iter().flat_map(|&at| around(at, &early)), room / 4);
        self.take(errors.into_iter(), room);
        self.take(early.clone(), room / 16);
        self.take(warnings.into_iter().chain(repeats), room);
        self.take(early.rev(), room);
    }

    /// Chooses pieces in this order until one no longer fits, or `share` bytes are spent. Tells whether all were taken.
    fn take(&mut self, order: impl Iterator<Item = usize>, mut share: usize) -> bool {
        for at in order {
            if self.chosen[at] {
                continue;
            }
            let joins_a_run = at > 0 && self.chosen[at - 1] || self.chosen.get(at + 1).is_none_or(|next| *next);
            let cost = size(&self.all[at]) + if joins_a_run { 0 } else { MARKER };
            if cost > share.min(self.room) {
                return false;
            }
            (self.chosen[at], self.room, share) = (true, self.room - cost, share - cost);
        }
        true
    }
}
