//! The one error type. Its text reaches a model or a person as it is, so it names a cause and a next step.

use std::path::Path;
use std::{fmt, io};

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

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub cause: String,
    /// What to do next, as a sentence.
    pub hint: Option<String>,
}

impl std::error::Error for Error {}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.cause)?;
        self.hint.iter().try_for_each(|hint| write!(out, ". {hint}"))
    }
}

impl Error {
    pub fn panicked() -> Self {
        Self::new(ErrorKind::System, "opencode-relay hit a fault of its own").hint("Its log has the details")
    }

    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), hint: None }
    }

    pub fn hint(self, next_step: impl Into<String>) -> Self {
        Self { hint: Some(next_step.into()), ..self }
    }

    pub fn input(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Input, cause)
    }

    pub fn git(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Git, cause)
    }

    /// Puts what was being tried in front of the cause.
    pub fn during(self, attempt: impl fmt::Display) -> Self {
        Self { cause: format!("{attempt}: {}", self.cause), ..self }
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
            let hint = match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Some("Free some disk space, then try again")
                }
                io::ErrorKind::PermissionDenied => Some("Check its owner and mode, then try again"),
                _ => None,
            };
            Error { kind: ErrorKind::System, cause: format!("{}: {error}", path.display()), hint: hint.map(Into::into) }
        })
    }
}
