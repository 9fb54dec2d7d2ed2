//! The sandbox: a plan of what a command may touch, and the kernel back ends that enforce one.

mod encoding;
pub mod layers;
mod plan;
pub mod seatbelt;
pub mod ssh_config;

pub use encoding::DecodeError;
pub use plan::{Access, Backend, Plan, Rule};

/// Names a file with the plan for one command. The launcher deletes the file, which shows that it ran.
pub const TICKET_VARIABLE: &str = "OPENCODE_RELAY_TICKET";

/// The plan for commands without a ticket, in the folder of the path by which the launcher was started.
pub const DEFAULT_PLAN: &str = "default.plan";

/// `LAUNCHER --relay-probe NAME` exits 0 if that back end works here, or prints why not and exits 1.
pub const PROBE_FLAG: &str = "--relay-probe";
