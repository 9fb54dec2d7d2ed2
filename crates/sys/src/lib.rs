//! Files, locks and programs: the operating system as the other crates need it.

mod clock;
pub mod confinement;
pub mod copy;
mod env;
mod error;
pub mod files;
pub mod glob;
pub mod jobs;
pub mod lock;
pub mod memory;
pub mod os;
pub mod parallel;
pub mod paths;
pub mod processes;
pub mod program;
pub mod stamp;
pub mod text;

pub use clock::Clock;
pub use env::Env;
pub use error::{At, Error, ErrorKind, Result};
pub use memory::Memory;
