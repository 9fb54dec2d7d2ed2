//! Which files git might change on their way out of the repository: by a filter, line endings,
//! `ident` or an encoding. It errs towards "might", since such files are simply left to git.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use git2::{AttrCheckFlags, Repository};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use sys::{Result, paths};

use crate::settings::Settings;
use crate::tree::{self, Entry};

pub(super) enum Conversions {
    Everywhere,
    /// Matched against a file's name alone.
    Named(GlobSet),
}

impl Conversions {
    pub fn find(repository: &Repository, settings: &Settings, entries: &[Entry]) -> Result<Self> {
        let Some(mut texts) = outer_texts(repository, settings) else { return Ok(Self::Everywhere) };
        for entry in entries
            .iter()
            .filter(|entry| tree::file_name(&entry.path) == b".gitattributes" && entry.mode != tree::GITLINK)
        {
            texts.push(repository.find_blob(entry.id)?.content().to_vec());
        }
        Ok(Self::from_lines(texts.iter().flat_map(|text| text.trim_start_with(|c| c == '\u{feff}').lines())))
    }

    /// Changes when `find` might answer otherwise for the same commit.
    pub fn outer_rules(repository: &Repository, settings: &Settings) -> u64 {
        outer_texts(repository, settings).map_or(0, |texts| xxhash_rust::xxh3::xxh3_64(&texts.join(&b'\n')))
    }

    fn from_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut names = GlobSetBuilder::new();
        for line in lines {
            let mut words = line.fields_with(|c| c.is_ascii_whitespace());
            let Some(pattern) = words.next().filter(|pattern| !pattern.starts_with(b"#")) else { continue };
            if !words.any(converts) {
                continue;
            }
            // Macros, quoting and the corners where git's globs differ from ours.
            let is_plain = !["[attr]", "[!", "[^"].iter().any(|special| pattern.contains_str(special))
                && pattern.find_byteset(b"\"\\{}?:").is_none()
                && pattern.is_ascii();
            let name = tree::file_name(pattern).to_str_lossy();
            match GlobBuilder::new(&name).case_insensitive(true).build() {
                Ok(glob) if is_plain => names.add(glob),
                _ => return Self::Everywhere,
            };
        }
        names.build().map_or(Self::Everywhere, Self::Named)
    }

    pub fn might_change(&self, entry: &Entry) -> bool {
        let is_file = matches!(entry.mode, tree::FILE | tree::EXECUTABLE);
        is_file
            && match self {
                Self::Everywhere => true,
                Self::Named(names) => {
                    !names.is_empty() && names.is_match(paths::from_bytes(tree::file_name(&entry.path)))
                }
            }
    }
}

/// Whether no conversion, in either direction, can have a part in these bytes of the file `name`.
pub fn is_verbatim(repository: &Repository, name: &Path, bytes: &[u8]) -> bool {
    let is_unset =
        |attribute| matches!(repository.get_attr_bytes(name, attribute, AttrCheckFlags::default()), Ok(None));
    !bytes.contains_str("\r\n") && ["filter", "ident", "working-tree-encoding"].into_iter().all(is_unset)
}

/// The attribute files that are not in the commit; `None` if a setting may convert any file.
fn outer_texts(repository: &Repository, settings: &Settings) -> Option<Vec<Vec<u8>>> {
    let wants_crlf = settings.flag("core.autocrlf") == Some(true)
        || settings.get("core.eol").is_some_and(|eol| eol.eq_ignore_ascii_case(b"crlf"));
    let is_unknown = wants_crlf || settings.get("attr.tree").is_some() || settings.env.get("GIT_ATTR_SOURCE").is_some();
    (!is_unknown).then(|| outer_files(repository, settings).filter_map(|file| std::fs::read(file).ok()).collect())
}

fn converts(attribute: &[u8]) -> bool {
    [&b"filter="[..], b"ident", b"eol=crlf", b"working-tree-encoding"].iter().any(|start| attribute.starts_with(start))
}

fn outer_files(repository: &Repository, settings: &Settings) -> impl Iterator<Item = PathBuf> {
    let home = settings.env.home().unwrap_or_default();
    let users = match settings.get("core.attributesfile") {
        Some(file) => paths::absolute(paths::from_bytes(file), &home, &home),
        None => settings.env.path("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("git/attributes"),
    };
    let systems = ["/etc", "/usr/local/etc", "/opt/homebrew/etc"].map(|folder| Path::new(folder).join("gitattributes"));
    [repository.commondir().join("info/attributes"), users].into_iter().chain(systems)
}
