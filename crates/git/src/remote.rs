//! Remote URLs: which are the same repository, and which are folders on this machine.

use std::path::{Path, PathBuf};

use sys::paths;

/// The host and path of a URL or of git's `host:path`; `None` for a path or a `file://` URL.
fn host_and_path(url: &str) -> Option<(&str, &str)> {
    let (authority, path) = match url.split_once("://") {
        Some(("file", _)) => return None,
        Some((_, rest)) => rest.split_once('/').unwrap_or((rest, "")),
        // One letter before the colon is a Windows drive.
        None => url.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?;
    let without_port = host.rsplit_once(':').filter(|(_, port)| port.bytes().all(|byte| byte.is_ascii_digit()));
    Some((without_port.map_or(host, |(host, _)| host), path))
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("file://") || host_and_path(text).is_some()
}

/// The folder that a remote of the repository at `base` names, if it is on this machine.
pub fn local_path(url: &str, base: &Path, home: &Path) -> Option<PathBuf> {
    if host_and_path(url).is_some() {
        return None;
    }
    let decoded =
        url.strip_prefix("file://").map(|path| percent_encoding::percent_decode_str(path).decode_utf8_lossy());
    Some(paths::absolute(decoded.as_deref().unwrap_or(url), base, home))
}

/// Equal for every spelling of one remote: scheme, user, port, letter case and `.git` aside.
pub fn identity(url: &str, base: &Path, home: &Path) -> String {
    let spelt = match host_and_path(url) {
        Some((host, path)) => format!("{host}/{}", path.trim_start_matches('/')).to_lowercase(),
        None => paths::resolve(&local_path(url, base, home).unwrap_or_default()).display().to_string(),
    };
    spelt.trim_end_matches('/').trim_end_matches(".git").trim_end_matches('/').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_remote_are_equal_and_other_remotes_are_not() {
        let groups: [&[&str]; 4] = [
            &[
                "git@forge.invalid:team/app.git",
                "https://forge.invalid/team/app",
                "https://me:secret@Forge.invalid:443/Team/app.git/",
                "ssh://git@forge.invalid:2222/team/app",
                "forge.invalid:/team/app",
            ],
            &["https://forge.invalid/team/app2", "git://forge.invalid/team/app2.git"],
            &["https://other.invalid/team/app"],
            &["/no where/app.git", "file:///no%20where/app", "../app/.git", "~/app.git/"],
        ];
        let identity = |url: &str| identity(url, "/no where/base".as_ref(), "/no where".as_ref());
        for (i, group) in groups.iter().enumerate() {
            for (j, other) in groups.iter().enumerate() {
                for url in *group {
                    assert_eq!(identity(url) == identity(other[0]), i == j, "{url} and {}", other[0]);
                }
            }
        }
    }
}
