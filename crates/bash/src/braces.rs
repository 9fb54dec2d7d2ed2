//! Brace expansion: `{a,b}` and `{1..9}`.

use std::borrow::Cow;

use crate::findings::{Findings, STEP_COST};
use crate::syntax::Part;

const MAX_WORDS: usize = 256;
const MAX_PIECES: usize = 256;

#[derive(Clone)]
pub enum Piece<'a> {
    /// Unquoted text. A brace or comma is a piece of its own.
    Text(Cow<'a, str>),
    Part(&'a Part),
}

impl Piece<'_> {
    fn text(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Part(_) => "",
        }
    }
}

pub fn may_expand(word: &[Part]) -> bool {
    let has = |wanted: &[char]| word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(wanted)));
    has(&['{']) && has(&[',', '.'])
}

/// The words that `word` stands for, unless they are too many.
pub fn expand<'a>(word: &'a [Part], found: &mut Findings) -> Option<Vec<Vec<Piece<'a>>>> {
    let (mut done, mut pending) = (Vec::new(), vec![split(word)]);
    while let Some(pieces) = pending.pop() {
        if found.over_budget() || pieces.len() > MAX_PIECES || done.len() + pending.len() >= MAX_WORDS {
            return None;
        }
        found.spend(pieces.iter().map(|piece| STEP_COST + pieces.len() + piece.text().len()).sum());
        match (0..pieces.len()).find_map(|open| Some((open, group(&pieces, open)?))) {
            Some((open, (choices, close))) => {
                found.spend(STEP_COST * choices.len() * pieces.len());
                let join = |choice: &Vec<Piece<'a>>| [&pieces[..open], choice, &pieces[close + 1..]].concat();
                pending.extend(choices.iter().rev().map(join));
            }
            None => done.push(pieces),
        }
    }
    Some(done)
}

fn split(word: &[Part]) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    for part in word {
        let Part::Bare(text) = part else {
            pieces.push(Piece::Part(part));
            continue;
        };
        for run in text.split_inclusive(['{', ',', '}']) {
            let (plain, mark) = run.split_at(run.len() - usize::from(run.ends_with(['{', ',', '}'])));
            pieces.extend([plain, mark].into_iter().filter(|text| !text.is_empty()).map(|t| Piece::Text(t.into())));
        }
    }
    pieces
}

/// The choices of the group that opens at `open`, and where it closes.
fn group<'a>(pieces: &[Piece<'a>], open: usize) -> Option<(Vec<Vec<Piece<'a>>>, usize)> {
    if pieces[open].text() != "{" {
        return None;
    }
    let (mut depth, mut marks) = (0, vec![open]);
    for (index, piece) in pieces.iter().enumerate().skip(open + 1) {
        match (piece.text(), depth) {
            ("{", _) => depth += 1,
            (",", 0) => marks.push(index),
            ("}", 0) if marks.len() == 1 => {
                let items = range(pieces[open + 1].text()).filter(|_| index == open + 2)?;
                return Some((items.into_iter().map(|item| vec![Piece::Text(item.into())]).collect(), index));
            }
            ("}", 0) => {
                marks.push(index);
                return Some((marks.windows(2).map(|pair| pieces[pair[0] + 1..pair[1]].to_vec()).collect(), index));
            }
            ("}", _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The items of `1..9`, `01..10..2` or `a..f`, cut off just past the bound.
fn range(text: &str) -> Option<Vec<String>> {
    let (from, rest) = text.split_once("..").filter(|_| text.len() < 40)?;
    let (to, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = i64::from(step.parse::<i32>().ok()?).abs().max(1);
    let between = |from: i64, to: i64| {
        let direction = if from <= to { step } else { -step };
        (0..=(to - from).abs() / step).take(MAX_WORDS + 1).map(move |index| from + index * direction)
    };
    if let ([from], [to]) = (from.as_bytes(), to.as_bytes())
        && from.is_ascii_alphabetic()
        && to.is_ascii_alphabetic()
    {
        return Some(between((*from).into(), (*to).into()).map(|code| char::from(code as u8).into()).collect());
    }
    let padded = [from, to].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if padded { from.len().max(to.len()) } else { 0 };
    let numbers = between(from.parse::<i32>().ok()?.into(), to.parse::<i32>().ok()?.into());
    Some(numbers.map(|number| format!("{number:0width$}")).collect())
}
