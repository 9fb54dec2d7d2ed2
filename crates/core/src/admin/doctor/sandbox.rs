//! Tries the sandbox as an agent's command meets it: one write that has to work, and one that must not.

use std::path::Path;

use relay_sandbox::Backend;
use sys::program::Program;
use sys::{At, Result, files};

use super::{Check, REINSTALL};
use crate::access::sandbox::Sandbox;
use crate::model::context::Context;
use crate::model::install;
use crate::model::worktree::Worktree;

const HOW_TO_GET_ONE: &str = if cfg!(target_os = "linux") {
    "Use Linux 5.13 or later with Landlock on, or allow unprivileged user namespaces"
} else if cfg!(target_os = "macos") {
    "Run opencode outside any other sandbox, as Seatbelt does not nest"
} else {
    "Run opencode in WSL 2 to get one"
};

pub(super) fn check(check: &mut Check, context: &Context) -> Result<()> {
    let exposed = "a script can change a main copy";
    match Sandbox::of_machine(context) {
        Sandbox::Enforced(backend) => return try_writes(check, context, backend),
        Sandbox::Off => check.warning(
            format!("the config turns it off, so {exposed}"),
            "Set guard.sandbox to \"auto\", with the guard on",
        ),
        Sandbox::Unavailable(cause) => check.warning(format!("there is none ({cause}), so {exposed}"), HOW_TO_GET_ONE),
        Sandbox::Broken(message) => {
            let cause = message.split(". Ask the user").next().unwrap_or_default();
            let is_launchers = cause.contains("launcher is missing") || cfg!(unix) && !install::launcher().is_file();
            let remedy = if is_launchers {
                REINSTALL.into()
            } else {
                format!("Set guard.sandbox to \"auto\". Or: {HOW_TO_GET_ONE}")
            };
            check.problem(cause, remedy);
        }
    }
    Ok(())
}

/// The targets are folders of this check's own, so a sandbox that fails harms nothing.
fn try_writes(check: &mut Check, context: &Context, backend: Backend) -> Result<()> {
    let scratch_in = |folder: &Path| {
        files::make_folder(folder)?;
        tempfile::Builder::new().prefix(".doctor-").tempdir_in(folder).at(folder)
    };
    let folders = &context.config.paths;
    let own = scratch_in(&folders.worktree_root)?;
    let protected = scratch_in(&folders.workspace_root).or_else(|_| scratch_in(&folders.worktree_root))?;
    let worktree = Worktree::at(context, &own.path().join("project/worktree"))?;
    files::make_folder(&worktree.workdir)?;

    let confinement = crate::access::sandbox::confine_to(context, &worktree, &[])?;
    let write_in = |folder: &Path| {
        let file = folder.join("written");
        let program = Program::new(&context.env, "sh").args(["-c", r#"echo written > "$0""#]).arg(&file);
        program.in_folder(&worktree.workdir).confined(confinement.as_ref()).run().map(|output| (file.exists(), output))
    };
    let (name, place) = (backend.name(), files::parent(protected.path()).display());
    match (write_in(&worktree.workdir)?, write_in(protected.path())?) {
        ((false, output), _) => check.problem(
            format!("{name}: a write in a worktree {}", output.failure()),
            "Try another back end in guard.sandbox, and report this",
        ),
        (_, (true, _)) => check.problem(
            format!("{name}: a command could write in {place}"),
            "Remove what covers that folder from guard.allow_paths; if nothing does, report this",
        ),
        (_, (false, output)) => {
            let words = output.last_words();
            let cause = words.rsplit(": ").next().unwrap_or_default();
            check.ok(format!("{name}: a write in a worktree worked, and one in {place} was refused ({cause})"));
        }
    }
    Ok(())
}
