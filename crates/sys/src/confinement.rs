//! What it takes to start a program in the sandbox.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use relay_sandbox::Plan;

use crate::{At, Result, files};

/// A plan, ready to be applied to one program after another.
pub struct Confinement {
    pub plan: Arc<Plan>,
    pub launcher: PathBuf,
    /// The folder for tickets.
    pub tickets: PathBuf,
    /// What tools need to be told in order to work under this back end.
    pub variables: Vec<(&'static str, String)>,
}

impl Confinement {
    pub fn ticket_for(&self, program: &Path) -> Result<PathBuf> {
        write_ticket(&self.tickets, &self.plan.encode_for(program))
    }
}

/// A ticket is a file with the plan for one run of the launcher, which deletes it.
pub fn write_ticket(folder: &Path, plan: &[u8]) -> Result<PathBuf> {
    let write = || {
        let mut ticket = tempfile::Builder::new().prefix("").rand_bytes(12).tempfile_in(folder)?;
        ticket.write_all(plan)?;
        Ok(ticket.keep()?.1)
    };
    files::in_parent(&folder.join("ticket"), write).at(folder)
}
