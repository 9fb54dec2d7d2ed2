//! Finds the plan for this command.

use std::path::{Component, Path};
use std::{env, fs};

use relay_sandbox::{DEFAULT_PLAN, Plan, TICKET_VARIABLE};

use crate::failure::{Failure, Result, Step};

/// Reads and deletes the ticket if there is one, or else reads the default plan.
pub fn take_plan(started_as: &Path) -> Result<Plan> {
    let ticket = env::var_os(TICKET_VARIABLE).filter(|ticket| !ticket.is_empty());
    // SAFETY: the launcher has only one thread.
    unsafe { env::remove_var(TICKET_VARIABLE) };

    if let Some(ticket) = ticket.as_deref().map(Path::new) {
        let bytes = read(ticket)?;
        // The deletion tells the plugin that the launcher ran, so a damaged ticket is deleted too.
        // But the variable may name any file, and other files must stay.
        if Plan::has_magic(&bytes) && !ticket.ends_with(DEFAULT_PLAN) {
            fs::remove_file(ticket).step_on("delete the sandbox plan", ticket)?;
        }
        return decode(&bytes, ticket);
    }
    // A bare name would mean the working directory, where a command could have put a plan of its own.
    match started_as.parent().filter(|folder| !folder.as_os_str().is_empty()).map(|folder| folder.join(DEFAULT_PLAN)) {
        Some(file) => decode(&read(&file)?, &file),
        None => Err(Failure(format!("{TICKET_VARIABLE} is not set, and the launcher was not started by its path"))),
    }
}

fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).step_on("read the sandbox plan", file)
}

fn decode(bytes: &[u8], file: &Path) -> Result<Plan> {
    let plan = Plan::decode(bytes).step_on("use the sandbox plan", file)?;
    let is_normal = |path: &Path| path.is_absolute() && path.components().all(|part| part != Component::ParentDir);
    match plan.rules.iter().find(|rule| !is_normal(&rule.path)) {
        Some(rule) => Err("its path is relative or holds `..`").step_on("use the rule for", &rule.path),
        None => Ok(plan),
    }
}
