//! Finds the config files that ssh would reject in a user namespace.
//!
//! ssh wants `~/.ssh/config` and every included file to belong to the user or to root, and in there root's
//! files appear as `nobody`'s. `Include` paths with `%` tokens or `${variables}` are not followed.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, mem};

use relay_sandbox::{Access, Plan};

const SYSTEM_FOLDER: &str = "/etc/ssh";
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

// Bounds on the work that a stray `Include` adds to every command.
const MOST_FILES: usize = 256;
const LARGEST_FILE: u64 = 1 << 20;

pub struct ConfigFile {
    /// Free of symbolic links.
    pub path: PathBuf,
    pub content: Vec<u8>,
}

/// Root's files that ssh accepts outside, apart from those that the plan hides.
pub fn files_owned_by_root(plan: &Plan) -> Vec<ConfigFile> {
    let user = rustix::process::geteuid().as_raw();
    if user == 0 {
        return Vec::new();
    }
    let mut search = Search { plan, seen: BTreeSet::new(), found: Vec::new() };
    // ssh goes by the password file, but accounts from a directory service are not in it.
    let homes = BTreeSet::from_iter(listed_home(user).into_iter().chain(env::var_os("HOME").map(PathBuf::from)));
    for home in &homes {
        search.follow(home.join(".ssh/config"), &home.join(".ssh"), Some(home));
    }
    search.follow(SYSTEM_CONFIG.into(), Path::new(SYSTEM_FOLDER), None);
    search.found
}

struct Search<'a> {
    plan: &'a Plan,
    seen: BTreeSet<(u64, u64)>,
    found: Vec<ConfigFile>,
}

impl Search<'_> {
    /// Reads a config file and all that it includes. Relative paths start in `base`.
    fn follow(&mut self, first: PathBuf, base: &Path, home: Option<&Path>) {
        let mut pending = vec![first];
        while let Some(path) = pending.pop() {
            let Some((metadata, content)) = self.read_once(&path) else { continue };
            for pattern in content.split(|&byte| byte == b'\n').flat_map(included) {
                let pattern = Path::new(OsStr::from_bytes(&pattern));
                pending.extend(glob(&match (pattern.strip_prefix("~"), home) {
                    (Ok(rest), Some(home)) => home.join(rest),
                    _ => base.join(pattern),
                }));
            }
            // ssh checks the owner of the system's main file only where a user's file includes it.
            if metadata.uid() == 0
                && metadata.mode() & 0o022 == 0
                && (home.is_some() || path != Path::new(SYSTEM_CONFIG))
                && let Ok(path) = fs::canonicalize(path)
                && self.plan.access(&path) != Access::Hidden
            {
                self.found.push(ConfigFile { path, content });
            }
        }
    }

    fn read_once(&mut self, path: &Path) -> Option<(Metadata, Vec<u8>)> {
        // Opening anything but a plain file could block.
        let metadata = fs::metadata(path).ok().filter(|file| file.is_file() && file.len() <= LARGEST_FILE)?;
        if self.seen.len() >= MOST_FILES || !self.seen.insert((metadata.dev(), metadata.ino())) {
            return None;
        }
        let mut content = vec![0; metadata.len() as usize];
        File::open(path).ok()?.read_exact(&mut content).ok()?;
        Some((metadata, content))
    }
}

/// Not `getpwuid`, which loads libraries and may wait for the network.
fn listed_home(user: libc::uid_t) -> Option<PathBuf> {
    let user = user.to_string();
    fs::read("/etc/passwd").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        (fields.nth(2)? == user.as_bytes()).then_some(OsStr::from_bytes(fields.nth(2)?).into())
    })
}

/// The patterns of an `Include` line, without quotes and escapes; none for any other line.
fn included(line: &[u8]) -> Vec<Vec<u8>> {
    let is_separator = |byte: &u8| byte.is_ascii_whitespace() || *byte == b'=';
    let rest = match line.trim_ascii().split_at_checked("include".len()) {
        Some((word, rest)) if word.eq_ignore_ascii_case(b"include") && rest.first().is_some_and(is_separator) => rest,
        _ => return Vec::new(),
    };
    let mut bytes = rest.iter().copied().skip_while(is_separator).peekable();
    let (mut patterns, mut pattern, mut quote) = (Vec::new(), Vec::new(), None);
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => pattern.push(bytes.next_if(|next| b"\\\"' ".contains(next)).unwrap_or(byte)),
            (b'#', None) if pattern.is_empty() => break,
            (b'"' | b'\'', None) => quote = Some(byte),
            (b' ' | b'\t', None) => patterns.push(mem::take(&mut pattern)),
            _ if quote == Some(byte) => quote = None,
            _ => pattern.push(byte),
        }
    }
    patterns.push(pattern);
    patterns.retain(|pattern| !pattern.is_empty());
    patterns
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
        paths = matching.map(|entry| entry.path()).take(MOST_FILES).collect();
    }
    paths
}

fn matches(pattern: &CStr, name: &OsStr) -> bool {
    // SAFETY: both are C strings.
    CString::new(name.as_bytes())
        .is_ok_and(|name| unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), libc::FNM_PERIOD) } == 0)
}
