//! The variables and the ticket for one shell command.

use std::collections::BTreeMap;
use std::path::PathBuf;

use relay_sandbox::{Plan, TICKET_VARIABLE};
use sys::Result;

use crate::access::sandbox::{Sandbox, confinement, launcher, plan};
use crate::model::caller::Caller;
use crate::model::context::Context;
use crate::model::variables::Variables;
use crate::session::Session;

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
    let shell = caller.shell.as_deref().and_then(|link| launcher::shell_behind(&caller.runtime.memory, link));
    let unconfined = |context: &Context| {
        shell
            .as_ref()
            .map(|shell| {
                sys::confinement::write_ticket(&launcher::tickets(context)?, &Plan::unconfined(shell.clone()).encode())
            })
            .transpose()
    };
    let session = match Session::of(caller) {
        // The user needs their own commands most when the config is broken.
        Err(_) if issuer == Issuer::User => {
            return Ok(with_ticket(Variables::new(), unconfined(&Context::defaults(&caller.runtime)?)?));
        }
        other => other?,
    };
    if !session.is_served() {
        return Ok(with_ticket(Variables::new(), unconfined(&session.context)?));
    }
    let bound = match issuer {
        Issuer::Model => session.bound()?,
        Issuer::User => session.bound().unwrap_or_default(),
    };
    let mut variables = bound.as_ref().map(|bound| bound.variables()).unwrap_or_default();
    let backend = if issuer == Issuer::Model { Sandbox::of_machine(&session.context).backend()? } else { None };
    let (Some(backend), Some(shell)) = (backend, &shell) else {
        return Ok(with_ticket(variables, unconfined(&session.context)?));
    };

    let policy = session.policy(bound.as_ref());
    plan::prepare_caches_named_in(&policy, command, &variables);
    let confinement = confinement(&policy, backend, &variables, command)?;
    variables.extend(confinement.variables.iter().map(|(name, value)| ((*name).to_owned(), value.clone())));
    Ok(with_ticket(variables, Some(confinement.ticket_for(shell)?)))
}

/// The ticket goes in last, so that `on_switch` cannot replace it.
fn with_ticket(mut variables: Variables, ticket: Option<PathBuf>) -> ShellEnvironment {
    variables.remove(TICKET_VARIABLE);
    variables.extend(ticket.iter().map(|ticket| (TICKET_VARIABLE.into(), ticket.display().to_string())));
    ShellEnvironment { variables, ticket }
}
