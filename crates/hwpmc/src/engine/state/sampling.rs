//! A sampling counter's progress: how far each thread is into its period, and how many samples the
//! log has had.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::{Flags, Mode, PERIOD_MAX};

use crate::support::List;
use crate::{Kernel, Result, Sleepable};

/// How many threads' periods one counter can keep apart.
const THREADS: usize = 1024;
/// How many threads begin with a whole period. Each of them can cost the profile one sample, and in
/// return a program with few threads gets exactly one sample for each period.
const WHOLE_STARTS: u64 = 8;
/// The golden ratio's fraction of 2^64. Its multiples spread evenly, and so does every nth of them.
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

pub(crate) struct Sampling<K: Kernel> {
    takes_samples: bool,
    /// By thread id: that id times [`PERIOD_MAX`], plus the events since the thread's last sample.
    threads: List<K, AtomicU64>,
    /// What the next new thread takes on from those that have ended, or whose entry another thread
    /// has taken. For a counter that samples, it is 1 more than the last such thread's events, or 0.
    /// A sum would end the period at that thread's first event, and so put samples in the wrong place.
    unclaimed: AtomicU64,
    /// How many threads have found nothing to take on.
    starts: AtomicU64,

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
            takes_samples: mode.is_sampling(),
            threads,
            unclaimed: zero(),
            starts: zero(),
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

    /// How far into its period `tid` is as it gets a CPU. It is less than `period`.
    pub fn resume(&self, tid: u32, period: u64) -> u64 {
        let kept = self.take_own(tid).or_else(|| self.unclaimed.swap(0, Relaxed).checked_sub(1));
        match kept {
            Some(events) if events < period => events,
            Some(events) => events.checked_rem(period).unwrap_or(0),
            None => self.head_start(period),
        }
    }

    /// A place in the period for a new thread. As the places are spread evenly, each event has the
    /// same chance of a sample, however short its thread's life is.
    fn head_start(&self, period: u64) -> u64 {
        let nth = self.starts.fetch_add(1, Relaxed).saturating_sub(WHOLE_STARTS - 1);
        ((u128::from(nth.wrapping_mul(GOLDEN)) * u128::from(period)) >> u64::BITS) as u64
    }

    /// Keeps the `events` that `tid` has had since its last sample.
    pub fn suspend(&self, tid: u32, events: u64) {
        let Some(place) = self.threads.get(tid as usize % THREADS) else {
            return self.pass_on(events);
        };
        let displaced = place.swap(u64::from(tid).wrapping_mul(PERIOD_MAX) | events, Relaxed);
        if displaced != 0 {
            self.pass_on(displaced % PERIOD_MAX);
        }
    }

    fn pass_on(&self, events: u64) {
        if self.takes_samples {
            self.unclaimed.store(events + 1, Relaxed);
        } else {
            self.unclaimed.fetch_add(events, Relaxed);
        }
    }

    /// For a counter whose count goes with samples: removes and returns what `tid` has counted
    /// since its last sample.
    pub fn take_kept(&self, tid: u32) -> u64 {
        self.take_own(tid).unwrap_or_else(|| self.unclaimed.swap(0, Relaxed))
    }

    /// Stores such a count until the thread runs again. It may be longer than any period.
    pub fn keep(&self, tid: u32, events: u64) {
        if events < PERIOD_MAX { self.suspend(tid, events) } else { self.pass_on(events) }
    }

    /// Passes on the events of a thread that is ending.
    pub fn retire(&self, tid: u32) {
        self.take_own(tid).inspect(|&events| self.pass_on(events));
    }
}
