//! Output that the agent asked for, in a layout that repeats itself. A line that does not fit the layout stays as it is.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use crate::scan::{self, Alarm};
use crate::{long_listing, terminal};

/// Fewer paths than this are read more easily as they are.
const FEWEST_LINES: usize = 40;
/// The newest commits keep their day, author and whole message.
const FULL_COMMITS: usize = 5;
const FEWEST_COMMITS: usize = 15;
const HASH_DIGITS: usize = 8;

/// JSON, XML or the like, whichever program printed it.
pub(super) fn is_document(output: &str) -> bool {
    let text = output.trim_start_matches('\u{feff}').trim();
    match text.as_bytes() {
        [b'{', .., b'}'] | [b'[', .., b']'] => {
            serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>().all(|value| value.is_ok())
        }
        [b'<', .., b'>'] | [b'#', b'!', ..] => true,
        _ => false,
    }
}

fn is_long(output: &str) -> bool {
    output.lines().nth(FEWEST_LINES).is_some()
}

/// Paths, or the sections of `ls -R`, as one line for each run of names in a folder. No name is lost.
pub(super) fn listing(output: &str) -> Option<String> {
    if output.lines().take(4).any(|line| long_listing::entry(line).is_some()) {
        return Some(long_listing::grouped(output));
    }
    let (mut result, mut open, mut section) = (String::new(), None, "");
    let sections: HashSet<_> = output.lines().filter_map(|line| line.strip_suffix(':')?.rsplit_once('/')).collect();
    for line in is_long(output).then(|| output.lines())?.filter(|line| !line.is_empty()) {
        section = line.strip_suffix(':').unwrap_or(section);
        if sections.contains(&(section, line)) {
            // A subfolder is named by its own section.
        } else if line.contains(char::is_whitespace) {
            _ = write!(result, "\n{line}");
            open = None;
        } else if line.ends_with(':') {
            _ = write!(result, "\n{line}");
            open = Some("");
        } else {
            let (folder, name) = line.split_at(line.trim_end_matches('/').rfind('/').map_or(0, |slash| slash + 1));
            _ = match folder {
                _ if open == Some(folder) => write!(result, " {name}"),
                "" => write!(result, "\n{name}"),
                _ => write!(result, "\n{folder}: {name}"),
            };
            open = Some(folder);
        }
    }
    Some(result.trim_start_matches('\n').to_owned() + "\n")
}

/// `file:line:text`, or `file:text`.
fn hit(line: &str) -> Option<(&str, (&str, &str))> {
    let is_path = |file: &str| {
        file.contains(['/', '.']) && !file.contains(char::is_whitespace) && file.contains(char::is_alphabetic)
    };
    let (file, rest) = line.split_once(':').filter(|(file, _)| is_path(file))?;
    let numbered = rest.split_once(':').filter(|(number, _)| number.parse::<u32>().is_ok());
    Some((file, numbered.unwrap_or(("", rest))))
}

/// Each file is named once, and so is each text in it. No hit is lost.
pub(super) fn search_hits(output: &str) -> Option<String> {
    let shown = terminal::as_shown(output);
    let lines: Vec<_> = shown.lines().map(|line| (line, hit(line))).collect();
    // Context lines, or the lines of one file, are content.
    let is_sure = |(file, (number, _)): (&str, (&str, &str))| !number.is_empty() || file.contains('/');
    let hits = lines.iter().filter(|(_, hit)| hit.is_some_and(is_sure)).count();
    if hits * 10 < lines.len() * 9 || lines.iter().any(|(line, _)| *line == "--") {
        return None;
    }
    let (mut result, mut bodies) = (String::new(), HashMap::new());
    for run in lines.chunk_by(|(_, a), (_, b)| a.zip(*b).is_some_and(|(a, b)| a.0 == b.0)) {
        let (line, Some((file, _))) = run[0] else {
            _ = writeln!(result, "{}", run[0].0);
            continue;
        };
        if run.len() == 1 {
            _ = writeln!(result, "{line}");
            continue;
        }
        let body = hits_in_file(run.iter().filter_map(|(_, hit)| Some(hit.as_ref()?.1)));
        match bodies.get(&body) {
            Some(twin) if body.len() > file.len() * 2 => {
                _ = writeln!(result, "{file}: (the same {} lines as in {twin})", run.len());
            }
            _ => {
                _ = write!(result, "{file}:\n{body}");
                bodies.entry(body).or_insert(file);
            }
        }
    }
    Some(result)
}

fn hits_in_file<'a>(hits: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let (mut texts, mut positions) = (Vec::<(Vec<&str>, &str)>::new(), HashMap::new());
    for (number, text) in hits {
        // Without numbers, only their order tells where the hits are.
        let position = if number.is_empty() { texts.len() } else { *positions.entry(text).or_insert(texts.len()) };
        match texts.get_mut(position) {
            Some((numbers, _)) => numbers.push(number),
            None => texts.push((vec![number], text)),
        }
    }
    texts.iter().map(|(numbers, text)| format!("{}:{text}\n", numbers.join(","))).collect()
}

/// `git log`, with a line for each commit.
pub(super) fn commits(output: &str) -> Option<String> {
    let shown = terminal::as_shown(output);
    let entries: Vec<_> = shown.strip_prefix("commit ")?.split("\ncommit ").collect();
    let mut result = String::new();
    for (position, entry) in (entries.len() >= FEWEST_COMMITS).then_some(entries)?.iter().enumerate() {
        if position == FULL_COMMITS {
            result.push_str("[… older commits, without days, authors and bodies]\n");
        }
        match commit(entry, position < FULL_COMMITS) {
            Some(short) => result.push_str(&short),
            None => _ = writeln!(result, "commit {entry}"),
        }
    }
    Some(result)
}

fn commit(entry: &str, is_full: bool) -> Option<String> {
    let mut lines = entry.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Merge: "));
    let first = lines.next()?;
    let (hash, names) = first.split_at(first.find(' ').unwrap_or(first.len()));
    let (author, _) = lines.next()?.strip_prefix("Author: ")?.split_once(" <")?;
    let [_, month, day, _, year, _] = lines.next()?.strip_prefix("Date: ")?.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let subject = lines.next()?.strip_prefix("    ")?;
    let byline = if is_full { format!(" {month} {day} {year} {author}:") } else { String::new() };
    let first = format!("{}{names}{byline} {subject}", hash.get(..HASH_DIGITS)?);
    let is_kept = |line: &&str| {
        is_full || !line.starts_with("    ") || line.contains("BREAKING") || scan::scan(line).alarm == Alarm::Error
    };
    Some(lines.filter(is_kept).fold(first, |text, line| text + "\n" + line) + "\n")
}
