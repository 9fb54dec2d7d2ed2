//! `init`, `doctor` and `schema`.

use std::path::PathBuf;

use clap::Subcommand;
use relay_core::doctor::{self, Diagnosis, Level};
use relay_core::init::{self, FileUpdate, Initialized};
use relay_core::{Result, Runtime};

use crate::screen::{BOLD, DIM, GREEN, PLAIN, RED, Screen, YELLOW};

#[derive(Subcommand)]
pub enum Command {
    /// Write a config from your repositories, and add this installation to opencode
    ///
    /// Your comments and settings are kept, and a second run changes nothing.
    Init {
        /// Repositories, or folders that hold some, to add as projects [default: the usual places]
        folders: Vec<PathBuf>,
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Check that everything works, and say what to do about what does not
    ///
    /// It tries a write that the sandbox must refuse, and starts opencode, without a model, to see that it
    /// loads the plugin. The exit status is 1 if there is a problem; warnings leave it at 0.
    Doctor {
        /// The opencode to try
        #[arg(long, value_name = "PROGRAM", default_value = "opencode")]
        opencode: PathBuf,
    },
    /// Print the config file's JSON schema
    Schema,
}

pub fn run(runtime: &Runtime, command: Command, screen: &Screen) -> Result<bool> {
    match command {
        Command::Init { folders, dry_run } => {
            screen.result(&init::init(runtime, &folders, dry_run)?, |done| show_init(done, screen))
        }
        Command::Schema => screen.line(relay_core::CONFIG_SCHEMA.trim_end()),
        Command::Doctor { opencode } => {
            let diagnosis = doctor::examine(runtime, &opencode, &|line| screen.progress(line))?;
            screen.result(&diagnosis, |diagnosis| show_diagnosis(diagnosis, screen));
            return Ok(diagnosis.ok);
        }
    }
    Ok(true)
}

fn show_init(done: &Initialized, screen: &Screen) {
    for file in &done.files {
        let (style, word) = match (file.change, done.dry_run) {
            (FileUpdate::Created, false) => (GREEN, "created"),
            (FileUpdate::Updated, false) => (GREEN, "updated"),
            (FileUpdate::Created, true) => (YELLOW, "to create"),
            (FileUpdate::Updated, true) => (YELLOW, "to update"),
            (FileUpdate::Unchanged, _) => (DIM, "unchanged"),
        };
        screen.styled(&[(style, &format!("{word:11}")), (PLAIN, &file.path.to_string_lossy())]);
    }
    if !done.projects.is_empty() {
        screen.line("");
        let rows = done
            .projects
            .iter()
            .map(|project| [(PLAIN, project.id.clone()), (PLAIN, project.path.display().to_string())]);
        screen.table(["PROJECT", "MAIN COPY, WHICH AGENTS LEAVE ALONE"], rows.collect());
    }
    screen.line("");
    done.notes.iter().for_each(|note| screen.line(note));
    screen.line(match done.dry_run {
        true => "Nothing was changed.",
        false => "Check it with `opencode-relay doctor`. Then start opencode in your home folder, and name a project.",
    });
}

fn show_diagnosis(diagnosis: &Diagnosis, screen: &Screen) {
    const INDENT: &str = "                       ";
    for finding in &diagnosis.findings {
        let (style, word) = match finding.level {
            Level::Ok => (GREEN, "ok"),
            Level::Warning => (YELLOW, "warning"),
            Level::Problem => (RED, "problem"),
        };
        let summary = finding.summary.replace('\n', &format!("\n{INDENT}"));
        screen.styled(&[(style, &format!("{word:9}")), (BOLD, &format!("{:14}", finding.check)), (PLAIN, &summary)]);
        finding.remedy.iter().for_each(|remedy| screen.line(&format!("{INDENT}-> {remedy}.")));
    }
    let count = |level| diagnosis.findings.iter().filter(|finding| finding.level == level).count();
    screen.line(&format!("\nProblems: {}. Warnings: {}.", count(Level::Problem), count(Level::Warning)));
}
