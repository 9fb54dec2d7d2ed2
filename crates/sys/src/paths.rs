//! From a path as someone spelt it to the place that it names.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use bstr::{ByteSlice, ByteVec};

/// Linux gives up at the same number.
const MOST_LINKS: usize = 40;

/// Expands `~` and anchors a relative path at `base`. The result has no `.` or `..`.
pub fn absolute(spelt: impl AsRef<Path>, base: &Path, home: &Path) -> PathBuf {
    let spelt = spelt.as_ref();
    normalize(&spelt.strip_prefix("~").map_or_else(|_| base.join(spelt), |rest| home.join(rest)))
}

/// Removes `.` and `..` without looking at the disk.
pub fn normalize(path: &Path) -> PathBuf {
    let mut result = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = result.pop(),
            other => result.push(other),
        }
    }
    result
}

/// Where the kernel would end up, following every link, dangling ones too. The path need not exist.
pub fn resolve(path: &Path) -> PathBuf {
    if has_no_links(path) {
        return normalize(path);
    }
    let (mut real, mut rest, mut links) = (PathBuf::new(), Cow::Borrowed(path), 0);
    'restart: loop {
        let mut components = rest.components();
        while let Some(component) = components.next() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = real.pop(),
                Component::Prefix(_) | Component::RootDir => real.push(component),
                Component::Normal(name) => {
                    real.push(name);
                    if let Some(target) = real.read_link().ok().filter(|_| links < MOST_LINKS) {
                        real.pop();
                        links += 1;
                        rest = Cow::Owned(target.join(components.as_path()));
                        continue 'restart;
                    }
                }
            }
        }
        return if cfg!(target_os = "linux") { real } else { in_stored_case(real) };
    }
}

/// Asks the kernel once, in place of a call for each component.
#[cfg(target_os = "linux")]
fn has_no_links(path: &Path) -> bool {
    use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

    let opened = || openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    // After a missing folder, `..` could lead back to a link.
    !path.as_os_str().as_encoded_bytes().contains_str("..") && matches!(opened(), Ok(_) | Err(rustix::io::Errno::NOENT))
}

#[cfg(not(target_os = "linux"))]
fn has_no_links(_: &Path) -> bool {
    false
}

/// Resolves many paths that share folders, looking at each folder once.
#[derive(Default)]
pub struct Resolver(HashMap<PathBuf, PathBuf>);

impl Resolver {
    pub fn resolve(&mut self, path: &Path) -> PathBuf {
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { return resolve(path) };
        let entry = self.0.entry(parent.into()).or_insert_with(|| resolve(parent)).join(name);
        if cfg!(target_os = "linux") && entry.read_link().is_err() { entry } else { resolve(&entry) }
    }
}

/// Like `resolve`, for an operation on the last entry itself, such as removing a link.
pub fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => resolve(path),
    }
}

/// macOS and Windows accept any letter case for a name; comparisons need the stored one.
fn in_stored_case(path: PathBuf) -> PathBuf {
    let stored = |known: &Path| Some(normalize(&dunce::canonicalize(known).ok()?.join(below(&path, known))));
    path.ancestors().find_map(stored).unwrap_or(path)
}

/// The part of `path` below `folder`, which is known to hold it.
pub fn below<'a>(path: &'a Path, folder: &Path) -> &'a Path {
    path.strip_prefix(folder).unwrap_or(path)
}

/// A path from git, which stores bytes.
pub fn from_bytes(bytes: &[u8]) -> Cow<'_, Path> {
    bytes.to_path_lossy()
}

/// A path as git stores it.
pub fn to_bytes(path: &Path) -> Cow<'_, [u8]> {
    let bytes = Vec::from_path_lossy(path);
    if cfg!(windows) { bytes.replace("\\", "/").into() } else { bytes }
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::os::symlink;

    proptest! {
        #![proptest_config(relay_testing::seeded(500))]

        #[test]
        fn resolving_agrees_with_the_kernel(
            steps in prop::collection::vec(prop::sample::select(vec!["a", "b", "..", ".", "up", "far", "loop"]), 0..7),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path();
            std::fs::create_dir_all(root.join("a/b")).unwrap();
            symlink("..".as_ref(), &root.join("a/up")).unwrap();
            symlink(&root.join("a/b"), &root.join("far")).unwrap();
            symlink("loop".as_ref(), &root.join("loop")).unwrap();

            let path = root.join(steps.join("/"));
            let resolved = resolve(&path);
            prop_assert_eq!(&normalize(&resolved), &resolved);
            if let Ok(real) = path.canonicalize() {
                prop_assert_eq!(resolved, real);
            }
        }
    }

    #[test]
    fn a_dangling_link_resolves_to_where_a_write_would_land() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink("missing/file".as_ref(), &root.join("link")).unwrap();
        assert_eq!(resolve(&root.join("link")), root.join("missing/file"));
    }

    #[test]
    fn only_a_leading_tilde_alone_means_home() {
        let at = |spelt| absolute(spelt, "/base".as_ref(), "/home".as_ref());
        assert_eq!(
            [at("~"), at("~/a"), at("~a"), at("a/~")],
            ["/home", "/home/a", "/base/~a", "/base/a/~"].map(PathBuf::from)
        );
    }
}
