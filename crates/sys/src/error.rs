//! The one error type. Its text reaches a model or a person as it is, so it names a cause and a next step.

use std::io;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can tell failures apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The config file cannot be used.
    Config,
    /// An argument is wrong, or the call is not open to this session.
    Input,
    /// A stored file is damaged, or from a newer release.
    State,
    /// Someone else is using the thing. Trying later may work.
    Busy,
    Git,
    System,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn panicked() -> Self {
        Self::new(ErrorKind::System, "opencode-relay hit a fault of its own. Its log has the details")
    }

    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    pub fn git(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Git, message)
    }

    /// Puts what was being tried in front of the cause.
    pub fn during(self, attempt: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{attempt}: {}", self.message))
    }
}

#[cfg(feature = "git2")]
impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::git(error.message())
    }
}

/// Names the path in an I/O error, which the standard library leaves out.
pub trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| {
            let next_step = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ". Free some disk space, then try again",
                io::ErrorKind::PermissionDenied => ". Check its owner and mode, then try again",
                _ => "",
            };
            Error::new(ErrorKind::System, format!("{}: {error}{next_step}", path.display()))
        })
    }
}
