//! Where this package's own files are.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use sys::{Env, files, paths};

pub(crate) const PACKAGE: &str = "opencode-relay-plugin";
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Set by the package's `bin`, which knows the root package wherever a package manager has put it.
const ROOT_VARIABLE: &str = "OPENCODE_RELAY_PACKAGE";
/// Names a file in which `doctor` waits for a `Receipt`.
pub(crate) const RECEIPT_VARIABLE: &str = "OPENCODE_RELAY_RECEIPT";

/// The folder of the addon: a platform package, or the root of a built checkout.
static NATIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    // A static executable has no dynamic loader to ask, and a dynamic one is told only its argv[0].
    let command =
        std::env::current_exe().ok().filter(|file| file.file_stem().is_some_and(|name| name == "opencode-relay"));
    let binary = paths::resolve(&command.or_else(process_path::get_dylib_path).unwrap_or_default());
    let folder = files::parent(&binary);
    if folder.ends_with("bin") { files::parent(folder) } else { folder }.to_owned()
});

pub(crate) fn native() -> &'static Path {
    &NATIVE
}

pub(crate) fn launcher() -> PathBuf {
    NATIVE.join("bin/opencode-relay-shell")
}

pub(crate) fn command_line() -> PathBuf {
    NATIVE.join("bin/opencode-relay")
}

/// The folder that opencode is given. It lies beside a platform package or, after `npm install -g`, around it.
pub(crate) fn root(env: &Env) -> PathBuf {
    if NATIVE.join("plugin").is_dir() || !paths::name_of(&NATIVE).starts_with(&format!("{PACKAGE}-")) {
        return NATIVE.clone();
    }
    let around = NATIVE.ancestors().nth(2).filter(|folder| folder.ends_with(PACKAGE)).map(Path::to_owned);
    env.path(ROOT_VARIABLE).or(around).unwrap_or_else(|| NATIVE.with_file_name(PACKAGE))
}

/// The installed folders.
pub(crate) fn folders(env: &Env) -> Vec<PathBuf> {
    let mut folders = vec![NATIVE.clone(), root(env)];
    folders.dedup();
    folders.retain(|folder| folder.is_absolute());
    folders
}

/// Which installation a host has loaded.
#[derive(Serialize, Deserialize)]
pub(crate) struct Receipt {
    pub version: String,
    pub folder: PathBuf,
}

/// Proves to `doctor`, if that started the host, that the addon runs in it.
pub(crate) fn leave_receipt(env: &Env) {
    if let Some(mut file) = env.path(RECEIPT_VARIABLE).and_then(|file| std::fs::File::create_new(file).ok()) {
        let receipt = Receipt { version: VERSION.into(), folder: NATIVE.clone() };
        _ = file.write_all(&serde_json::to_vec(&receipt).unwrap_or_default());
    }
}
