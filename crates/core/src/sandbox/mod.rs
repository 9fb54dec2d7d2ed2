//! The kernel sandbox, from the host's side: which back end applies, and the plan that each command gets.

pub(crate) mod denial;
pub(crate) mod launcher;
mod plan;
mod status;
mod variables;

use std::collections::BTreeMap;
use std::path::PathBuf;

use relay_sandbox::{Backend, Plan, TICKET_VARIABLE};

pub(crate) use plan::access;
pub(crate) use status::Sandbox;

use sys::Result;
use sys::confinement::Confinement;

use crate::install;
use crate::policy::Policy;
use crate::session::{Caller, Session};
use crate::setup::Setup;
use crate::worktree::Worktree;
use crate::worktree::hooks::Environment;

/// A policy, ready to be applied to one program after another.
fn confinement(policy: &Policy, backend: Backend, environment: &Environment, command: &str) -> Result<Confinement> {
    plan::prepare_folders(policy, environment);
    let plan = plan::from_policy(policy, backend)?;
    let variables = variables::for_tools(policy, &plan, environment, command);
    Ok(Confinement { plan, launcher: install::launcher(), tickets: launcher::tickets(policy.setup)?, variables })
}

/// For the plugin's own programs in a worktree. `None` where the agent's commands are unconfined too.
pub(crate) fn confine_to(setup: &Setup, worktree: &Worktree, also: &[PathBuf]) -> Result<Option<Confinement>> {
    let policy = Policy::new(setup, &setup.home, Some(worktree)).also_owning(also);
    let backend = Sandbox::of_machine(setup).backend()?;
    backend.map(|backend| confinement(&policy, backend, &Environment::new(), "")).transpose()
}

/// Who wrote a shell command.
#[derive(Clone, Copy, PartialEq)]
pub enum Issuer {
    Model,
    User,
}

#[derive(Default)]
pub struct ShellEnvironment {
    /// To add to the command's environment.
    pub variables: BTreeMap<String, String>,
    /// To hand to `after_tool`, which sees from it whether the launcher ran.
    pub ticket: Option<PathBuf>,
}

/// The variables for one shell command, among them the ticket that tells the launcher its plan.
pub fn shell_environment(caller: &Caller, issuer: Issuer, command: &str) -> Result<ShellEnvironment> {
    let shell = caller.shell.as_deref().and_then(launcher::shell_behind);
    let unconfined = |setup: &Setup| {
        shell
            .as_ref()
            .map(|shell| {
                sys::confinement::write_ticket(&launcher::tickets(setup)?, &Plan::unconfined(shell.clone()).encode())
            })
            .transpose()
    };
    let session = match Session::of(caller) {
        // The user needs their own commands most when the config is broken.
        Err(_) if issuer == Issuer::User => {
            return Ok(with_ticket(Environment::new(), unconfined(&Setup::defaults()?)?));
        }
        other => other?,
    };
    if !session.is_served() {
        return Ok(with_ticket(Environment::new(), unconfined(&session.setup)?));
    }
    let bound = match issuer {
        Issuer::Model => session.bound()?,
        Issuer::User => session.bound().unwrap_or_default(),
    };
    let mut variables = bound.as_ref().map(|bound| bound.variables()).unwrap_or_default();
    let backend = if issuer == Issuer::Model { Sandbox::of_machine(&session.setup).backend()? } else { None };
    let (Some(backend), Some(shell)) = (backend, &shell) else {
        return Ok(with_ticket(variables, unconfined(&session.setup)?));
    };

    let policy = session.policy(bound.as_ref());
    plan::prepare_caches_named_in(&policy, command, &variables);
    let confinement = confinement(&policy, backend, &variables, command)?;
    variables.extend(confinement.variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
    Ok(with_ticket(variables, Some(confinement.ticket_for(shell)?)))
}

/// The ticket goes in last, so that `on_switch` cannot replace it.
fn with_ticket(mut variables: Environment, ticket: Option<PathBuf>) -> ShellEnvironment {
    variables.remove(TICKET_VARIABLE);
    variables.extend(ticket.iter().map(|ticket| (TICKET_VARIABLE.into(), ticket.display().to_string())));
    ShellEnvironment { variables, ticket }
}
