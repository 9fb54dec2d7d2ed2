//! Files, locks and programs: the operating system as the other crates need it.

pub mod confinement;
pub mod copy;
pub mod env;
mod error;
pub mod files;
pub mod jobs;
pub mod lock;
pub mod os;
pub mod parallel;
pub mod paths;
pub mod processes;
pub mod program;
pub mod stamp;
pub mod text;

pub use error::{At, Error, ErrorKind, Result};
