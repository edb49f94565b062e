//! Capturing a sample into its CPU's queue, and moving it from there to its owner's log.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pmc_abi::rules::{members, row_bit};
use pmc_abi::{Flags, is_kernel_address};

use zerocopy::IntoBytes;

use super::callchain::{call_chain, precise_chain};
use super::payload::WITH_SAMPLES;
use super::queue::{HEADER, Queue};
use super::user_stack::{Taker, UserStack};
use crate::class::{Classes, PreciseRecord};
use crate::engine::state::{Counter, Logged, TALLIED};
use crate::{Frame, IrqOff, Kernel, Pinned, Pmi, Ring};

/// A row whose sampling period has ended, `samples` times since it was last looked at. Only one
/// sample is captured, because the CPU's state is known only for now. The others are counted as
/// lost.
pub(crate) struct Due<'a> {
    pub row: u32,
    pub samples: u64,
    /// Where the CPU was interrupted, if it was.
    pub frame: Option<&'a Frame>,
    pub precise_at: Option<&'a PreciseRecord>,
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
            // SAFETY: the place is the caller's.
            unsafe { self.fill_payload(cpu, classes, counter, due, index) };
        }
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = index.map(|index| unsafe { &mut *self.place(index) });
        let Some((header, chain)) = place.and_then(<[u64]>::split_first_chunk_mut::<HEADER>) else {
            return false;
        };
        let (len, user) = match due.precise_at {
            Some(precise_at) => {
                precise_chain::<K>(cpu, self.walk, due.frame, precise_at, counter.flags, chain)
            }
            None => call_chain::<K>(cpu, self.walk, due.frame, counter.flags, chain),
        };
        let thread =
            u64::from(K::current_pid().cast_unsigned()) << 32 | u64::from(K::current_tid(cpu));
        let packed = u64::from(due.row) << 32 | u64::from(user) << 16 | len as u64;
        let [a, b, c] = K::current_name(cpu);
        *header = [K::timestamp(cpu), thread, packed, a, b, c];
        true
    }

    /// # Safety
    /// The place must be the caller's.
    #[inline(never)]
    unsafe fn fill_payload(
        &self,
        cpu: &Pinned,
        classes: &Classes<K>,
        counter: &Counter<K>,
        due: &Due<'_>,
        index: Option<usize>,
    ) {
        // SAFETY: the place is the caller's, and its payload was zeroed when it was allocated.
        let mut payload = index.and_then(|index| self.payload(index)).map(|it| unsafe { &mut *it });
        self.gather(cpu, classes, counter, payload.as_deref_mut());
        let (Some(payload), Some(copies)) = (payload, self.copies.get()) else { return };
        let taker = match index == Some(self.places) {
            true => Taker::Spare,
            false => {
                Taker::Handler { is_first: self.head.load(Relaxed) == self.tail.load(Acquire) }
            }
        };
        let user =
            due.frame.copied().filter(|it| it.ring == Ring::User).or_else(|| K::user_frame(cpu));
        payload.stack = match user.filter(|_| counter.flags.contains(Flags::USER_STACK)) {
            // SAFETY: the spare place is the only one that is not the handler's to fill.
            Some(frame) => unsafe { copies.take(cpu, &frame, taker) },
            None => UserStack::default(),
        };
    }

    /// Logs the sample in a place.
    ///
    /// # Safety
    /// The place must be the caller's.
    pub unsafe fn log(&self, irq: &IrqOff, index: usize) {
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = unsafe { &*self.place(index) };
        let Some((&[timestamp, thread, packed, ref name @ ..], chain)) =
            place.split_first_chunk::<HEADER>()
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
        let sample = Logged { timestamp, thread: (pid, tid, name), user, addresses, payload: &[] };
        match counter.flags.intersects(WITH_SAMPLES) {
            // SAFETY: the place is the caller's.
            true => unsafe { self.log_with_payload(irq, counter, sample, index) },
            false => counter.log_samples(irq, Some(&sample), 0),
        }
    }

    /// # Safety
    /// The place must be the caller's.
    #[inline(never)]
    unsafe fn log_with_payload(
        &self,
        irq: &IrqOff,
        counter: &Counter<K>,
        sample: Logged<'_>,
        index: usize,
    ) {
        // SAFETY: both go with the caller's place, and were zeroed when they were allocated.
        let records = self.payload(index).map(|payload| unsafe {
            let stack = self.copies.get().map_or(&[][..], |copies| copies.of(&(*payload).stack));
            (*payload).records(counter.id, counter.flags, stack.as_bytes())
        });
        counter.log_samples(
            irq,
            Some(&Logged { payload: records.as_ref().map_or(&[], |it| it), ..sample }),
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
