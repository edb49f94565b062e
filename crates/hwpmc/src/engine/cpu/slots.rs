//! One CPU's slots for the counters of one mode, system or process. They record which counters are
//! started and which are on the hardware now.
//!
//! A count is a sum of intervals. To "fold" a counter is to read its register, add the difference
//! since the interval began to its total, and begin the next interval.

use core::cell::Cell;
use core::num::NonZero;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Acquire;

use pmc_abi::rules::row_bit;
use pmc_abi::{COUNTERS_MAX, CounterId};

use crate::class::Classes;
use crate::engine::sample::Queue;
use crate::engine::state::{Counter, Needs};
use crate::support::{List, PerCpu};
use crate::{IrqOff, Kernel, Result, Sleepable};

pub(super) struct Slot<K: Kernel> {
    counter: Cell<NonNull<Counter<K>>>,
    /// The register's value when the present interval began.
    base: Cell<u64>,
    /// For a multiplexed counter, the clock when its times were last brought up to date.
    pub since: Cell<u64>,
    /// For a counter that logs its count or has a page, the events since it was bound.
    events: Cell<u64>,
}

impl<K: Kernel> Slot<K> {
    /// Adds the interval that ends with the register at `now`.
    #[inline]
    fn fold(&self, counter: &Counter<K>, now: u64) {
        let events = now.wrapping_sub(self.base.replace(now)) & counter.mask;
        if events != 0 {
            counter.add(events);
            self.events.update(|sum| sum.wrapping_add(events));
        }
    }
}

/// Each `u64` here is a set of slots, with one bit for each.
///
/// Invariant: there are 64 slots. The counter in each used one is live, which the caller of `bind`
/// promises.
pub(crate) struct Slots<K: Kernel> {
    slots: List<K, Slot<K>>,
    /// Which of an event's encodings is for this CPU.
    pub(super) kind: usize,
    used: Cell<u64>,
    /// All, or none while the machine is suspended.
    may_start: Cell<u64>,
    /// These four have the slots with each of the [`Needs`].
    multiplexed: Cell<u64>,
    narrow: Cell<u64>,
    eager: Cell<u64>,
    noticed: Cell<u64>,
    pub(super) started: Cell<u64>,
    /// Those that are started and have their row.
    pub(super) live: Cell<u64>,
    /// The rows of those.
    live_rows: Cell<u64>,
}

/// What the operations on slots need of their CPU.
#[derive(Clone, Copy)]
pub(crate) struct Here<'a, K: Kernel> {
    pub irq: &'a IrqOff,
    pub classes: &'a Classes<K>,
    pub queues: &'a PerCpu<K, Queue<K>>,
    /// Rises with each tick, and so picks the multiplex group that counts.
    pub ticks: &'a Cell<u32>,
}

impl<K: Kernel> Slots<K> {
    pub fn new(cx: &mut Sleepable, kind: usize) -> Result<Self> {
        const { assert!(COUNTERS_MAX == u64::BITS as usize) };
        let zero = || Cell::new(0);
        let slots = List::filled(cx, COUNTERS_MAX, |_| {
            let counter = Cell::new(NonNull::dangling());
            Ok(Slot { counter, base: zero(), since: zero(), events: zero() })
        })?;
        Ok(Self {
            slots,
            kind,
            used: zero(),
            may_start: zero(),
            multiplexed: zero(),
            narrow: zero(),
            eager: zero(),
            noticed: zero(),
            live_rows: zero(),
            started: zero(),
            live: zero(),
        })
    }

    /// The used slots among `slots`, each as a set of one.
    #[inline]
    pub(super) fn iter(&self, slots: u64) -> impl Iterator<Item = (u64, &Slot<K>, &Counter<K>)> {
        let (all, mut left) = (&*self.slots, slots & self.used.get());
        core::iter::from_fn(move || {
            let bit = NonZero::new(left & left.wrapping_neg())?;
            left ^= bit.get();
            // SAFETY: by the invariant, each bit has a slot, and a used slot's counter is live.
            unsafe {
                let slot = all.get_unchecked(bit.trailing_zeros() as usize);
                Some((bit.get(), slot, slot.counter.get().as_ref()))
            }
        })
    }

    /// The slots among `slots` whose counter passes `test`.
    pub(super) fn select(&self, slots: u64, test: impl Fn(&Counter<K>) -> bool) -> u64 {
        self.iter(slots).filter(|(.., counter)| test(counter)).fold(0, |set, (bit, ..)| set | bit)
    }

    pub fn used(&self) -> u64 {
        self.used.get()
    }

    /// The slot among `slots` that has `counter`, or none.
    pub fn find(&self, slots: u64, counter: &Counter<K>) -> u64 {
        self.select(slots, |found| core::ptr::eq(found, counter))
    }

    /// The rows of the counters in `slots`.
    pub fn rows(&self, slots: u64) -> u64 {
        self.iter(slots).fold(0, |rows, (.., counter)| rows | counter.row_bit)
    }

    pub fn live_rows(&self) -> u64 {
        self.live_rows.get()
    }

    /// The counters in `slots` that log their counts or have pages, each with its events since it
    /// was bound.
    #[inline]
    pub fn noticed(&self, slots: u64) -> impl Iterator<Item = (&Counter<K>, u64)> {
        self.iter(slots & self.noticed.get()).map(|(_, slot, counter)| (counter, slot.events.get()))
    }

    pub fn needs_ticks(&self) -> bool {
        (self.live.get() & self.narrow.get()) | (self.started.get() & self.multiplexed.get()) != 0
    }

    /// Does the work of a clock tick, and asks for the next.
    #[inline]
    pub fn tick(&self, here: &Here<'_, K>) {
        self.fold(here, u64::MAX);
        match self.multiplexed.get() {
            0 => K::want_ticks(here.irq, true),
            _ => self.update(here, u64::MAX),
        }
    }

    /// Gives `counter` a slot. There is one, since allocate and attach keep to [`COUNTERS_MAX`].
    ///
    /// # Safety
    /// The counter must live until [`unbind`](Self::unbind) has dropped that slot.
    #[inline]
    pub unsafe fn bind(&self, counter: &Counter<K>) -> u64 {
        let Some(free) = NonZero::new(!self.used.get()) else { return 0 };
        let Some(slot) = self.slots.get(free.trailing_zeros() as usize) else { return 0 };
        slot.counter.set(counter.into());
        let bit = 1 << free.trailing_zeros();
        self.used.update(|used| used | bit);
        if !counter.needs.is_empty() {
            slot.events.set(0);
            for (need, set) in self.needs() {
                set.update(|set| if counter.needs.contains(need) { set | bit } else { set });
            }
        }
        bit
    }

    fn needs(&self) -> [(Needs, &Cell<u64>); 4] {
        [
            (Needs::MULTIPLEXING, &self.multiplexed),
            (Needs::TICKS, &self.narrow),
            (Needs::EACH_EVENT, &self.eager),
            (Needs::NOTICE, &self.noticed),
        ]
    }

    /// Frees `slots`, which must not be among those that [`update`](Self::update) last kept.
    #[inline]
    pub fn unbind(&self, slots: u64) {
        self.used.update(|used| used & !slots);
        self.needs().into_iter().for_each(|(_, set)| set.update(|set| set & !slots));
    }

    /// The counter with this id that passes `test`, and its events that are not folded in yet.
    #[inline]
    pub fn peek(
        &self,
        irq: &IrqOff,
        id: CounterId,
        test: impl Fn(&Counter<K>) -> bool,
    ) -> Option<(&Counter<K>, u64)> {
        let (bit, slot, counter) = self.iter(u64::MAX).find(|(.., it)| it.id == id && test(it))?;
        if self.live.get() & bit == 0 {
            return Some((counter, 0));
        }
        let now = counter.class.read(irq, counter.own_row);
        Some((counter, now.wrapping_sub(slot.base.get()) & counter.mask))
    }

    /// Ends the present interval of `slots`, and begins the next.
    #[inline]
    pub fn fold(&self, here: &Here<'_, K>, slots: u64) {
        for (_, slot, counter) in self.iter(slots & self.live.get()) {
            slot.fold(counter, counter.class.read(here.irq, counter.own_row));
            counter.publish(slot.base.get());
        }
        self.add_times(here, slots);
    }

    /// Folds in the software events of the counters that are read from memory, on some of `rows`.
    #[inline]
    pub fn fold_eager(&self, here: &Here<'_, K>, rows: u64) {
        if self.eager.get() != 0 {
            self.fold(here, self.select(self.eager.get(), |it| it.row_bit & rows != 0));
        }
    }

    #[inline]
    fn add_times(&self, here: &Here<'_, K>, slots: u64) {
        if slots & self.multiplexed.get() != 0 {
            self.add_times_of(here, slots & self.multiplexed.get());
        }
    }

    /// Starts or stops each counter as its state and the rotation require, and stops all but the
    /// slots to `keep`.
    #[inline]
    pub fn update(&self, here: &Here<'_, K>, keep: u64) {
        let started = self.open_gates(keep & self.may_start.get());
        let live = match self.multiplexed.get() {
            0 => started,
            _ => self.scheduled(here, started),
        };
        let before = self.live.get();
        if before & !live != 0 {
            self.end(here, before & !live);
        }
        self.add_times(here, u64::MAX);
        if live & !before != 0 {
            self.begin(here, live & !before);
        }
        self.started.set(started);
        self.live.set(live);
        if self.needs_ticks() {
            K::want_ticks(here.irq, true);
        }
    }

    pub fn has_hardware(&self) -> bool {
        self.may_start.get() != 0
    }

    /// Starts the counters that should run, or stops all and keeps them from starting.
    #[inline(never)]
    pub fn set_has_hardware(&self, here: &Here<'_, K>, has_hardware: bool) {
        self.may_start.set(if has_hardware { u64::MAX } else { 0 });
        self.update(here, u64::MAX);
    }

    /// Arms each running hardware sampler anew, which ends its throttling and reports the samples
    /// that it missed.
    #[inline(never)]
    pub fn rearm(&self, here: &Here<'_, K>) {
        let slots = self.select(self.live.get(), |it| {
            it.id.mode().is_sampling() && it.id.class().is_hardware()
        });
        self.end(here, slots);
        self.begin(here, slots);
    }

    /// Does what `update` would if it kept no slot.
    #[inline]
    pub fn stop_all(&self, here: &Here<'_, K>) {
        self.end(here, self.live.get());
        self.add_times(here, u64::MAX);
        self.started.set(0);
        self.live.set(0);
    }

    #[inline]
    fn begin(&self, here: &Here<'_, K>, slots: u64) {
        let (irq, mut rows) = (here.irq, 0);
        for (_, slot, counter) in self.iter(slots) {
            rows |= counter.row_bit;
            slot.base.set(if counter.is_plain {
                counter.class.begin(irq, counter.own_row, counter.config())
            } else {
                self.begin_with_care(here, counter)
            });
            counter.publish(slot.base.get());
        }
        self.live_rows.update(|live| live | rows);
        here.classes.split(rows).for_each(|(class, rows)| class.ops.start(irq, rows));
    }

    #[inline(never)]
    fn begin_with_care(&self, here: &Here<'_, K>, counter: &Counter<K>) -> u64 {
        let config = counter.encodings.on(self.kind).unwrap_or(counter.config());
        let base = counter.class.begin(here.irq, counter.own_row, config);
        if let Some(queue) = here.queues.get(here.irq).filter(|_| counter.is_queued()) {
            queue.begin(here.irq, here.classes, counter);
        }
        // No set of rows reaches this far, so the caller cannot start it with the others.
        if counter.row_bit == 0 {
            counter.class.start(here.irq, row_bit(counter.own_row));
        }
        base
    }

    #[inline(never)]
    fn end_with_care(here: &Here<'_, K>, counter: &Counter<K>) {
        if counter.row_bit == 0 {
            counter.class.stop(here.irq, row_bit(counter.own_row));
        } else if let Some(queue) = here.queues.get(here.irq).filter(|_| counter.is_queued()) {
            queue.end(here.irq, here.classes, counter);
        }
    }

    #[inline(always)]
    fn end(&self, here: &Here<'_, K>, slots: u64) {
        let irq = here.irq;
        let rows = if slots == self.live.get() { self.live_rows.get() } else { self.rows(slots) };
        self.live_rows.update(|live| live & !rows);
        here.classes.split(rows).for_each(|(class, rows)| class.ops.stop(irq, rows));
        for (_, slot, counter) in self.iter(slots) {
            if !counter.is_plain {
                Self::end_with_care(here, counter);
            }
            slot.fold(counter, counter.class.end(irq, counter.own_row));
        }
    }

    /// The slots among `slots` whose counters are started. Each gate is read once.
    #[inline]
    fn open_gates(&self, mut slots: u64) -> u64 {
        let mut started = 0;
        while let Some((.., first)) = self.iter(slots).next() {
            let (gate, open) = (&*first.gate, first.gate.load(Acquire));
            for (bit, _, counter) in self.iter(slots).filter(|(.., other)| other.gate.is(gate)) {
                started |= if counter.gate_bit & open != 0 { bit } else { 0 };
                slots ^= bit;
            }
        }
        started
    }
}
