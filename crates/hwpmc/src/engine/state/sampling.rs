//! A sampling counter's progress: how far each thread is into its period, and how many samples the
//! log has had.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::{Flags, Mode, PERIOD_MAX};

use crate::support::List;
use crate::{Kernel, Result, Sleepable};

/// How many threads' periods one counter can keep apart.
const THREADS: usize = 1024;

pub(crate) struct Sampling<K: Kernel> {
    /// By thread id: that id times [`PERIOD_MAX`], plus the events since the thread's last sample.
    threads: List<K, AtomicU64>,
    /// The events of threads that have ended, or whose entry another thread has taken. The next new
    /// thread takes them on, so that short-lived ones are sampled too.
    unclaimed: AtomicU64,

    // The rest changes only under the log's lock.
    pub(super) is_announced: AtomicBool,
    pub(super) taken: AtomicU64,
    pub(super) lost: AtomicU64,
    /// Those of the lost that the log does not mention yet.
    pub(super) unreported: AtomicU64,
}

impl<K: Kernel> Sampling<K> {
    pub fn new(cx: &mut Sleepable, mode: Mode, flags: Flags) -> Result<Self> {
        let is_by_thread =
            !mode.is_system() && (mode.is_sampling() || flags.contains(Flags::SAMPLE_COUNTS));
        let zero = || AtomicU64::new(0);
        let threads = List::filled(cx, if is_by_thread { THREADS } else { 0 }, |_| Ok(zero()))?;
        Ok(Self {
            threads,
            unclaimed: zero(),
            is_announced: AtomicBool::new(false),
            taken: zero(),
            lost: zero(),
            unreported: zero(),
        })
    }

    pub fn is_announced(&self) -> bool {
        self.is_announced.load(Relaxed)
    }

    /// The memory that it has allocated.
    pub fn bytes(&self) -> usize {
        size_of_val::<[_]>(&self.threads)
    }

    /// Takes the events that `tid` has kept, if it has.
    fn take_own(&self, tid: u32) -> Option<u64> {
        let place = self.threads.get(tid as usize % THREADS)?;
        let is_own = |kept: u64| (kept / PERIOD_MAX == u64::from(tid)).then_some(0);
        place.fetch_update(Relaxed, Relaxed, is_own).ok().map(|kept| kept % PERIOD_MAX)
    }

    /// How far into its period `tid` was when it last left a CPU. It is less than `period`.
    pub fn resume(&self, tid: u32, period: u64) -> u64 {
        let claim = |unclaimed: u64| (unclaimed > 0).then(|| unclaimed.saturating_sub(period - 1));
        let events = self
            .take_own(tid)
            .or_else(|| self.unclaimed.fetch_update(Relaxed, Relaxed, claim).ok());
        events.unwrap_or(0).min(period - 1)
    }

    /// Keeps the `events` that `tid` has had since its last sample.
    pub fn suspend(&self, tid: u32, events: u64) {
        let kept = u64::from(tid).wrapping_mul(PERIOD_MAX) | events;
        let displaced = self
            .threads
            .get(tid as usize % THREADS)
            .map_or(events, |place| place.swap(kept, Relaxed) % PERIOD_MAX);
        if displaced != 0 {
            self.unclaimed.fetch_add(displaced, Relaxed);
        }
    }

    /// For a counter whose count goes with samples: removes and returns what `tid` has counted
    /// since its last sample.
    pub fn take_kept(&self, tid: u32) -> u64 {
        self.take_own(tid).unwrap_or_else(|| self.unclaimed.swap(0, Relaxed))
    }

    /// Stores such a count until the thread runs again. It may be longer than any period.
    pub fn keep(&self, tid: u32, events: u64) {
        if events < PERIOD_MAX {
            self.suspend(tid, events);
        } else {
            self.unclaimed.fetch_add(events, Relaxed);
        }
    }

    /// Passes on the events of a thread that is ending.
    pub fn retire(&self, tid: u32) {
        if let Some(events) = self.take_own(tid) {
            self.unclaimed.fetch_add(events, Relaxed);
        }
    }
}
