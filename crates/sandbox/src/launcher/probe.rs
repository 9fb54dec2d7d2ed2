//! Tells whether a back end works here, by using it.
//!
//! Asking is not enough: Ubuntu 24.04 grants a user namespace and then denies every mount in it.

use std::env;
use std::fs::File;
use std::process::Command;

use relay_sandbox::{Access, Backend, Plan, Rule};

use crate::failure::{Failure, Result, Step};
use crate::launch;

const HIDDEN_FILE: &str = "/dev/zero";

/// These need every kind of mount and grant, on paths that all systems have. Nothing is written to them.
const RULES: [(&str, Access); 5] = [
    ("/etc", Access::Hidden),
    ("/etc/passwd", Access::Read),
    ("/usr", Access::Write),
    ("/usr/bin/env", Access::Read),
    (HIDDEN_FILE, Access::Hidden),
];

pub fn run(name: &str) -> Result<()> {
    let backend = Backend::from_name(name).ok_or_else(|| Failure(format!("no sandbox is named `{name}`")))?;
    // The answer must not depend on where the caller happens to be.
    env::set_current_dir("/").step("enter /")?;
    let rules = RULES.map(|(path, access)| Rule { path: path.into(), access }).into();
    let plan = Plan { backend: Some(backend), program: "/usr/bin/true".into(), elsewhere: Access::Read, rules };
    let command = launch::confine(&plan)?;

    if backend == Backend::Seatbelt {
        let output = Command::new(&command[0]).args(&command[1..]).output().step("start sandbox-exec")?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).trim()).step("apply a Seatbelt profile");
        }
    } else if File::open(HIDDEN_FILE).is_ok() {
        return Err(Failure("the kernel accepts the rules but does not enforce them".into()));
    }
    Ok(())
}
