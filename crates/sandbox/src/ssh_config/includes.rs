//! Follows `Include` lines from file to file.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

// Bounds on the work that a stray `Include` adds to every command.
const MAX_FILES: usize = 256;
const MAX_BYTES: u64 = 1 << 20;

pub struct ConfigFile {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub content: Vec<u8>,
}

/// Reads each file only once, however many paths or calls lead to it.
#[derive(Default)]
pub struct Reader {
    /// Device and inode numbers.
    seen: BTreeSet<(u64, u64)>,
}

impl Reader {
    /// A config file and all that it includes, not in ssh's order. What cannot be read is left out.
    ///
    /// Relative paths start in the folder of `first`. `home` stands for `~`, which the system's config may not use.
    pub fn read(&mut self, first: &Path, home: Option<&Path>) -> Vec<ConfigFile> {
        let base = first.parent().unwrap_or(first);
        let (mut files, mut pending) = (Vec::new(), vec![first.to_owned()]);
        while let Some(path) = pending.pop() {
            let Some((metadata, content)) = self.read_once(&path) else { continue };
            for pattern in super::arguments(&content, "Include") {
                let pattern = Path::new(OsStr::from_bytes(&pattern));
                pending.extend(glob(&match (pattern.strip_prefix("~"), home) {
                    (Ok(rest), Some(home)) => home.join(rest),
                    _ => base.join(pattern),
                }));
            }
            files.push(ConfigFile { path, metadata, content });
        }
        files
    }

    fn read_once(&mut self, path: &Path) -> Option<(Metadata, Vec<u8>)> {
        // Opening anything but a plain file could block.
        let metadata = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= MAX_BYTES)?;
        if self.seen.len() >= MAX_FILES || !self.seen.insert((metadata.dev(), metadata.ino())) {
            return None;
        }
        let mut content = vec![0; metadata.len() as usize];
        File::open(path).ok()?.read_exact(&mut content).ok()?;
        Some((metadata, content))
    }
}

/// Not libc's `glob`, which needs the password libraries and so cannot be linked statically.
fn glob(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        if !part.as_bytes().iter().any(|byte| b"*?[".contains(byte)) {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        }
        let Ok(part) = CString::new(part.as_bytes()) else { return Vec::new() };
        let entries = paths.iter().flat_map(fs::read_dir).flat_map(|entries| entries.map_while(Result::ok));
        let matching = entries.filter(|entry| matches(&part, &entry.file_name()));
        paths = matching.map(|entry| entry.path()).take(MAX_FILES).collect();
    }
    paths
}

fn matches(pattern: &CStr, name: &OsStr) -> bool {
    // SAFETY: both are C strings.
    CString::new(name.as_bytes())
        .is_ok_and(|name| unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_PERIOD) } == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn includes_are_followed_to_each_file_once() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        fs::create_dir_all(home.join(".ssh/d")).unwrap();
        let files = [("top", ""), (".ssh/a", ""), (".ssh/d/b", "Include a"), (".ssh/d/c", ""), (".ssh/d/.hidden", "")];
        for (name, content) in files {
            fs::write(home.join(name), content).unwrap();
        }
        File::create(home.join(".ssh/large")).unwrap().set_len(MAX_BYTES + 1).unwrap();
        let absolute = format!("Include \"{}/top\"", home.display());
        let cases: &[(&str, &[&str])] = &[
            ("Include a ~/top", &[".ssh/a", "top"]),
            (&absolute, &["top"]),
            ("Include d/b", &[".ssh/a", ".ssh/d/b"]),
            ("Include d/*", &[".ssh/a", ".ssh/d/b", ".ssh/d/c"]),
            ("Include ?/[c-z]", &[".ssh/d/c"]),
            ("Include config a a", &[".ssh/a"]),
            ("Include missing d large /dev/null %d/top", &[]),
        ];
        let config = home.join(".ssh/config");
        let wrong: Vec<_> = cases
            .iter()
            .filter_map(|&(text, want)| {
                fs::write(&config, text).unwrap();
                let files = Reader::default().read(&config, Some(home));
                let mut got: Vec<_> = files.into_iter().skip(1).map(|file| file.path).collect();
                got.sort();
                (got != want.iter().map(|name| home.join(name)).collect::<Vec<_>>()).then_some((text, got))
            })
            .collect();
        assert!(wrong.is_empty(), "these rows got other files: {wrong:#?}");
    }
}
