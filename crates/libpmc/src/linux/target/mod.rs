//! Opening a counter's events on a process, all its threads and its descendants.

mod creating;
pub(crate) mod stat;
pub(crate) mod usage;

use std::collections::BTreeSet;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use pmc_abi::rules::Refusal;

use crate::error::IntoError;
use crate::linux::sys::background;
use crate::linux::sys::perf::{Config, Perf, Scope, failure, is_denial};
use crate::{Error, ErrorKind, Result};

/// How often to try a process that keeps creating threads or children.
const ATTEMPTS: u32 = 1000;
/// How long to wait before that for threads that may be in the middle of creating one.
const PATIENCE: Duration = Duration::from_millis(250);

/// The threads of a process, without the library's own, whose work is not the owner's.
pub(crate) fn threads(pid: i32) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    let is_ours = pid == std::process::id().cast_signed();
    entries
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter(move |&tid| !is_ours || !background::is_ours(pid, tid))
}

fn children(pid: i32, threads: &BTreeSet<i32>) -> BTreeSet<i32> {
    let of = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).ok();
    let list = Vec::from_iter(threads.iter().filter_map(of)).join(" ");
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// A process, and then the descendants that it has now.
pub(crate) fn family(pid: i32) -> Vec<i32> {
    let (mut all, mut done) = (vec![pid], 0);
    while let Some(&parent) = all.get(done) {
        all.extend(children(parent, &threads(parent).collect()));
        done += 1;
    }
    all
}

/// The parent of `pid`, then its parent, and so on.
pub(crate) fn ancestors(pid: i32) -> impl Iterator<Item = i32> {
    let parent =
        |&pid: &i32| Some(stat::ProcessStat::read(pid).ok()?.parent).filter(|&parent| parent > 0);
    std::iter::successors(Some(pid), parent).skip(1)
}

/// A process, which stays the same one if its pid is used again.
pub(crate) struct Process(OwnedFd);

impl Process {
    pub fn open(pid: i32) -> Result<Self> {
        // SAFETY: the call takes two numbers, and a descriptor that comes back is new.
        let fd = unsafe {
            nix::errno::Errno::result(libc::syscall(libc::SYS_pidfd_open, pid, 0))
                .map(|fd| OwnedFd::from_raw_fd(fd as i32))
        };
        match fd.map(Self) {
            Ok(process) if process.is_alive() => Ok(process),
            // The last two are for a thread's id.
            Ok(_) | Err(nix::Error::ESRCH | nix::Error::EINVAL | nix::Error::ENOENT) => {
                Err(Refusal::NoSuchProcess.into_error())
            }
            Err(cause) => Err(Error::system("pidfd_open", cause)),
        }
    }

    pub fn is_alive(&self) -> bool {
        poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(1)
    }
}

/// Opens `configs` on one thread. A thread that has ended gives none.
pub(crate) fn open_thread(configs: &[Config], scope: Scope) -> Result<Vec<Perf>> {
    configs.iter().map(|config| config.open(scope)).collect::<io::Result<_>>().or_else(|cause| {
        match cause.raw_os_error() {
            Some(libc::ESRCH) => Ok(Vec::new()),
            _ if is_denial(&cause) => Err(Refusal::TargetDenied.into_error()),
            _ => Err(failure(cause)),
        }
    })
}

/// Opens `configs` on those of `chosen` that are threads of `pid`, and on no thread that they create.
pub(crate) fn open_some(configs: &[Config], pid: i32, chosen: &[i32]) -> Result<Vec<Perf>> {
    let mut events = Vec::new();
    for tid in threads(pid).filter(|tid| chosen.contains(tid)) {
        events.append(&mut open_thread(configs, Scope::Only(tid))?);
    }
    if events.is_empty() { Err(Refusal::NoSuchProcess.into_error()) } else { Ok(events) }
}

/// What has been opened on a running process.
pub(crate) struct Opened<T> {
    pub events: Vec<T>,
    /// The children that were born too early to inherit them, if descendants count.
    pub children: BTreeSet<i32>,
    /// Whether it is certain that no thread or child was half made meanwhile.
    pub is_whole: bool,
}

/// Opens `configs` as [`on_each_thread`] does.
pub(crate) fn open_process(
    configs: &[Config],
    pid: i32,
    descendants: bool,
) -> Result<Opened<Perf>> {
    on_each_thread(pid, descendants, |tid| {
        open_thread(configs, Scope::Thread { tid, descendants, from_exec: false })
    })
}

/// Opens events on each thread of a running process.
///
/// A thread or child that appears meanwhile may or may not have inherited, so it could be counted
/// twice or never. Then this starts again.
pub(crate) fn on_each_thread<T>(
    pid: i32,
    descendants: bool,
    open: impl Fn(i32) -> Result<Vec<T>>,
) -> Result<Opened<T>> {
    if descendants && !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        let message = "finding a running process's descendants needs /proc, and a kernel with CONFIG_PROC_CHILDREN";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    let look = || {
        let threads: BTreeSet<i32> = threads(pid).collect();
        (if descendants { children(pid, &threads) } else { BTreeSet::new() }, threads)
    };
    let (until, mut attempts) = (Instant::now() + PATIENCE, 0);
    while attempts < ATTEMPTS {
        let (children, threads) = look();
        let mut events = Vec::new();
        for &tid in &threads {
            events.append(&mut open(tid)?);
        }
        let has_grown = || {
            let (children_now, threads_now) = look();
            !threads_now.is_subset(&threads) || !children_now.is_subset(&children)
        };
        attempts += u32::from(Instant::now() >= until);
        if let Some(is_whole) =
            creating::wait_out(pid, &threads, until, has_grown).filter(|_| !has_grown())
        {
            let opened = (!events.is_empty()).then_some(Opened { events, children, is_whole });
            return opened.ok_or_else(|| Refusal::NoSuchProcess.into_error());
        }
    }
    let why = "the process creates threads or children too fast to be attached exactly";
    let remedy = "stop it with SIGSTOP for the moment of attaching";
    Err(Error::new(ErrorKind::Busy, why).with_remedy(remedy))
}
