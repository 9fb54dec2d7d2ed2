//! Reads the variables in a program's output, without executing or expanding anything.
//!
//! A line that starts with `export` or `unset` is shell code, as direnv and mise print it. A `KEY=VALUE`
//! line is as `env` prints it or a dotenv file has it. Any other line is noise.

use crate::escapes;
use crate::syntax::leading_name;

type Assignment = (String, Option<String>);

/// The variables that `output` sets, or with `None` unsets, in its order.
pub fn assignments(output: &str) -> Vec<(String, Option<String>)> {
    let mut found = Vec::new();
    let mut rest = output.trim_start_matches('\u{feff}');
    // After one quote that is never closed, none may span lines, or each would scan to the end again.
    let mut quotes_span_lines = true;
    loop {
        rest = rest.trim_start();
        let line = rest.split_inclusive('\n').next().unwrap_or_default();
        if line.is_empty() {
            return found;
        }
        let text = if quotes_span_lines { rest } else { line };
        let after = if keyword(text).is_some() { statements(text, &mut found) } else { Some(pair(text, &mut found)) };
        quotes_span_lines &= after.is_some();
        rest = &rest[after.map_or(line.len(), |after| text.len() - after.len())..];
    }
}

fn next_line(text: &str) -> &str {
    text.split_once('\n').map_or("", |(_, rest)| rest)
}

fn skip_blanks(text: &str) -> &str {
    text.trim_start_matches([' ', '\t'])
}

fn keyword(text: &str) -> Option<(&str, &str)> {
    let (keyword, rest) = text.split_at(leading_name(text).len());
    (matches!(keyword, "export" | "unset") && rest.starts_with([' ', '\t'])).then_some((keyword, rest))
}

/// Reads a line of `export` and `unset` statements, and returns what follows it. `None` if a quote stays open.
fn statements<'a>(mut text: &'a str, found: &mut Vec<Assignment>) -> Option<&'a str> {
    // direnv passes on names that no shell would make, such as `a.b`.
    let is_name = |name: &str| !name.is_empty() && !name.starts_with(['-', '+']) && !name.contains(char::is_whitespace);
    while let Some((keyword, rest)) = keyword(text) {
        text = skip_blanks(rest);
        while !text.is_empty() && !text.starts_with([';', '\n', '\r', '#']) {
            let (word, rest) = shell_word(text)?;
            match (keyword, word.split_once('=')) {
                ("export", Some((name, value))) if is_name(name) => found.push((name.into(), Some(value.into()))),
                ("unset", None) if is_name(&word) => found.push((word, None)),
                _ => {}
            }
            text = skip_blanks(rest);
        }
        text = text.trim_start_matches([';', ' ', '\t']);
    }
    Some(next_line(text))
}

/// One word without its quoting, and what follows it.
fn shell_word(mut text: &str) -> Option<(String, &str)> {
    let mut bytes = Vec::new();
    loop {
        let mut chars = text.chars();
        let (piece, rest) = match chars.next() {
            None | Some(' ' | '\t' | '\n' | '\r' | ';') => return Some((String::from_utf8_lossy(&bytes).into(), text)),
            Some('$') if text.starts_with("$'") => escapes::ansi_c(&text[2..])?,
            Some('\'') => text[1..].split_once('\'').map(|(inside, rest)| (inside.into(), rest))?,
            Some('"') => double_quoted(&text[1..], shell_escape).map(|(inside, rest)| (inside.into(), rest))?,
            Some('\\') => (String::from_iter(chars.next().filter(|next| *next != '\n')).into(), chars.as_str()),
            Some(other) => (other.to_string().into(), chars.as_str()),
        };
        bytes.extend(piece);
        text = rest;
    }
}

fn shell_escape(character: char) -> Option<char> {
    matches!(character, '"' | '\\' | '$' | '`').then_some(character)
}

fn dotenv_escape(character: char) -> Option<char> {
    if character == 'n' { Some('\n') } else { shell_escape(character) }
}

/// The text up to the closing double quote, and what follows that.
fn double_quoted(text: &str, escape: fn(char) -> Option<char>) -> Option<(String, &str)> {
    let (mut inside, mut chars) = (String::new(), text.chars());
    loop {
        match chars.next()? {
            '"' => return Some((inside, chars.as_str())),
            '\\' => {
                let next = chars.next()?;
                match escape(next) {
                    Some(meant) => inside.push(meant),
                    None => inside.extend(['\\', next]),
                }
            }
            other => inside.push(other),
        }
    }
}

/// Reads a `KEY=VALUE` line, or skips a line of noise, and returns what follows it.
fn pair<'a>(text: &'a str, found: &mut Vec<Assignment>) -> &'a str {
    let name = leading_name(text);
    let Some(value) = text[name.len()..].strip_prefix('=').filter(|_| !name.is_empty()) else { return next_line(text) };
    let quoted = match value.bytes().next() {
        Some(b'\'') => value[1..].split_once('\'').map(|(inside, rest)| (inside.to_owned(), rest)),
        Some(b'"') => double_quoted(&value[1..], dotenv_escape),
        _ => None,
    };
    // Quotes are quoting only around the whole value: `env` prints `A="x" y` for a value that has them.
    let ends_line = |rest: &str| matches!(skip_blanks(rest).chars().next(), None | Some('\n' | '\r' | '#'));
    let (value, rest) = match quoted.filter(|(_, rest)| ends_line(rest)) {
        Some((inside, rest)) => (inside.replace("\r\n", "\n"), rest),
        None => (value.lines().next().unwrap_or_default().trim_end_matches('\r').into(), value),
    };
    found.push((name.into(), Some(value)));
    next_line(rest)
}
