//! Holds the folders to their order. Cargo does the same for the crates.

use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 7] = ["model", "access", "worktree", "session", "actions", "host", "admin"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = sys::files::list(folder).unwrap().into_iter().map(|entry| entry.path());
    let all = paths.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|ending| ending == "rs")).collect()
}

/// What a file names at the crate's root, outside its tests. `depth` is the number of `super`s that lead there.
fn named_at_the_root(source: &str, depth: usize) -> Vec<String> {
    let source = source.split("\nmod tests {").next().unwrap_or_default();
    let starts = ["crate::".into(), "super::".repeat(depth)];
    let paths = starts.iter().flat_map(|start| source.split(start.as_str()).skip(1));
    paths.map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default().into()).collect()
}

#[test]
fn no_import_goes_up() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut wrong = Vec::new();
    for file in sources(&root).iter().filter(|file| !file.ends_with("tests.rs")) {
        let name = file.strip_prefix(&root).unwrap();
        let Some(own) = LAYERS.iter().position(|layer| name.starts_with(layer)) else {
            let outside = ["lib.rs", "layers.rs", "testing.rs", "testing"];
            assert!(outside.iter().any(|start| name.starts_with(start)), "{name:?} is in no layer");
            continue;
        };
        let depth = name.components().count() - usize::from(name.ends_with("mod.rs"));
        // A re-export of `lib.rs` or a group in braces could hide any layer, so those count as going up.
        let named = named_at_the_root(&std::fs::read_to_string(file).unwrap(), depth);
        let above = named.into_iter().filter(|used| !LAYERS[..=own].contains(&used.as_str()));
        wrong.extend(above.map(|used| format!("{} uses crate::{used}", name.display())));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_spelling_of_a_path_from_the_root_is_seen() {
    let source =
        "use crate::host::a;\nuse crate::{b};\nfn f() { super::super::admin::c(); super::d() }\nmod tests { crate::e }";
    assert_eq!(named_at_the_root(source, 2), ["host", "", "admin"]);
}
