//! Where tools keep their caches and sources, and where a shell's start-up files are.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use sys::{Env, paths};

use crate::model::context::Context;
use crate::model::variables::Variables;

/// A package cache. It is writable, and is made beforehand if one of its tools is installed.
pub(crate) struct Cache {
    /// Programs on PATH, or files at the top of a worktree, that use it.
    pub tools: &'static [&'static str],
    /// Variables that move the root; the first one that is set wins.
    variables: &'static [&'static str],
    /// Below HOME.
    root: &'static str,
    /// Only these parts of the root, which also holds programs or settings. A final `!` marks a file.
    parts: &'static [&'static str],
}

const fn cache(
    tools: &'static [&'static str],
    variables: &'static [&'static str],
    root: &'static str,
    parts: &'static [&'static str],
) -> Cache {
    Cache { tools, variables, root, parts }
}

const WHOLE: &[&str] = &[""];
const MACOS: bool = cfg!(target_os = "macos");

const PNPM_HOME: Cache = cache(
    &["pnpm", "pnpm-lock.yaml"],
    &["PNPM_HOME"],
    if MACOS { "Library/pnpm" } else { "$DATA/pnpm" },
    &["store", ".tools"],
);
const PNPM_STORE: Cache = cache(
    &["pnpm"],
    &["npm_config_store_dir", "NPM_CONFIG_STORE_DIR", "pnpm_config_store_dir", "PNPM_CONFIG_STORE_DIR"],
    "",
    WHOLE,
);

pub(crate) const CACHES: &[Cache] = &[
    cache(&["sh"], &["XDG_CACHE_HOME"], ".cache", WHOLE),
    cache(&[], &[], ".cache", WHOLE),
    cache(&[], &[], "Library/Caches", WHOLE),
    cache(&[], &[], "Library/Developer/Xcode/DerivedData", WHOLE),
    cache(&["npm"], &["npm_config_cache", "NPM_CONFIG_CACHE"], ".npm", WHOLE),
    PNPM_HOME,
    PNPM_STORE,
    cache(&["pnpm"], &[], "$STATE/pnpm", WHOLE),
    cache(&["yarn", "yarn.lock"], &["YARN_GLOBAL_FOLDER"], ".yarn/berry", WHOLE),
    cache(&["yarn"], &["YARN_CACHE_FOLDER"], "", WHOLE),
    cache(&["corepack"], &["COREPACK_HOME"], "", WHOLE),
    cache(&["bun"], &["BUN_INSTALL"], ".bun", &["install/cache"]),
    cache(&["bun"], &["BUN_INSTALL_CACHE_DIR"], "", WHOLE),
    cache(&["deno"], &["DENO_DIR"], "", WHOLE),
    cache(&["cargo"], &["CARGO_HOME"], ".cargo", &["registry", "git", ".package-cache!", ".package-cache-mutate!"]),
    cache(&["cargo"], &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"], "", WHOLE),
    cache(&["sccache"], &["SCCACHE_DIR"], "", WHOLE),
    cache(&[], &["CCACHE_DIR"], ".ccache", WHOLE),
    cache(&["pip", "pip3", "python3"], &["PIP_CACHE_DIR"], "", WHOLE),
    cache(&["uv"], &["UV_CACHE_DIR"], "", WHOLE),
    cache(&["uv"], &["UV_PYTHON_INSTALL_DIR"], "$DATA/uv/python", WHOLE),
    // uvx locks the folder of installed tools even to run one from the cache.
    cache(&["uv", "uvx"], &["UV_TOOL_DIR"], "$DATA/uv/tools", &[".lock!", ".gitignore!"]),
    cache(&["poetry"], &["POETRY_CACHE_DIR"], "", WHOLE),
    cache(&["pipenv"], &["WORKON_HOME"], "$DATA/virtualenvs", WHOLE),
    cache(&["pre-commit"], &["PRE_COMMIT_HOME"], "", WHOLE),
    cache(&["go"], &["GOPATH"], "go", &["pkg"]),
    cache(&["go"], &["GOMODCACHE"], "", WHOLE),
    cache(&["go"], &["GOCACHE"], "", WHOLE),
    cache(&["mvn", "mvnw"], &["MAVEN_USER_HOME"], ".m2", &["repository", "wrapper"]),
    cache(
        &["gradle", "gradlew"],
        &["GRADLE_USER_HOME"],
        ".gradle",
        &[
            "caches",
            "daemon",
            "native",
            "wrapper",
            "jdks",
            "workers",
            "notifications",
            "kotlin-profile",
            "build-scan-data",
            ".tmp",
        ],
    ),
    cache(&["sbt"], &[], ".ivy2", WHOLE),
    cache(&["dotnet"], &["NUGET_PACKAGES"], ".nuget/packages", WHOLE),
    cache(&["dotnet"], &[], "$DATA/NuGet", WHOLE),
    cache(&["bundle"], &["BUNDLE_USER_CACHE"], ".bundle/cache", WHOLE),
    cache(&["composer"], &["COMPOSER_CACHE_DIR"], ".composer/cache", WHOLE),
    cache(&["dart", "flutter"], &["PUB_CACHE"], ".pub-cache", &["hosted", "hosted-hashes", "git", "_temp"]),
    cache(&["mix"], &["HEX_HOME"], ".hex", WHOLE),
    cache(&["conda", "mamba"], &["CONDA_PKGS_DIRS"], ".conda/pkgs", WHOLE),
    cache(&["playwright"], &["PLAYWRIGHT_BROWSERS_PATH"], "", WHOLE),
    cache(&["gh"], &[], "$STATE/gh", WHOLE),
    // gpg signs through lock files and an agent's sockets, which it makes here.
    cache(&[], &["GNUPGHOME"], ".gnupg", WHOLE),
];

impl Cache {
    /// Each writable place, and whether it is a file.
    pub fn places(&self, context: &Context, variable: &dyn Fn(&str) -> Option<String>) -> Vec<(PathBuf, bool)> {
        let first_of = |list: String| std::env::split_paths(&list).next();
        let moved =
            self.variables.iter().find_map(|name| variable(name).and_then(first_of).filter(|path| path.is_absolute()));
        // A variable that names HOME itself must not open all of it.
        let moved = moved.filter(|root| !self.parts.contains(&"") || !context.home.starts_with(root));
        let Some(root) = moved.or_else(|| (!self.root.is_empty()).then(|| expand(context, self.root))) else {
            return Vec::new();
        };
        let place = |part: &&str| (root.join(part.trim_end_matches('!')).components().collect(), part.ends_with('!'));
        self.parts.iter().map(place).collect()
    }

    pub fn is_moved_by(&self, environment: &Variables) -> bool {
        self.variables.iter().any(|name| environment.contains_key(*name))
    }

    /// Whether a command names one of its tools, or its usual folder.
    pub fn is_named_in(&self, words: &HashSet<&str>) -> bool {
        let folder = self.root.split('/').next().filter(|folder| folder.starts_with('.'));
        !self.tools.is_empty() && self.tools.iter().copied().chain(folder).any(|name| words.contains(name))
    }
}

/// The values of these keys, in files of `key = value` lines.
fn settings(files: &[PathBuf], keys: &[&str]) -> Vec<String> {
    let text = files.iter().filter_map(|file| std::fs::read_to_string(file).ok()).collect::<Vec<_>>().join("\n");
    let pairs = text.lines().filter_map(|line| line.trim_start_matches('\u{feff}').split_once(['=', ':']));
    let values = pairs.filter(|(key, _)| keys.contains(&key.trim())).map(|(_, value)| value);
    values.map(|value| value.trim().trim_matches(['"', '\'']).to_owned()).collect()
}

/// Places that a tool's own settings move its cache to.
pub(crate) fn configured_caches(context: &Context) -> Vec<PathBuf> {
    let files = [
        ".npmrc",
        ".yarnrc.yml",
        ".pip/pip.conf",
        "$CONFIG/pnpm/rc",
        "$CONFIG/pnpm/config.yaml",
        "$CONFIG/go/env",
        "$CONFIG/pip/pip.conf",
        "$CONFIG/uv/uv.toml",
    ];
    let keys = ["cache", "cache-dir", "cacheFolder", "store-dir", "storeDir", "GOMODCACHE", "GOCACHE"];
    let mut folders = settings(&files.map(|file| expand(context, file)), &keys);

    let maven = std::fs::read_to_string(expand(context, ".m2/settings.xml")).unwrap_or_default();
    folders.extend(maven.split("<localRepository>").skip(1).filter_map(|rest| Some(rest.split_once('<')?.0.into())));
    let options = ["MAVEN_OPTS", "MAVEN_ARGS"].map(|name| context.env.text(name).unwrap_or_default()).join(" ");
    folders
        .extend(options.split_whitespace().filter_map(|word| Some(word.strip_prefix("-Dmaven.repo.local=")?.into())));

    let folders = folders.iter().map(|folder| folder.trim().replace("${user.home}", "~").replace("${HOME}", "~"));
    let folders = folders.filter(|folder| folder.starts_with(['/', '~']));
    let folders = folders.map(|folder| paths::absolute(folder, &context.home, &context.home));
    // Maven's stock settings file has this one in a comment.
    folders.filter(|folder| !context.home.starts_with(folder) && !folder.starts_with("/path/to")).collect()
}

/// pnpm's usual store, unless the user or the project has chosen one.
pub(crate) fn default_pnpm_store(
    context: &Context,
    workdir: &Path,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Option<PathBuf> {
    let users = [".npmrc", "$CONFIG/pnpm/rc", "$CONFIG/pnpm/config.yaml"].map(|file| expand(context, file));
    let projects = [".npmrc", "pnpm-workspace.yaml"].map(|file| workdir.join(file));
    let files: Vec<_> = users.into_iter().chain(projects).filter(|file| file.is_file()).collect();
    let is_chosen =
        !PNPM_STORE.places(context, variable).is_empty() || !settings(&files, &["store-dir", "storeDir"]).is_empty();
    PNPM_HOME.places(context, variable).into_iter().next().map(|(store, _)| store).filter(|_| !is_chosen)
}

/// Toolchains and installed libraries, whose sources the file tools may read.
pub(super) const DEPENDENCY_SOURCES: &[&str] = &[
    "/usr",
    "/opt",
    "/nix/store",
    "/Library/Developer",
    "/Library/Frameworks",
    "/home/linuxbrew",
    ".rustup/toolchains",
    ".nvm/versions",
    ".volta/tools",
    ".bun/install",
    ".pyenv/versions",
    ".local/lib",
    ".conda/envs",
    "miniconda3",
    "miniforge3",
    "anaconda3",
    ".rbenv/versions",
    ".gem/ruby",
    ".sdkman/candidates",
    ".asdf/installs",
    "$DATA/mise/installs",
    "$DATA/uv/tools",
    "$DATA/pipx",
    "go/src",
    "sdk",
];

/// What opencode hands to an agent by path.
pub(super) const HANDED_OVER: &[&str] = &[
    "$DATA/opencode/tool-output",
    "$DATA/opencode/shell",
    "$CONFIG/opencode/skill",
    "$CONFIG/opencode/skills",
    "$CACHE/opencode",
    ".opencode/skill",
    ".opencode/skills",
    ".claude/skills",
    ".agents/skills",
];

/// Below a session's directory: a chat bridge's attachments, and that directory's own skills.
pub(crate) const HANDED_OVER_IN_SESSION: &[&str] = &[
    ".cc-connect/attachments",
    ".cc-connect/images",
    ".opencode/skill",
    ".opencode/skills",
    ".claude/skills",
    ".agents/skills",
];

/// opencode runs what is in these, unconfined. The first three are also looked for in a session's directory.
pub(super) const OPENCODE_CONFIG: &[&str] =
    &[".opencode", "opencode.json", "opencode.jsonc", "$CONFIG/opencode", "$CACHE/opencode"];

/// Read-only for a bound session, also where `allow_dirs` covers HOME.
pub(super) const START_UP_FILES: &[&str] = &[
    ".ssh",
    ".profile",
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".bash_logout",
    ".bash_aliases",
    ".zshenv",
    ".zshrc",
    ".zprofile",
    ".zlogin",
    ".gitconfig",
    "$CONFIG/fish",
    "$CONFIG/git",
    ".gnupg/gpg.conf",
    ".gnupg/gpg-agent.conf",
];

/// A path from these tables.
pub(crate) fn expand(context: &Context, entry: &str) -> PathBuf {
    let bases = [
        ("$DATA", "XDG_DATA_HOME", ".local/share"),
        ("$STATE", "XDG_STATE_HOME", ".local/state"),
        ("$CONFIG", "XDG_CONFIG_HOME", ".config"),
        ("$CACHE", "XDG_CACHE_HOME", ".cache"),
    ];
    let below = |(name, variable, default)| {
        Some(context.folder_from(variable, default).join(Path::new(entry).strip_prefix(name).ok()?))
    };
    bases.into_iter().find_map(below).unwrap_or_else(|| context.home.join(entry))
}

pub(super) fn temporary_folders(env: &Env) -> Vec<PathBuf> {
    // macOS keeps a user's caches beside the temp folder, where compilers put their modules.
    let beside = MACOS.then(|| env.temp_dir().with_file_name("C"));
    [Some(env.temp_dir()), Some("/dev/shm".into()), env.path("XDG_RUNTIME_DIR"), beside].into_iter().flatten().collect()
}
