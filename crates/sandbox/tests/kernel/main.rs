//! The launcher against the real kernel: both Linux back ends, as this user and, for root, as an ordinary one.

#![cfg(target_os = "linux")]

mod fixture;
mod landlock;
mod launch;
mod namespace;
mod policy;
