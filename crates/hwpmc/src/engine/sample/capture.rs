//! Capturing a sample into its CPU's queue, and moving it from there to its owner's log.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pmc_abi::log::Record;
use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Flags, is_kernel_address};

use super::callchain::{call_chain, precise_chain};
use super::payload::WITH_SAMPLES;
use super::queue::{HEADER, Queue};
use crate::class::{Classes, PreciseRecord};
use crate::engine::state::{Counter, TALLIED};
use crate::{Frame, IrqOff, Kernel, Pinned, Pmi};

/// A row whose sampling period has ended, `samples` times since it was last looked at. Only one
/// sample is captured, because the CPU's state is known only for now. The others are counted as
/// lost.
pub(crate) struct Due<'a> {
    pub row: u32,
    pub samples: u64,
    /// Where the CPU was interrupted, if it was.
    pub frame: Option<&'a Frame>,
    pub precise_at: Option<PreciseRecord>,
}

impl<K: Kernel> Queue<K> {
    /// Tallies the overflows where that is wanted, and returns the counter if it takes samples.
    fn sampler<'a>(&'a self, cpu: &'a Pinned, due: &Due<'_>) -> Option<&'a Counter<K>> {
        let counter = self.counter(cpu, due.row)?;
        if counter.flags.intersects(TALLIED) {
            counter.options.count_overflows(cpu, due.samples);
            self.wants_rotation.fetch_or(counter.flags.contains(Flags::ROTATES), Relaxed);
        }
        (!counter.flags.contains(Flags::OVERFLOWS_ONLY)).then_some(counter)
    }

    /// Takes a sample into a place if it is given one, and returns whether it did. A precise sample
    /// for which the CPU wrote no record is counted as lost, since the interrupted address would be
    /// wrong for it.
    ///
    /// # Safety
    /// The place must be the caller's.
    unsafe fn fill(
        &self,
        cpu: &Pinned,
        classes: &Classes<K>,
        counter: &Counter<K>,
        due: &Due<'_>,
        index: Option<usize>,
    ) -> bool {
        let index =
            index.filter(|_| due.precise_at.is_some() || counter.options.is_exact.is_none());
        if counter.flags.intersects(WITH_SAMPLES) {
            // SAFETY: the place is the caller's, and its payload was zeroed when it was allocated.
            let payload = index.and_then(|index| self.payload(index)).map(|it| unsafe { &mut *it });
            self.gather(cpu, classes, counter, payload);
        }
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = index.map(|index| unsafe { &mut *self.place(index) });
        let Some((header, chain)) = place.and_then(<[u64]>::split_first_chunk_mut::<HEADER>) else {
            return false;
        };
        let (len, user) = match &due.precise_at {
            Some(precise_at) => {
                precise_chain::<K>(cpu, self.walk, due.frame, precise_at, counter.flags, chain)
            }
            None => call_chain::<K>(cpu, self.walk, due.frame, counter.flags, chain),
        };
        let thread =
            u64::from(K::current_pid().cast_unsigned()) << 32 | u64::from(K::current_tid(cpu));
        let packed = u64::from(due.row) << 32 | u64::from(user) << 16 | len as u64;
        *header = [K::timestamp(cpu), thread, packed];
        true
    }

    /// Logs the sample in a place.
    ///
    /// # Safety
    /// The place must be the caller's.
    pub unsafe fn log(&self, irq: &IrqOff, index: usize) {
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = unsafe { &*self.place(index) };
        let Some((&[timestamp, thread, packed], chain)) = place.split_first_chunk::<HEADER>()
        else {
            return;
        };
        let (Some(counter), Some(addresses)) =
            (self.counter(irq, (packed >> 32) as u32), chain.get(..packed as u16 as usize))
        else {
            return;
        };
        let (pid, tid, user) = ((thread >> 32) as i32, thread as u32, packed >> 16 & 1 != 0);
        if !user && addresses.last().is_some_and(|&root| root != 0 && !is_kernel_address(root)) {
            self.merges.store(self.merges.load(Relaxed).wrapping_add(1), Relaxed);
        }
        let sample =
            Record::CallChain { pid, tid, id: counter.id, cpu: irq.cpu(), user, addresses };
        let payload = counter.flags.intersects(WITH_SAMPLES).then(|| self.payload(index)).flatten();
        // SAFETY: it goes with the caller's place, and was zeroed when it was allocated.
        let records =
            payload.map(|payload| unsafe { &*payload }.records(counter.id, counter.flags));
        counter.log_samples(
            irq,
            Some((timestamp, &sample, records.as_ref().map_or(&[], |it| it))),
            0,
        );
    }

    /// Does what [`log_all`](Self::log_all) does, outside any overflow's interrupt.
    pub fn drain(&self, irq: &IrqOff) -> bool {
        let had_samples = self.log_all(irq);
        self.throttle.end_burst();
        had_samples
    }

    /// Logs what the interrupts have left so far. Returns whether there was anything.
    pub fn log_all(&self, irq: &IrqOff) -> bool {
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
        first != head
    }

    /// Takes a sample and logs it.
    pub fn capture_now(&self, irq: &IrqOff, classes: &Classes<K>, due: &Due<'_>) {
        let Some(counter) = self.sampler(irq, due) else { return };
        // SAFETY: by the invariant, the spare place is this context's.
        let is_taken = unsafe { self.fill(irq, classes, counter, due, Some(self.places)) };
        if is_taken {
            // SAFETY: likewise.
            unsafe { self.log(irq, self.places) };
        }
        if due.samples > is_taken.into() {
            counter.log_samples(irq, None, due.samples - u64::from(is_taken));
        }
    }

    /// Takes a sample into the queue. Returns false if that needed room, and there was none.
    pub fn capture_in_pmi(&self, pmi: &Pmi, classes: &Classes<K>, due: &Due<'_>) -> bool {
        let Some(counter) = self.sampler(pmi, due) else { return true };
        let head = self.head.load(Relaxed);
        let has_room = head.wrapping_sub(self.tail.load(Acquire)) < self.places;
        // SAFETY: by the invariant, this place is the handler's.
        let is_taken = unsafe {
            self.fill(pmi, classes, counter, due, has_room.then_some(head & (self.places - 1)))
        };
        self.head.store(head.wrapping_add(is_taken.into()), Release);
        let dropped = due.samples.saturating_sub(is_taken.into());
        if let (1.., Some(counts)) = (dropped, self.rows.get(due.row as usize)) {
            counts.dropped.fetch_add(dropped, Relaxed);
            self.rows_with_drops.fetch_or(row_bit(due.row), Release);
        }
        has_room
    }
}
