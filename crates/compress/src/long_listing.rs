//! `ls -l`, with each mode, owner and date said once above the sizes and names that share them. Nothing is lost.

use std::collections::HashMap;
use std::fmt::Write;

pub(super) struct Entry<'a> {
    /// Every column but the two below.
    shared: String,
    size: &'a str,
    name: &'a str,
    line: &'a str,
}

/// `-rw-r--r-- 1 me staff 782 Oct 24 2024 name`, or the same with an ISO date and a time.
pub(super) fn entry(line: &str) -> Option<Entry<'_>> {
    let mode = line.get(..10)?;
    if !mode.starts_with(['-', 'd', 'l']) || !mode[1..].bytes().all(|byte| b"-rwxsStT".contains(&byte)) {
        return None;
    }
    let (mut columns, mut name) = (Vec::<&str>::new(), line);
    while !columns.last().is_some_and(|last| columns.len() >= 7 && is_time_or_year(last)) {
        let (column, rest) = name.trim_start_matches(' ').split_once(' ').filter(|_| columns.len() < 8)?;
        columns.push(column);
        name = rest;
    }
    let size = columns.remove(4);
    size.starts_with(|c: char| c.is_ascii_digit()).then(|| Entry { shared: columns.join(" "), size, name, line })
}

fn is_time_or_year(column: &str) -> bool {
    matches!(column.len(), 4 | 5) && column.bytes().all(|byte| byte.is_ascii_digit() || byte == b':')
}

pub(super) fn grouped(output: &str) -> String {
    let (mut result, mut entries) = (String::new(), Vec::new());
    for line in output.lines() {
        match entry(line) {
            Some(entry) => entries.push(entry),
            None => {
                write_groups(&std::mem::take(&mut entries), &mut result);
                _ = writeln!(result, "{line}");
            }
        }
    }
    write_groups(&entries, &mut result);
    result
}

/// Any order but that of the names is an answer, as with `ls -lt`, so then only neighbours are grouped.
fn write_groups(entries: &[Entry], result: &mut String) {
    let names = || entries.iter().map(|entry| entry.name.split(" -> ").next().unwrap_or_default());
    let as_in_a_dictionary = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let is_by_name = names().is_sorted() || names().map(as_in_a_dictionary).is_sorted();
    let (mut groups, mut positions) = (Vec::<Vec<&Entry>>::new(), HashMap::<_, usize>::new());
    for entry in entries {
        match positions.get(&entry.shared).filter(|&&at| is_by_name || at + 1 == groups.len()) {
            Some(&at) => groups[at].push(entry),
            None => {
                positions.insert(&entry.shared, groups.len());
                groups.push(vec![entry]);
            }
        }
    }
    for group in groups {
        if let [alone] = group[..] {
            _ = writeln!(result, "{}", alone.line);
        } else {
            _ = writeln!(result, "{}, size and name:", group[0].shared);
            group.iter().for_each(|entry| _ = writeln!(result, "{} {}", entry.size, entry.name));
        }
    }
}
