//! Finds where a run of lines was shown before, in time that does not grow with the conversation.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;

use super::lines::Line;

/// A run is found by this many lines at its start.
const KEY_LINES: usize = 6;
/// Only the latest places with the same start are compared.
const MOST_TRIED: usize = 32;
/// With fewer, a file that was read in many parts comes back as a patchwork. With more, a reader loses the thread.
const MOST_HOPS: u8 = 3;

#[derive(Default)]
pub(super) struct Index {
    latest: HashMap<u64, u32, BuildHasherDefault<Unchanged>>,
    /// For each line, the place before it that has the same key.
    earlier: Vec<Option<u32>>,
}

impl Index {
    pub fn with_room_for(lines: usize) -> Self {
        let latest = HashMap::with_capacity_and_hasher(lines, BuildHasherDefault::default());
        Self { latest, earlier: Vec::with_capacity(lines) }
    }

    /// Offers a result's lines to later ones.
    pub fn add(&mut self, lines: &[Line], result: Range<usize>) {
        self.earlier.resize(lines.len(), None);
        // Backwards, so that in a stretch of equal lines the start is tried, from which the longest run goes.
        for at in result.rev() {
            if let Some(key) = key(&lines[at..]) {
                self.earlier[at] = self.latest.insert(key, at as u32);
            }
        }
    }

    /// The start and the length of each earlier run that equals the one at `at`, the latest first.
    pub fn runs(&self, lines: &[Line], at: usize) -> impl Iterator<Item = (usize, usize)> {
        let latest = key(&lines[at..]).and_then(|key| self.latest.get(&key).copied());
        let places = std::iter::successors(latest, |place| self.earlier[*place as usize]).take(MOST_TRIED);
        let runs = places.map(move |place| (place as usize, common_length(&lines[place as usize..], &lines[at..])));
        runs.filter(|(_, length)| *length >= KEY_LINES)
    }
}

fn key(lines: &[Line]) -> Option<u64> {
    lines.get(..KEY_LINES)?.iter().enumerate().try_fold(0, |key: u64, (at, line)| {
        (line.hops < MOST_HOPS && (at == 0 || !line.is_border)).then(|| key.rotate_left(7) ^ line.hash)
    })
}

fn common_length(old: &[Line], new: &[Line]) -> usize {
    let goes_on = |(at, (old, new)): &(usize, (&Line, &Line))| {
        (*at == 0 || !old.is_border && !old.is_disputed && !new.is_border)
            && old.hops < MOST_HOPS
            && old.hash == new.hash
            && old.text == new.text
    };
    old.iter().zip(new).enumerate().take_while(goes_on).count()
}

/// The keys are hashes already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}
