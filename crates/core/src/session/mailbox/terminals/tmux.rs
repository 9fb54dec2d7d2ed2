//! tmux. A pane counts as opencode's by its foreground processes, never by its title or text.

use std::collections::BTreeSet;

use sys::program::Program;
use sys::{Env, Result};

use super::{Pane, TIME_LIMIT};
use crate::session::mailbox::random_id;

/// The path comes last, as it alone can hold a tab.
const FIELDS: &str =
    "#{pid}\t#{pane_id}\t#{pane_tty}\t#{alternate_on}\t#{pane_dead}\t#{pane_title}\t#{pane_current_path}";
const PROGRAM_NAMES: [&str; 4] = ["opencode", ".opencode", "opencode.exe", ".opencode-wrapped"];

pub(super) struct Target {
    env: Env,
    /// Unique across servers.
    pub key: String,
    id: String,
    tty: String,
}

pub(super) fn own_key(env: &Env) -> Option<String> {
    let server = env.filled("TMUX")?.rsplit(',').nth(1)?.to_owned();
    Some(key(&server, &env.filled("TMUX_PANE").unwrap_or_default()))
}

fn key(server_process: &str, pane: &str) -> String {
    format!("tmux {server_process} {pane}")
}

/// Without `-u`, a C locale turns tabs and all that is not ASCII into `_`.
fn tmux<'a>(env: &Env, args: &[&str]) -> Program<'a> {
    Program::new(env, "tmux").arg("-u").args(args).detached(TIME_LIMIT)
}

fn stdout_of(program: Program) -> Result<String> {
    Ok(String::from_utf8_lossy(&program.checked()?.stdout).into_owned())
}

pub(super) fn panes(env: &Env) -> Result<Vec<Pane>> {
    let listing = stdout_of(tmux(env, &["list-panes", "-a", "-F", FIELDS]))?;
    // `opencode run` and `serve` never switch to the alternate screen, and leave what is typed to the shell.
    let parse = |line: &str| match line.splitn(7, '\t').collect::<Vec<_>>()[..] {
        [server, id, tty, "1", "0", title, cwd] => Some((
            Target { env: env.clone(), key: key(server, id), id: id.into(), tty: tty.into() },
            title.to_owned(),
            cwd.into(),
        )),
        _ => None,
    };
    let full_screen: Vec<_> = listing.lines().filter_map(parse).collect();
    // A window that is linked into several sessions is listed once for each, so each terminal is taken only once.
    let mut ttys = if full_screen.is_empty() { BTreeSet::new() } else { ttys_of_opencode(env)? };
    let panes = full_screen.into_iter().filter(|(target, ..)| ttys.remove(&target.tty)).map(|(target, title, cwd)| {
        Pane { address: format!("tmux:{}", target.id), cwd: Some(cwd), title, target: super::Target::Tmux(target) }
    });
    Ok(panes.collect())
}

/// The terminals that have opencode in the foreground, be it below a launcher.
#[cfg(not(target_os = "linux"))]
fn ttys_of_opencode(env: &Env) -> Result<BTreeSet<String>> {
    let listing = stdout_of(Program::new(env, "ps").args(["-A", "-o", "stat=", "-o", "tty=", "-o", "ucomm="]))?;
    let tty = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [state, tty, name] if state.contains('+') && !state.starts_with(['T', 'Z']) && is_opencode(name) => {
            Some(format!("/dev/{tty}"))
        }
        _ => None,
    };
    Ok(listing.lines().filter_map(tty).collect())
}

/// The terminals that have opencode in the foreground, be it below a launcher.
#[cfg(target_os = "linux")]
fn ttys_of_opencode(_: &Env) -> Result<BTreeSet<String>> {
    let tty = |process: std::path::PathBuf| {
        let stat = std::fs::read_to_string(process.join("stat")).ok()?;
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let [state, _, group, _, _, foreground, ..] = fields.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_in_front = is_opencode(name) && group == foreground && !["T", "t", "Z"].contains(&state);
        is_in_front.then(|| process.join("fd/1").read_link().ok())?.map(|tty| tty.display().to_string())
    };
    Ok(sys::files::entries("/proc".as_ref()).filter_map(|process| tty(process.path())).collect())
}

/// The kernel keeps only the start of a name.
fn is_opencode(name: &str) -> bool {
    PROGRAM_NAMES.iter().any(|known| *known == name || (name.len() >= 15 && known.starts_with(name)))
}

impl Target {
    fn is_set(&self, format: &str) -> Result<bool> {
        Ok(stdout_of(tmux(&self.env, &["display-message", "-p", "-t", &self.id, format]))?.trim() == "1")
    }

    pub fn is_in_copy_mode(&self) -> Result<bool> {
        self.is_set("#{pane_in_mode}")
    }

    /// None once opencode has left. What lies above the alternate screen is the shell's, so it is not read.
    pub fn screen(&self) -> Result<Option<String>> {
        if !ttys_of_opencode(&self.env)?.contains(&self.tty) {
            return Ok(None);
        }
        let ask =
            ["display-message", "-p", "-t", &self.id, "#{alternate_on}", ";", "capture-pane", "-p", "-t", &self.id];
        Ok(stdout_of(tmux(&self.env, &ask))?.strip_prefix("1\n").map(Into::into))
    }

    /// A bracketed paste, in which a newline submits nothing.
    pub fn paste(&self, text: &str) -> Result<()> {
        let buffer = format!("opencode-relay-{}", random_id());
        let paste =
            ["load-buffer", "-b", &buffer, "-", ";", "paste-buffer", "-p", "-r", "-d", "-b", &buffer, "-t", &self.id];
        let pasted = tmux(&self.env, &paste).input(text).checked();
        pasted.map(drop).inspect_err(|_| _ = tmux(&self.env, &["delete-buffer", "-b", &buffer]).run())
    }

    /// With `synchronize-panes`, `send-keys` would press it in the neighbouring shells too.
    pub fn press_enter(&self) -> Result<()> {
        let buffer = format!("opencode-relay-{}", random_id());
        let press = ["set-buffer", "-b", &buffer, "\r", ";", "paste-buffer", "-d", "-b", &buffer, "-t", &self.id];
        tmux(&self.env, &press).checked().map(drop)
    }
}
