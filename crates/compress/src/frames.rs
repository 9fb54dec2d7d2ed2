//! Stack traces. A library's frames go, but never the one that threw.
//!
//! A package's name does not tell whose it is: `org.junit` may be the project. So a test runner's frames
//! go only below the reflection by which it called the test.

use crate::fold::{Fate, Line};
use crate::piece::Omission;
use crate::rules::Rules;
use crate::scan::Alarm;

const PYTHON: &str = "File \"";

pub(super) fn omit_libraries(lines: &mut [Line], rules: &Rules) {
    let (mut at, mut trace) = (0, Vec::new());
    while at < lines.len() {
        trace.clear();
        while let Some(length) = frame_length(&lines[at..]) {
            trace.push(at..at + length);
            at += length;
        }
        let text = |frame: &std::ops::Range<usize>| lines[frame.start].text.trim_ascii_start();
        // Python ends with the frame that threw, which may be followed by generated code without a file.
        let has_file = |frame| !text(frame).starts_with("File \"<");
        let thrower = match trace.first().is_some_and(|first| text(first).starts_with(PYTHON)) {
            true => trace.iter().rposition(has_file).unwrap_or(trace.len() - 1)..trace.len(),
            false => 0..1,
        };
        let reflection =
            trace.iter().position(|frame| text(frame).contains(".reflect.Method.invoke(")).unwrap_or(trace.len());
        for (position, frame) in trace.iter().enumerate().filter(|(position, _)| !thrower.contains(position)) {
            let text = lines[frame.start].text;
            if rules.is_in_library(text) || position > reflection && rules.is_in_runner(text) {
                lines[frame.clone()].iter_mut().for_each(|line| line.fate = Fate::Omitted(Omission::Frame));
            }
        }
        at += usize::from(trace.is_empty());
    }
}

/// The lines of the frame at the start, if one is there. Python prints its source below it, and underlines that.
fn frame_length(lines: &[Line]) -> Option<usize> {
    let frame = lines.first().filter(|line| !line.scan.is_loud && !line.is_pinned())?;
    let text = frame.text.trim_ascii_start();
    let is_source = |line: &&Line| {
        let is_error = line.scan.is_loud && line.scan.alarm == Alarm::Error;
        line.indent() > frame.indent() && !is_error && !line.is_pinned()
    };
    let is_underline =
        |line: &&Line| line.text.contains(['^', '~']) && line.text.bytes().all(|byte| b" ^~".contains(&byte));
    if text.starts_with(PYTHON) {
        let source = lines.get(1).filter(is_source);
        return Some(1 + source.map_or(0, |_| 1 + usize::from(lines.get(2).filter(is_underline).is_some())));
    }
    is_frame(text).then_some(1)
}

fn is_frame(text: &str) -> bool {
    let after_number = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '#');
    ["at ", "from /", "❯ "].iter().any(|start| text.starts_with(start))
        || text.ends_with(')') && text.contains(" (node:")
        || after_number.len() < text.len() && (after_number.starts_with(": ") || after_number.starts_with(" /"))
}
