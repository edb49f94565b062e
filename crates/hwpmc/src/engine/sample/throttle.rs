//! Keeps overflow interrupts from taking a whole CPU.
//!
//! A counter that counts the kernel also counts the way into and out of its own NMI. If that takes
//! longer than its period, nothing else ever runs again. So after a burst of NMIs with no sign of
//! other work, counters go on counting but do not interrupt until the next tick, which reports the
//! samples that they missed as lost.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::class::Pace;

/// Allows for counters that take no samples, however small the queue is.
const BURST_MIN: usize = 256;

/// One CPU's state, which it shares with its NMI handler.
pub(crate) struct Throttle {
    burst: AtomicUsize,
    burst_max: usize,
    is_throttled: AtomicBool,
}

impl Throttle {
    /// For a queue with this many places. A longer burst could not be kept anyway.
    pub fn new(places: usize) -> Self {
        Self {
            burst: AtomicUsize::new(0),
            burst_max: places.max(BURST_MIN),
            is_throttled: AtomicBool::new(false),
        }
    }

    /// How the counters that this NMI serves are to go on.
    pub fn pace(&self) -> Pace {
        if self.burst.load(Relaxed) < self.burst_max { Pace::EachPeriod } else { Pace::Throttled }
    }

    /// Takes note of an NMI that has served counters at that pace.
    pub fn count(&self, pace: Pace) {
        match pace {
            Pace::EachPeriod => _ = self.burst.fetch_add(1, Relaxed),
            Pace::Throttled => self.is_throttled.store(true, Relaxed),
        }
    }

    /// Whether a tick must end the burst soon, where ticks do not come anyway.
    pub fn needs_tick(&self) -> bool {
        self.burst.load(Relaxed) >= self.burst_max / 2
    }

    /// Takes note that the CPU has got other work done.
    pub fn end_burst(&self) {
        self.burst.store(0, Relaxed);
    }

    /// Whether some counter has been throttled since the last call. The caller must then arm each
    /// one anew.
    pub fn end_throttling(&self) -> bool {
        self.is_throttled.load(Relaxed) && self.is_throttled.swap(false, Relaxed)
    }
}
