//! What opencode, its model and its TUI are given, and the guard between the model and its tools.

pub(crate) mod configure;
pub(crate) mod dialogs;
pub(crate) mod guard;
pub mod opencode2;
pub(crate) mod shell_environment;
pub(crate) mod tools;
pub(crate) mod turn_steps;
