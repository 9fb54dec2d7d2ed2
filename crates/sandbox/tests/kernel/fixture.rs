//! A temporary folder with a launcher, in which one user runs commands under one back end.

use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs, io};

use relay_sandbox::{Access, Backend, PROBE_FLAG, Plan, Rule, TICKET_VARIABLE};
use tempfile::TempDir;

/// `daemon`. ssh needs a listed account, and `nobody` would seem to own root's files in a user namespace.
const ORDINARY_USER: u32 = 1;

pub const BOTH: [Backend; 2] = [Backend::Namespace, Backend::Landlock];

pub struct Fixture {
    _folder: TempDir,
    pub root: PathBuf,
    pub user: u32,
    pub plan: Plan,
}

pub fn own_user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// One fixture for each user and each of these back ends that works here.
pub fn each(backends: &[Backend]) -> Vec<Fixture> {
    let users = if own_user() == 0 { vec![0, ORDINARY_USER] } else { vec![own_user()] };
    let all = backends.iter().flat_map(|&backend| users.iter().map(move |&user| Fixture::new(Some(backend), user)));
    all.filter(Fixture::works).collect()
}

pub fn has_program(name: &str) -> bool {
    let found = ["/usr/bin", "/bin"].iter().any(|folder| PathBuf::from(folder).join(name).exists());
    if !found {
        lacks(&format!("{name} is not installed"));
    }
    found
}

fn lacks(what: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI may not skip: {what}");
    skip(what);
}

/// Writes past the test harness, which would keep `eprintln!` to itself.
pub fn skip(why: &str) {
    io::stderr().write_all(format!("skipped: {why}\n").as_bytes()).unwrap();
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

impl Fixture {
    pub fn new(backend: Option<Backend>, user: u32) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        if user != own_user() {
            chown(&root, Some(user), Some(user)).unwrap();
        }
        // Another user may not reach the build folder. A copy made in this process could still be open in
        // another test's fork when it is started, which fails as "text file busy".
        let mut install = Command::new("install");
        assert!(
            install
                .arg(env!("CARGO_BIN_EXE_opencode-relay-shell"))
                .arg(root.join("launcher"))
                .status()
                .unwrap()
                .success()
        );
        let plan = Plan { backend, program: "/bin/bash".into(), elsewhere: Access::Read, rules: Vec::new() };
        Self { _folder: folder, root, user, plan }
    }

    fn works(&self) -> bool {
        let name = self.plan.backend.unwrap().name();
        let output = self.command(self.root.join("launcher")).args([PROBE_FLAG, name]).output().unwrap();
        if !output.status.success() {
            lacks(&format!("{name} as user {}: {}", self.user, text(&output.stderr)));
        }
        output.status.success()
    }

    /// Takes paths relative to the fixture.
    pub fn rules(&mut self, elsewhere: Access, rules: &[(&str, Access)]) {
        self.plan.elsewhere = elsewhere;
        self.plan.rules = rules.iter().map(|&(path, access)| Rule { path: self.root.join(path), access }).collect();
    }

    pub fn command(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(&self.root).env_clear().env("PATH", "/usr/bin:/bin").env("HOME", &self.root);
        if self.user != own_user() {
            command.uid(self.user).gid(self.user);
        }
        command
    }

    /// `program`, with a fresh ticket in its environment.
    pub fn with_ticket(&self, program: impl Into<PathBuf>) -> Command {
        let ticket = self.root.join("ticket");
        fs::write(&ticket, self.plan.encode()).unwrap();
        let mut command = self.command(program);
        command.env(TICKET_VARIABLE, ticket);
        command
    }

    pub fn launcher(&self) -> Command {
        self.with_ticket(self.root.join("launcher"))
    }

    /// Runs a script without a sandbox. It must succeed.
    #[track_caller]
    pub fn outside(&self, script: &str) -> String {
        self.succeeded(self.command("/bin/bash").args(["-ec", script]).output().unwrap())
    }

    /// Runs a script in the sandbox. It must succeed.
    #[track_caller]
    pub fn inside(&self, script: &str) -> String {
        self.succeeded(self.launcher().args(["-ec", script]).output().unwrap())
    }

    #[track_caller]
    pub fn succeeded(&self, output: Output) -> String {
        assert!(output.status.success(), "{:?} as user {}: {output:?}", self.plan.backend, self.user);
        text(&output.stdout)
    }

    /// Runs each script in a sandbox of its own, and reports every wrong one at once.
    #[track_caller]
    pub fn expect(&self, allowed: &[&str], denied: &[&str]) {
        let rows = denied.iter().map(|script| (script, false)).chain(allowed.iter().map(|script| (script, true)));
        let wrong: Vec<_> = rows
            .filter_map(|(script, should_work)| {
                let output = self.launcher().args(["-ec", &format!("echo started; {script}")]).output().unwrap();
                let is_right = output.stdout.starts_with(b"started") && output.status.success() == should_work;
                (!is_right).then(|| format!("{script}: {}: {}", output.status, text(&output.stderr)))
            })
            .collect();
        assert!(wrong.is_empty(), "{:?} as user {}: {wrong:#?}", self.plan.backend, self.user);
    }
}
