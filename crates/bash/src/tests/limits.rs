use proptest::prelude::*;

use super::{Fixture, check, seeded, single_quoted};
use crate::{MAX_BYTES, Unreadable};

/// Runs on half the smallest stack that a caller may have.
fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(512 << 10).spawn(test).unwrap().join().unwrap();
}

fn nest(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn what_cannot_be_read_says_why() {
    check(&[
        (&"a".repeat(MAX_BYTES + 1), "the command is longer than 256 KiB"),
        (&nest("$(", "a", ")", 101), "the command is nested more than 100 levels deep"),
        ("echo 'a", "the command is not valid bash: a single quote is never closed"),
        ("(a) word", "the command is not valid bash: syntax error near unexpected token 'word'"),
    ]);
}

#[test]
fn nesting_is_read_or_refused_without_overflowing_the_stack() {
    on_a_small_stack(|| {
        let fixture = Fixture::new();
        let shapes = [
            ("( ", " )"),
            ("{ ", "; }"),
            ("echo \"$(", ")\""),
            ("cat <(", ")"),
            ("if a; then ", "; fi"),
            ("while a; do a | b && ", "; done"),
            ("for a in b c; do ", "; done"),
            ("case $a in b) ", ";; esac"),
            ("echo ${a:-$(", ")}"),
            ("f() { ", "; }; f"),
            ("if a; then b; elif c; then ", "; fi"),
            ("sudo ", ""),
            ("eval ", ""),
            ("find $a -exec ", ""),
        ];
        for (open, close) in shapes {
            for depth in 1..=14 {
                assert!(fixture.touches(&nest(open, "rm /m", close, depth)).contains("Unlink /m"), "{depth} of {open}");
            }
            // Text that multiplies may be given up on before it gets too deep.
            let deep = fixture.read(&nest(open, "a", close, 4000));
            assert!(deep.err() == Some(Unreadable::TooDeep) || ["eval ", "find $a -exec "].contains(&open), "{open}");
        }
        // These nest in the grammar only.
        for (head, unit, tail) in [("if a; then b; ", "elif a; then b; ", "fi"), ("", "f() ", "{ a; }")] {
            for count in [10, 20, 30, 90, 200] {
                assert!(fixture.read(&format!("{head}{}{tail}", unit.repeat(count))).is_ok(), "{count} of {unit}");
            }
            assert_eq!(fixture.read(&format!("{head}{}{tail}", unit.repeat(4000))).err(), Some(Unreadable::TooDeep));
        }
    });
}

#[test]
fn long_flat_commands_are_read_to_their_end() {
    on_a_small_stack(|| {
        let fixture = Fixture::new();
        let shapes = [
            ("", "a&", ""),
            ("", "a|", "a;"),
            ("cat <<E\n", "({[<", "\nE\n"),
            ("echo '", "$({[", "';"),
            ("echo ", "{a,", ";"),
            ("a=b;", "a=$a$a;", ""),
        ];
        for (head, unit, tail) in shapes {
            for bytes in [500, 1000, 1500, MAX_BYTES - 64] {
                let command = format!("{head}{}{tail}rm /m", unit.repeat(bytes / unit.len()));
                assert_eq!(fixture.touches(&command), "Unlink /m", "{bytes} bytes of {unit}");
            }
        }
    });
}

#[test]
fn what_multiplies_is_cut_short() {
    let calls: String = (1..15).map(|n| format!("f{n}() {{ {}}};", format!("f{};", n - 1).repeat(9))).collect();
    check(&[
        (&format!("echo {}; rm /m", "{a,b}".repeat(40)), "Unlink /m"),
        (&format!("{}; rm /m", nest("for a in {1..200}; do ", "b", "; done", 8)), "Unlink /m"),
        (&format!("{calls} f14; rm /m"), "Unlink /m"),
    ]);
}

#[test]
fn a_glob_with_too_many_matches_lists_its_folder() {
    let fixture = Fixture::new();
    (0..600).for_each(|n| std::fs::write(fixture.root.join(format!("work/docs/{n}")), "").unwrap());
    assert_eq!(fixture.touches("rm docs/*"), "List docs/");
}

fn spliced() -> impl Strategy<Value = String> {
    let pieces = "cd ¦rm -r ¦cp ¦tar ¦git -C¦find ¦ -exec ¦xargs -I¦sh -c ¦eval ¦f()¦f ¦local ¦if ¦then ¦fi¦for a in ¦do ¦done¦\
        while ¦case ¦ in ¦esac¦break¦[[ ¦ ]]¦[¦]¦(¦)¦{¦}¦$(¦${¦$((¦$'¦$¦`¦'¦\"¦\\¦<<¦E¦<¦>¦&¦|¦;¦\n¦ ¦ ¦ ¦#¦!¦=¦:-¦-¦--¦,¦..¦/¦*¦~¦\
        a¦1¦@¦é¦你¦\0¦\r";
    prop::collection::vec(prop::sample::select(pieces.split('¦').collect::<Vec<_>>()), 0..24)
        .prop_map(|all| all.concat())
}

#[test]
fn spliced_input_never_panics_and_gives_absolute_paths() {
    let fixture = Fixture::new();
    proptest!(seeded(5000), |(text in spliced())| {
        crate::assignments(&text);
        match fixture.read(&text) {
            Ok(reading) => prop_assert!(reading.touches.iter().all(|touch| touch.path.is_absolute())),
            Err(error) => prop_assert!(!matches!(error, Unreadable::Failed(_))),
        }
    });
}

#[test]
fn quoted_text_is_never_a_touch() {
    let fixture = Fixture::new();
    proptest!(seeded(1000), |(text in spliced())| {
        let escaped = text.replace('\\', r"\\").replace('$', r"\$").replace('`', r"\`");
        for command in [
            format!("echo {}", single_quoted(&text)),
            format!("echo \"{}\"", escaped.replace('"', "\\\"")),
            format!("cat <<'END'\n{text}\nEND"),
            format!("cat <<END\n{escaped}\nEND"),
            format!("echo \"$(cat <<'END'\n{text}\nEND\n)\""),
        ] {
            prop_assert_eq!(fixture.touches(&format!("{command}\nrm /m")), "Unlink /m", "{}", command);
        }
    });
}
