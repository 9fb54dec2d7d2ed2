//! Files, locks and programs: the operating system as the rest of the crate needs it.

pub(crate) mod copy;
pub(crate) mod files;
pub(crate) mod jobs;
pub(crate) mod lock;
pub(crate) mod os;
pub(crate) mod parallel;
pub(crate) mod paths;
pub(crate) mod processes;
pub(crate) mod program;
pub(crate) mod stamp;
