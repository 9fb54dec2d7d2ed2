//! The commands with which a person sets the plugin up and checks it.

pub mod doctor;
pub mod init;
pub(crate) mod opencode_config;
pub mod watch;
