//! One CPU's way from an overflow to a log. An NMI can take no lock, so it leaves its samples in a
//! ring, which the same CPU empties at its next tick, or before the row changes hands.

mod debt;

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use pmc_abi::log::CALLCHAIN_DEPTH_MAX;
use pmc_abi::rules::members;
use pmc_abi::{Flags, ROW_MAX};

use self::debt::Debt;
use super::addenda::Addenda;
use super::counter::Counter;
use super::take::Due;
use super::throttle::Throttle;
use crate::classes::Classes;
use crate::support::{Buffer, Lazy, List};
use crate::{IrqOff, Kernel, Pinned, Result, Sleepable};

/// The words before a sample's chain: its time stamp; its pid and thread; its row, mode and length.
pub(super) const HEADER: usize = 3;

pub(super) struct Row<K: Kernel> {
    counter: AtomicPtr<Counter<K>>,
    /// For a counter that samples carry, its register when it was last in one.
    mark: AtomicU64,
    /// Samples that fell due and found no room.
    pub dropped: AtomicU64,
}

/// Invariant: only its own CPU uses it. The NMI handler owns the places from `head` round to
/// `tail`, and code with interrupts off owns the others and one spare. A row's counter is set only
/// between `begin` and `end`, while a bank keeps it alive.
pub(super) struct Queue<K: Kernel> {
    words: Buffer<K, u64>,
    /// One for each place, once any counter has wanted them.
    addenda: Lazy<K, Buffer<K, Addenda>>,
    pub places: usize,
    depth: usize,
    pub head: AtomicUsize,
    pub tail: AtomicUsize,
    pub rows: List<K, Row<K>>,
    pub rows_with_drops: AtomicU64,
    /// The rows that samples carry, and those whose samples have branches and energy.
    pub carried: AtomicU64,
    pub with_branches: AtomicU64,
    pub with_energy: AtomicU64,
    /// Whether a trigger has overflowed since the turns were last looked at.
    pub has_ended_turn: AtomicBool,
    pub debt: Debt,
    pub throttle: Throttle,
}

impl<K: Kernel> Queue<K> {
    pub fn new(cx: &mut Sleepable) -> Result<Self> {
        let sizes = K::sizes();
        let (places, depth) = (
            sizes.samples.clamp(1, 1 << 16).next_power_of_two(),
            sizes.depth.clamp(1, CALLCHAIN_DEPTH_MAX),
        );
        let words = Buffer::new(cx, (places + 1) * (HEADER + depth))?;
        // SAFETY: nothing else has the buffer yet.
        unsafe { words.part(0, words.len()).cast::<u64>().write_bytes(0, words.len()) };
        let row = |_: &mut Sleepable| {
            Ok(Row {
                counter: AtomicPtr::new(null_mut()),
                mark: AtomicU64::new(0),
                dropped: AtomicU64::new(0),
            })
        };
        Ok(Self {
            words,
            addenda: Lazy::new(),
            places,
            depth,
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            rows: List::filled(cx, ROW_MAX, row)?,
            rows_with_drops: AtomicU64::new(0),
            carried: AtomicU64::new(0),
            with_branches: AtomicU64::new(0),
            with_energy: AtomicU64::new(0),
            has_ended_turn: AtomicBool::new(false),
            debt: Debt::default(),
            throttle: Throttle::new(places),
        })
    }

    pub fn make_room_for_addenda(&self, cx: &mut Sleepable) -> Result<()> {
        self.addenda.fill(cx, |cx| {
            let addenda = Buffer::<K, Addenda>::new(cx, self.places + 1)?;
            // SAFETY: nothing else has the buffer yet.
            unsafe {
                addenda.part(0, addenda.len()).cast::<Addenda>().write_bytes(0, addenda.len())
            };
            Ok(addenda)
        })
    }

    /// The addenda that go with a place, if there is room for any.
    pub fn addenda(&self, index: usize) -> Option<*mut Addenda> {
        self.addenda.get().filter(|all| index < all.len()).map(|all| all.part(index, 1).cast())
    }

    pub fn mark(&self, row: u32) -> Option<&AtomicU64> {
        self.rows.get(row as usize).map(|row| &row.mark)
    }

    pub fn place(&self, index: usize) -> *mut [u64] {
        self.words.part(index * (HEADER + self.depth), HEADER + self.depth)
    }

    pub fn counter<'a>(&'a self, _: &'a Pinned, row: u32) -> Option<&'a Counter<K>> {
        // SAFETY: by the invariant, a counter that is set is alive, and only this CPU clears it.
        unsafe { self.rows.get(row as usize)?.counter.load(Relaxed).as_ref() }
    }

    /// Arms a row that is about to start, with what the current thread has left of its period, or has
    /// samples carry a row that counts.
    #[inline(never)]
    pub fn begin(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        let Some(row) = self.rows.get(counter.id.row() as usize) else { return };
        row.counter.store(core::ptr::from_ref(counter).cast_mut(), SeqCst);
        if !counter.id.mode().is_sampling() {
            return self.set_carried(irq, counter, true);
        }
        if counter.flags.intersects(Flags::BRANCHES | Flags::ENERGY) {
            self.set_sources(irq, classes, counter, true);
        }
        let period = counter.period.load(Relaxed).max(1);
        let first = period - counter.sampling.resume(K::current_tid(irq), period);
        counter.class.arm(irq, counter.own_row, first, period);
    }

    /// Undoes that for a row that has stopped, and logs all that it still has.
    #[inline(never)]
    pub fn end(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        if counter.id.mode().is_sampling() {
            self.disarm(irq, classes, counter);
        } else {
            self.set_carried(irq, counter, false);
        }
        self.rows
            .get(counter.id.row() as usize)
            .inspect(|row| row.counter.store(null_mut(), Relaxed));
    }

    fn disarm(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        // An NMI that comes after this takes the sample itself, and leaves none due.
        let origin =
            counter.extras.is_exact.and_then(|_| counter.class.origin(irq, counter.own_row));
        let unfinished =
            self.debt.cover(|| counter.class.disarm(irq, counter.own_row), |it| it.owes_interrupt);
        self.drain(irq);
        // The overflow came within the last few instructions, so the thread's own place stands for it.
        if unfinished.due > 0 {
            let due = Due { row: counter.id.row(), samples: unfinished.due, frame: None, origin };
            self.take_now(irq, classes, &due);
        }
        counter.sampling.suspend(
            K::current_tid(irq),
            counter.period.load(Relaxed).saturating_sub(unfinished.left),
        );
        if counter.flags.intersects(Flags::BRANCHES | Flags::ENERGY) {
            self.set_sources(irq, classes, counter, false);
        }
    }

    /// Logs what the NMIs have left so far. Returns whether there was anything.
    pub fn drain(&self, irq: &IrqOff) -> bool {
        let (first, head) = (self.tail.load(Relaxed), self.head.load(Acquire));
        for tail in (0..head.wrapping_sub(first)).map(|taken| first.wrapping_add(taken)) {
            // SAFETY: by the invariant, this place is ours until `tail` has passed it.
            unsafe { self.log(irq, tail & (self.places - 1)) };
            self.tail.store(tail.wrapping_add(1), Release);
        }
        if self.rows_with_drops.load(Relaxed) != 0 {
            for row in members(self.rows_with_drops.swap(0, Acquire)) {
                let dropped =
                    self.rows.get(row as usize).map_or(0, |row| row.dropped.swap(0, Relaxed));
                self.counter(irq, row).inspect(|counter| counter.log_samples(irq, None, dropped));
            }
        }
        self.throttle.end_burst();
        first != head
    }
}
