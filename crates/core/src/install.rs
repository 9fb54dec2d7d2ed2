//! Where this package's own files are.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::system::{files, paths};

const PACKAGE: &str = "opencode-relay-plugin";

/// The folder of the addon: a platform package, or the root of a built checkout.
static NATIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    let binary = paths::resolve(&process_path::get_dylib_path().unwrap_or_default());
    let folder = files::parent(&binary);
    if folder.ends_with("bin") { files::parent(folder) } else { folder }.to_owned()
});

pub(crate) fn launcher() -> PathBuf {
    NATIVE.join("bin/opencode-relay-shell")
}

pub(crate) fn command_line() -> PathBuf {
    NATIVE.join("bin/opencode-relay")
}

/// The installed folders. A platform package has the root package beside it.
pub(crate) fn folders() -> Vec<PathBuf> {
    let beside = NATIVE.with_file_name(PACKAGE);
    let is_platform_package = paths::name_of(&NATIVE).starts_with(&format!("{PACKAGE}-"));
    let folders = [Some(NATIVE.clone()), is_platform_package.then_some(beside)];
    folders.into_iter().flatten().filter(|folder| Path::is_absolute(folder)).collect()
}
