//! The built-in compressor: a pure function from a command and its output to a shorter text.
//!
//! The command decides how much may be done (`intent`). Listings, search hits and commit logs
//! are regrouped (`formats`, `long_listing`). Anything else is read as a log, a window at a time, so that memory
//! stays bounded: each line is classified (`scan`, `rules`), the needless ones are chosen (`fold`, `frames`,
//! `diagnostics`, `warnings`), and what is left is cut to the host's limit (`budget`).
//!
//! `repeats` works on a whole request instead, and replaces what an earlier result already shows.

mod budget;
mod diagnostics;
mod fold;
mod formats;
mod frames;
mod intent;
mod long_listing;
mod pattern;
mod piece;
mod repeats;
mod rules;
mod scan;
mod terminal;
#[cfg(test)]
mod tests;
mod vocabulary;
mod warnings;

use std::io::{self, Read, Seek, SeekFrom};

use bstr::ByteSlice;

use fold::Folder;
pub use intent::Intent;
pub use pattern::Pattern;
use piece::Pieces;
pub use repeats::{Call, ToolResult, without_repeats};
pub use rules::Rule;
use rules::Rules;

/// A shorter output is never touched, and costs no rule or parse.
pub const SHORTEST: usize = 1024;
const WINDOW: usize = 1 << 20;
/// A tool is recognised by this much of each end of its output.
const SAMPLE: usize = 6 << 10;

/// Whether a shortened text leaves anything out, besides colours and layout.
pub fn has_omissions(shortened: &str) -> bool {
    shortened.contains(piece::MARKER)
}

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
        let (mut folder, mut pieces) = (self.folder(bytes, bytes), Pieces::default());
        fold_all(&mut folder, bytes, Part::End, &mut pieces).ok().map(|()| pieces.render())
    }

    /// For an output of which the host shows only the last `shown` bytes: at most `most` bytes. `None` leaves the host's cut.
    pub fn shorten_file(
        &self,
        mut file: impl Read + Seek,
        shown: usize,
        most: usize,
        failed: bool,
    ) -> io::Result<Option<String>> {
        let length = file.seek(SeekFrom::End(0))?;
        let mut read_at = |start: u64, count: usize| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(start))?;
            file.by_ref().take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
        };
        let (head, end) = (read_at(0, WINDOW)?, read_at(length.saturating_sub(shown as u64 + 1), shown + 1)?);
        let whole = (head.len() as u64 == length).then(|| head.to_str_lossy());
        let is_log = self.is_log(whole.as_deref().unwrap_or_default());
        if let Some(text) = whole.and_then(|whole| self.regroup(&whole)).filter(|text| text.len() <= most) {
            return Ok(Some(text));
        }
        if self.intent == Intent::Raw || !is_log && !failed {
            return Ok(None);
        }
        // The host's tail starts with a whole line.
        let skipped = if end.len() as u64 == length { 0 } else { end.find_byte(b'\n').map_or(end.len(), |at| at + 1) };
        let (mut folder, mut early, mut tail) = (self.folder(&head, &end), Pieces::default(), Pieces::default());
        file.rewind()?;
        fold_all(
            &mut folder,
            file.take(length.saturating_sub((end.len() - skipped) as u64)),
            Part::Early(most),
            &mut early,
        )?;
        fold_all(&mut folder, &end[skipped..], Part::End, &mut tail)?;
        Ok(budget::fit(early, tail, most).map(|pieces| pieces.render()))
    }

    fn regroup(&self, output: &str) -> Option<String> {
        match self.intent {
            Intent::Listing => formats::listing(output),
            Intent::Search => formats::search_hits(output),
            Intent::Commits => formats::commits(output),
            _ => None,
        }
    }

    fn folder(&self, start: &[u8], end: &[u8]) -> Folder<'a> {
        let sample = [&start[..start.len().min(SAMPLE)], &end[end.len().saturating_sub(SAMPLE)..]].concat();
        Folder::new(Rules::for_output(self.command, &sample, self.own_rules), self.intent == Intent::Verbose)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// What the host would have cut off. No more of it than this many bytes can be shown.
    Early(usize),
    End,
}

fn fold_all(folder: &mut Folder, mut source: impl Read, part: Part, pieces: &mut Pieces) -> io::Result<()> {
    let mut window = Vec::new();
    loop {
        source.by_ref().take((WINDOW - window.len()) as u64).read_to_end(&mut window)?;
        let is_last = window.len() < WINDOW;
        let end = if is_last { window.len() } else { end_of_lines(&window) };
        let bytes = &window[..end];
        let text = std::str::from_utf8(bytes).map_or_else(|_| bytes.to_str_lossy(), Into::into);
        folder.fold(&terminal::as_shown(&text), is_last && part == Part::End, pieces);
        if let Part::Early(most) = part {
            // Room is left for what may turn out to matter more.
            budget::thin(pieces, most * 2);
        }
        if is_last {
            return Ok(());
        }
        window.drain(..end);
    }
}

/// A line that is longer than a window is split between two characters.
fn end_of_lines(window: &[u8]) -> usize {
    let line_end = window.rfind_byte(b'\n').or_else(|| window.rfind_byte(b'\r')).map(|at| at + 1);
    let character_start = || window.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|&at| at > 0);
    line_end.or_else(character_start).unwrap_or(window.len())
}
