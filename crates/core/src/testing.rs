//! A throwaway HOME with real git, and sessions that call the core in the order that a host does.
//!
//! There is no launcher here, so the sandbox is off. What needs it, a kill or opencode is tested in `__test__/`.
//! The scripts are written for GNU's tools, so these tests are built on Linux only.

mod agent;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::Duration;

use git2::ConfigLevel;
use sys::{Clock, Env};
use tempfile::TempDir;

use crate::{Caller, Runtime};

pub use agent::{Agent, Reply};

pub type Files<'a> = &'a [(&'a str, &'a str)];

pub const FILES: Files = &[("README.md", "# app\n"), ("src/a.txt", "alpha\n"), ("src/b.txt", "beta\n")];
pub const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
/// Files in which two sides can change different lines.
pub const NUMBERED: Files = &[("a.txt", LINES), ("b.txt", LINES), ("c.txt", LINES), (".gitignore", "*.log\n")];
/// The values of `worktree.git_dir`.
pub const MODES: [&str; 2] = ["private", "shared"];
/// Forgets all that no ref reaches.
pub const PRUNE: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

const GITCONFIG: &str = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n\
                         [gc]\nauto = 0\n[maintenance]\nauto = false\n[protocol \"file\"]\nallow = always\n";
/// For every script: `commit NAME [TEXT]` commits a file.
const FUNCTIONS: &str = r#"commit() { echo "${2-$1}" > "$1"; git add "$1"; git commit -qm "$1"; }"#;

/// Two things belong to the whole process, so no test's HOME can have its own.
fn detach_process() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        // The log would go to whichever HOME was loaded last.
        _ = tracing::subscriber::set_global_default(tracing::subscriber::NoSubscriber::new());
        for level in [ConfigLevel::System, ConfigLevel::XDG, ConfigLevel::Global] {
            // SAFETY: opening a repository reads the path, and a test does that only with a `Home`, which waits here.
            unsafe { git2::opts::set_search_path(level, "") }.unwrap();
        }
    });
}

/// Checks every row, and names all that fail.
#[track_caller]
pub fn each<Row: Debug>(rows: impl IntoIterator<Item = Row>, mut check: impl FnMut(Row)) {
    let named = rows.into_iter().map(|row| (format!("{row:?}"), row));
    let wrong = named.filter_map(|(name, row)| catch_unwind(AssertUnwindSafe(|| check(row))).err().map(|_| name));
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "these rows failed, in the order of the messages above:\n{}", wrong.join("\n"));
}

#[track_caller]
pub fn says(text: &str, part: &str) {
    assert!(text.contains(part), "wanted {part:?} in: {text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not want {part:?} in: {text}");
}

/// Returns the regular expression's last group.
#[track_caller]
pub fn fits(text: &str, pattern: &str) -> String {
    let regex = regex_automata::meta::Regex::new(pattern).unwrap();
    let mut found = regex.create_captures();
    regex.captures(text, &mut found);
    let Some(last) = found.iter().flatten().last() else { panic!("wanted /{pattern}/ in: {text}") };
    text[last.range()].into()
}

/// A command that commits a file. It is spelt out, so that the guard reads what it would from a model.
pub fn commit(name: &str, text: &str) -> String {
    format!("echo {text} > {name}; git add {name}; git commit -qm {name}")
}

pub fn read(file: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(file).ok()
}

pub fn exists(path: impl AsRef<Path>) -> bool {
    path.as_ref().exists()
}

/// A text that starts with `#!` is made executable.
pub fn put(folder: &str, files: Files) {
    for (name, text) in files {
        let file = Path::new(folder).join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

/// The sorted names in a folder.
pub fn names(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Name to mode and bytes.
pub type Tree = BTreeMap<PathBuf, String>;

/// Everything below `folder` but `.git`.
pub fn tree(folder: impl AsRef<Path>) -> Tree {
    let mut all = Tree::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap).filter(|entry| entry.file_name() != ".git") {
        let (name, path, stat) = (PathBuf::from(entry.file_name()), entry.path(), entry.metadata().unwrap());
        let content = if stat.is_dir() {
            all.extend(tree(&path).into_iter().map(|(inner, state)| (name.join(inner), state)));
            Vec::new()
        } else if stat.is_symlink() {
            path.read_link().unwrap().as_os_str().as_bytes().into()
        } else {
            fs::read(&path).unwrap()
        };
        all.insert(name, format!("{:o} {}", stat.mode(), content.escape_ascii()));
    }
    all
}

/// A HOME with the project `app`. Its paths are text, since most end up in a script or a tool's arguments.
pub struct Home {
    pub dir: String,
    pub tmp: String,
    pub workspace: String,
    pub main: String,
    pub origin: String,
    pub worktrees: String,
    pub state: String,
    pub config_file: String,
    variables: Vec<(String, String)>,
    runtime: Runtime,
    sessions: Cell<u32>,
    folders: [TempDir; 2],
}

impl Home {
    pub fn new() -> Self {
        Self::with("", FILES)
    }

    pub fn with(config: &str, files: Files) -> Self {
        Self::named("home", config, files)
    }

    /// Its worktrees are stale as soon as they are idle.
    pub fn in_mode(mode: &str, files: Files) -> Self {
        Self::with(&format!("worktree.git_dir = '{mode}'\nworktree.stale_days = 0"), files)
    }

    pub fn named(name: &str, config: &str, files: Files) -> Self {
        detach_process();
        // HOME is not under /tmp, which agents may write to.
        let folders = ["/var/tmp", "/tmp"].map(|parent| TempDir::with_prefix_in("relay-test-", parent).unwrap());
        let [root, tmp] = folders.each_ref().map(|folder| folder.path().canonicalize().unwrap().display().to_string());
        let (dir, path) = (format!("{root}/{name}"), std::env::var("PATH").unwrap());
        let variables = [
            ("PATH", path.as_str()),
            ("HOME", &dir),
            ("TMPDIR", &tmp),
            ("SHELL", "/bin/bash"),
            ("LANG", "C.UTF-8"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_EDITOR", "true"),
        ];
        let home = Self {
            workspace: format!("{dir}/workspace"),
            main: format!("{dir}/workspace/app"),
            origin: format!("{tmp}/app.git"),
            worktrees: format!("{dir}/.opencode/worktrees"),
            state: format!("{dir}/.opencode/state"),
            config_file: format!("{dir}/.config/opencode-relay/config.toml"),
            variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
            runtime: Runtime::new(Env::fixed(variables), Clock::default()),
            sessions: Cell::default(),
            dir,
            tmp,
            folders,
        };
        put(&home.dir, &[(".gitconfig", GITCONFIG)]);
        home.configure(config);
        home.repo_with(&home.main, files);
        home.add_origin(&home.main, &home.origin);
        home
    }

    /// Takes lines with dotted keys: `worktree.stale_days = 0`.
    pub fn configure(&self, config: &str) {
        put("/", &[(&self.config_file, &format!("guard.sandbox = 'off'\n{config}\n"))]);
    }

    fn bash(&self, script: &str, folder: impl AsRef<Path>) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-c", script]).current_dir(folder).env_clear().envs(self.variables.clone());
        bash
    }

    /// Runs a script as the user, in the main copy. Every step has to succeed. Returns the trimmed output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.main, script)
    }

    #[track_caller]
    pub fn sh_in(&self, folder: &str, script: &str) -> String {
        let output = self.bash(&format!("set -e; {FUNCTIONS}; {script}"), folder).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// A repository with one commit. A relative `folder` starts at HOME.
    pub fn repo(&self, folder: &str) -> String {
        let folder = Path::new(&self.dir).join(folder).display().to_string();
        self.repo_with(&folder, FILES);
        folder
    }

    fn repo_with(&self, folder: &str, files: Files) {
        put(folder, files);
        self.sh_in(folder, "git init -q; git add -A; git commit -qm initial");
    }

    pub fn add_origin(&self, repository: &str, origin: &str) {
        let script =
            format!("git init -q --bare '{origin}'; git remote add origin '{origin}'; git push -qu origin main");
        self.sh_in(repository, &script);
    }

    /// Replaces the main copy with a clone that has these options.
    pub fn clone_again(&self, options: &str) {
        self.sh_in(&self.origin, "git config uploadpack.allowFilter true");
        self.sh_in(&self.workspace, &format!("rm -rf app; git clone -q {options} 'file://{}' app", self.origin));
    }

    /// Commits files in the main copy, and pushes them.
    pub fn commit(&self, files: Files) {
        put(&self.main, files);
        self.sh("git add -A; git commit -qm more; git push -q");
    }

    /// A colleague changes files and pushes them to main. Returns the commit.
    pub fn upstream(&self, files: Files) -> String {
        let clone = self.sh(&format!("cd \"$(mktemp -d)\"; git clone -q '{}' .; pwd", self.origin));
        put(&clone, files);
        self.sh_in(&clone, "git add -A; git commit -qm upstream; git push -q; git rev-parse HEAD")
    }

    /// All of the main copy that agents must leave alone.
    pub fn main_copy(&self) -> (Tree, Tree, String) {
        let state = self.sh("cat .git/HEAD .git/config; git ls-files --stage; git stash list
            git for-each-ref refs/heads refs/tags | grep -v refs/heads/opencode/ || true");
        (tree(&self.main), tree(format!("{}/.git/hooks", self.main)), state)
    }

    /// Like another process, with more variables and a clock that is ahead.
    pub fn process(&self, variables: &[(&str, &str)], ahead: Duration) -> Runtime {
        let own = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        Runtime::new(Env::fixed(own.chain(variables.iter().copied())), Clock { ahead })
    }

    /// A new session. Those that are made this way share a process.
    pub fn session(&self) -> Agent<'_> {
        self.session_in(&self.runtime)
    }

    /// A new session in a new process.
    pub fn separate_session(&self) -> Agent<'_> {
        self.session_in(&self.process(&[], Duration::ZERO))
    }

    pub fn session_in(&self, runtime: &Runtime) -> Agent<'_> {
        let id = format!("ses_{:026}", self.sessions.replace(self.sessions.get() + 1));
        Agent::new(self, Caller { directory: Some(self.dir.clone().into()), ..Caller::new(runtime, &id) })
    }

    /// A new session that has switched to `app`.
    pub fn bound(&self) -> Agent<'_> {
        let mut session = self.session();
        session.switch();
        session
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // An ordinary user cannot remove what a test has closed.
        if fs::remove_dir_all(&self.folders[0]).is_err() {
            _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(self.folders[0].path()).output();
        }
    }
}
