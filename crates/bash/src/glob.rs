//! Matches globs as bash does by default, against the real file system.
//!
//! The matcher is a small loop of its own, as compiling a regex would cost more than reading the whole command.

use std::path::{Path, PathBuf};

use crate::findings::{Findings, STEP_COST, SYSCALL_COST};

const MAX_ENTRIES: usize = 4096;
const MAX_MATCHES: usize = 512;
const MAX_PATTERN: usize = 255;

/// The matching paths, spelt as the pattern is and sorted, or `None` past the bounds.
pub fn expand(pattern: &str, cwd: &Path, found: &mut Findings) -> Option<Vec<String>> {
    let (mut paths, mut entries) = (vec![String::new()], 0);
    for segment in pattern.split_inclusive('/') {
        let name_pattern = segment.trim_end_matches('/');
        let slash = &segment[name_pattern.len()..];
        let literal = literal(segment);
        let mut longer = Vec::new();
        for path in &paths {
            found.spend(SYSCALL_COST + path.len() + segment.len());
            if found.over_budget() {
                return None;
            }
            if let Some(literal) = &literal {
                let path = format!("{path}{literal}");
                longer.extend(cwd.join(&path).symlink_metadata().is_ok().then_some(path));
                continue;
            }
            for entry in cwd.join(path).read_dir().into_iter().flatten().flatten() {
                entries += 1;
                if entries > MAX_ENTRIES || longer.len() >= MAX_MATCHES {
                    return None;
                }
                let Ok(name) = entry.file_name().into_string() else { continue };
                let visible = !name.starts_with('.') || name_pattern.starts_with('.');
                if matches(name_pattern, &name, found)? && visible && (slash.is_empty() || entry.path().is_dir()) {
                    longer.push(format!("{path}{name}{slash}"));
                }
            }
        }
        paths = longer;
    }
    paths.sort();
    Some(paths)
}

/// The folders of `pattern` before its first wildcard.
pub fn literal_folder(pattern: &str) -> PathBuf {
    pattern.split_inclusive('/').map_while(literal).collect::<String>().into()
}

/// The text that `pattern` stands for, if it has no wildcard.
fn literal(pattern: &str) -> Option<String> {
    let (mut text, mut chars) = (String::new(), pattern.chars());
    while let Some(character) = chars.next() {
        match character {
            '*' | '?' | '[' => return None,
            '\\' => text.extend(chars.next()),
            _ => text.push(character),
        }
    }
    Some(text)
}

/// Whether `pattern` matches all of `text`, unless that is too costly or takes a class such as `[:alpha:]`.
pub fn matches(pattern: &str, text: &str, found: &mut Findings) -> Option<bool> {
    if pattern.len() > MAX_PATTERN || pattern.contains("[:") {
        return None;
    }
    found.spend(STEP_COST);
    let (mut pattern, mut text) = (pattern, text);
    // Where to go on if the last `*` has to take one more character.
    let mut retry = None;
    while !found.over_budget() {
        found.spend(if pattern.starts_with('[') { pattern.len() } else { 1 });
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            retry = Some((pattern, text.chars()));
            continue;
        }
        let Some(character) = text.chars().next() else { return Some(pattern.is_empty()) };
        if let Some(rest) = match_one(pattern, character) {
            (pattern, text) = (rest, &text[character.len_utf8()..]);
        } else if let Some((after_star, taken)) = &mut retry {
            taken.next();
            (pattern, text) = (after_star, taken.as_str());
        } else {
            return Some(false);
        }
    }
    None
}

/// The rest of `pattern`, if its first element matches `character`.
fn match_one(pattern: &str, character: char) -> Option<&str> {
    let mut chars = pattern.chars();
    let matched = match chars.next()? {
        '?' => true,
        '\\' => chars.next()? == character,
        '[' => match class(chars.as_str(), character) {
            Some((matched, rest)) => return matched.then_some(rest),
            None => character == '[',
        },
        other => other == character,
    };
    matched.then_some(chars.as_str())
}

/// Whether the class after a `[` holds `character`, and what follows it. `None` if it is never closed.
fn class(pattern: &str, character: char) -> Option<(bool, &str)> {
    let members = pattern.strip_prefix(['!', '^']).unwrap_or(pattern);
    let (end, _) = members.char_indices().skip(1).find(|(_, member)| *member == ']')?;
    let (mut chars, mut holds) = (members[..end].chars(), false);
    while let Some(low) = chars.next() {
        let is_range = chars.as_str().len() > 1 && chars.as_str().starts_with('-');
        let high = if is_range { chars.nth(1)? } else { low };
        holds |= (low..=high).contains(&character);
    }
    Some((holds == (members.len() == pattern.len()), &members[end + 1..]))
}
