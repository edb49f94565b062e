//! Why a measurement cannot be made.

use std::fmt::Display;
use std::io;

use libpmc::ErrorKind;

/// What this crate's fallible functions return.
pub type Result<T> = std::result::Result<T, Error>;

/// A refusal, in parts, so that a caller need not parse its text.
#[derive(Clone, Debug)]
pub struct Error {
    /// The sort of error.
    pub kind: ErrorKind,
    /// What failed, as in `cannot count "branches"`.
    pub what: String,
    /// Why it failed.
    pub cause: String,
    /// What the user can do about it, where that is known.
    pub remedy: Option<String>,
    /// Whether the event lacks a row, and could get one by multiplexing.
    pub could_multiplex: bool,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, what: impl Display, cause: impl Display) -> Self {
        Self {
            kind,
            what: what.to_string(),
            cause: cause.to_string(),
            remedy: None,
            could_multiplex: false,
        }
    }

    pub(crate) fn unavailable(what: &str, cause: &str, remedy: &str) -> Self {
        Self { remedy: Some(remedy.to_owned()), ..Self::new(ErrorKind::Unavailable, what, cause) }
    }

    /// The library's `error`, met while doing `what`.
    pub fn of_library(what: impl Display, error: &libpmc::Error) -> Self {
        let remedy = error.remedy().map(String::from);
        Self { remedy, ..Self::new(error.kind(), what, error.cause()) }
    }

    /// The operating system's `error`, met while doing `what`.
    pub fn of_system(what: impl Display, error: &io::Error) -> Self {
        let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
        Self::new(if is_denied { ErrorKind::Denied } else { ErrorKind::System }, what, error)
    }

    /// The cause, then the remedy.
    pub fn reason(&self) -> String {
        self.remedy.iter().fold(self.cause.clone(), |cause, remedy| format!("{cause}; {remedy}"))
    }
}
