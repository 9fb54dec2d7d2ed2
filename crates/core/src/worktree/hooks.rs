//! The commands that run in a worktree on the user's behalf: `post-checkout`, `on_create` and `on_switch`.
//! They evaluate files that the agent can edit, so they are confined like its own commands.

use std::path::PathBuf;
use std::time::Duration;

use git::Git;
use sys::confinement::Confinement;
use sys::program::Program;
use sys::{Error, Result, text};

use super::Locked;
use crate::model::variables::{Variables, WORKTREE_VARIABLE};
use crate::model::worktree::Worktree;

const ON_SWITCH_LIMIT: Duration = Duration::from_secs(30);
/// Linux starts no program with a longer variable, so one would break every command.
const LONGEST_VARIABLE: usize = 128 * 1024 - 1;

impl Worktree {
    /// The plugin's own variables for every command in this worktree.
    pub fn variables(&self) -> Variables {
        let mut variables = Variables::from([(WORKTREE_VARIABLE.into(), self.workdir.display().to_string())]);
        if let Some(ports) = self.ports() {
            variables.insert("OPENCODE_RELAY_PORT".into(), ports.start().to_string());
            variables.insert("OPENCODE_RELAY_PORT_LAST".into(), ports.end().to_string());
        }
        variables
    }
}

impl Locked<'_> {
    pub(super) fn run_post_checkout(&mut self) -> Result<()> {
        let repository = self.repository()?;
        let Ok(head) = repository.refname_to_id("HEAD").map(|id| id.to_string()) else { return Ok(()) };
        let config = repository.config()?;
        let folder = config.get_path("core.hooksPath").unwrap_or_else(|_| self.common_dir().join("hooks"));
        let hook = self.workdir.join(folder).join("post-checkout");
        let mut is_in_config = false;
        let note =
            |entry: &git2::ConfigEntry| is_in_config |= entry.has_value() && entry.value_bytes() == b"post-checkout";
        config.entries(Some(r"^hook\..*\.event$"))?.for_each(note)?;
        // git skips a hook that is not executable.
        if !is_in_config && self.env.which(&hook).is_none() {
            return Ok(());
        }
        (self.progress)("Running the post-checkout hook");
        let confinement = self.hook_confinement()?;
        let limit = Duration::from_secs(self.context.config.worktree.on_create_timeout.into());
        let program = match is_in_config {
            true => Program::new(&self.env, "git").args(["hook", "run", "--ignore-missing", "post-checkout", "--"]),
            // `git hook run` sets GIT_DIR, which `git worktree add` takes care to leave unset.
            false => Program::new(&self.env, "sh").args(["-c", r#"exec "$0" "$@""#]).arg(&hook),
        };
        let program = program.args([&"0".repeat(head.len()), &head, "1"]);
        let output =
            self.inside(program, &Variables::new(), confinement.as_ref()).detached(limit).watched(&|_| {}).run()?;
        if output.succeeded() { Ok(()) } else { Err(Error::git(format!("it {}", output.failure()))) }
    }

    /// Stops at the first command that fails, since later ones build on it.
    pub(super) fn run_on_create(&mut self) -> Result<()> {
        let commands = self.project.on_create.0.clone();
        if commands.is_empty() {
            return Ok(());
        }
        // Version managers put the project's tools on PATH through on_switch. Its failures are reported at its own run.
        let (environment, _) = self.on_switch_environment()?;
        let confinement = self.hook_confinement()?;
        let limit = Duration::from_secs(self.context.config.worktree.on_create_timeout.into());
        for (index, command) in commands.iter().enumerate() {
            let report = |line: &str| (self.progress)(format!("Running {} {line}", label(command)).trim_end());
            report("");
            let program =
                self.inside(Program::shell(&self.env, &with_folder(command)), &environment, confinement.as_ref());
            let output = program.detached(limit).watched(&report).run()?;
            if !output.succeeded() {
                tracing::warn!(worktree = self.name, index, "on_create failed");
                let skipped = if index + 1 < commands.len() { ", and the later commands were skipped" } else { "" };
                self.notes.push(format!("on_create failed{skipped}. {} {}", label(command), output.failure()));
                return Ok(());
            }
        }
        self.notes.push(format!(
            "on_create ran: {}.",
            text::some_of(&commands.iter().map(|c| label(c)).collect::<Vec<_>>(), 3)
        ));
        Ok(())
    }

    /// The variables that the `on_switch` commands print, and a note for each command that failed.
    pub fn on_switch_environment(&self) -> Result<(Variables, Vec<String>)> {
        let (mut environment, mut failures) = (Variables::new(), Vec::new());
        if self.project.on_switch.0.is_empty() {
            return Ok((environment, failures));
        }
        let confinement = self.hook_confinement()?;
        for command in &self.project.on_switch.0 {
            let program =
                self.inside(Program::shell(&self.env, &with_folder(command)), &environment, confinement.as_ref());
            let output = program.detached(ON_SWITCH_LIMIT).run()?;
            if !output.succeeded() {
                tracing::warn!(worktree = self.name, "an on_switch command failed");
                failures.push(format!("on_switch failed. {} {}", label(command), output.failure()));
                continue;
            }
            for (name, value) in bash::assignments(&String::from_utf8_lossy(&output.stdout)) {
                // opencode can add variables to a command but not take one away, so an unset one is emptied.
                match value.or_else(|| self.env.get(&name).map(|_| String::new())) {
                    Some(value) if value.contains('\0') || name.len() + value.len() >= LONGEST_VARIABLE => {
                        failures.push(format!("on_switch gave {name} a value that no program can be started with."));
                    }
                    Some(value) => _ = environment.insert(name, value),
                    None => _ = environment.remove(&name),
                }
            }
        }
        tracing::debug!(variables = environment.len(), "on_switch ran");
        Ok((environment, failures))
    }

    fn inside<'p>(
        &self,
        program: Program<'p>,
        environment: &Variables,
        confinement: Option<&'p Confinement>,
    ) -> Program<'p> {
        let program = program.in_folder(&self.workdir).unset(Git::REDIRECTING_VARIABLES).confined(confinement);
        environment.iter().chain(&self.variables()).fold(program, |program, (name, value)| program.env(name, value))
    }

    /// `direnv allow`, `mise trust` and `mise install` are the user's own set-up, and keep their records here.
    fn hook_confinement(&self) -> Result<Option<Confinement>> {
        let data = self.context.folder_from("XDG_DATA_HOME", ".local/share");
        let state = self.context.folder_from("XDG_STATE_HOME", ".local/state");
        let commands = || self.project.on_switch.0.iter().chain(&self.project.on_create.0);
        let folders = [("direnv", &data), ("mise", &data), ("mise", &state)].into_iter();
        let used = folders.filter(|(tool, _)| commands().any(|command| command.contains(tool)));
        let folders: Vec<PathBuf> = used.map(|(tool, parent)| parent.join(tool)).collect();
        folders.iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
        self.confinement(&folders)
    }
}

fn label(command: &str) -> String {
    format!("`{}`", text::shortened(&text::one_line(command.trim()), 60))
}

/// Replaces `{{dir}}` with a variable, quoted to suit its place, so that the path stays one word of plain text.
fn with_folder(command: &str) -> String {
    let mut parts = command.split("{{dir}}");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (open, close) = match open_quote(&result) {
            Some('"') => ("", ""),
            Some(_) => ("'\"", "\"'"),
            None => ("\"", "\""),
        };
        result.extend([open, "${", WORKTREE_VARIABLE, "}", close, part]);
    }
    result
}

/// The quote that is open at the end of `text`. A `$(` starts afresh.
fn open_quote(text: &str) -> Option<char> {
    let (mut quote, mut outer, mut chars) = (None, Vec::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = chars.next(),
            (_, '$') if chars.next_if_eq(&'(').is_some() => outer.push(quote.take()),
            (None, '(') => outer.push(None),
            (None, ')') => quote = outer.pop().flatten(),
            (None, '"' | '\'') => quote = Some(c),
            _ => {}
        }
    }
    quote
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_folder_stays_one_word_however_it_is_quoted() {
        let folder = "/a b/it's \"$(x)\" 中";
        for spelling in ["{{dir}}", "\"{{dir}}\"", "'{{dir}}'", "\"$(printf %s {{dir}})\"", "''{{dir}}\"\""] {
            let command = with_folder(&format!("printf '<%s>' {spelling}"));
            let output = Program::shell(&sys::Env::Process, &command).env(WORKTREE_VARIABLE, folder).checked().unwrap();
            assert_eq!(output.text(), format!("<{folder}>"), "{spelling}");
        }
    }
}
