//! The one way to run another program: with an argv, a time limit, and none of the host's streams.
//!
//! Output goes to nameless files, not pipes, so a background job that keeps them open holds nobody up.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::confinement::Confinement;
use crate::lock::pause;
use crate::{At, Env, Error, ErrorKind, Result, text};

/// A longer output is an error, since part of a listing would pass for all of it.
const MOST_OUTPUT: u64 = 512 << 20;
/// Of longer errors, only this much of the end is read.
const MOST_ERRORS: u64 = 64 << 10;
#[cfg(unix)]
const TIME_TO_TIDY_UP: Duration = Duration::from_millis(500);
const LONGEST_SILENCE: Duration = Duration::from_millis(100);
/// For a followed program, after it is told to stop.
const TIME_TO_END: Duration = Duration::from_secs(3);

pub struct Program<'a> {
    env: Env,
    name: PathBuf,
    args: Vec<OsString>,
    variables: Vec<(OsString, Option<OsString>)>,
    folder: Option<PathBuf>,
    input: Vec<u8>,
    limit: Duration,
    detached: bool,
    merged: bool,
    confinement: Option<&'a Confinement>,
    on_line: Option<&'a dyn Fn(&str)>,
}

pub struct Output {
    pub stdout: Vec<u8>,
    stderr: Vec<u8>,
    /// `None` if it was stopped at its time limit.
    status: Option<ExitStatus>,
    limit: Duration,
}

impl<'a> Program<'a> {
    pub fn new(env: &Env, name: impl Into<PathBuf>) -> Self {
        Self {
            env: env.clone(),
            name: name.into(),
            args: Vec::new(),
            variables: Vec::new(),
            folder: None,
            input: Vec::new(),
            limit: Duration::from_secs(30),
            detached: false,
            merged: false,
            confinement: None,
            on_line: None,
        }
    }

    /// A command line from the user's config.
    pub fn shell(env: &Env, command: &str) -> Self {
        let shell = if env.which("bash").is_some() { "bash" } else { "sh" };
        Self::new(env, shell).args(["-c", command])
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn unset(mut self, names: &[&str]) -> Self {
        self.variables.extend(names.iter().map(|name| (name.into(), None)));
        self
    }

    pub fn in_folder(self, folder: &Path) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// For what may take long or ask questions: it gets no terminal to ask on, and ends when the host dies.
    /// This costs a `fork` of the host, which quick programs do without.
    pub fn detached(self, limit: Duration) -> Self {
        Self { limit, detached: true, ..self }
    }

    /// Interleaves stderr with stdout, and reports the newest line about once a second.
    pub fn watched(self, on_line: &'a dyn Fn(&str)) -> Self {
        Self { merged: true, on_line: Some(on_line), ..self }
    }

    pub fn confined(self, confinement: Option<&'a Confinement>) -> Self {
        Self { confinement, ..self }
    }

    /// An error means that the program could not be started.
    pub fn run(self) -> Result<Output> {
        let name = &self.name;
        let path = self.find()?;
        let ticket = self.confinement.map(|confinement| confinement.ticket_for(&path)).transpose()?;
        let mut command = self.env.command(self.confinement.map_or(&path, |confinement| &confinement.launcher));
        command.envs(self.confinement.into_iter().flat_map(|confinement| &confinement.variables).cloned());
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.args(&self.args).envs(ticket.iter().map(|ticket| (relay_sandbox::TICKET_VARIABLE, ticket)));
        if let Some(folder) = &self.folder {
            command.current_dir(folder).env("PWD", folder);
        }
        let started = Instant::now();
        let output = self.collect(command).at(self.folder.as_ref().filter(|folder| !folder.is_dir()).unwrap_or(&path));
        if let Some(ticket) = ticket {
            _ = std::fs::remove_file(ticket);
        }
        // A shell's command line may hold secrets; git's does not, once URLs are cleaned.
        let args = if name == Path::new("git") { self.args.join(" ".as_ref()) } else { OsString::new() };
        let ok = output.as_ref().is_ok_and(Output::succeeded);
        tracing::debug!(program = %name.display(), args = %args.display(), ok, ms = started.elapsed().as_millis(), "ran");
        output
    }

    /// For a terminal: hands over each line of stdout as it comes, and `None` now and then while there is none.
    /// It has no time limit, and Ctrl-C reaches the program. After a `Break` the program is ended.
    pub fn follow(self, on_line: &mut dyn FnMut(Option<&str>) -> ControlFlow<()>) -> Result<Output> {
        let (path, folder) = (self.find()?, self.folder.clone().unwrap_or_else(|| ".".into()));
        let mut run = || {
            let (stderr, (reader, writer)) = (scratch_file()?, io::pipe()?);
            let (sender, lines) = mpsc::channel();
            std::thread::Builder::new().spawn(move || {
                io::BufRead::split(io::BufReader::new(reader), b'\n').try_for_each(|line| sender.send(line))
            })?;
            let mut child = self
                .env
                .command(&path)
                .args(&self.args)
                .current_dir(&folder)
                .env("PWD", &folder)
                .stdin(file_holding(&self.input)?)
                .stdout(writer)
                .stderr(stderr.try_clone()?)
                .spawn()?;
            let mut told_to_stop: Option<Instant> = None;
            let status = loop {
                let line = match lines.recv_timeout(LONGEST_SILENCE) {
                    Ok(line) => Some(line?),
                    Err(RecvTimeoutError::Timeout) => None,
                    Err(RecvTimeoutError::Disconnected) => break child.wait()?,
                };
                if on_line(line.as_deref().map(String::from_utf8_lossy).as_deref()).is_break() && told_to_stop.is_none()
                {
                    interrupt(&child);
                    told_to_stop = Some(Instant::now());
                }
                if told_to_stop.is_some_and(|since| since.elapsed() > TIME_TO_END) {
                    child.kill()?;
                    break child.wait()?;
                }
            };
            let (stderr, status) = (end_of(&stderr, MOST_ERRORS)?, Some(status));
            Ok(Output { stdout: Vec::new(), stderr, status, limit: self.limit })
        };
        run().at(&path)
    }

    /// Starts it and does not wait. It outlives the host, and shares none of its streams.
    pub fn in_background(self) -> Result<()> {
        let path = self.find()?;
        let mut command = self.env.command(&path);
        command.args(&self.args).current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        isolate(&mut command, false);
        let mut child = command.spawn().at(&path)?;
        // A thread of its own waits, or the child would stay a zombie in a long-lived host.
        std::thread::Builder::new().spawn(move || child.wait()).map(drop).at(&path)
    }

    fn find(&self) -> Result<PathBuf> {
        let cause = format!("`{}` was not found", self.name.display());
        self.env
            .which(&self.name)
            .ok_or_else(|| Error::new(ErrorKind::System, cause).hint("Install it, or add it to PATH"))
    }

    /// Runs a program that has to succeed.
    pub fn checked(self) -> Result<Output> {
        let kind = if self.name == Path::new("git") { ErrorKind::Git } else { ErrorKind::System };
        let name = self.name.display().to_string();
        let output = self.run()?;
        if output.succeeded() { Ok(output) } else { Err(Error::new(kind, format!("{name} {}", output.failure()))) }
    }

    fn collect(&self, mut command: Command) -> io::Result<Output> {
        let stdout = scratch_file()?;
        let stderr = if self.merged { stdout.try_clone()? } else { scratch_file()? };
        let stdin = if self.input.is_empty() { Stdio::null() } else { file_holding(&self.input)?.into() };
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        isolate(&mut command, self.detached);

        let mut child = command.spawn()?;
        let (started, mut reported) = (Instant::now(), Instant::now());
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break Some(status);
            }
            if started.elapsed() > self.limit {
                stop(&mut child);
                break None;
            }
            if let Some(on_line) = self.on_line.filter(|_| reported.elapsed().as_secs() >= 1) {
                on_line(&last_lines(&end_of(&stdout, 1000)?, 1));
                reported = Instant::now();
            }
            pause(started);
        };
        if !self.merged && stdout.metadata()?.len() > MOST_OUTPUT {
            return Err(io::Error::other(format!("it printed more than the limit of {} MiB", MOST_OUTPUT >> 20)));
        }
        let stdout = if self.merged { Vec::new() } else { end_of(&stdout, MOST_OUTPUT)? };
        Ok(Output { stdout, stderr: end_of(&stderr, MOST_ERRORS)?, status, limit: self.limit })
    }
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    pub fn has_warned(&self) -> bool {
        !self.stderr.is_empty()
    }

    pub fn code(&self) -> Option<i32> {
        self.status?.code()
    }

    pub fn last_words(&self) -> String {
        last_lines(&self.stderr, 1)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).trim().to_owned()
    }

    /// How it ended, and the end of what it said.
    pub fn failure(&self) -> String {
        let ending = match self.status.map(|status| status.code()) {
            Some(Some(code)) => format!("exited with {code}"),
            Some(None) => "was killed".into(),
            None => format!("was stopped after {} s", self.limit.as_secs()),
        };
        match last_lines(&self.stderr, 12) {
            said if said.is_empty() => ending,
            said => format!("{ending}: {said}"),
        }
    }
}

fn last_lines(output: &[u8], count: usize) -> String {
    let plain = anstream::adapter::strip_bytes(output).into_vec();
    let plain = String::from_utf8_lossy(&plain);
    let lines = plain.rsplit(['\n', '\r']).map(str::trim_end).filter(|line| !line.is_empty());
    let mut lines: Vec<_> = lines.take(count).map(|line| text::one_line(&text::shortened(line, 300))).collect();
    lines.reverse();
    text::without_credentials(&lines.join("\n"))
}

/// In append mode, so that reading it moves nobody's place of writing.
fn scratch_file() -> io::Result<File> {
    Ok(tempfile::Builder::new().append(true).tempfile()?.into_file())
}

fn file_holding(content: &[u8]) -> io::Result<File> {
    let mut file = scratch_file()?;
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}

fn end_of(mut file: &File, most: u64) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    let mut bytes = Vec::new();
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(unix)]
fn isolate(command: &mut Command, detached: bool) {
    use std::os::unix::process::CommandExt;

    if !detached {
        command.process_group(0);
        return;
    }
    // SAFETY: the closure makes only system calls, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::setsid();
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        });
    }
}

#[cfg(windows)]
fn isolate(command: &mut Command, _detached: bool) {
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NO_WINDOW);
}

/// What Ctrl-C does, for a signal that reached this process alone.
fn interrupt(child: &Child) {
    #[cfg(unix)]
    // SAFETY: the child is not reaped yet, so the id names nobody else.
    unsafe {
        libc::kill(child.id() as libc::pid_t, libc::SIGINT)
    };
    #[cfg(not(unix))]
    let _ = child;
}

/// SIGTERM goes first, so that git removes its lock files.
fn stop(child: &mut Child) {
    #[cfg(unix)]
    for (signal, wait) in [(libc::SIGTERM, TIME_TO_TIDY_UP), (libc::SIGKILL, Duration::ZERO)] {
        // SAFETY: the child leads its group and is not reaped yet, so the id names nobody else.
        unsafe { libc::killpg(child.id() as libc::pid_t, signal) };
        std::thread::sleep(wait);
    }
    _ = child.kill();
    _ = child.wait();
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn an_output_over_the_limit_is_an_error_and_not_cut() {
        let sparse = Program::shell(&Env::Process, &format!("truncate -s {} /dev/stdout", MOST_OUTPUT + 1)).run();
        assert!(sparse.err().unwrap().to_string().contains("more than the limit of 512 MiB"));
    }
}
