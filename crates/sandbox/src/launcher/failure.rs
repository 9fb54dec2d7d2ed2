//! Why a step failed, in words. Nothing recovers from a failure, so there are no kinds to tell apart.

use std::fmt::{self, Display};
use std::path::Path;

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub struct Failure(pub String);

impl Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Names the step that an error came from: "cannot ACTION [PATH]: ERROR".
pub trait Step<T> {
    fn step(self, action: &str) -> Result<T>;
    fn step_on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Display> Step<T> for std::result::Result<T, E> {
    fn step(self, action: &str) -> Result<T> {
        self.map_err(|error| Failure(format!("cannot {action}: {error}")))
    }

    fn step_on(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|error| Failure(format!("cannot {action} {}: {error}", path.display())))
    }
}
