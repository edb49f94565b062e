//! Opening and reading one perf event.

use std::borrow::Borrow;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use perf_event_open_sys::bindings::{
    PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
};
use perf_event_open_sys::ioctls;
use pmc_abi::Caps;
use pmc_abi::log::COUNTS_MAX;
use zerocopy::IntoBytes;

use super::host::{OpenCall, perf_event_open};
use super::sysfs;
use crate::{Error, ErrorKind};

/// What a perf event counts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Config {
    pub pmu: u32,
    pub config: u64,
    /// The value of the second register that some hardware events need.
    pub config1: u64,
    pub rings: Caps,
    /// A tracepoint's filter.
    pub filter: Option<&'static str>,
}

/// Whose events it counts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Scope {
    Cpu(u32),
    /// The calling thread alone.
    Caller,
    /// A thread and the threads that it creates, and perhaps the processes too.
    Thread {
        tid: i32,
        descendants: bool,
        from_exec: bool,
    },
}

impl Scope {
    /// For finding out whether an event can be opened. It would count only after an exec.
    pub const TRIAL: Self = Self::Thread { tid: 0, descendants: false, from_exec: true };
}

impl Config {
    pub fn new(pmu: u32, config: u64) -> Self {
        Self { pmu, config, config1: 0, rings: Caps::USER | Caps::SYSTEM, filter: None }
    }

    pub fn attributes(&self, scope: Scope) -> perf_event_attr {
        let mut attributes = perf_event_attr {
            size: size_of::<perf_event_attr>() as u32,
            type_: self.pmu,
            config: self.config,
            ..perf_event_attr::default()
        };
        attributes.__bindgen_anon_3.config1 = self.config1;
        attributes.read_format =
            (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
        attributes.set_exclude_user((!self.rings.contains(Caps::USER)).into());
        attributes.set_exclude_kernel((!self.rings.contains(Caps::SYSTEM)).into());
        if let Scope::Thread { descendants, from_exec, .. } = scope {
            attributes.set_inherit(1);
            attributes.set_inherit_thread((!descendants).into());
            attributes.set_disabled(from_exec.into());
            attributes.set_enable_on_exec(from_exec.into());
        }
        attributes
    }

    /// Opens the event. It counts from now or from the exec, and is never stopped: the library takes
    /// differences, which cannot race with a fork as a disabling ioctl can.
    pub fn open(&self, scope: Scope) -> io::Result<Perf> {
        let (tid, cpu) = match scope {
            Scope::Cpu(cpu) => (-1, Some(cpu)),
            Scope::Caller => (0, None),
            Scope::Thread { tid, .. } => (tid, None),
        };
        self.open_as(self.attributes(scope), tid, cpu, None)
    }

    /// Opens it with these attributes, on a thread or -1 for all, and perhaps in `leader`'s group.
    pub fn open_as(
        &self,
        attr: perf_event_attr,
        pid: i32,
        cpu: Option<u32>,
        leader: Option<&Perf>,
    ) -> io::Result<Perf> {
        let cpu = cpu.map_or(-1, u32::cast_signed);
        let group_fd = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        let file = perf_event_open(OpenCall { attr, pid, cpu, group_fd })?;
        if let Some(filter) = self.filter {
            let filter = CString::new(filter)?;
            // SAFETY: the kernel only reads the string.
            let result =
                unsafe { ioctls::SET_FILTER(file.as_raw_fd(), filter.as_ptr().cast_mut()) };
            nix::errno::Errno::result(result)?;
        }
        Ok(Perf(file, None))
    }
}

/// A count, and the time for which the kernel gave it a counter or kept it waiting for one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub events: u64,
    pub running_ns: u64,
    pub waiting_ns: u64,
}

impl Counts {
    pub fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            events: operation(self.events, other.events),
            running_ns: operation(self.running_ns, other.running_ns),
            waiting_ns: operation(self.waiting_ns, other.waiting_ns),
        }
    }
}

/// An open perf event, and its place in its group if a read gives the whole group.
pub(crate) struct Perf(File, Option<usize>);

impl AsFd for Perf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Perf {
    /// Its count, its two times, and its lost records if it was opened to give those.
    ///
    /// The way here from a backend's `read` is all inlined. Where the kernel guards against
    /// speculation, each return after a system call is mispredicted.
    #[inline(always)]
    fn words(&self) -> io::Result<[u64; 4]> {
        if let Some(place) = self.1 {
            return self.words_in_group(place);
        }
        let mut words = [0u64; 4];
        match nix::unistd::read(&self.0, words.as_mut_bytes())? {
            ..24 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(words),
        }
    }

    /// Says that it was opened to give its group's two times, and each event's count and losses.
    pub fn in_group(self, place: usize) -> Self {
        Self(self.0, Some(place))
    }

    #[cold]
    fn words_in_group(&self, place: usize) -> io::Result<[u64; 4]> {
        // A counter has up to two events.
        let mut words = [0u64; 3 + 2 * 2 * (1 + COUNTS_MAX)];
        let mut read = || nix::unistd::read(&self.0, words.as_mut_bytes());
        let mut result = read();
        // The kernel refuses while a thread that is exiting has only a part of the group.
        for _ in 0..1000 {
            if result == Err(nix::Error::ECHILD) {
                std::thread::sleep(std::time::Duration::from_millis(1));
                result = read();
            }
        }
        match result? {
            0 => Err(io::Error::other("other users of perf_event have taken its group's counters")),
            _ => Ok([words[3 + 2 * place], words[1], words[2], words[4 + 2 * place]]),
        }
    }

    /// How many of its records found their ring full, or 0 if the kernel does not say.
    pub fn lost(&self) -> u64 {
        self.words().map_or(0, |words| words[3])
    }

    /// Starts or stops it, and its copies in the threads that have inherited it.
    pub fn set_enabled(&self, on: bool) -> io::Result<()> {
        let fd = self.0.as_raw_fd();
        // SAFETY: both requests take only a number.
        let result = unsafe { if on { ioctls::ENABLE(fd, 0) } else { ioctls::DISABLE(fd, 0) } };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    }

    /// Makes it write its records to the ring buffer of `anchor`.
    pub fn send_to(&self, anchor: &Self) -> io::Result<()> {
        // SAFETY: the request takes only a descriptor, which is open.
        let result = unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), anchor.0.as_raw_fd()) };
        Ok(nix::errno::Errno::result(result).map(drop)?)
    }

    /// Its figures, with those of every thread that has inherited it.
    #[inline(always)]
    pub fn read(&self) -> io::Result<Counts> {
        let [events, enabled_ns, running_ns, _] = self.words()?;
        Ok(Counts { events, running_ns, waiting_ns: enabled_ns.saturating_sub(running_ns) })
    }

    /// The sum of several events' figures.
    #[inline(always)]
    pub fn read_all(events: &[impl Borrow<Self>]) -> io::Result<Counts> {
        let mut sum = Counts::default();
        for event in events {
            sum = sum.combine(event.borrow().read()?, u64::wrapping_add);
        }
        Ok(sum)
    }
}

/// Whether the kernel, or a container's filter, has refused for want of privilege.
pub(crate) fn is_denial(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM | libc::ENOSYS))
}

/// The error for a failure of `perf_event_open` that means the same whatever was asked.
pub(crate) fn failure(cause: io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::ENODEV) => Error::new(
            ErrorKind::CpuOffline,
            "the CPU has gone offline, or lacks what the event needs",
        )
        .with_remedy("choose another CPU or event"),
        Some(libc::EBUSY) => {
            Error::new(ErrorKind::Busy, "another user of perf_event has these counters to itself")
                .with_remedy("try again when it has ended")
        }
        _ => Error::system("perf_event_open", cause),
    }
}

/// The error for a denial of `what`, which a `perf_event_paranoid` of `needed` or less would allow.
pub(crate) fn denied(what: &str, needed: i32) -> Error {
    let remedy = match sysfs::number::<i32>("/proc/sys/kernel/perf_event_paranoid") {
        Ok(now) if now > needed && !nix::unistd::geteuid().is_root() => {
            format!("run as root, or lower kernel.perf_event_paranoid from {now} to {needed}")
        }
        _ => format!(
            "allow perf_event_open (in a container, CAP_PERFMON), with kernel.perf_event_paranoid at {needed} or less"
        ),
    };
    Error::new(ErrorKind::Denied, format!("{what} needs more privilege")).with_remedy(remedy)
}

#[cold]
pub(crate) fn unreadable(cause: io::Error) -> Error {
    Error::system("cannot read the counter", cause)
}
