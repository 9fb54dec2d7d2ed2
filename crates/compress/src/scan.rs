//! Reads one line, in one pass: how alarming it is, and whether it gives a total.

use crate::vocabulary;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    #[default]
    None,
    Warning,
    Error,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Scan {
    pub alarm: Alarm,
    /// The alarm is `ERROR` or `error:`, which a test's name seldom holds.
    pub is_loud: bool,
    pub is_total: bool,
}

pub(super) fn scan(line: &str) -> Scan {
    let (mut scan, mut follows_number) = (Scan::default(), false);
    let mut tokens = line.as_bytes().split(u8::is_ascii_whitespace).filter(|token| !token.is_empty()).peekable();
    while let Some(token) = tokens.next() {
        // `Errors: 0` is good news.
        if !token.ends_with(b"s:") || !matches!(tokens.peek(), Some([b'0'] | [b'0', b','])) {
            scan.read_words(token);
        }
        scan.is_total |= follows_number && vocabulary::is_counted(token.strip_suffix(b",").unwrap_or(token));
        follows_number = token.iter().all(u8::is_ascii_digit);
    }
    if !line.is_ascii() {
        scan.alarm = scan.alarm.max(vocabulary::alarm_of_symbols(line));
    }
    if line.trim_start().starts_with("not ok") || line.contains("Read-only file system") {
        scan.alarm = Alarm::Error;
    }
    scan
}

fn is_joiner(byte: u8) -> bool {
    matches!(byte, b'-' | b'_' | b'/' | b'.' | b'@' | b'\\')
}

impl Scan {
    fn read_words(&mut self, token: &[u8]) {
        let mut end = 0;
        while let Some(skipped) = token[end..].iter().position(u8::is_ascii_alphabetic) {
            let start = end + skipped;
            end = start + token[start..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
            let (word, after) = (&token[start..end], &token[end..]);
            let goes_on = matches!(*after, [joiner, next, ..] if is_joiner(joiner) && next.is_ascii_alphanumeric());
            let is_part =
                goes_on || matches!(token[..start], [.., before, joiner] if is_joiner(joiner) && before != b'.');
            // `http-errors` and `src/error.rs` are names; `BUILD_FAILED` and `java.io.IOException` are news.
            let is_capitals = || word.iter().all(u8::is_ascii_uppercase);
            if !is_part || word[0].is_ascii_uppercase() && (!goes_on || is_capitals()) {
                let alarm = vocabulary::alarm_of_word(word);
                let is_label = matches!(after, [b':' | b'!'] | [b'[', ..]);
                self.is_loud |= alarm != Alarm::None && (is_label || is_capitals());
                self.alarm = self.alarm.max(alarm);
            }
        }
    }
}
