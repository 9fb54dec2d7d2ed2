//! git's config, as git itself sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice, ByteVec};

use sys::{Env, Result, paths};

use crate::Git;

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    /// Section and name are in lower case.
    pub key: String,
    pub value: BString,
}

impl Setting {
    pub fn new(key: &str, value: impl Into<BString>) -> Self {
        Self { key: key.into(), value: value.into() }
    }
}

/// Every setting that applies to a repository, in the order read.
pub struct Settings {
    /// Under which they were read.
    pub env: Env,
    /// From the system's and the user's files.
    pub outer: Vec<Setting>,
    /// From the repository's own files.
    pub local: Vec<Setting>,
    /// From the environment, which outranks both.
    given: Vec<Setting>,
    pub files: BTreeSet<PathBuf>,
}

impl Settings {
    /// Asks the program: libgit2 knows neither `GIT_CONFIG_GLOBAL` nor where this git keeps its system file.
    pub fn of(git: &Git) -> Result<Self> {
        let listing = git.run(["config", "--list", "-z", "--show-scope", "--show-origin"]).checked()?.stdout;
        let mut settings = Self {
            env: git.env.clone(),
            outer: Vec::new(),
            local: Vec::new(),
            given: Vec::new(),
            files: BTreeSet::new(),
        };
        for fields in listing.split_str("\0").collect::<Vec<_>>().chunks_exact(3) {
            let (key, value) = fields[2].split_once_str("\n").unwrap_or((fields[2], b"true"));
            let list = match fields[0] {
                b"local" | b"worktree" => &mut settings.local,
                b"command" => &mut settings.given,
                _ => &mut settings.outer,
            };
            list.push(Setting::new(&key.to_str_lossy(), value));
            settings
                .files
                .extend(fields[1].strip_prefix(b"file:").map(|file| git.folder.join(paths::from_bytes(file))));
        }
        Ok(settings)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.outer.iter().chain(&self.local).chain(&self.given)
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.all().rfind(|setting| setting.key == key).map(|setting| setting.value.as_bytes())
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        git2::Config::parse_bool(self.get(key)?.to_vec()).ok()
    }

    pub fn is_partial_clone(&self) -> bool {
        self.all().any(|setting| setting.key.ends_with(".promisor") || setting.key == "extensions.partialclone")
    }
}

/// The settings that stand in one file, without those that it includes.
pub fn read_file(file: &Path) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    git2::Config::open(file)?.entries(None)?.for_each(|entry| {
        if entry.include_depth() == 0 {
            let value = if entry.has_value() { entry.value_bytes() } else { b"true" };
            settings.push(Setting::new(&entry.name_bytes().to_str_lossy(), value));
        }
    })?;
    Ok(settings)
}

pub fn by_key(settings: &[Setting]) -> BTreeMap<&str, Vec<&BString>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for setting in settings {
        values.entry(setting.key.as_str()).or_default().push(&setting.value);
    }
    values
}

/// A config file's text. libgit2 would lock and rewrite the file once for every key.
pub fn to_text(settings: &[Setting]) -> Vec<u8> {
    let escaped = |text: &[u8]| text.replace("\\", "\\\\").replace("\"", "\\\"");
    let (mut text, mut current) = (Vec::new(), "");
    for Setting { key, value } in settings {
        let Some((header, name)) = key.rsplit_once('.') else { continue };
        if header != current {
            current = header;
            text.push_str(match header.split_once('.') {
                Some((section, sub)) => format!("[{section} \"{}\"]\n", escaped(sub.as_bytes()).as_bstr()),
                None => format!("[{header}]\n"),
            });
        }
        // Some tools read this file with a plain INI parser, so quotes appear only where git needs them.
        let quote = if value.iter().any(|byte| byte.is_ascii_whitespace() || b"#;".contains(byte)) { "\"" } else { "" };
        text.push_str(format!("\t{name} = {quote}"));
        text.push_str(escaped(value).replace("\n", "\\n"));
        text.push_str(format!("{quote}\n"));
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(relay_testing::seeded(100))]

        #[test]
        fn any_value_survives_being_written(sub in "[a-c \"\\\\./中]{1,8}", value in "[a-c \"\\\\#;=\n\t\\[\\]中]{0,12}") {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join("config");
            let settings = vec![Setting::new(&format!("remote.{sub}.url"), value), Setting::new("core.x", "1")];
            std::fs::write(&file, to_text(&settings)).unwrap();
            prop_assert_eq!(read_file(&file).unwrap(), settings);
        }
    }
}
