//! The wildcard patterns that rules are written in. Unlike regular expressions, they cost nothing to compile.
//!
//! A pattern covers a whole line, less its indentation. `*` is any text, `{n}` a number, `{w}` the
//! rest of a word, `{.}` a row of dots, `{*}` a star, and a space any run of blanks.

use bstr::ByteSlice;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "String"))]
#[serde(try_from = "String")]
pub struct Pattern(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(Vec<u8>),
    Any,
    Number,
    Word,
    Dots,
    Blanks,
}

impl TryFrom<String> for Pattern {
    type Error = &'static str;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        let (mut parts, mut rest) = (Vec::new(), source.trim().as_bytes());
        if rest.is_empty() {
            return Err("a pattern cannot be empty");
        }
        while !rest.is_empty() {
            let (part, length) = match rest {
                [b'{', b'n', b'}', ..] => (Part::Number, 3),
                [b'{', b'w', b'}', ..] => (Part::Word, 3),
                [b'{', b'.', b'}', ..] => (Part::Dots, 3),
                [b'{', b'*', b'}', ..] => (Part::Text(vec![b'*']), 3),
                [b'*', ..] => (Part::Any, 1),
                [b' ', ..] => (Part::Blanks, 1),
                _ => {
                    let length = 1 + rest[1..].iter().take_while(|byte| !b"{* ".contains(byte)).count();
                    (Part::Text(rest[..length].to_vec()), length)
                }
            };
            if !matches!(part, Part::Any | Part::Blanks) || parts.last() != Some(&part) {
                parts.push(part);
            }
            rest = &rest[length..];
        }
        Ok(Self(parts))
    }
}

impl Part {
    /// How much of the start of `text` it takes.
    fn length_in(&self, text: &[u8]) -> Option<usize> {
        let run = |belongs: fn(&u8) -> bool| text.iter().take_while(|byte| belongs(byte)).count();
        let length = match self {
            Self::Text(wanted) if text.first() == wanted.first() && text.starts_with(wanted) => wanted.len(),
            Self::Number if text.first().is_some_and(u8::is_ascii_digit) => {
                let run = run(|byte| byte.is_ascii_digit() || b".,".contains(byte));
                text[..run].iter().rposition(u8::is_ascii_digit)? + 1
            }
            Self::Word => text.find_byte(b' ').unwrap_or(text.len()),
            Self::Dots => run(|byte| *byte == b'.'),
            Self::Blanks => run(u8::is_ascii_whitespace),
            _ => 0,
        };
        (length > 0).then_some(length)
    }
}

impl Pattern {
    pub fn may_start_with(&self, byte: u8) -> bool {
        match self.0.first() {
            Some(Part::Text(text)) => text[0] == byte,
            Some(Part::Number) => byte.is_ascii_digit(),
            Some(Part::Dots) => byte == b'.',
            _ => true,
        }
    }

    /// Only the latest `*` is ever retried, so the work is bounded by the product of the two lengths.
    pub fn matches(&self, line: &str) -> bool {
        let (parts, line) = (&self.0, line.as_bytes());
        if matches!(parts.last(), Some(Part::Text(end)) if end.last() != line.last()) {
            return false;
        }
        let (mut part, mut at, mut retry) = (0, 0, None);
        loop {
            match parts.get(part) {
                None if at == line.len() => return true,
                Some(Part::Any) if part + 1 == parts.len() => return true,
                Some(Part::Any) => {
                    part += 1;
                    retry = Some((part, at));
                    continue;
                }
                Some(next) => {
                    if let Some(length) = next.length_in(&line[at..]) {
                        (part, at) = (part + 1, at + length);
                        continue;
                    }
                }
                None => {}
            }
            let Some((after_star, tried)) = retry else { return false };
            let Some(start) = self.next_start(after_star, line, tried + 1) else { return false };
            (part, at, retry) = (after_star, start, Some((after_star, start)));
        }
    }

    fn next_start(&self, part: usize, line: &[u8], from: usize) -> Option<usize> {
        let rest = line.get(from..)?;
        let skipped = match &self.0[part] {
            Part::Text(text) => rest.find_byte(text[0])?,
            Part::Blanks => rest.iter().position(u8::is_ascii_whitespace)?,
            _ => 0,
        };
        Some(from + skipped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_whole_line() {
        let cases = [
            ("test * ... ok", "test a::b ... ok", true),
            ("test * ... ok", "test a ... ok, but", false),
            ("ok {n} *", "ok   12 - adds", true),
            ("ok {n} *", "ok then", false),
            ("took {n}.", "took 1,200.5.", true),
            ("{w} {.} [*%]", "a.py .... [ 9%]", true),
            ("{w} {.} [*%]", "a.py ..F. [ 9%]", false),
            ("{*} a{b", "* a{b", true),
            ("*文*件", "中文的文件", true),
        ];
        let matches = |pattern: &str, line| Pattern::try_from(pattern.to_owned()).unwrap().matches(line);
        let wrong: Vec<_> = cases.iter().filter(|(pattern, line, want)| matches(pattern, line) != *want).collect();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}
