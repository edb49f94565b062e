//! Resource usage: what the kernel counts anyway, with no counter and no privilege.

#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod os;

use std::io;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};

use crate::figure::{Figure, Method, Unit};

#[cfg(target_os = "freebsd")]
pub(crate) use os::integers;
pub(crate) use os::{Process, of_children, system};

/// How often the usage of a process that is not our child is read. It cannot be read after the exit.
const POLL: Duration = Duration::from_millis(100);

/// What a process or the system has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub(crate) faults: u64,
    pub(crate) switches: u64,
    pub(crate) user_ns: u64,
    pub(crate) system_ns: u64,
    /// The most that one process had resident, or 0 if that is unknown.
    pub(crate) peak_bytes: u64,
}

impl Usage {
    fn of(usage: &libc::rusage) -> Self {
        let nanoseconds =
            |time: libc::timeval| (time.tv_sec * 1_000_000 + time.tv_usec) as u64 * 1000;
        Self {
            faults: (usage.ru_minflt + usage.ru_majflt) as u64,
            switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            user_ns: nanoseconds(usage.ru_utime),
            system_ns: nanoseconds(usage.ru_stime),
            // FreeBSD looks only at clock ticks, and so misses a short peak.
            peak_bytes: if cfg!(target_os = "linux") { usage.ru_maxrss as u64 * 1024 } else { 0 },
        }
    }

    /// The time in user mode and in the kernel, as figures of a run that came to this `end`.
    pub fn times(&self, end: &End) -> [Figure; 2] {
        [("user-time", self.user_ns), ("system-time", self.system_ns)].map(|(event, value)| {
            Figure {
                lacks_unwaited: end.had_children,
                ..Figure::new(event, value, Unit::Nanoseconds, Method::Usage, end.elapsed)
            }
        })
    }

    /// Whether its peak can be that of the command's process before the exec, which Linux includes.
    /// That process is a fork of this one. It has all our data, and runs well under half of our code.
    pub(crate) fn is_peak_in_doubt(&self) -> bool {
        let text = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages = |nth| text.split(' ').nth(nth)?.parse::<u64>().ok();
        match (pages(1), pages(2), sysconf(SysconfVar::PAGE_SIZE)) {
            (Some(resident), Some(of_files), Ok(Some(page))) => {
                self.peak_bytes <= resident.saturating_sub(of_files / 2) * page as u64
            }
            _ => true,
        }
    }

    pub(crate) fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            faults: operation(self.faults, other.faults),
            switches: operation(self.switches, other.switches),
            user_ns: operation(self.user_ns, other.user_ns),
            system_ns: operation(self.system_ns, other.system_ns),
            peak_bytes: 0,
        }
    }
}

/// How a measurement has ended.
pub struct End {
    /// The command's pid, if there is a command.
    pub pid: Option<i32>,
    /// Its status and what it used, if it has exited.
    pub exit: Option<(ExitStatus, Usage)>,
    /// How long the measurement took.
    pub elapsed: Duration,
    /// Whether its processes had children.
    pub had_children: bool,
}

impl End {
    /// What went wrong with the command, if anything did.
    pub fn failure(&self) -> Option<String> {
        self.exit.filter(|(status, _)| !status.success()).map(|(status, _)| status.to_string())
    }
}

/// What a child and the children that it waited for have used, if it has exited. It is not reaped.
pub fn at_exit(pid: i32) -> io::Result<Option<Usage>> {
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    Ok(os::has_exited(pid, &mut usage)?.then(|| Usage::of(&usage)))
}

/// Running processes, and what they had used at first.
pub(crate) struct Watch {
    processes: Arc<Mutex<Vec<Process>>>,
    base: Usage,
}

fn look(processes: &Mutex<Vec<Process>>) -> Usage {
    let mut processes = processes.lock().unwrap_or_else(PoisonError::into_inner);
    (processes.iter_mut().map(Process::look))
        .fold(Usage::default(), |sum, usage| sum.combine(usage, u64::saturating_add))
}

impl Watch {
    pub fn begin(pids: &[i32]) -> io::Result<Self> {
        let processes = Arc::new(Mutex::new(pids.iter().copied().map(Process::new).collect()));
        let shared = Arc::downgrade(&processes);
        std::thread::Builder::new().spawn(move || {
            while shared.upgrade().map(|processes| look(&processes)).is_some() {
                std::thread::sleep(POLL);
            }
        })?;
        Ok(Self { base: look(&processes), processes })
    }

    /// What they have used since.
    pub fn used(&self) -> Usage {
        look(&self.processes).combine(self.base, u64::saturating_sub)
    }
}
