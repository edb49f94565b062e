//! Counts from the kernel's resource usage, for a user who may not open a counter for them.

use std::io;

use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::Pid;

use super::stat::ProcessStat;
use crate::linux::sys::NANOSECONDS;
use crate::linux::target::threads;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UsageField {
    Faults,
    MinorFaults,
    MajorFaults,
    Switches,
    /// In nanoseconds.
    CpuTime,
}

impl UsageField {
    /// The calling thread's figure so far.
    pub fn of_thread(self) -> io::Result<u64> {
        if self == Self::CpuTime {
            let time = nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now()?;
            return Ok(std::time::Duration::from(time).as_nanos() as u64);
        }
        Ok(self.pick(getrusage(UsageWho::RUSAGE_THREAD)?.as_ref()))
    }

    fn faults(self, minor: u64, major: u64) -> u64 {
        match self {
            Self::MinorFaults => minor,
            Self::MajorFaults => major,
            _ => minor + major,
        }
    }

    fn pick(self, usage: &libc::rusage) -> u64 {
        let nanoseconds =
            |time: libc::timeval| time.tv_sec as u64 * NANOSECONDS + time.tv_usec as u64 * 1000;
        match self {
            Self::Switches => (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            Self::CpuTime => nanoseconds(usage.ru_utime) + nanoseconds(usage.ru_stime),
            _ => self.faults(usage.ru_minflt as u64, usage.ru_majflt as u64),
        }
    }
}

/// One figure of the caller, or of a child that it has not reaped.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub figure: UsageField,
    pub pid: i32,
    /// Whether to add the children that the process has waited for.
    pub descendants: bool,
}

impl Usage {
    /// The figure so far. For a child it can fall short until [`at_exit`](Self::at_exit).
    pub fn now(self) -> io::Result<u64> {
        if self.pid == Pid::this().as_raw() {
            let of = |who| getrusage(who).map(|usage| self.figure.pick(usage.as_ref()));
            let children = if self.descendants { of(UsageWho::RUSAGE_CHILDREN)? } else { 0 };
            return Ok(of(UsageWho::RUSAGE_SELF)? + children);
        }
        match self.figure {
            UsageField::CpuTime => {
                let time = nix::time::clock_getcpuclockid(Pid::from_raw(self.pid))?.now()?;
                Ok(std::time::Duration::from(time).as_nanos() as u64)
            }
            UsageField::Switches => {
                Ok(threads(self.pid).filter_map(|tid| ProcessStat::switches(self.pid, tid)).sum())
            }
            _ => {
                let stat = ProcessStat::read(self.pid)?;
                let sum =
                    |[own, children]: [u64; 2]| own + if self.descendants { children } else { 0 };
                Ok(self.figure.faults(sum(stat.minor_faults), sum(stat.major_faults)))
            }
        }
    }

    /// The figure of a child that has exited.
    pub fn at_exit(self) -> io::Result<u64> {
        // Only the wait status has the switches of threads that have ended, and it always includes
        // the children.
        if !self.descendants && self.figure != UsageField::Switches {
            return self.now();
        }
        // SAFETY: all zeros is a valid value of both structures, which are all that the call writes.
        // The C library's waitid has no argument for the usage.
        unsafe {
            let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
            let (info, options, to) =
                (&raw mut info, libc::WEXITED | libc::WNOWAIT, &raw mut usage);
            let result = libc::syscall(libc::SYS_waitid, libc::P_PID, self.pid, info, options, to);
            nix::errno::Errno::result(result)?;
            Ok(self.figure.pick(&usage))
        }
    }
}
