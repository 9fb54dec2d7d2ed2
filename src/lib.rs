//! The Node-API bindings. Each one converts its argument, calls the core, and converts the result back.

pub mod boundary;
pub mod host;
pub mod messages;
pub mod opencode2;
pub mod output;
pub mod projects;
pub mod session;
pub mod tool_calls;
pub mod turn_steps;
pub mod worktrees;

#[napi_derive::module_init]
fn start() {
    relay_core::log_panics();
}
