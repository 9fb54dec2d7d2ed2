//! Cuts what is still too long for the host. Errors go last, wherever in the output they are.

use std::collections::HashMap;

use crate::piece::{Gap, Omission, Piece, Pieces};
use crate::scan::Alarm;

const LONGEST_LINE: usize = 1000;
/// What the marker beside a run of lines may take.
const MARKER: usize = 120;
/// Alarms that differ only in their numbers wait, after this many, until all others have had their turn.
const FIRST_OF_A_KIND: u32 = 3;
const CONTEXT: usize = 12;

/// Leaves pieces that render to at most `most` bytes.
pub(super) fn fit(pieces: &mut Pieces, most: usize) {
    if pieces.0.iter().map(size).sum::<usize>() <= most {
        return;
    }
    pieces.0.iter_mut().for_each(clip);
    let all = std::mem::take(&mut pieces.0);
    let mut choice = Choice { all: &all, chosen: vec![false; all.len()], room: most.saturating_sub(MARKER) };
    let mut seen = HashMap::new();
    let [mut errors, mut warnings, mut repeats] = [const { Vec::new() }; 3];
    for (at, piece) in all.iter().enumerate() {
        if let Piece::Line { alarm: alarm @ (Alarm::Error | Alarm::Warning), wording, .. } = piece {
            let count = seen.entry(*wording).and_modify(|count| *count += 1).or_insert(1);
            let list = match alarm {
                _ if *count > FIRST_OF_A_KIND => &mut repeats,
                Alarm::Error => &mut errors,
                _ => &mut warnings,
            };
            list.push(at);
        }
    }
    choice.take((0..all.len()).rev(), most / 8);
    choice.take(0..all.len(), most / 16);
    choice.take(errors.iter().copied(), most);
    choice.take(errors.iter().flat_map(|&at| (at + 1..all.len()).take(CONTEXT).chain(at.checked_sub(1))), most / 3);
    choice.take(warnings.into_iter().chain(repeats), most);
    choice.take((0..all.len()).rev(), most);

    let chosen = choice.chosen;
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

struct Choice<'a> {
    all: &'a [Piece],
    chosen: Vec<bool>,
    room: usize,
}

impl Choice<'_> {
    /// Chooses pieces in this order until one no longer fits, or `share` bytes are spent.
    fn take(&mut self, order: impl Iterator<Item = usize>, mut share: usize) {
        for at in order {
            if self.chosen[at] || matches!(self.all[at], Piece::Gap(_)) {
                continue;
            }
            let joins_a_run = at > 0 && self.chosen[at - 1] || self.chosen.get(at + 1) == Some(&true);
            let cost = size(&self.all[at]) + if joins_a_run { 0 } else { MARKER };
            if cost > share.min(self.room) {
                return;
            }
            (self.chosen[at], self.room, share) = (true, self.room - cost, share - cost);
        }
    }
}
