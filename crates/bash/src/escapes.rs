//! Bash's `$'...'` quoting.

/// Decodes the text after `$'`, and returns it with what follows the closing quote.
///
/// The result is bytes, as one character may be spelt as several octal or hex escapes.
pub fn ansi_c(text: &str) -> Option<(Vec<u8>, &str)> {
    let (mut decoded, mut rest) = (Vec::new(), text);
    loop {
        let (plain, special) = rest.split_at(rest.find(['\\', '\''])?);
        decoded.extend(plain.bytes());
        rest = &special[1..];
        if special.starts_with('\'') {
            // Bash's strings end at a NUL.
            decoded.truncate(decoded.iter().position(|&byte| byte == 0).unwrap_or(decoded.len()));
            return Some((decoded, rest));
        }
        rest = &rest[escape(rest, &mut decoded)..];
    }
}

/// Decodes the escape that `text` starts with, after its backslash, and returns its length.
fn escape(text: &str, decoded: &mut Vec<u8>) -> usize {
    let number = |skip: usize, radix: u32, most: usize| {
        let end = skip + text[skip..].chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        u32::from_str_radix(&text[skip..end], radix).ok().map(|value| (value, end))
    };
    let byte = match text.as_bytes() {
        [b'a', ..] => Some((7, 1)),
        [b'b', ..] => Some((8, 1)),
        [b't', ..] => Some((9, 1)),
        [b'n', ..] => Some((10, 1)),
        [b'v', ..] => Some((11, 1)),
        [b'f', ..] => Some((12, 1)),
        [b'r', ..] => Some((13, 1)),
        [b'e' | b'E', ..] => Some((27, 1)),
        [same @ (b'\\' | b'\'' | b'"' | b'?'), ..] => Some((u32::from(*same), 1)),
        [b'c', letter, ..] if letter.is_ascii_alphabetic() => Some((u32::from(letter & 0x1f), 2)),
        [b'0'..=b'7', ..] => number(0, 8, 3),
        [b'x', ..] => number(1, 16, 2),
        [width @ (b'u' | b'U'), ..] => {
            if let Some((value, length)) = number(1, 16, if *width == b'u' { 4 } else { 8 }) {
                let character = char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER);
                decoded.extend(character.encode_utf8(&mut [0; 4]).bytes());
                return length;
            }
            None
        }
        _ => None,
    };
    let (value, length) = byte.unwrap_or((u32::from(b'\\'), 0));
    decoded.push(value as u8);
    length
}
