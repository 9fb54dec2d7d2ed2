//! The paths inside `apply_patch`'s text.

/// opencode recognises these at the very start of a line. A line of content starts with `+`, `-` or a space.
pub(crate) const HEADERS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

/// The patch with each path replaced by what `mend` makes of its header and it.
pub(crate) fn with_paths(patch: &str, mut mend: impl FnMut(&str, &str) -> String) -> String {
    let mut result = String::with_capacity(patch.len() + 256);
    for line in patch.split_inclusive('\n') {
        // JavaScript's `trim`, which opencode uses, also takes a byte order mark.
        let path = |header: &&'static str| {
            Some((*header, line.strip_prefix(header)?.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')))
        };
        match HEADERS.iter().find_map(path).filter(|(_, path)| !path.is_empty()) {
            Some((header, path)) => {
                result.extend([header, " ", &mend(header, path), &line[line.trim_end_matches(['\r', '\n']).len()..]])
            }
            None => result.push_str(line),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(relay_testing::seeded(200))]

        #[test]
        fn only_header_paths_change(
            header in prop::sample::select(&HEADERS[..]),
            name in "[a-c中][a-c /.]{0,6}[a-c]",
            sign in "[-+ ]",
            ending in "\r?\n",
        ) {
            let patch = |path: &str| format!("*** Begin Patch{ending}{header} {path}{ending}{sign}{header} {name}{ending}*** End Patch");
            prop_assert_eq!(with_paths(&patch(&name), |_, path| format!("/top/{path}")), patch(&format!("/top/{name}")));
        }
    }
}
