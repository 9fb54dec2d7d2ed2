//! Finds the config files that ssh would reject in a user namespace.
//!
//! ssh wants `~/.ssh/config` and every included file to belong to the user or to root, and in there root's
//! files appear as `nobody`'s.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use relay_sandbox::ssh_config::{ConfigFile, Reader};
use relay_sandbox::{Access, Plan};

const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

/// Root's files that ssh accepts outside, apart from those that the plan hides. Their paths are canonical.
pub fn files_owned_by_root(plan: &Plan) -> Vec<ConfigFile> {
    let user = rustix::process::geteuid().as_raw();
    if user == 0 {
        return Vec::new();
    }
    // ssh goes by the password file, but accounts from a directory service are not in it.
    let homes = BTreeSet::from_iter(home_in_passwd(user).into_iter().chain(env::var_os("HOME").map(PathBuf::from)));
    let mut reader = Reader::default();
    let mut files: Vec<_> = homes.iter().flat_map(|home| reader.read(&home.join(".ssh/config"), Some(home))).collect();
    // ssh checks the owner of the system's main file only where a user's file includes it.
    let system = Path::new(SYSTEM_CONFIG);
    files.extend(reader.read(system, None).into_iter().filter(|file| file.path != system));
    files
        .into_iter()
        .filter(|file| file.metadata.uid() == 0 && file.metadata.mode() & 0o022 == 0)
        .filter_map(|file| Some(ConfigFile { path: fs::canonicalize(&file.path).ok()?, ..file }))
        .filter(|file| plan.access(&file.path) != Access::Hidden)
        .collect()
}

/// Not `getpwuid`, which loads libraries and may wait for the network.
fn home_in_passwd(user: libc::uid_t) -> Option<PathBuf> {
    let user = user.to_string();
    fs::read("/etc/passwd").ok()?.split(|&byte| byte == b'\n').find_map(|line| {
        let mut fields = line.split(|&byte| byte == b':');
        (fields.nth(2)? == user.as_bytes()).then_some(OsStr::from_bytes(fields.nth(2)?).into())
    })
}
