//! Build output and dependencies: the only ignored files that cleanup may delete.

use std::path::Path;

use sys::{files, paths};

/// These names are used for nothing else.
const FOLDERS: &[&str] = &[
    "node_modules",
    "bower_components",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".tox",
    ".nox",
    ".gradle",
    ".next",
    ".nuxt",
    ".svelte-kit",
    ".angular",
    ".turbo",
    ".parcel-cache",
    ".nyc_output",
    ".pnpm-store",
    ".dart_tool",
    ".stack-work",
    ".zig-cache",
    "zig-out",
    "dist-newstyle",
    "DerivedData",
];

/// People use these names for their own files too, so one counts only beside a build file that explains it.
const BESIDE: &[(&[&str], &[&str])] = &[
    (&["target"], &["Cargo.toml", "pom.xml", "build.sbt"]),
    (&["dist", "build", "coverage"], &["package.json", "pyproject.toml", "setup.py"]),
    (&["build"], &["build.gradle", "build.gradle.kts", "pubspec.yaml"]),
    (&["vendor"], &["composer.json", "go.mod"]),
    (&["_build", "deps"], &["mix.exs", "dune-project"]),
    (&[".build"], &["Package.swift"]),
    (&["Pods"], &["Podfile"]),
];

/// All that a virtual environment has at its top. `python -m venv .` puts these among someone's own files.
const IN_A_VENV: &[&str] = &[
    "pyvenv.cfg",
    "bin",
    "Scripts",
    "lib",
    "Lib",
    "lib64",
    "include",
    "Include",
    "share",
    "etc",
    "man",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
];

const FILE_ENDINGS: &[&str] = &[".pyc", ".o", ".class", ".tsbuildinfo", ".eslintcache", ".DS_Store"];

pub(crate) fn is_known(folder: &Path) -> bool {
    let name = paths::name_of(folder);
    let is_explained = |(names, manifests): &(&[&str], &[&str])| {
        names.contains(&name.as_str())
            && manifests.iter().any(|manifest| files::parent(folder).join(manifest).is_file())
    };
    FOLDERS.contains(&name.as_str())
        || name.ends_with(".egg-info")
        || BESIDE.iter().any(is_explained)
        || says_so_itself(folder)
}

fn says_so_itself(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    if has("pyvenv.cfg") {
        let is_its_own = |entry: &std::fs::DirEntry| IN_A_VENV.iter().any(|name| entry.file_name() == *name);
        return files::list(folder).is_ok_and(|entries| entries.iter().all(is_its_own));
    }
    // `cmake .` builds among the sources.
    has("CACHEDIR.TAG") || has("CMakeCache.txt") && !has("CMakeLists.txt")
}

pub(crate) fn is_known_file(file: &Path) -> bool {
    FILE_ENDINGS.iter().any(|ending| file.as_os_str().as_encoded_bytes().ends_with(ending.as_bytes()))
}
