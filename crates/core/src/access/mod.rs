//! What a session may read and write, and the sandbox that enforces it.

pub(crate) mod policy;
pub(crate) mod sandbox;
