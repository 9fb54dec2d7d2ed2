mod assignments;
mod limits;
mod programs;
mod shell;

use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};

use crate::{Reading, Start, Unreadable, read};

/// A home folder and a working directory, `work`, with a few files, side by side.
struct Fixture {
    root: PathBuf,
    _keep: tempfile::TempDir,
}

impl Fixture {
    fn new() -> Self {
        let keep = tempfile::tempdir().unwrap();
        let root = keep.path().canonicalize().unwrap();
        for folder in ["home", "work/src/deep", "work/docs", "work/.hidden"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        for file in ["a.md", "b.md", ".c.md", "src/main.rs"] {
            std::fs::write(root.join("work").join(file), "").unwrap();
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink("src/deep", root.join("work/link")).unwrap();
        Self { root, _keep: keep }
    }

    fn read(&self, command: &str) -> Result<Reading, Unreadable> {
        let variable = |name: &str| (name == "OUT").then(|| "/out".to_owned());
        read(command, &Start { cwd: &self.root.join("work"), home: &self.root.join("home"), variable: &variable })
    }

    /// The touches as `Unlink* a, Write /b`: `*` is recursive, `~` home, `^` the fixture's root.
    fn touches(&self, command: &str) -> String {
        let show = |touch: &crate::Touch| {
            let path = touch.path.display().to_string().replace(self.root.to_str().unwrap(), "^");
            let path = path.replace("^/work/", "").replace("^/work", ".").replace("^/home", "~");
            format!("{:?}{} {path}", touch.how, if touch.recursive { "*" } else { "" })
        };
        match self.read(command) {
            Ok(reading) => reading.touches.iter().map(show).collect::<Vec<_>>().join(", "),
            Err(error) => error.to_string(),
        }
    }
}

#[track_caller]
fn check(rows: &[(&str, &str)]) {
    let fixture = Fixture::new();
    let wrong = |(command, want): &(&str, &str)| {
        let got = fixture.touches(command);
        (got != *want).then(|| format!("{command}\n   want: {want}\n    got: {got}\n"))
    };
    let wrong: String = rows.iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "these rows got other touches:\n{wrong}");
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
