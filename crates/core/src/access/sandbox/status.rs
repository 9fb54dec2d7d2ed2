//! Which sandbox, if any, a command will really get.

use std::path::Path;
use std::time::Instant;

use relay_sandbox::{Backend, PROBE_FLAG};
use sys::program::Program;
use sys::{Error, ErrorKind, Result};

use super::launcher;
use crate::model::config::SandboxChoice;
use crate::model::context::Context;
use crate::model::install;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sandbox {
    Enforced(Backend),
    /// The config says so.
    Off,
    /// Commands run with the parser's checks alone. Holds the cause.
    Unavailable(String),
    /// Commands are refused. Holds the message.
    Broken(String),
}

impl Sandbox {
    /// What this machine and this installation can do.
    pub fn of_machine(context: &Context) -> Self {
        let guard = &context.config.guard;
        let candidates: &[Backend] = match guard.sandbox {
            _ if !guard.enforces() => return Self::Off,
            SandboxChoice::Off => return Self::Off,
            SandboxChoice::Auto if cfg!(target_os = "linux") => &[Backend::Namespace, Backend::Landlock],
            SandboxChoice::Auto if cfg!(target_os = "macos") => &[Backend::Seatbelt],
            SandboxChoice::Auto => &[],
            SandboxChoice::Namespace => &[Backend::Namespace],
            SandboxChoice::Landlock => &[Backend::Landlock],
            SandboxChoice::Seatbelt => &[Backend::Seatbelt],
        };
        if candidates.is_empty() || cfg!(windows) {
            return Self::lacking(context, "this system has none");
        }
        let mut causes = Vec::new();
        for &backend in candidates {
            match probe(context, backend) {
                Ok(None) => return Self::Enforced(backend),
                Ok(Some(cause)) => causes.push(format!("{}: {cause}", backend.name())),
                Err(error) => {
                    return Self::Broken(format!(
                        "Commands are refused, because the sandbox launcher is missing or damaged ({error}). \
                         Ask the user to reinstall opencode-relay-plugin"
                    ));
                }
            }
        }
        Self::lacking(context, &causes.join("; "))
    }

    /// What a command gets that the host runs with `shell`.
    pub fn of_shell(context: &Context, shell: Option<&Path>) -> Self {
        Self::through(context, shell.filter(|shell| launcher::shell_behind(&context.memory, shell).is_some()))
    }

    /// `link` is the host's shell, if that is known to be the launcher.
    pub fn through(context: &Context, link: Option<&Path>) -> Self {
        match (Self::of_machine(context), link) {
            (Self::Enforced(_), None) => {
                Self::lacking(context, "the host's shell is not the launcher; another plugin may have replaced it")
            }
            (Self::Enforced(_), Some(link)) if launcher::is_ignored_by_host(link) => {
                Self::lacking(context, "this opencode does not start commands through the launcher; upgrade it")
            }
            (machine, _) => machine,
        }
    }

    /// A user who names a back end would rather have no commands than unconfined ones.
    fn lacking(context: &Context, cause: &str) -> Self {
        match context.config.guard.sandbox {
            SandboxChoice::Auto => Self::Unavailable(cause.into()),
            _ => Self::Broken(format!(
                "Commands are refused, because the kernel sandbox that guard.sandbox names is unavailable ({cause}). \
                 Ask the user to mend that, or to set [guard] sandbox = \"auto\", which falls back to the guard's checks"
            )),
        }
    }

    pub fn backend(&self) -> Result<Option<Backend>> {
        match self {
            Self::Enforced(backend) => Ok(Some(*backend)),
            Self::Off | Self::Unavailable(_) => Ok(None),
            Self::Broken(message) => Err(Error::new(ErrorKind::System, message)),
        }
    }

    /// What the agent has to know, if anything.
    pub fn notice(&self) -> Option<String> {
        match self {
            Self::Enforced(_) | Self::Off => None,
            Self::Broken(message) => Some(format!("{message}.")),
            Self::Unavailable(cause) => Some(format!(
                "The kernel sandbox is unavailable ({cause}). The guard still checks the file tools and the text of \
                 each command, but cannot see what a script writes, so keep scripts away from the main copies. Tell the \
                 user once: [guard] sandbox = \"auto\" allows this, and naming a back end there refuses commands instead."
            )),
        }
    }
}

/// Why the back end cannot be used, if it cannot.
fn probe(context: &Context, backend: Backend) -> Result<Option<String>> {
    let (launcher, mut answers) = (install::launcher(), context.memory.lock::<Answers>());
    if !launcher.is_file() {
        answers.0.clear();
    }
    answers.get(backend, context.loaded, || {
        let output = Program::new(&context.env, &launcher).args([PROBE_FLAG, backend.name()]).watched(&|_| {}).run()?;
        let answer = match output.code() {
            Some(0) => None,
            Some(1) => Some(output.last_words()),
            _ => return Err(Error::new(ErrorKind::System, format!("it {}", output.failure()))),
        };
        tracing::debug!(backend = backend.name(), unavailable = answer, "sandbox probed");
        Ok(answer)
    })
}

/// A back end that works is asked about once. A failure may pass, as a shortage of namespaces does, so it
/// holds only for one load of the config, which every turn repeats.
#[derive(Default)]
struct Answers(Vec<(Backend, Instant, Option<String>)>);

impl Answers {
    fn get(
        &mut self,
        backend: Backend,
        loaded: Instant,
        ask: impl FnOnce() -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        self.0.retain(|(_, asked_for, failure)| failure.is_none() || *asked_for >= loaded);
        if let Some((.., answer)) = self.0.iter().find(|(known, ..)| *known == backend) {
            return Ok(answer.clone());
        }
        ask().inspect(|answer| self.0.push((backend, loaded, answer.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_probe_is_repeated_after_the_next_load_and_a_good_one_is_not() {
        let (mut answers, start) = (Answers(Vec::new()), Instant::now());
        // Each row: which load of the config asks, what the probe would find, and the wanted answer.
        let steps =
            [(0, Some("full"), Some("full")), (0, None, Some("full")), (1, None, None), (2, Some("full"), None)];
        for (load, kernels, wanted) in steps {
            let loaded = start + std::time::Duration::from_secs(load);
            let answer = answers.get(Backend::Namespace, loaded, || Ok(kernels.map(Into::into)));
            assert_eq!(answer.unwrap().as_deref(), wanted, "load {load}");
        }
    }
}
