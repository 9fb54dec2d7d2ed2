//! Reads ssh's config: the arguments of a keyword, and the files that `Include` names.
//!
//! `Host` and `Match` are not evaluated, so every line counts. `%` tokens and `${variables}` are not expanded.

#[cfg(unix)]
mod includes;

use std::mem;

#[cfg(unix)]
pub use includes::{ConfigFile, Reader};

/// The arguments of every line with this keyword, in order, without quotes and escapes.
pub fn arguments(config: &[u8], keyword: &str) -> impl Iterator<Item = Vec<u8>> {
    config.split(|&byte| byte == b'\n').filter_map(move |line| after_keyword(line, keyword)).flat_map(split)
}

fn after_keyword<'a>(line: &'a [u8], keyword: &str) -> Option<&'a [u8]> {
    let is_separator = |byte: &&u8| byte.is_ascii_whitespace() || **byte == b'=';
    let (word, rest) = line.trim_ascii().split_at_checked(keyword.len())?;
    let separators = rest.iter().take_while(is_separator).count();
    (word.eq_ignore_ascii_case(keyword.as_bytes()) && separators > 0).then(|| &rest[separators..])
}

fn split(text: &[u8]) -> Vec<Vec<u8>> {
    let mut bytes = text.iter().copied().peekable();
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next_if(|next| b"\\\"' ".contains(next)).unwrap_or(byte)),
            (b'#', None) if word.is_empty() => break,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t', None) => words.push(mem::take(&mut word)),
            _ if quote == Some(byte) => quote = None,
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keywords_arguments_lose_their_quotes_escapes_and_comments() {
        let cases: &[(&str, &str, &[&str])] = &[
            ("Include", "Include a b\tc", &["a", "b", "c"]),
            ("Include", "  iNCLUDE=a\r\n\tinclude = b \r\n", &["a", "b"]),
            ("Include", r#"Include "a b" 'c "d' e"f g"h """#, &["a b", "c \"d", "ef gh"]),
            ("Include", r#"Include a\ b \"c d\\e f\g"#, &["a b", "\"c", r"d\e", r"f\g"]),
            ("Include", "Include a#b '#c' # d", &["a#b", "#c"]),
            ("Include", "Include \"a b\nInclude c", &["a b", "c"]),
            ("Include", "# Include a\nIncludes b\nInclude\nHost Include c\nInc\n", &[]),
            ("ControlPath", "Host a\n ControlPath none\nHost *\n ControlPath=%d/s/%C", &["none", "%d/s/%C"]),
            ("ControlPath", "ControlPersist 1m\nControlPath \"~/my sockets/%h\" # a/b", &["~/my sockets/%h"]),
        ];
        let wrong: Vec<_> = cases
            .iter()
            .filter_map(|&(keyword, config, want)| {
                let got = arguments(config.as_bytes(), keyword).map(|word| String::from_utf8(word).unwrap());
                let got: Vec<_> = got.collect();
                (got != want).then_some((config, got))
            })
            .collect();
        assert!(wrong.is_empty(), "these rows got other arguments: {wrong:#?}");
    }
}
