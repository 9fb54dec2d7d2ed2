use proptest::collection::vec;
use proptest::prelude::*;

use super::{Call, ToolResult, without_repeats};

fn source(count: usize) -> Vec<String> {
    (0..count).map(|n| format!("    let value_{n} = compute(value, {n}); // and so on")).collect()
}

fn cat(lines: &[String]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn read(lines: &[String], first: usize) -> String {
    let content: String = lines.iter().zip(first..).map(|(line, n)| format!("{n}: {line}\n")).collect();
    format!("<content>\n{content}</content>")
}

/// One call a step. A result has failed if it says so.
fn sent(calls: &[(Call, String)]) -> Vec<Option<String>> {
    let results: Vec<_> = calls
        .iter()
        .zip(0..)
        .map(|((call, output), step)| ToolResult { call: *call, output, has_failed: output.contains("[exit "), step })
        .collect();
    without_repeats(&results, &["exact*".to_owned().try_into().unwrap()])
}

/// A line's number, the whole of what stands before its text, and its text.
fn parts<'a>(line: &'a str, call: Call) -> Option<(usize, &'a str, &'a str)> {
    let mark = line.find(|c: char| !c.is_ascii_digit() && c != ' ')?;
    let (prefix, text) = line.split_at_checked(mark + if matches!(call, Call::Read(_)) { 2 } else { 1 })?;
    Some((line[..mark].trim().parse().ok()?, prefix, text))
}

/// Follows the references as a reader would, by their words alone.
fn expanded(text: &str, call: Call, earlier: &[(Call, String)]) -> String {
    let span = |text: &str| {
        let (first, rest) = text.split_once('-').unwrap();
        let last = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap();
        (first.parse::<usize>().unwrap(), last.parse::<usize>().unwrap())
    };
    let (mut lines, mut distance) = (Vec::<String>::new(), 0);
    for line in text.split_inclusive('\n') {
        let Some(reference) = line.strip_prefix("[… same as ") else {
            lines.push(line.into());
            continue;
        };
        if let Some((_, rest)) = reference.rsplit_once(", ") {
            distance = rest.split(' ').next().unwrap().parse().unwrap();
        }
        let (old_call, old) = &earlier[earlier.len() - distance];
        let (first, last) = span(reference.split_once("lines ").unwrap().1);
        let is_by_position = reference.starts_with("output ");
        let old = old.split_inclusive('\n');
        let texts: Vec<_> = match is_by_position {
            true => old.skip(first - 1).collect(),
            false => old
                .filter_map(|line| parts(line, *old_call))
                .skip_while(|(n, ..)| *n != first)
                .map(|line| line.2)
                .collect(),
        };
        let start = match reference.split_once("; here ") {
            Some((_, here)) => (!here.starts_with("unnumbered")).then(|| span(here).0),
            None => (!is_by_position).then_some(first),
        };
        for (offset, text) in texts[..=last - first].iter().enumerate() {
            let prefix = start.map_or(String::new(), |start| match call {
                Call::Read(_) => format!("{}: ", start + offset),
                _ => {
                    let (_, above, _) = parts(lines.last().unwrap(), call).unwrap();
                    let (number, mark) = above.split_at(above.len() - 1);
                    format!("{:>1$}{mark}", start + offset, number.len())
                }
            });
            lines.push(prefix + text);
        }
    }
    lines.concat()
}

/// Each step changes the file or not, and then shows a part of it in one of several ways.
fn conversation(steps: &[(usize, usize, usize, usize, usize)]) -> Vec<(Call<'static>, String)> {
    let (mut file, mut calls) = (source(130), Vec::new());
    let odd = ["", "}", "12: twelve", "     7\tseven", "中文\r", "3 failed", "error: no"];
    for &(change, place, way, from, count) in steps {
        let at = place % file.len();
        match change {
            0 => file[at] = odd[place % odd.len()].into(),
            1 => _ = file.splice(at..at, vec![odd[count % odd.len()].to_owned(); count % 9]),
            2 => _ = file.remove(at),
            3 => file.rotate_left(at),
            _ => {}
        }
        let from = from % file.len();
        let part = &file[from..file.len().min(from + count)];
        let numbered = |line: fn(usize, &String) -> String| {
            part.iter().zip(from + 1..).map(|(text, n)| line(n, text)).collect::<String>()
        };
        let nl = numbered(|n, text| format!("{n:>6}\t{text}\n"));
        calls.push(match way {
            0 | 1 => (Call::Read(["a.rs", "b.rs"][way]), read(part, from + 1)),
            2 => (Call::Shell("cat a.rs"), cat(part).trim_end().into()),
            3 => (Call::Shell("nl a.rs"), nl),
            4 => (Call::Shell("nl a.rs; nl a.rs"), nl.repeat(2)),
            5 => (
                Call::Shell("grep -n -A99 x a.rs"),
                numbered(|n, text| format!("{n}{}{text}\n", if n % 40 == 0 { ':' } else { '-' })),
            ),
            6 => (Call::Grep("x"), numbered(|n, text| format!("  Line {n}: {text}\n"))),
            7 => (Call::Shell("make"), cat(part) + "[exit status 1]"),
            _ => (Call::Other, cat(part)),
        });
    }
    calls
}

proptest! {
    #![proptest_config(relay_testing::seeded(300))]

    #[test]
    fn references_expand_to_the_original_and_later_results_change_nothing(
        steps in vec((0..7usize, 0..200usize, 0..9usize, 0..60usize, 0..140usize), 2..14),
    ) {
        let calls = conversation(&steps);
        let texts = sent(&calls);
        for (at, ((call, output), text)) in calls.iter().zip(&texts).enumerate() {
            prop_assert_eq!(&sent(&calls[..at])[..], &texts[..at]);
            if let Some(text) = text {
                prop_assert!(text.len() < output.len());
                prop_assert_eq!(&expanded(text, *call, &calls[..at]), output, "{}", text);
            }
        }
    }
}

#[test]
fn a_change_shows_with_its_neighbours_and_so_does_taking_it_back() {
    let (old, mut new) = (source(60), source(60));
    new.splice(30..31, ["one".into(), "two".into()]);
    let (file, edit) = (Call::Read("/p/a.rs"), (Call::Other, String::new()));
    let texts = sent(&[(file, read(&old, 1)), edit.clone(), (file, read(&new, 1)), edit, (file, read(&old, 1))]);
    let want = format!(
        "<content>\n[… same as lines 1-29 of this file, 2 results up; repeat this call to see all]\n30: {}\n31: one\n32: two\n\
         33: {}\n[… same as lines 33-60 there; here 34-61]\n</content>",
        old[29], old[31]
    );
    assert_eq!(texts[2].as_ref(), Some(&want));
    assert!(texts[4].as_ref().unwrap().contains(&format!("\n31: {}\n", old[30])), "{:?}", texts[4]);
}

#[test]
fn a_line_shows_each_time_that_it_changes() {
    let versions = [0, 1, 0, 1, 2, 1, 1, 0, 2, 2, 0];
    let calls = versions.map(|version| {
        let mut lines = source(60);
        lines[30] = format!("version {version}");
        [(Call::Read("a.rs"), read(&lines, 1)), (Call::Other, String::new())]
    });
    let texts = sent(calls.as_flattened());
    for at in (1..versions.len()).filter(|&at| versions[at] != versions[at - 1]) {
        let text = texts[at * 2].as_ref().unwrap();
        assert!(text.contains(&format!("31: version {}", versions[at])), "read {at}: {text}");
    }
}

#[test]
fn what_the_model_needs_whole_comes_whole() {
    let lines = source(90);
    let part = |from: usize, to: usize| (Call::Read("a.rs"), read(&lines[from..to], from + 1));
    let shell = |command| (Call::Shell(command), cat(&lines));
    let other = |output: &str| (Call::Other, output.to_owned());
    let cases = [
        ("asked again", vec![part(0, 50), part(0, 50)], true),
        ("a part asked again", vec![part(0, 50), part(10, 40)], true),
        ("a command run again", vec![shell("cat a.rs"), shell("cat a.rs")], true),
        ("after a failed edit", vec![other("no match [exit 1]"), part(0, 50)], true),
        ("raw", vec![shell("cat a.rs # raw")], true),
        ("the user's exemption", vec![shell("exactly a.rs")], true),
        ("it quotes a reference", vec![(Call::Shell("cat log"), cat(&lines) + "[… same as lines 1-9 there]\n")], true),
        ("another tool", vec![other(&cat(&lines))], true),
        ("the next page", vec![part(0, 50), part(45, 90)], false),
        ("asked again later", vec![part(0, 50), other("ok"), part(0, 50)], false),
    ];
    let is_whole = |calls: &[_]| sent(&[&[part(0, 90)], calls].concat()).pop().unwrap().is_none();
    let wrong: Vec<_> = cases.iter().filter(|(_, calls, want)| is_whole(calls) != *want).map(|case| case.0).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn a_verdict_is_spelt_out_even_behind_a_pipe() {
    let verdicts = [
        "FAILED t.py::test_a",
        "AssertionError: 1 != 2",
        "not ok 3 - adds",
        "✕ adds",
        "2 failed, 7 passed",
        "Gesamt: rot",
    ];
    let output: String = verdicts.iter().map(|line| format!("{}{line}\n", cat(&source(12)))).collect();
    let texts = sent(&[(Call::Shell("./check"), output.clone()), (Call::Shell("./check | tail -99"), output)]);
    let text = texts[1].as_ref().unwrap();
    assert!(verdicts.iter().all(|line| text.contains(line)), "{text}");
}

#[test]
fn many_equal_lines_are_no_trap() {
    let output = "the very same line, over and over\n".repeat(2000);
    let calls: Vec<_> = (0..40).map(|n| (Call::Shell(["cat a", "cat b"][n % 2]), output.clone())).collect();
    assert!(sent(&calls)[1..].iter().all(|text| text.as_ref().is_some_and(|text| text.len() < output.len() / 4)));
}
