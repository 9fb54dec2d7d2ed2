//! Counts the lines of each shape, and notices the one whose numbers stand out from its fellows'.

use std::collections::HashMap;

use crate::scan::Figure;

/// Past this many shapes the counts start again, which only means that more is kept.
const MOST_SHAPES: usize = 50_000;
const MOST_COLUMNS: usize = 8;
/// A column with more values than this holds measurements or ids, not codes.
const MOST_CODES: usize = 6;
/// A rare code is shown this many times.
const MOST_SHOWN: u32 = 10;

#[derive(Default)]
pub(super) struct Shapes {
    positions: HashMap<u64, usize>,
    all: Vec<Shape>,
}

#[derive(Default)]
struct Shape {
    count: u32,
    columns: Vec<Column>,
}

#[derive(Default)]
struct Column {
    largest: u64,
    /// Values with their counts.
    codes: Vec<(u64, u32)>,
}

/// A line's place among those of its shape.
#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    shape: usize,
    /// From 1.
    pub number: u32,
    pub stands_out: bool,
}

impl Shapes {
    /// Earlier members are void after this.
    pub fn start_window(&mut self) {
        if self.all.len() > MOST_SHAPES {
            *self = Self::default();
        }
    }

    pub fn add(&mut self, hash: u64, figures: &[Figure]) -> Member {
        let position = *self.positions.entry(hash).or_insert(self.all.len());
        if position == self.all.len() {
            // Most shapes occur once, so the first line is spared the columns.
            self.all.push(Shape { count: 1, columns: Vec::new() });
            return Member { shape: position, number: 1, stands_out: false };
        }
        let shape = &mut self.all[position];
        shape.columns.resize_with(shape.columns.len().max(figures.len().min(MOST_COLUMNS)), Column::default);
        let columns = shape.columns.iter_mut().zip(figures);
        let stands_out = columns.fold(false, |any, (column, figure)| column.add(*figure, shape.count - 1) | any);
        shape.count = shape.count.saturating_add(1);
        Member { shape: position, number: shape.count, stands_out }
    }

    pub fn count(&self, member: Member) -> u32 {
        self.all[member.shape].count
    }
}

impl Column {
    /// Whether the figure is a rare code, such as a 500 among 200s, or ten times any of the `earlier` ones.
    fn add(&mut self, Figure { value, is_bare }: Figure, earlier: u32) -> bool {
        let is_peak = earlier >= 4 && value / 10 > self.largest;
        self.largest = self.largest.max(value);
        if !is_bare || self.codes.len() > MOST_CODES {
            return is_peak;
        }
        let known = self.codes.len() as u32;
        match self.codes.iter_mut().find(|(code, _)| *code == value) {
            Some((_, count)) => {
                *count = count.saturating_add(1);
                is_peak || *count <= MOST_SHOWN && *count * 8 <= earlier
            }
            None => {
                self.codes.push((value, 1));
                is_peak || known == 1 || earlier >= 2 * known
            }
        }
    }
}
