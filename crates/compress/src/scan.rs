//! Reads one line, in one pass: how alarming it is, whether it is routine, and what it has in common with others.

use crate::vocabulary::{self, Meaning};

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
    /// It has a time of day or a log level.
    pub is_record: bool,
    pub has_level: bool,
    /// It has columns, set apart by commas, tabs or bars.
    pub is_row: bool,
    /// It tells of progress or success, or echoes a command.
    pub is_routine: bool,
    /// It is more words than numbers, unlike a row of a table.
    pub is_prose: bool,
    /// A hash of the line without its numbers.
    pub wording: u64,
    /// The same without its paths, versions and ids too.
    pub shape: u64,
}

/// A number in a line.
#[derive(Clone, Copy)]
pub(super) struct Figure {
    pub value: u64,
    /// It has no unit or fraction, so it may be a status code.
    pub is_bare: bool,
}

fn mix(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(5) ^ value).wrapping_mul(0x517c_c1b7_2722_0a95)
}

#[derive(Default)]
struct Token {
    wording: u64,
    has_letters: bool,
    has_digits: bool,
    /// A path, or a dotted or hyphenated name.
    is_name: bool,
    is_clock: bool,
    is_activity: bool,
    separators: usize,
    figure: Option<Figure>,
}

/// Fills `figures` with the line's numbers.
pub(super) fn scan(line: &str, figures: &mut Vec<Figure>) -> Scan {
    figures.clear();
    let mut scan = Scan::default();
    let (mut words, mut numbers, mut options, mut follows_number, mut follows_activity) = (0, 0, 0, false, false);
    let mut separators = 0;
    for text in line.as_bytes().split(u8::is_ascii_whitespace).filter(|text| !text.is_empty()) {
        let token = read_token(text, words, &mut scan);
        scan.is_record |= token.is_clock;
        scan.is_total |= follows_number && vocabulary::is_counted(text.strip_suffix(b",").unwrap_or(text));
        follows_number = token.figure.is_some_and(|figure| figure.is_bare) && text.iter().all(u8::is_ascii_digit);
        figures.extend(token.figure.filter(|_| !token.is_clock));

        let is_variable = token.has_digits || token.is_name || follows_activity || !token.has_letters;
        follows_activity = token.is_activity && words == 0;
        scan.is_routine |= follows_activity;
        scan.wording = mix(scan.wording, token.wording);
        scan.shape = mix(scan.shape, if is_variable { 1 } else { token.wording });
        words += usize::from(token.has_letters && !token.has_digits);
        separators += token.separators;
        numbers += usize::from(token.has_digits);
        options += usize::from(text[0] == b'-' && token.has_letters);
    }
    scan.is_record = scan.is_record && words >= 2 || scan.has_level;
    scan.is_routine |= options >= 4 || scan.is_record;
    scan.is_row = !scan.has_level && options < 4 && (separators >= 2 || line.matches('\t').nth(1).is_some());
    scan.is_prose = words >= 2 && words >= numbers;
    if !line.is_ascii() {
        scan.note(vocabulary::meaning_of_symbols(line), false, words);
    }
    if line.trim_start().starts_with("not ok") || line.contains("Read-only file system") {
        scan.alarm = Alarm::Error;
    }
    scan
}

fn is_joiner(byte: u8) -> bool {
    matches!(byte, b'-' | b'_' | b'/' | b'.' | b'@' | b'\\')
}

fn read_token(text: &[u8], words_before: usize, scan: &mut Scan) -> Token {
    let (mut token, mut at) = (Token::default(), 0);
    while let Some(&byte) = text.get(at) {
        let start = at;
        if byte.is_ascii_alphabetic() {
            while let Some(&letter) = text.get(at).filter(|byte| byte.is_ascii_alphabetic()) {
                token.wording = mix(token.wording, letter.into());
                at += 1;
            }
            let word = &text[start..at];
            let goes_on = matches!(text[at..], [joiner, next, ..] if is_joiner(joiner) && next.is_ascii_alphanumeric());
            let is_part =
                goes_on || matches!(text[..start], [.., before, joiner] if is_joiner(joiner) && before != b'.');
            token.is_name |= goes_on;
            token.is_activity |= !is_part && !token.has_letters && vocabulary::is_activity(word);
            token.has_letters = true;
            // `http-errors` and `src/error.rs` are names; `BUILD_FAILED` and `java.io.IOException` are news.
            let is_capitals = || word.iter().all(u8::is_ascii_uppercase);
            if !is_part || byte.is_ascii_uppercase() && (!goes_on || is_capitals()) {
                let meaning = vocabulary::meaning(word);
                let is_label = matches!(text[at..], [b':' | b'!'] | [b'[', ..]);
                scan.note(meaning, meaning.is_some() && (is_label || is_capitals()), words_before);
            }
        } else if byte.is_ascii_digit() {
            let mut value = 0u64;
            while let Some(digit) = text.get(at).filter(|byte| byte.is_ascii_digit()) {
                value = value.saturating_mul(10).saturating_add((digit - b'0').into());
                at += 1;
            }
            token.is_clock |=
                matches!(text[at..], [b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'6', b'0'..=b'9', ..]);
            if !token.has_digits && (!token.has_letters || matches!(text[start - 1], b'=' | b':')) {
                token.figure = Some(Figure { value, is_bare: text[at..].iter().all(|byte| b",;)]\"".contains(byte)) });
            }
            token.has_digits = true;
            token.wording = mix(token.wording, 0);
        } else {
            // From U+3000 on, a character is taken for a letter; below it lie the bars and spinners.
            token.has_letters |= matches!(byte, 0xc3..=0xe1 | 0xe3..=0xef);
            token.is_name |= byte == b'/';
            token.separators += usize::from(matches!(text[at..], [b',' | b';', _, ..] | [b'|'] | [0xe2, 0x94, 0x82]));
            token.wording = mix(token.wording, byte.into());
            at += 1;
        }
    }
    token
}

impl Scan {
    fn note(&mut self, meaning: Option<Meaning>, is_loud: bool, words_before: usize) {
        match meaning {
            Some(Meaning::Error) => (self.alarm, self.is_loud) = (Alarm::Error, self.is_loud || is_loud),
            Some(Meaning::Warning) if self.alarm == Alarm::Error => self.is_loud |= is_loud,
            Some(Meaning::Warning) => (self.alarm, self.is_loud) = (Alarm::Warning, self.is_loud || is_loud),
            Some(Meaning::Level) => self.has_level |= words_before < 2 && is_loud,
            Some(Meaning::Routine) => self.is_routine = true,
            None => {}
        }
    }
}

pub(super) fn alarm(line: &str) -> Alarm {
    scan(line, &mut Vec::new()).alarm
}
