use proptest::prelude::*;

use super::{seeded, single_quoted};
use crate::assignments;

fn show(output: &str) -> Vec<String> {
    let show =
        |(name, value): (String, Option<String>)| value.map_or(format!("-{name}"), |text| format!("{name}={text}"));
    assignments(output).into_iter().map(show).collect()
}

#[test]
fn each_kind_of_output_is_read() {
    let rows: &[(&str, &[&str])] = &[
        // As direnv 2.32 prints it.
        (
            r#"export $'low'=$'1\n\t\x1b';export U=$'\xc3\xa9';export P=A_1;unset GONE;export E='';export A=$'it\'s $b; "c" \\';"#,
            &["low=1\n\t\x1b", "U=é", "P=A_1", "-GONE", "E=", r#"A=it's $b; "c" \"#],
        ),
        (r"export U=$'\344\275\240\u597d';", &["U=你好"]),
        // As mise 2026.4 prints it.
        (
            "export A='it'\\''s '\\!''\nexport M='1\r\nexport Z=1'\nexport P=a/b-1,2=3\n",
            &["A=it's !", "M=1\r\nexport Z=1", "P=a/b-1,2=3"],
        ),
        ("export A=\"$B \\\"c\\\"\" D=`e` # F=g\r\nunset -v H I", &["A=$B \"c\"", "D=`e`", "-H", "-I"]),
        ("A=it's a; $b # c\nB=\nC=d=e\nD='x\nE=\"y\" z", &["A=it's a; $b # c", "B=", "C=d=e", "D='x", "E=\"y\" z"]),
        ("\u{feff}A=1\r\nB='x y' # z\r\n  C=\"1\r\n2\\n3\"\r\n", &["A=1", "B=x y", "C=1\n2\n3"]),
        ("direnv: export +A ~PATH\nit's loading\n# B=1\n1=2\nexport C='\nA=1", &["A=1"]),
    ];
    let wrong: Vec<_> =
        rows.iter().map(|(output, want)| (show(output), want)).filter(|(got, want)| got != *want).collect();
    assert!(wrong.is_empty(), "these rows gave other variables: {wrong:#?}");
}

fn as_direnv(value: &str) -> String {
    let escape = |byte: u8| match byte {
        b'\'' | b'\\' => format!("\\{}", char::from(byte)),
        b'\n' => r"\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("$'{}'", value.bytes().map(escape).collect::<String>())
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_quoted_value_comes_back_exactly(value in r#"([^\x00]|['"\\$;!#= \r\n]|export A=){0,24}"#) {
        let as_mise = single_quoted(&value).replace('!', r"'\!'");
        let want = [format!("A={value}"), "-B".into()];
        prop_assert_eq!(&show(&format!("export A={};unset B;", as_direnv(&value))), &want);
        prop_assert_eq!(&show(&format!("export A={as_mise}\nunset B\n")), &want);
    }
}
