//! The Node-API bindings. Each one converts its argument, calls the core, and converts the result back.

mod boundary;
mod host;
mod projects;
mod session;
mod tool_calls;

#[napi_derive::module_init]
fn start() {
    relay_core::log_panics();
}
