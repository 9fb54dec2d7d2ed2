//! The kernel sandbox, from the host's side: which back end applies, and the plan that each command gets.

pub(crate) mod denial;
pub(crate) mod launcher;
pub(crate) mod plan;
mod status;
mod variables;

use std::path::PathBuf;

use relay_sandbox::Backend;
use sys::Result;
use sys::confinement::Confinement;

use super::policy::Policy;
use crate::model::context::Context;
use crate::model::install;
use crate::model::variables::Variables;
use crate::model::worktree::Worktree;

pub(crate) use plan::access;
pub(crate) use status::Sandbox;

/// A policy, ready to be applied to one program after another.
pub(crate) fn confinement(
    policy: &Policy,
    backend: Backend,
    environment: &Variables,
    command: &str,
) -> Result<Confinement> {
    plan::prepare_folders(policy, environment);
    let plan = plan::from_policy(policy, backend)?;
    let variables = variables::for_tools(policy, &plan, environment, command);
    Ok(Confinement { plan, launcher: install::launcher(), tickets: launcher::tickets(policy.context)?, variables })
}

/// For the plugin's own programs in a worktree. `None` where the agent's commands are unconfined too.
pub(crate) fn confine_to(context: &Context, worktree: &Worktree, also: &[PathBuf]) -> Result<Option<Confinement>> {
    let policy = Policy::new(context, &context.home, Some(worktree)).also_owning(also);
    let backend = Sandbox::of_machine(context).backend()?;
    backend.map(|backend| confinement(&policy, backend, &Variables::new(), "")).transpose()
}
