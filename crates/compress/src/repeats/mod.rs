//! Says nothing twice: in one request, a long run of lines that an earlier tool result shows becomes a reference.
//!
//! A result's text depends only on the results before it, so a request's beginning never changes and prompt caches
//! hold. Nothing is remembered between requests, so a reference can only point at text that its own request holds.
//! The text is never more than three references away, and what has changed is shown with its neighbours.

mod index;
mod lines;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::ops::Range;

use index::Index;
use lines::Line;

use crate::scan::{self, Alarm};
use crate::{Intent, Pattern};

/// A reference to less than this is not worth the reader's trouble.
const FEWEST_LINES: usize = 2;
const FEWEST_BYTES: usize = 130;
/// The lines at the end of a run's output that are taken for its verdict.
const LAST_LINES: usize = 4;
const LONGEST_NAME: usize = 40;
const OPENING: &str = "[… same as ";
/// How to get the whole is said again after this many results.
const BETWEEN_HINTS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Call<'a> {
    /// With its command.
    Shell(&'a str),
    /// With its path.
    Read(&'a str),
    /// With its pattern.
    Grep(&'a str),
    /// Its output is neither changed nor pointed at.
    Other,
}

/// A tool's result, as the model is about to get it.
pub struct ToolResult<'a> {
    pub call: Call<'a>,
    /// Empty if the request does not hold it any more.
    pub output: &'a str,
    pub has_failed: bool,
    /// Calls that the model made together have the same one.
    pub step: u32,
}

/// For each of a request's results, in order, the text to send if that differs. `verbatim` is the user's.
pub fn without_repeats(results: &[ToolResult], verbatim: &[Pattern]) -> Vec<Option<String>> {
    let count = results.iter().map(|result| result.output.bytes().filter(|byte| *byte == b'\n').count() + 1).sum();
    let (lines, index) = (Vec::with_capacity(count), Index::with_room_for(count));
    let mut request = Request { results, verbatim, lines, index, ..Request::default() };
    let mut texts = Vec::with_capacity(results.len());
    for step in results.chunk_by(|a, b| a.step == b.step) {
        request.last_step = std::mem::take(&mut request.step);
        texts.extend(step.iter().map(|result| request.add(result)));
    }
    texts
}

/// What tells, one step later, that the model needs the lines themselves.
#[derive(Default)]
struct Step<'a> {
    /// The calls that got references, and their lines.
    shortened: Vec<(Call<'a>, Range<usize>)>,
    /// An edit was refused, or did not match.
    has_error: bool,
}

#[derive(Default)]
struct Request<'a> {
    results: &'a [ToolResult<'a>],
    verbatim: &'a [Pattern],
    /// Of all results so far, and where each result starts among them.
    lines: Vec<Line<'a>>,
    starts: Vec<usize>,
    index: Index,
    step: Step<'a>,
    last_step: Step<'a>,
    /// The first result that may say how to get the whole.
    next_hint: usize,
}

/// Lines that equal those from `source` on.
struct Run {
    lines: Range<usize>,
    source: usize,
}

impl<'a> Request<'a> {
    fn add(&mut self, result: &ToolResult<'a>) -> Option<String> {
        let start = self.lines.len();
        self.starts.push(start);
        if result.call == Call::Other {
            self.step.has_error |= result.has_failed;
            return None;
        }
        lines::split(result.output, result.call, &mut self.lines);
        let (runs, views) = self.runs_from(start, result.call);
        // A text that quotes a reference could not be told from one that has one.
        let may_change =
            !runs.is_empty() && !self.is_wanted_whole(result.call, start) && !result.output.contains(OPENING);
        let hidden = if may_change { self.parts_to_hide(result, start, &runs) } else { Vec::new() };
        let text = (!hidden.is_empty()).then(|| self.render(start, &hidden));
        runs.iter().chain(&views).for_each(|run| self.mark_changes(result.call, run));
        self.step.shortened.extend(text.is_some().then_some((result.call, start..self.lines.len())));
        for (at, source) in hidden.into_iter().flat_map(|run| run.lines.zip(run.source..)) {
            self.lines[at].hops = self.lines[source].hops + 1;
        }
        self.index.add(&self.lines, start..self.lines.len());
        text
    }

    /// The same call again, or a read of part of it. The next page of a file is neither.
    fn is_wanted_whole(&self, call: Call, start: usize) -> bool {
        let span = |lines: &[Line]| {
            let mut numbers = lines.iter().filter_map(|line| line.number);
            numbers.next().zip(numbers.next_back())
        };
        let now = span(&self.lines[start..]).filter(|_| matches!(call, Call::Read(_)));
        let is_within = |lines: &Range<usize>| {
            let spans = now.zip(span(&self.lines[lines.clone()]));
            spans.is_none_or(|((first, last), (from, to))| from <= first && last <= to)
        };
        let Step { shortened, has_error } = &self.last_step;
        *has_error || shortened.iter().any(|(asked, lines)| *asked == call && is_within(lines))
    }

    fn result_of(&self, line: usize) -> usize {
        self.starts.partition_point(|start| *start <= line) - 1
    }

    /// The longest run at each place, and besides those, the runs in other results of the same call.
    fn runs_from(&self, mut at: usize, call: Call) -> (Vec<Run>, Vec<Run>) {
        let (mut runs, mut views, mut found) = (Vec::new(), Vec::new(), Vec::new());
        while at < self.lines.len() {
            found.extend(
                self.index.runs(&self.lines, at).map(|(source, length)| Run { lines: at..at + length, source }),
            );
            // Of equals, the latest that is spelt out.
            found.sort_by_key(|run| (Reverse(run.lines.len()), self.lines[run.source + run.lines.len() / 2].hops));
            let mut best_first = found.drain(..);
            let best = best_first.next();
            at = best.as_ref().map_or(at + 1, |run| run.lines.end);
            runs.extend(best);
            views.extend(
                best_first.filter(|run| run.lines.end == at && self.results[self.result_of(run.source)].call == call),
            );
        }
        (runs, views)
    }

    /// Whether the new text parts from the old one above the run, and below it.
    fn changes_around(&self, run: &Run) -> [bool; 2] {
        [(0, 1), (run.lines.len(), 0)].map(|(offset, back)| {
            let (old, new) = (run.source + offset, run.lines.start + offset);
            self.is_inside(old)
                && self.is_inside(new)
                && (self.lines[old].is_disputed || self.lines[old - back].hash != self.lines[new - back].hash)
        })
    }

    /// So that a change which is taken back shows too.
    fn mark_changes(&mut self, call: Call, run: &Run) {
        if let (Call::Read(path), Call::Read(other)) = (call, self.results[self.result_of(run.source)].call)
            && file_name(path) != file_name(other)
        {
            return;
        }
        let (old, new) = (run.source, run.lines.start);
        for (offset, back) in [(0, 1), (run.lines.len(), 0)] {
            if self.is_inside(old + offset) && self.is_inside(new + offset) {
                self.lines[old + offset].is_disputed =
                    self.lines[old + offset - back].hash != self.lines[new + offset - back].hash;
            }
        }
    }

    fn is_inside(&self, at: usize) -> bool {
        self.lines.get(at).is_some_and(|line| !line.is_border)
    }

    /// A run less its context. Numbered lines are found without any, so they have it only beside something new.
    fn inner_part(&self, call: Call, runs: &[Run], position: usize) -> Range<usize> {
        let run = &runs[position];
        let Range { start, end } = run.lines;
        let is_seam = |above: &Run, below: &Run| {
            above.lines.end == below.lines.start && !self.changes_around(above)[1] && !self.changes_around(below)[0]
        };
        // A command's first line shows how it writes its numbers.
        let is_plain_above = match self.is_inside(start) {
            false => matches!(call, Call::Read(_)),
            true => position > 0 && is_seam(&runs[position - 1], run),
        };
        let is_plain_below = !self.is_inside(end) || runs.get(position + 1).is_some_and(|next| is_seam(run, next));
        if self.lines[start].number.and(self.lines[run.source].number).is_some() {
            return start + usize::from(!is_plain_above)..end - usize::from(!is_plain_below);
        }
        // A blank line is no landmark.
        let context = |at: usize| 1 + usize::from(self.lines[at].text.trim_ascii().is_empty());
        start + context(start)..end - context(end - 1)
    }

    fn parts_to_hide(&self, result: &ToolResult, start: usize, runs: &[Run]) -> Vec<Run> {
        let intent =
            if let Call::Shell(command) = result.call { Intent::of(command, self.verbatim) } else { Intent::Exact };
        if intent == Intent::Raw {
            return Vec::new();
        }
        // A pipe hides the exit status, so any log may be that of a failing run.
        let has_verdict = intent.is_log() || result.has_failed;
        let mut filled = (start..self.lines.len()).rev().filter(|&at| !self.lines[at].text.trim_ascii().is_empty());
        let ending = filled.nth(LAST_LINES - 1).unwrap_or(start);
        let is_verdict = |at: usize| has_verdict && (at >= ending || is_verdict(self.lines[at].text));

        let mut parts = Vec::new();
        for (position, run) in runs.iter().enumerate() {
            let Range { start: mut from, end } = self.inner_part(result.call, runs, position);
            for stop in (from..end).filter(|&at| is_verdict(at)).chain([end]) {
                let part = &self.lines[from.min(stop)..stop];
                let bytes: usize = part.iter().map(|line| line.whole.len()).sum();
                if part.len() >= FEWEST_LINES && bytes >= FEWEST_BYTES {
                    parts.push(Run { lines: from..stop, source: run.source + from - run.lines.start });
                }
                from = stop + 1;
            }
        }
        parts
    }

    fn render(&mut self, mut at: usize, hidden: &[Run]) -> String {
        let mut text = String::new();
        let mut previous = None;
        for run in hidden {
            text.extend(self.lines[at..run.lines.start].iter().map(|line| line.whole));
            let source = Some(self.result_of(run.source));
            text += &self.reference(run, std::mem::replace(&mut previous, source) == source);
            if self.starts.len() >= self.next_hint {
                text += "; repeat this call to see all";
                self.next_hint = self.starts.len() + BETWEEN_HINTS;
            }
            text += "]\n";
            at = run.lines.end;
        }
        text.extend(self.lines[at..].iter().map(|line| line.whole));
        text
    }

    /// ``[… same as lines 3-40 of `cat a.py`, 2 results up; here 5-42``
    fn reference(&self, run: &Run, is_named_above: bool) -> String {
        let result = self.result_of(run.source);
        let span = |first: usize| format!("lines {first}-{}", first + run.lines.len() - 1);
        let there = match self.lines[run.source].number {
            Some(number) => span(number as usize),
            None => format!("output {}", span(run.source - self.starts[result] + 1)),
        };
        let here = match self.lines[run.lines.start].number {
            number if number == self.lines[run.source].number => String::new(),
            Some(number) => format!("; here {}", span(number as usize).trim_start_matches("lines ")),
            None => "; here unnumbered".into(),
        };
        if is_named_above {
            return format!("{OPENING}{there} there{here}");
        }
        let distance = self.starts.len() - 1 - result;
        let results = if distance == 1 { "result" } else { "results" };
        let name = match self.results[result].call {
            call if call != self.results[result + distance].call => call.name(),
            Call::Read(_) => "this file".into(),
            _ => "this call".into(),
        };
        format!("{OPENING}{there} of {name}, {distance} {results} up{here}")
    }
}

/// A total, or a line that names a failure.
fn is_verdict(line: &str) -> bool {
    let scan = scan::scan(line);
    scan.is_total || scan.alarm == Alarm::Error && (scan.is_loud || !line.is_ascii() || line.contains("not ok"))
}

fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Call<'_> {
    fn name(self) -> String {
        let short = |text: &str| {
            let end = text.floor_char_boundary(LONGEST_NAME).min(text.find('\n').unwrap_or(text.len()));
            format!("`{}{}`", &text[..end], if end < text.len() { "…" } else { "" })
        };
        match self {
            // Of a list, the last command is the one that was run for its output. Folders and filters add little.
            Self::Shell(command) => {
                let last = command.trim().rsplit(['\n', ';']).next().and_then(|line| line.rsplit("&& ").next());
                let source =
                    last.filter(|last| last.contains(' ')).unwrap_or(command).split(" | ").next().unwrap_or(command);
                short(&source.split_whitespace().map(file_name).collect::<Vec<_>>().join(" "))
            }
            Self::Read(path) => format!("read {}", short(file_name(path))),
            Self::Grep(pattern) => format!("grep {}", short(pattern)),
            Self::Other => String::new(),
        }
    }
}
