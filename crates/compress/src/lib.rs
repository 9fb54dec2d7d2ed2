//! The built-in compressor: a pure function from a command and its output to a shorter text.
//!
//! The command decides how much may be done (`intent`). Listings, search hits and commit logs
//! are regrouped (`formats`). Anything else is read as a log, a window at a time, so that memory
//! stays bounded: each line is classified (`scan`, `rules`), the needless ones are chosen (`fold`,
//! `diagnostics`), and what is left is cut to the host's limit, errors last (`budget`).

mod budget;
mod diagnostics;
mod fold;
mod formats;
mod intent;
mod pattern;
mod piece;
mod rules;
mod scan;
mod shapes;
mod terminal;
mod vocabulary;

use std::io::{self, Read, Seek, SeekFrom};

use bstr::ByteSlice;

use fold::Folder;
pub use intent::Intent;
pub use pattern::Pattern;
use piece::Pieces;
pub use rules::Rule;
use rules::Rules;

/// A shorter output is never touched, and costs no rule or parse.
pub const SHORTEST: usize = 1024;
const WINDOW: usize = 1 << 20;
/// A tool is recognised by this much of each end of its output.
const SAMPLE: usize = 6 << 10;

pub struct Engine<'a> {
    pub intent: Intent,
    command: &'a str,
    own_rules: &'a [Rule],
}

impl<'a> Engine<'a> {
    /// `verbatim` and `own_rules` are the user's.
    pub fn new(command: &'a str, verbatim: &[Pattern], own_rules: &'a [Rule]) -> Self {
        Self { intent: Intent::of(command, verbatim), command, own_rules }
    }

    pub fn is_log(&self, output: &str) -> bool {
        self.intent.is_log() && !formats::is_document(output)
    }

    /// Whole lines, or `None` if the output has to stay as it is. The result may be no shorter.
    pub fn shorten(&self, output: &str) -> Option<String> {
        if !self.is_log(output) {
            return self.regroup(output);
        }
        let bytes = output.as_bytes();
        let tail = &bytes[bytes.len().saturating_sub(SAMPLE)..];
        self.read_log(bytes, tail, None).ok().map(|pieces| pieces.render())
    }

    /// For an output that the host found too long: at most `most` bytes. `None` leaves the host's own cut.
    pub fn shorten_file(&self, mut file: impl Read + Seek, most: usize, failed: bool) -> io::Result<Option<String>> {
        let length = file.seek(SeekFrom::End(0))?;
        let mut read_at = |start: u64, count: usize| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(start))?;
            file.by_ref().take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let (head, tail) = (read_at(0, WINDOW)?, read_at(length.saturating_sub(SAMPLE as u64), SAMPLE)?);
        let whole = (head.len() as u64 == length).then(|| head.to_str_lossy());
        let is_log = self.is_log(whole.as_deref().unwrap_or_default());
        if let Some(text) = whole.and_then(|whole| self.regroup(&whole)).filter(|text| text.len() <= most) {
            return Ok(Some(text));
        }
        if self.intent == Intent::Raw || !is_log && !failed {
            return Ok(None);
        }
        file.rewind()?;
        Ok(Some(self.read_log(file.take(length), &tail, Some(most))?.render()))
    }

    fn regroup(&self, output: &str) -> Option<String> {
        match self.intent {
            Intent::Listing => formats::listing(output),
            Intent::Search => formats::search_hits(output),
            Intent::Commits => formats::commits(output),
            _ => None,
        }
    }

    fn read_log(&self, mut source: impl Read, tail: &[u8], most: Option<usize>) -> io::Result<Pieces> {
        let (mut window, mut pieces, mut folder) = (Vec::new(), Pieces::default(), None);
        loop {
            source.by_ref().take((WINDOW - window.len()) as u64).read_to_end(&mut window)?;
            let is_last = window.len() < WINDOW;
            let end = if is_last { window.len() } else { end_of_lines(&window) };
            let folder = folder.get_or_insert_with(|| {
                let sample = [&window[..end.min(SAMPLE)], tail].concat();
                let rules = Rules::for_output(self.command, &sample, self.own_rules);
                Folder::new(rules, self.intent == Intent::Log || most.is_some())
            });
            let bytes = &window[..end];
            let text = std::str::from_utf8(bytes).map_or_else(|_| bytes.to_str_lossy(), Into::into);
            folder.fold(&terminal::as_shown(&text), is_last, &mut pieces);
            if let Some(most) = most {
                // Until the end, room is left for what may turn out to matter more.
                budget::fit(&mut pieces, if is_last { most } else { most * 2 });
            }
            if is_last {
                return Ok(pieces);
            }
            window.drain(..end);
        }
    }
}

/// A line that is longer than a window is split between two characters.
fn end_of_lines(window: &[u8]) -> usize {
    let line_end = window.rfind_byte(b'\n').or_else(|| window.rfind_byte(b'\r')).map(|at| at + 1);
    let character_start = || window.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|&at| at > 0);
    line_end.or_else(character_start).unwrap_or(window.len())
}
