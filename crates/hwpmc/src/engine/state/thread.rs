//! Thread scope: a counter of one thread, which reads it from a page and perhaps a register.

use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::rules::Refusal;
use pmc_abi::{COUNTERS_MAX, Flags, Live, THREAD_COUNTERS_MAX};

use super::objects::{Attachment, Counter, Process, Registry};
use crate::class::Exposure;
use crate::{IrqOff, Kernel, Result};

/// The one thread or outermost jail outside which a counter never counts.
#[derive(Clone, Copy)]
pub(crate) enum Confinement {
    None,
    Thread(u32),
    Jail(u32),
}

impl<K: Kernel> Attachment<K> {
    /// Whether all of its process's threads count.
    pub fn is_whole(&self) -> bool {
        self.threads[0] == 0
    }

    /// Whether its counter counts for the current thread.
    #[inline]
    pub fn covers_thread(&self, irq: &IrqOff) -> bool {
        !self.is_dormant
            && self.counter.covers_thread(irq)
            && (self.is_whole() || self.threads.contains(&K::current_tid(irq)))
    }

    /// Whether a child gets it too.
    pub fn is_inherited(&self) -> bool {
        self.counter.flags.contains(Flags::DESCENDANTS) && self.is_whole()
    }
}

impl<K: Kernel> Counter<K> {
    /// Brings its page up to date, if it has one. Its register was at `base` when it was last
    /// folded.
    #[inline]
    pub fn publish(&self, base: u64) {
        let Some(thread) = &self.thread else { return };
        let base = match self.exposure {
            Exposure::Hidden => return,
            // A base in memory would tell of the events that others have had on this CPU.
            Exposure::Software => 0,
            Exposure::Public(_) | Exposure::Gated(_) => base,
        };
        thread.page.publish(self.total.load(Relaxed), base);
    }

    pub fn open_page(&self) {
        let Some(thread) = &self.thread else { return };
        let live = match self.exposure {
            Exposure::Hidden => return,
            Exposure::Software => Live::Nothing,
            Exposure::Public(live) | Exposure::Gated(live) => live,
        };
        thread.page.open(live, self.mask);
    }

    pub fn needs_user_reads(&self) -> bool {
        self.thread.is_some() && matches!(self.exposure, Exposure::Gated(_))
    }

    /// Keeps its thread from faulting in the middle of a read, if the caller, who is releasing it,
    /// is another.
    pub fn spare_reader(&self, irq: &IrqOff) {
        if self.needs_user_reads() && !self.covers_thread(irq) {
            let mut target = self.owner.as_target.lock(irq);
            let lives = target.attachments.iter().any(|a| a.counter.is(self) && !a.is_dormant);
            target.has_late_reader |= lives;
        }
    }

    pub fn confinement(&self) -> Confinement {
        let jail = self.jail.map(|jail| Confinement::Jail(jail.outermost));
        self.tid().map(Confinement::Thread).or(jail).unwrap_or(Confinement::None)
    }

    /// Whether it and such a counter are never on one CPU, and so can have the same row.
    pub fn is_apart_from(&self, other: Confinement) -> bool {
        use Confinement::{Jail, Thread};
        matches!((self.confinement(), other), (Thread(a), Thread(b)) | (Jail(a), Jail(b)) if a != b)
    }

    pub fn tid(&self) -> Option<u32> {
        self.thread.as_ref().map(|thread| thread.tid)
    }

    /// Checks that it may be stopped, written, attached or detached.
    pub fn check_process_wide(&self) -> Result<()> {
        if self.thread.is_some() { Err(Refusal::ThreadScope) } else { Ok(()) }
    }
}

/// Whether each thread of a target would have a slot for all its counters, with `new` among them.
pub(crate) fn has_room<K: Kernel>(attachments: &[Attachment<K>], new: &Counter<K>) -> bool {
    let counters = || attachments.iter().map(|attachment| &*attachment.counter).chain([new]);
    // One thread never has two counters on a row, so the rows bound any one thread's counters.
    let of_threads = (counters().filter(|counter| counter.thread.is_some()))
        .fold(0u64, |rows, counter| rows | counter.row_bit);
    let shared = counters().filter(|counter| counter.thread.is_none()).count();
    shared + of_threads.count_ones() as usize <= COUNTERS_MAX
}

impl<K: Kernel> Registry<K> {
    /// The lowest serial number that none of `owner`'s counters has.
    #[inline(never)]
    pub fn free_serial(&self, owner: &Process<K>) -> Result<u32> {
        let mut taken = [0u64; THREAD_COUNTERS_MAX as usize / 64];
        let owned = self.counters.iter().filter(|counter| counter.owner.is(owner));
        for serial in owned.filter_map(|counter| counter.id.serial()) {
            if let Some(word) = taken.get_mut(serial as usize / 64) {
                *word |= 1 << (serial % 64);
            }
        }
        let (index, word) = ((0..).zip(taken).find(|&(_, word)| word != u64::MAX))
            .ok_or(Refusal::TooManyThreadCounters)?;
        Ok(index * 64 + word.trailing_ones())
    }
}
