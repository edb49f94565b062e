//! The driver's own statistics, kept per CPU.

use core::sync::atomic::{AtomicU64, Ordering};

use crate::support::PerCpu;
use crate::{IrqOff, Kernel, Pmi, Result, Sleepable};

/// Something that the driver counts about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    /// NMIs that no counter raised.
    InterruptsIgnored,
    /// Overflows, and software events that were counted.
    InterruptsProcessed,
    /// System calls.
    Syscalls,
    /// System calls that failed.
    SyscallErrors,
    /// Samples that found their CPU's queue full.
    SamplingStalls,
    /// Records that were offered to a log.
    BufferRequests,
    /// Those that found no room.
    BufferRequestsFailed,
    /// Clock ticks that moved samples from a queue to a log.
    LogSweeps,
    /// Samples whose call chain runs from the kernel into a program.
    Merges,
    /// Samples that a later one replaced. Scripts written for stock read it. It stays 0, because a
    /// full queue refuses the new sample.
    Overwrites,
}

impl Statistic {
    /// Each one, in the order of its number.
    pub const ALL: [Self; 10] = [
        Self::InterruptsIgnored,
        Self::InterruptsProcessed,
        Self::Syscalls,
        Self::SyscallErrors,
        Self::SamplingStalls,
        Self::BufferRequests,
        Self::BufferRequestsFailed,
        Self::LogSweeps,
        Self::Merges,
        Self::Overwrites,
    ];
}

type Tally = [AtomicU64; Statistic::ALL.len()];

/// An NMI has a tally of its own. So each word has one writer, and needs no locked instruction.
#[derive(Default)]
struct Tallies {
    irq_off: Tally,
    pmi: Tally,
}

pub(crate) struct Stats<K: Kernel>(PerCpu<K, Tallies>);

fn bump(tally: Option<&Tally>, statistic: Statistic) {
    if let Some(word) = tally.and_then(|tally| tally.get(statistic as usize)) {
        word.store(word.load(Ordering::Relaxed).wrapping_add(1), Ordering::Relaxed);
    }
}

impl<K: Kernel> Stats<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        PerCpu::new(cx, |_| Ok(Tallies::default())).map(Self)
    }

    #[inline]
    pub fn count(&self, irq: &IrqOff, statistic: Statistic) {
        bump(self.0.get(irq).map(|tallies| &tallies.irq_off), statistic);
    }

    /// A statistic's sum over all CPUs.
    pub fn sum(&self, statistic: Statistic) -> u64 {
        let tallies = self.0.all().flat_map(|tallies| [&tallies.irq_off, &tallies.pmi]);
        let words = tallies.filter_map(|tally| tally.get(statistic as usize));
        words.fold(0, |sum, word| sum.wrapping_add(word.load(Ordering::Relaxed)))
    }

    pub fn count_in_pmi(&self, pmi: &Pmi, statistic: Statistic) {
        bump(self.0.of(pmi.cpu()).map(|tallies| &tallies.pmi), statistic);
    }
}
