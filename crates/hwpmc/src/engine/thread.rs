//! Thread scope: a counter of one thread, which reads it from a page and perhaps a register.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, check_thread_scope, members, row_bit};
use pmc_abi::{COUNTERS_MAX, Live, THREAD_COUNTERS_MAX};

use super::counter::Counter;
use super::process::{Attachment, Process};
use super::{Driver, Registry};
use crate::classes::{Classes, Exposure};
use crate::support::Shared;
use crate::{IrqOff, Kernel, Result, Sleepable};

pub(super) struct ThreadScope<K: Kernel> {
    pub tid: u32,
    pub page: K::Page,
}

impl<K: Kernel> Counter<K> {
    /// Brings its page up to date, if it has one. Its register was at `base` when it was last folded.
    #[inline]
    pub fn publish(&self, base: u64) {
        let Some(thread) = &self.thread else { return };
        let base = match self.exposure {
            Exposure::Hidden => return,
            // A base in memory would tell of the events that others have had on this CPU.
            Exposure::Software => 0,
            Exposure::Tsc | Exposure::Rdpmc(_) => base,
        };
        thread.page.publish(self.total.load(Relaxed), base);
    }

    fn open_page(&self) {
        let Some(thread) = &self.thread else { return };
        let live = match self.exposure {
            Exposure::Hidden => return,
            Exposure::Software => Live::Nothing,
            Exposure::Tsc => Live::Tsc,
            Exposure::Rdpmc(register) => Live::Rdpmc(register),
        };
        thread.page.open(live, self.mask);
    }

    pub fn needs_rdpmc(&self) -> bool {
        self.thread.is_some() && matches!(self.exposure, Exposure::Rdpmc(_))
    }

    /// Whether it and a counter of thread `tid` are never on one CPU, and so can have the same row.
    pub fn is_apart_from(&self, tid: Option<u32>) -> bool {
        self.thread.as_ref().zip(tid).is_some_and(|(thread, tid)| thread.tid != tid)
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
pub(super) fn has_room<K: Kernel>(attachments: &[Attachment<K>], new: &Counter<K>) -> bool {
    let counters = || attachments.iter().map(|attachment| &*attachment.counter).chain([new]);
    // One thread has a row once at most.
    let of_threads = (counters().filter(|counter| counter.thread.is_some()))
        .fold(0u64, |rows, counter| rows | row_bit(counter.id.row()));
    let shared = counters().filter(|counter| counter.thread.is_none()).count();
    shared + of_threads.count_ones() as usize <= COUNTERS_MAX
}

/// Whether one CPU lets programs execute RDPMC. That opens every register, so the idle ones are
/// zeroed first, or they would tell of the threads that came before.
#[derive(Default)]
pub(super) struct Rdpmc {
    is_allowed: Cell<bool>,
    /// The rows that have had no counter since they were zeroed.
    blank: Cell<u64>,
}

impl Rdpmc {
    #[inline]
    pub fn note_use(&self, rows: u64) {
        self.blank.update(|blank| blank & !rows);
    }

    #[inline(never)]
    pub fn allow<K: Kernel>(&self, irq: &IrqOff, classes: &Classes<K>, idle: u64) {
        for (class, rows) in classes.split(idle & !self.blank.get()) {
            members(rows)
                .filter(|&row| matches!(class.ops.exposure(row), Exposure::Rdpmc(_)))
                .for_each(|row| class.ops.write(irq, row, 0));
        }
        self.blank.update(|blank| blank | idle);
        if !self.is_allowed.replace(true) {
            K::allow_rdpmc(irq, true);
        }
    }

    #[inline]
    pub fn forbid<K: Kernel>(&self, irq: &IrqOff) {
        if self.is_allowed.take() {
            K::allow_rdpmc(irq, false);
        }
    }
}

impl<K: Kernel> Registry<K> {
    /// The lowest serial number that none of `owner`'s thread-scope counters has.
    #[inline(never)]
    pub fn free_serial(&self, owner: &Process<K>) -> Result<u32> {
        let mut taken = [0u64; THREAD_COUNTERS_MAX as usize / 64];
        let owned = self.counters.iter().filter(|counter| counter.owner.is(owner));
        for serial in owned.filter_map(|counter| counter.id.serial()) {
            taken
                .get_mut(serial as usize / 64)
                .into_iter()
                .for_each(|word| *word |= 1 << (serial % 64));
        }
        let (index, word) = ((0..).zip(taken).find(|&(_, word)| word != u64::MAX))
            .ok_or(Refusal::TooManyThreadCounters)?;
        Ok(index * 64 + word.trailing_ones())
    }
}

impl<K: Kernel> Driver<K> {
    /// Starts a counter of the calling thread.
    #[inline(never)]
    pub(super) fn allocate_for_thread(
        &self,
        cx: &mut Sleepable,
        request: &Allocate,
    ) -> Result<Shared<K, Counter<K>>> {
        check_thread_scope(request)?;
        let page = K::new_page(cx).ok_or(Refusal::NoMemory)?;
        let scope = ThreadScope { tid: K::irq_off(cx, |irq| K::current_tid(irq)), page };
        self.allocate(cx, request, &[], None, Some(scope))
    }

    /// Starts a new thread-scope counter, and then attaches it, so that it is never bound and idle.
    pub(super) fn start_for_thread(
        &self,
        cx: &mut Sleepable,
        registry: &mut Registry<K>,
        counter: &Shared<K, Counter<K>>,
        caller: &K::Process,
    ) -> Result<()> {
        counter.open_page();
        counter.control.with(cx, |control| control.progress.start());
        counter.gate.fetch_or(counter.gate_bit, Relaxed);
        self.link(cx, registry, counter, caller, false)?;
        K::irq_off(cx, |irq| self.switch_in(irq));
        Ok(())
    }
}
