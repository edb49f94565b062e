//! The counters that are bound to one CPU in one mode: which are started, which have their rows,
//! and how their counts are folded in.

use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::COUNTERS_MAX;
use pmc_abi::rules::{members, row_bit};

use super::counter::Counter;
use super::queue::Queue;
use crate::classes::Classes;
use crate::support::List;
use crate::{IrqOff, Kernel, Result, Sleepable};

struct Slot<K: Kernel> {
    counter: Cell<Option<NonNull<Counter<K>>>>,
    /// The register's value when the present interval began.
    base: Cell<u64>,
    /// For a multiplexed counter, the clock when its times were last brought up to date.
    since: Cell<u64>,
    /// The events since it was bound.
    events: Cell<u64>,
}

/// Each `u64` is a set of slots.
///
/// Invariant: the counter in each used slot is live, which the caller of `bind` promises.
pub(super) struct Bank<K: Kernel> {
    slots: List<K, Slot<K>>,
    used: Cell<u64>,
    multiplexed: Cell<u64>,
    /// Those whose register could wrap twice if it were left alone.
    narrow: Cell<u64>,
    started: Cell<u64>,
    /// Those that are started and have their row.
    live: Cell<u64>,
}

/// What a bank's operations need of their CPU.
#[derive(Clone, Copy)]
pub(super) struct Here<'a, K: Kernel> {
    pub irq: &'a IrqOff,
    pub classes: &'a Classes<K>,
    pub queue: &'a Queue<K>,
    /// Rises with each tick, and so picks whose turn it is.
    pub ticks: u32,
}

impl<K: Kernel> Bank<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        let zero = || Cell::new(0);
        let slots = List::filled(cx, COUNTERS_MAX, |_| {
            Ok(Slot { counter: Cell::new(None), base: zero(), since: zero(), events: zero() })
        })?;
        Ok(Self {
            slots,
            used: zero(),
            multiplexed: zero(),
            narrow: zero(),
            started: zero(),
            live: zero(),
        })
    }

    /// The used slots among `slots`, each as a set of one.
    fn iter(&self, slots: u64) -> impl Iterator<Item = (u64, &Slot<K>, &Counter<K>)> {
        members(slots & self.used.get()).filter_map(|index| {
            let slot = self.slots.get(index as usize)?;
            // SAFETY: by the invariant, the counter is live.
            Some((row_bit(index), slot, unsafe { slot.counter.get()?.as_ref() }))
        })
    }

    /// The slots among `slots` whose counter passes `test`.
    fn select(&self, slots: u64, test: impl Fn(&Counter<K>) -> bool) -> u64 {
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
        self.iter(slots).fold(0, |rows, (.., counter)| rows | row_bit(counter.id.row()))
    }

    pub fn needs_ticks(&self) -> bool {
        (self.live.get() & self.narrow.get()) | (self.started.get() & self.multiplexed.get()) != 0
    }

    /// Gives `counter` a slot. There is one, since allocate and attach keep to [`COUNTERS_MAX`].
    ///
    /// # Safety
    /// The counter must live until [`update_keeping`](Self::update_keeping) has dropped that slot.
    pub unsafe fn bind(&self, counter: &Counter<K>) -> u64 {
        let index = self.used.get().trailing_ones();
        let Some(slot) = self.slots.get(index as usize) else { return 0 };
        slot.counter.set(Some(counter.into()));
        slot.events.set(0);
        let bit = row_bit(index);
        let mark = |set: &Cell<u64>, is_in| {
            set.set(if is_in { set.get() | bit } else { set.get() & !bit })
        };
        mark(&self.used, true);
        mark(&self.multiplexed, counter.id.turn() != 0);
        mark(&self.narrow, counter.config.width < 64);
        bit
    }

    /// Ends the present interval of `slots`, and begins the next.
    #[inline]
    pub fn fold(&self, here: &Here<'_, K>, slots: u64) {
        for (_, slot, counter) in self.iter(slots & self.live.get()) {
            let Some(class) = here.classes.entries().get(counter.class) else { continue };
            let now = class.ops.read(here.irq, counter.id.row() - class.first_row);
            let mask = u64::MAX.wrapping_shr(64u32.wrapping_sub(counter.config.width));
            let events = now.wrapping_sub(slot.base.replace(now)) & mask;
            if events != 0 {
                counter.total.fetch_add(events, Relaxed);
                slot.events.update(|sum| sum.wrapping_add(events));
            }
        }
        self.add_times(here, slots);
    }

    #[inline]
    fn add_times(&self, here: &Here<'_, K>, slots: u64) {
        let timed = slots & self.multiplexed.get();
        if timed == 0 {
            return;
        }
        let now = K::clock(here.irq);
        for (bit, slot, counter) in self.iter(timed) {
            let elapsed = now.wrapping_sub(slot.since.replace(now));
            for (set, time) in
                [(&self.started, &counter.time_enabled), (&self.live, &counter.time_running)]
            {
                if set.get() & bit != 0 {
                    time.fetch_add(elapsed, Relaxed);
                }
            }
        }
    }

    /// Starts or stops each counter as it and the turn require.
    pub fn update(&self, here: &Here<'_, K>) {
        self.update_keeping(here, u64::MAX, &mut |_, _| {});
    }

    /// Does so, and drops all but the slots to `keep`. Each counter that leaves is handed to `left`,
    /// with its events since it was bound.
    pub fn update_keeping(
        &self,
        here: &Here<'_, K>,
        keep: u64,
        left: &mut dyn FnMut(&Counter<K>, u64),
    ) {
        let started = self.open_gates(keep);
        let (before, live) = (self.live.get(), self.in_turn(started, here.ticks));

        let ending = before & !live;
        if ending != 0 {
            here.classes
                .split(self.rows(ending))
                .for_each(|(class, rows)| class.ops.stop(here.irq, rows));
            self.fold(here, ending);
            self.configure(here, ending, false);
        }
        self.add_times(here, u64::MAX);
        let beginning = live & !before;
        if beginning != 0 {
            self.configure(here, beginning, true);
            here.classes
                .split(self.rows(beginning))
                .for_each(|(class, rows)| class.ops.start(here.irq, rows));
        }

        self.iter(!keep).for_each(|(_, slot, counter)| left(counter, slot.events.get()));
        self.used.update(|used| used & keep);
        self.multiplexed.update(|multiplexed| multiplexed & keep);
        self.started.set(started);
        self.live.set(live);
        if self.needs_ticks() {
            K::want_ticks(here.irq, true);
        }
    }

    fn configure(&self, here: &Here<'_, K>, slots: u64, counts: bool) {
        for (_, slot, counter) in self.iter(slots) {
            let Some(class) = here.classes.entries().get(counter.class) else { continue };
            let row = counter.id.row() - class.first_row;
            let samples = counter.id.mode().is_sampling();
            if samples && !counts {
                here.queue.end(here.irq, class, counter);
            }
            class.ops.configure(here.irq, row, counts.then_some(&counter.config));
            if counts {
                if samples {
                    here.queue.begin(here.irq, class, counter);
                }
                slot.base.set(class.ops.read(here.irq, row));
            }
        }
    }

    /// The slots among `slots` whose counters are started. Each gate is read once.
    fn open_gates(&self, mut slots: u64) -> u64 {
        let mut started = 0;
        while let Some((.., first)) = self.iter(slots).next() {
            let (open, sharing) =
                (first.gate.load(Relaxed), self.select(slots, |other| other.gate.is(&first.gate)));
            started |= self.select(sharing, |counter| counter.gate_bit & open != 0);
            slots &= !sharing;
        }
        started
    }

    /// The `started` slots that have their rows now. An owner's multiplexed counters of one class
    /// take turns, so a class whose counters all fit in one turn is never interrupted.
    fn in_turn(&self, started: u64, ticks: u32) -> u64 {
        let (mut live, mut waiting) =
            (started & !self.multiplexed.get(), started & self.multiplexed.get());
        while let Some((.., first)) = self.iter(waiting).next() {
            let rivals = self
                .select(waiting, |other| other.gate.is(&first.gate) && other.class == first.class);
            let turns = self
                .iter(rivals)
                .fold(0u64, |turns, (.., counter)| turns | row_bit(counter.id.turn()));
            let turn = ticks
                .checked_rem(turns.count_ones())
                .and_then(|nth| members(turns).nth(nth as usize));
            live |= self.select(rivals, |counter| Some(counter.id.turn()) == turn);
            waiting &= !rivals;
        }
        live
    }
}
