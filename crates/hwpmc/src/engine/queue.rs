//! One CPU's way from an overflow to a log. An NMI can take no lock, so it leaves its samples in a
//! ring, which the same CPU empties at its next tick, or before the row changes hands.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

use pmc_abi::log::{CALLCHAIN_DEPTH_MAX, Record};
use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Flags, ROW_MAX};

use super::callchain::capture;
use super::counter::Counter;
use crate::support::{Buffer, List};
use crate::{Frame, IrqOff, Kernel, Nmi, Pinned, Result, Sleepable};

/// The words before a sample's chain: its time stamp; its pid and thread; its row, mode and length.
const HEADER: usize = 3;

struct Row<K: Kernel> {
    counter: AtomicPtr<Counter<K>>,
    flags: AtomicU32,
    /// Samples that fell due and found no room.
    dropped: AtomicU64,
}

/// Invariant: only its own CPU uses it. The NMI handler owns the places from `head` round to
/// `tail`, and code with interrupts off owns the others and one spare. A row's counter is set only
/// between `begin` and `end`, while a bank keeps it alive.
pub(super) struct Queue<K: Kernel> {
    words: Buffer<K, u64>,
    places: usize,
    depth: usize,
    head: AtomicUsize,
    tail: AtomicUsize,
    rows: List<K, Row<K>>,
    rows_with_drops: AtomicU64,
    /// Whether an NMI may still come for an overflow that has been dealt with.
    pub is_owed_interrupt: AtomicBool,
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
                flags: AtomicU32::new(0),
                dropped: AtomicU64::new(0),
            })
        };
        Ok(Self {
            words,
            places,
            depth,
            head: AtomicUsize::new(0),
            tail: AtomicUsize::new(0),
            rows: List::filled(cx, ROW_MAX, row)?,
            rows_with_drops: AtomicU64::new(0),
            is_owed_interrupt: AtomicBool::new(false),
        })
    }

    fn place(&self, index: usize) -> *mut [u64] {
        self.words.part(index * (HEADER + self.depth), HEADER + self.depth)
    }

    fn counter<'a>(&'a self, _: &'a IrqOff, row: u32) -> Option<&'a Counter<K>> {
        // SAFETY: by the invariant, a counter that is set is alive, and only this CPU clears it.
        unsafe { self.rows.get(row as usize)?.counter.load(Relaxed).as_ref() }
    }

    /// Arms a row that is about to start, with what the current thread has left of its period.
    #[inline(never)]
    pub fn begin(&self, irq: &IrqOff, counter: &Counter<K>) {
        let Some(row) = self.rows.get(counter.id.row() as usize) else { return };
        row.counter.store(core::ptr::from_ref(counter).cast_mut(), Relaxed);
        row.flags.store(counter.flags.bits(), SeqCst);
        let period = counter.period.load(Relaxed).max(1);
        let first = period - counter.sampling.resume(K::current_tid(irq), period);
        counter.class.arm(irq, counter.own_row, first, period);
    }

    /// Disarms a row that has stopped, and logs all that it still has.
    #[inline(never)]
    pub fn end(&self, irq: &IrqOff, counter: &Counter<K>) {
        // From here on the class will not recognise that NMI.
        let was_owed = self.is_owed_interrupt.swap(true, SeqCst);
        let unfinished = counter.class.disarm(irq, counter.own_row);
        if !was_owed && !unfinished.owes_interrupt {
            self.is_owed_interrupt.store(false, SeqCst);
        }
        self.drain(irq);
        // The overflow came within the last few instructions, so the thread's own place stands for it.
        if unfinished.due > 0 {
            self.take_now(irq, counter.id.row(), None, unfinished.due);
        }
        counter.sampling.suspend(
            K::current_tid(irq),
            counter.period.load(Relaxed).saturating_sub(unfinished.left),
        );
        self.rows
            .get(counter.id.row() as usize)
            .inspect(|row| row.counter.store(null_mut(), Relaxed));
    }

    fn fill(&self, cpu: &Pinned, place: &mut [u64], row: u32, frame: Option<&Frame>) {
        let flags = Flags::from_bits_retain(
            self.rows.get(row as usize).map_or(0, |row| row.flags.load(Relaxed)),
        );
        if let Some((header, chain)) = place.split_first_chunk_mut::<HEADER>() {
            let (len, user) = capture::<K>(cpu, frame, flags, chain);
            let thread =
                u64::from(K::current_pid().cast_unsigned()) << 32 | u64::from(K::current_tid(cpu));
            *header = [
                K::timestamp(cpu),
                thread,
                u64::from(row) << 32 | u64::from(user) << 16 | len as u64,
            ];
        }
    }

    fn log(&self, irq: &IrqOff, place: &[u64]) {
        let Some((&[timestamp, thread, rest], chain)) = place.split_first_chunk::<HEADER>() else {
            return;
        };
        if let (Some(counter), Some(addresses)) =
            (self.counter(irq, (rest >> 32) as u32), chain.get(..rest as u16 as usize))
        {
            let (pid, tid, user) = ((thread >> 32) as i32, thread as u32, rest >> 16 & 1 != 0);
            let sample =
                Record::CallChain { pid, tid, id: counter.id, cpu: irq.cpu(), user, addresses };
            counter.log_samples(irq, Some((timestamp, &sample)), 0);
        }
    }

    /// Takes one of the `due` samples and logs it. The others have no place of their own to show.
    pub fn take_now(&self, irq: &IrqOff, row: u32, frame: Option<&Frame>, due: u64) {
        // SAFETY: by the invariant, the spare place is this context's, and `new` initialised it.
        let place = unsafe { &mut *self.place(self.places) };
        self.fill(irq, place, row, frame);
        self.log(irq, place);
        self.counter(irq, row)
            .filter(|_| due > 1)
            .inspect(|counter| counter.log_samples(irq, None, due - 1));
    }

    /// Takes one of the `due` samples into the ring. Returns whether there was room.
    pub fn take_in_nmi(&self, nmi: &Nmi, row: u32, frame: &Frame, due: u64) -> bool {
        let head = self.head.load(Relaxed);
        let has_room = head.wrapping_sub(self.tail.load(Acquire)) < self.places;
        if has_room {
            // SAFETY: by the invariant, this place is the handler's, and `new` initialised it.
            self.fill(nmi, unsafe { &mut *self.place(head & (self.places - 1)) }, row, Some(frame));
            self.head.store(head.wrapping_add(1), Release);
        }
        let dropped = due.saturating_sub(has_room.into());
        if let (1.., Some(counts)) = (dropped, self.rows.get(row as usize)) {
            counts.dropped.fetch_add(dropped, Relaxed);
            self.rows_with_drops.fetch_or(row_bit(row), Release);
        }
        has_room
    }

    /// Logs what the NMIs have left so far. Returns whether there was anything.
    pub fn drain(&self, irq: &IrqOff) -> bool {
        let (first, head) = (self.tail.load(Relaxed), self.head.load(Acquire));
        for tail in (0..head.wrapping_sub(first)).map(|taken| first.wrapping_add(taken)) {
            // SAFETY: by the invariant, this place is ours until `tail` has passed it.
            self.log(irq, unsafe { &*self.place(tail & (self.places - 1)) });
            self.tail.store(tail.wrapping_add(1), Release);
        }
        if self.rows_with_drops.load(Relaxed) != 0 {
            for row in members(self.rows_with_drops.swap(0, Acquire)) {
                let dropped =
                    self.rows.get(row as usize).map_or(0, |row| row.dropped.swap(0, Relaxed));
                self.counter(irq, row).inspect(|counter| counter.log_samples(irq, None, dropped));
            }
        }
        first != head
    }
}
