//! How a tool fails: one line on standard error, and a status from sysexits(3).

use std::fmt::Display;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use libpmc::ErrorKind;
use nix::sys::signal::{SigSet, Signal};
use pmc_measure::Error;
use pmc_measure::usage::End;

use crate::text::warn;

/// An exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing is wrong.
    Ok = 0,
    /// Wrong usage, or an unknown event.
    Usage = 64,
    /// A bad CPU, row, process or log.
    Data = 65,
    /// A log that cannot be read.
    NoInput = 66,
    /// No driver, or something that this machine cannot count.
    Unavailable = 69,
    /// A class miscounts.
    Miscount = 70,
    /// The system refused an operation.
    System = 71,
    /// No permission.
    Denied = 77,
    /// No counters at all.
    Config = 78,
    /// The command cannot be run.
    CannotRun = 126,
    /// The command was not found.
    NotFound = 127,
}

/// Why a tool ends early.
#[derive(Clone, Debug)]
pub struct Failure {
    status: Status,
    message: String,
}

/// What a tool's fallible functions return.
pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    /// A failure whose message is `what failed: why`, then what to do.
    pub fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    /// Wrong usage.
    pub fn usage(message: impl Display) -> Self {
        Self::new(Status::Usage, message)
    }

    /// The status that it ends the tool with.
    #[must_use]
    pub fn status(&self) -> Status {
        self.status
    }

    /// An end with nothing more to say.
    #[must_use]
    pub fn quiet(status: Status) -> Self {
        Self::new(status, "")
    }

    /// Gives its message to `warn`, if it has one, and leaves a quiet failure.
    #[must_use]
    pub fn say(self, warn: impl FnOnce(String)) -> Self {
        if !self.message.is_empty() {
            warn(self.message);
        }
        Self::quiet(self.status)
    }
}

/// An error that is given no context comes from writing the output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::quiet(Status::Ok),
            _ => Error::of_system("cannot write the output", &error).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::UnknownEvent => Status::Usage,
            ErrorKind::CpuOffline | ErrorKind::NoProcess => Status::Data,
            ErrorKind::NoDriver | ErrorKind::Unavailable | ErrorKind::Unsupported => {
                Status::Unavailable
            }
            ErrorKind::Denied => Status::Denied,
            ErrorKind::Command => Status::CannotRun,
            _ => Status::System,
        };
        Self::new(status, format!("{}: {}", error.what, reason(&error)))
    }
}

/// The cause of `error` and its remedy, then the option that avoids it if there is one.
#[must_use]
pub fn reason(error: &Error) -> String {
    let option = "; with --multiplex, up to 64 events that log nothing take turns";
    error.reason() + if error.could_multiplex { option } else { "" }
}

/// Says what was being done when an error came.
pub trait Context<T> {
    /// Makes the error a [`Failure`] whose message starts with `what`.
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|error| Error::of_system(what, &error).into())
    }
}

impl<T> Context<T> for libpmc::Result<T> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|error| {
            let failure = Failure::from(Error::of_library(what, &error));
            match (error.kind(), io::Error::from_raw_os_error(error.errno()).kind()) {
                (ErrorKind::Command, io::ErrorKind::NotFound) => {
                    Failure { status: Status::NotFound, ..failure }
                }
                _ => failure,
            }
        })
    }
}

/// The measured command's status as a shell would give it, if the command has exited.
#[must_use]
pub fn exit_status(end: &End) -> Option<u8> {
    let (status, _) = end.exit?;
    status.code().or(status.signal().map(|signal| 128 + signal)).map(|code| code as u8)
}

/// Runs a tool's `main`, and reports its failure.
pub fn run(tool: &str, main: impl FnOnce() -> Result<ExitCode>) -> ExitCode {
    // A write past the limit on a file's size then fails as on a full disk, in place of killing us.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    main().unwrap_or_else(|failure| ExitCode::from(failure.say(|it| warn(tool, it)).status as u8))
}
