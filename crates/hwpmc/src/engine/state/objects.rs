//! The records that point at each other: counters, their owners and targets, and open logs.

use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use pmc_abi::op::THREADS_MAX;
use pmc_abi::rules::Progress;
use pmc_abi::{CounterId, Flags};

use super::encodings::Encodings;
use super::needs::Needs;
use super::options::SampleOptions;
use super::sampling::Sampling;
use crate::class::{ClassRef, Exposure};
use crate::engine::log::Log;
use crate::engine::quota::{Charge, Quotas};
use crate::support::{List, Name, Shared, SpinLock};
use crate::{CpuSet, Kernel, Pid, Sleepable};

/// In a counter's flags: its owner may not learn the kernel's addresses.
pub(crate) const HIDE_KERNEL: Flags = Flags::from_bits_retain(1 << 27);

/// What the driver's lock guards. A reference to it proves that the lock is held.
pub(crate) struct Registry<K: Kernel> {
    pub counters: List<K, Shared<K, Counter<K>>>,
    pub logs: List<K, OpenLog<K>>,
    pub quotas: Quotas<K>,
    pub is_unloading: bool,
}

pub(crate) struct Counter<K: Kernel> {
    pub id: CounterId,
    pub event: u32,
    pub name: Name,
    pub flags: Flags,
    pub owner: Shared<K, Process<K>>,
    pub class: ClassRef,
    /// Its row among the machine's, and the set of just that row, which is empty past the 64th.
    pub row: u32,
    pub row_bit: u64,
    /// Its row, as its class numbers them.
    pub own_row: u32,
    pub encodings: Encodings<K>,
    /// Whether it has one encoding, one of the first 64 rows, and nothing to do with samples.
    pub is_plain: bool,
    /// The bits of its register.
    pub mask: u64,
    pub exposure: Exposure,
    pub needs: Needs,
    pub thread: Option<ThreadScope<K>>,
    pub jail: Option<Jail>,
    /// Whether its owner is its one target, and it always has its row.
    pub is_private: AtomicBool,
    /// Whether its value is a shared register's own, rather than a sum of differences.
    pub is_raw: bool,
    /// How far that register had gone back when it was allocated. What it goes back later is added.
    pub rewound: AtomicU64,
    /// The sum of the intervals that have been folded in.
    pub total: AtomicU64,
    /// The part of that which was written, or which the log's exit records have.
    pub accounted: AtomicU64,
    pub period: AtomicU64,
    /// For a multiplexed counter, the clock's ticks while it was started and lacked its row, and
    /// while it had it. An interval goes to only one, so a read between two additions cannot make
    /// an exact count look like an estimate.
    pub time_waiting: AtomicU64,
    pub time_running: AtomicU64,
    /// A word with one bit for each of its owner's counters in process mode, or on its CPU, or in its
    /// jail. The bit is set while the counter is started. With one word, every CPU sees a group start or stop at
    /// once.
    pub gate: Shared<K, AtomicU64>,
    /// This counter's bit in the gate.
    pub gate_bit: u64,
    /// Whether a process that it should cover has gone uncounted.
    pub incomplete: AtomicBool,
    pub sampling: Sampling<K>,
    pub options: SampleOptions<K>,
    pub control: SpinLock<K, Control<K>>,
    pub charge: Charge<K>,
}

pub(crate) struct Control<K: Kernel> {
    pub progress: Progress,
    pub targets: List<K, Shared<K, Process<K>>>,
}

pub(crate) struct ThreadScope<K: Kernel> {
    pub tid: u32,
    pub page: K::Page,
}

/// A jail whose processes are a counter's targets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Jail {
    pub id: u32,
    /// No process is in two jails that differ in this.
    pub outermost: u32,
}

/// A process that is or has been an owner or a target.
///
/// Invariant: the exit hook, holding the registry, takes the record out of the table and out of
/// every registered counter. So a record that is reached from those has a live `handle`.
pub(crate) struct Process<K: Kernel> {
    pub pid: Pid,
    pub(super) handle: NonNull<K::Process>,
    pub owned: SpinLock<K, List<K, Shared<K, Counter<K>>>>,
    pub as_target: SpinLock<K, Target<K>>,
    /// How many CPUs `as_target` lists. It falls only after that CPU's counts are folded in.
    pub(super) cpu_count: AtomicU32,
    pub log: SpinLock<K, Option<Shared<K, Log<K>>>>,
}

// SAFETY: the kernel's process may be used from any thread, and the rest is behind locks.
unsafe impl<K: Kernel> Send for Process<K> {}
// SAFETY: as for `Send`.
unsafe impl<K: Kernel> Sync for Process<K> {}

pub(crate) struct Target<K: Kernel> {
    pub attachments: List<K, Attachment<K>>,
    /// The CPUs whose slots hold its attachments.
    pub cpus: CpuSet,
    /// Whether one of its threads may be about to read the register of a counter that another has
    /// released. Nothing tells when that read is over, so it stays allowed until an exec or the exit.
    pub has_late_reader: bool,
}

pub(crate) struct Attachment<K: Kernel> {
    pub counter: Shared<K, Counter<K>>,
    /// Not counted until the process execs, or no longer since it or the counter's thread is
    /// exiting.
    pub is_dormant: bool,
    /// The only threads that count, unless the first is 0. One that has exited is `u32::MAX`.
    pub threads: [u32; THREADS_MAX],
    /// What this process has added to the counter, up to each thread's last switch-out.
    pub events: u64,
}

/// A log whose thread is running.
///
/// Invariant: `file` is from `log_open` for `log`, and has not been closed.
pub(crate) struct OpenLog<K: Kernel> {
    pub owner: Shared<K, Process<K>>,
    pub log: Shared<K, Log<K>>,
    pub file: NonNull<K::LogFile>,
}

// SAFETY: any thread may wake or close the file.
unsafe impl<K: Kernel> Send for OpenLog<K> {}

impl<K: Kernel> OpenLog<K> {
    /// Writes out what is left, and ends the thread. That can take time, so the registry should not
    /// be held.
    pub fn finish(self, cx: &mut Sleepable, patient: bool) {
        // SAFETY: by the invariant, it is open, and this consumes it.
        unsafe { K::log_close(cx, self.file, patient) };
    }
}
