//! The kernel's own accounts, which need no counter and no privilege.

#[cfg_attr(target_os = "freebsd", path = "freebsd.rs")]
#[cfg_attr(target_os = "linux", path = "linux.rs")]
mod os;

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use os::{Process, system};

/// How often a process that is not our child is looked at. Its accounts go when it does.
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub faults: u64,
    pub switches: u64,
    pub user_ns: u64,
    pub system_ns: u64,
    /// The most that one process had resident, or 0 if that is unknown.
    pub peak_bytes: u64,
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

    pub fn combine(self, other: Self, operation: fn(u64, u64) -> u64) -> Self {
        Self {
            faults: operation(self.faults, other.faults),
            switches: operation(self.switches, other.switches),
            user_ns: operation(self.user_ns, other.user_ns),
            system_ns: operation(self.system_ns, other.system_ns),
            peak_bytes: 0,
        }
    }
}

/// What a child and the children that it waited for have used, if it has exited. It is not reaped.
pub fn at_exit(pid: i32) -> io::Result<Option<Usage>> {
    // SAFETY: all zeros is a valid `rusage`.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    Ok(os::has_exited(pid, &mut usage)?.then(|| Usage::of(&usage)))
}

/// Running processes, and what they had used at first.
pub struct Watch {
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
