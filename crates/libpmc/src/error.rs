//! What went wrong, and what to do about it.

use std::{fmt, io};

use pmc_abi::Errno;
use pmc_abi::rules::Refusal;

/// What the library's fallible functions return.
pub type Result<T> = std::result::Result<T, Error>;

/// The sort of an [`Error`], for programs to branch on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No driver is loaded, or it has another major version (`ENOENT`).
    NoDriver,
    /// The specifier is malformed, or names no event (`EINVAL`).
    UnknownEvent,
    /// The event exists, but not on this machine (`EINVAL`).
    Unavailable,
    /// The class or the driver cannot honour a qualifier, a mode or an operation (`EOPNOTSUPP`).
    Unsupported,
    /// Every row that could count the event is taken (`EINVAL`).
    NoFreeRow,
    /// An argument makes no sense (`EINVAL`).
    Invalid,
    /// The process does not exist, no target is left, or the caller owns no counter (`ESRCH`).
    NoProcess,
    /// The counter already has that target, or the caller counts that package's energy (`EEXIST`).
    AlreadyAttached,
    /// The CPU is halted or offline, or its kind of core lacks the event (`ENXIO`).
    CpuOffline,
    /// The counter is running, or the row is in use (`EBUSY`).
    Busy,
    /// The counter needs a log (`EDOOFUS`, and `EINVAL` on Linux).
    NoLog,
    /// The caller lacks a privilege (`EPERM`).
    Denied,
    /// The command could not be started. [`Error::errno`] says why.
    Command,
    /// The system refused for another reason, which [`Error::errno`] gives.
    System,
}

/// A refusal. It displays as its cause, then its remedy where one is known.
///
/// ```
/// use libpmc::{ErrorKind, Pmc, Request};
///
/// let error = Pmc::open()?.allocate(&Request::process("page-fualts")).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::UnknownEvent);
/// assert_eq!(error.cause(), "no event has that name");
/// assert!(error.remedy().unwrap().contains("page-faults"));
/// # Ok::<(), libpmc::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    errno: i32,
    cause: Box<str>,
    remedy: Option<Box<str>>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        let errno = match kind {
            ErrorKind::NoDriver => libc::ENOENT,
            ErrorKind::Unsupported => libc::EOPNOTSUPP,
            ErrorKind::NoProcess => libc::ESRCH,
            ErrorKind::AlreadyAttached => libc::EEXIST,
            ErrorKind::CpuOffline => libc::ENXIO,
            ErrorKind::Busy => libc::EBUSY,
            ErrorKind::Denied => libc::EPERM,
            ErrorKind::NoLog if cfg!(target_os = "freebsd") => Errno::EDOOFUS.0,
            _ => libc::EINVAL,
        };
        Self { kind, ..Self::numbered(errno, cause) }
    }

    /// One that has no kind of its own.
    pub(crate) fn numbered(errno: i32, cause: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::System, errno, cause: cause.to_string().into(), remedy: None }
    }

    pub(crate) fn with_remedy(self, remedy: impl Into<Box<str>>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    pub(crate) fn unsupported(cause: impl fmt::Display, remedy: &str) -> Self {
        Self::new(ErrorKind::Unsupported, cause).with_remedy(remedy)
    }

    /// Puts what was being done before the cause.
    pub(crate) fn during(self, doing: impl fmt::Display) -> Self {
        Self { cause: format!("{doing}: {}", self.cause).into(), ..self }
    }

    /// An error of the operating system's, met while `doing` something.
    pub(crate) fn system(doing: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        let error = Self::os(ErrorKind::System, &cause.into()).during(doing);
        match error.errno {
            libc::EMFILE => error.with_remedy("raise the limit with `ulimit -n`"),
            _ => error,
        }
    }

    /// If `cause` wraps one of ours, that gives the cause and the remedy.
    pub(crate) fn os(kind: ErrorKind, cause: &io::Error) -> Self {
        let error = match (cause.raw_os_error(), cause.get_ref().and_then(|it| it.downcast_ref())) {
            (Some(errno), _) => Self::numbered(errno, nix::errno::Errno::from_raw(errno).desc()),
            (None, Some(ours)) => Self { errno: libc::EIO, ..Self::clone(ours) },
            (None, None) => Self::numbered(libc::EIO, cause),
        };
        Self { kind, ..error }
    }

    /// The crates below write their errors as "cause; remedy".
    fn split(self) -> Self {
        let Some((cause, remedy)) = self.cause.split_once("; ") else { return self };
        Self { cause: cause.into(), remedy: Some(remedy.into()), ..self }
    }

    /// For a thread's counter that is read in a forked child.
    #[cold]
    pub(crate) fn forked() -> Self {
        Self::new(ErrorKind::NoProcess, "the counter is of a thread of the parent process")
            .with_remedy("make a new one after a fork")
    }

    /// The sort of error.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Why the request failed, as a clause with no full stop.
    #[must_use]
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What the user can do about it, where that is known.
    #[must_use]
    pub fn remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    /// The error number that pmc(3) gives for it, as this system numbers them.
    #[must_use]
    pub fn errno(&self) -> i32 {
        self.errno
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

impl std::error::Error for Error {}

/// Turns the errors of the crates below into ours, without making those part of the public API.
pub(crate) trait IntoError {
    fn into_error(self) -> Error;
}

/// [`IntoError`] for a result.
pub(crate) trait OrRefuse<T> {
    fn or_refuse(self) -> Result<T>;
}

impl<T, E: IntoError> OrRefuse<T> for std::result::Result<T, E> {
    fn or_refuse(self) -> Result<T> {
        self.map_err(E::into_error)
    }
}

impl IntoError for Refusal {
    fn into_error(self) -> Error {
        let kind = match self.errno() {
            _ if self == Self::NoFreeRow => ErrorKind::NoFreeRow,
            Errno::EPERM => ErrorKind::Denied,
            Errno::ESRCH => ErrorKind::NoProcess,
            Errno::ENXIO => ErrorKind::CpuOffline,
            Errno::EBUSY => ErrorKind::Busy,
            Errno::EEXIST => ErrorKind::AlreadyAttached,
            Errno::EOPNOTSUPP => ErrorKind::Unsupported,
            Errno::EDOOFUS => ErrorKind::NoLog,
            Errno::EPROGMISMATCH => ErrorKind::NoDriver,
            Errno::ENOMEM => return Error::numbered(libc::ENOMEM, self).split(),
            Errno::EAGAIN => return Error::numbered(libc::EAGAIN, self).split(),
            _ => ErrorKind::Invalid,
        };
        Error::new(kind, self).split()
    }
}

impl IntoError for pmc_events::Error {
    fn into_error(self) -> Error {
        let kind = match self {
            Self::Unknown { .. } | Self::NoTable { .. } | Self::Syntax(_) | Self::CpuId(_) => {
                ErrorKind::UnknownEvent
            }
            Self::Qualifier { .. } => ErrorKind::Unsupported,
            _ => ErrorKind::Unavailable,
        };
        Error::new(kind, self).split()
    }
}
