use std::io::Cursor;

use crate::{Engine, has_omissions};

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

/// Different for each number, and without digits.
fn word(n: usize) -> String {
    (n + 1000).to_string().bytes().map(|digit| char::from(digit - b'0' + b'k')).collect()
}

fn shown(command: &str, output: &str) -> String {
    Engine::new(command, &[], &[]).shorten(output).unwrap_or(output.into())
}

#[test]
fn lines_that_differ_are_data() {
    let unused = |n| format!("src/{}.py:1:0: W0611: Unused import os (unused-import)", word(n));
    let cases = [
        ("python train.py", lines(60, |n| format!("Epoch {n} finished with accuracy 0.{n}"))),
        ("node test/bench.js", lines(60, |n| format!("✓ {}: {n} req/s", word(n)))),
        ("./migrate", lines(60, |n| format!("Applying {} ... ok", word(n)))),
        ("./smoke", lines(60, |n| format!("2026-03-01 10:00:10 ERROR GET /orders/{n} 500"))),
        ("./import", lines(60, |n| format!("10:00:10 Datei {n}.csv konnte nicht gelesen werden"))),
        ("pytest -v", lines(60, |n| format!("t.py::test_{} PASSED [ {n}%]", word(n)))),
        ("./compare", format!("{0}  after the fix\n{1}", lines(1, unused), lines(1, |_| unused(1)))),
        ("./twice", lines(1, unused) + "\n" + &lines(1, unused)),
        ("./report", lines(60, |n| format!("customer {n} owes {n} EUR")).replace('\n', "\r")),
        ("mvn test", format!("Oops\n{}", lines(9, |n| format!("\tat org.junit.Own.step{n}(Own.java:{n})")))),
    ];
    let wrong: Vec<_> =
        cases.iter().filter(|(command, output)| shown(command, output) != output.replace('\r', "\n")).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_trace_keeps_the_frame_that_threw_and_the_projects_frames() {
    let python =
        lines(9, |n| format!("  File \"/v/site-packages/lib/a.py\", line {n}, in step{n}\n    raise_error(on)"));
    let text = shown("./run", &format!("{python}  File \"<string>\", line 3, in raise_from\nlib.oops: no\n"));
    assert!(text.contains("step8\n    raise_error") && !text.contains("step7"), "{text}");

    let frames = [
        "java.util.Objects.check",
        "org.apache.own.Thing.run",
        "java.lang.reflect.Method.invoke",
        "org.junit.Runner.runChild",
    ];
    let text = shown("./run", &format!("Oops\n{}done\n", lines(4, |n| format!("\tat {}(Source.java:1)", frames[n]))));
    assert_eq!(frames.map(|frame| text.contains(frame)), [true, true, false, false], "{text}");
}

#[test]
fn lossless_forms_omit_nothing() {
    let [file, folder] = ["-rw-r--r-- 1 me me", "drwxr-xr-x 2 me me"];
    let listing = |names: [&str; 3]| {
        format!(
            "{file}   5 Mar  1 10:00 {}\n{folder} 64 Mar  1  2025 {}\n{file} 700 Mar  1 10:00 {}\n",
            names[0], names[1], names[2]
        )
    };
    let warning = |place| format!("{place}\n{place}\n  /p/{place}: UserWarning: old\n    use()\n");
    let cases = [
        ("ls -l", listing(["a", "B", "c d"]), format!("{file} Mar 1 10:00, size and name:\n5 a\n700 c d\n{folder} 64 Mar  1  2025 B\n")),
        ("ls -lt", listing(["c", "a", "b"]), listing(["c", "a", "b"])),
        ("grep -rn x .", "s/a.c:1:x\ns/a.c:9: x\ns/b.c:2:x\n".into(), "s/a.c:\n1:x\n9: x\ns/b.c:2:x\n".into()),
        ("grep -r x .", "s/a.c:x\ns/a.c: y\ns/a.c:x\n".into(), "s/a.c:\n:x\n: y\n:x\n".into()),
        ("make", "\x1b[32mbuilt\x1b[0m\n".into(), "built\n".into()),
        (
            "pytest",
            format!("== warnings summary ==\n{}{}", warning("a.py:1"), warning("b.py:2")),
            "== warnings summary ==\n  /p/a.py:1: UserWarning: old (2 times)\n    use()\n  /p/b.py:2: (the same warning) (2 times)\n    use()\n".into(),
        ),
    ];
    for (command, output, want) in cases {
        assert_eq!(shown(command, &output), want);
        assert!(!has_omissions(&want));
    }
}

/// What the model gets where the host would show the last 20,000 bytes, and those bytes.
fn cut(output: &str) -> (String, &str) {
    let tail = output[output.len() - 20_000..].split_once('\n').unwrap().1;
    let text = Engine::new("make test", &[], &[])
        .shorten_file(Cursor::new(output), tail.len(), tail.len() - 150, true)
        .unwrap();
    assert!(text.as_ref().is_none_or(|text| text.len() <= tail.len() - 150));
    (text.unwrap_or(tail.into()), tail)
}

#[test]
fn a_long_output_keeps_every_error_of_the_hosts_tail() {
    for every in [1, 2, 7, 40, 300] {
        let output = lines(4000, |n| {
            format!("{} of {}", if n % every == 0 { "error: the step" } else { "all about the step" }, word(n))
        });
        let (text, tail) = cut(&output);
        let lost: Vec<_> = tail.lines().filter(|line| line.starts_with("error") && !text.contains(line)).collect();
        assert!(lost.is_empty(), "one in {every}: {lost:?}");
    }
}

#[test]
fn a_late_failure_keeps_its_message_among_many_harmless_errors() {
    for after in [0, 50, 200, 400] {
        let harmless = lines(1500, |n| format!("handler {} returned the expected error", word(n)));
        let output = format!(
            "{harmless}FAIL: cart\n  want 3, got 2\n{}",
            lines(after, |n| format!("covered {} in full", word(n)))
        );
        assert!(cut(&output).0.contains("FAIL: cart\n  want 3, got 2"), "{after} lines from the end");
    }
}

#[test]
fn earlier_errors_get_the_room_that_folding_frees_or_a_little_of_the_tails() {
    let early = format!("error: the cause\n  its detail\n{}", lines(2000, |n| format!("error: harmless {}", word(n))));
    let quiet = |count| lines(count, |n| format!("Schritt {} ist schiefgegangen", word(n)));
    let (text, _) = cut(&format!("{early}{}{}", quiet(300), lines(500, |n| format!("✓ the case {}", word(n)))));
    assert!(text.contains("the cause\n  its detail") && text.contains(&quiet(300)), "{text}");
    let output = early + &quiet(900);
    let (text, tail) = cut(&output);
    assert!(text.contains("the cause\n  its detail") && text.ends_with(&tail[3000..]), "{text}");
}
