//! Taking a sample into a place of its CPU's queue, and logging it from there.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use pmc_abi::Flags;
use pmc_abi::log::Record;
use pmc_abi::rules::row_bit;

use super::addenda::WITH_SAMPLES;
use super::callchain::{capture, capture_precisely};
use super::counter::Counter;
use super::extras::TALLIED;
use super::queue::{HEADER, Queue};
use crate::classes::{Classes, Origin};
use crate::{Frame, IrqOff, Kernel, Nmi, Pinned};

/// Samples that have fallen due. One is taken: the others have no place of their own to show.
pub(super) struct Due<'a> {
    pub row: u32,
    pub samples: u64,
    /// Where the CPU was interrupted, if it was.
    pub frame: Option<&'a Frame>,
    pub origin: Option<Origin>,
}

impl<K: Kernel> Queue<K> {
    /// Tallies the overflows where that is wanted, and returns the counter if it takes samples.
    fn sampler<'a>(&'a self, cpu: &'a Pinned, due: &Due<'_>) -> Option<&'a Counter<K>> {
        let counter = self.counter(cpu, due.row)?;
        if counter.flags.intersects(TALLIED) {
            counter.extras.count_overflows(cpu, due.samples);
            self.has_ended_turn.fetch_or(counter.flags.contains(Flags::ROTATES), Relaxed);
        }
        (!counter.flags.contains(Flags::OVERFLOWS_ONLY)).then_some(counter)
    }

    /// Takes a sample into a place if it is given one, and returns whether it did. A precise sample
    /// whose origin is not known is lost, rather than given a place that is only near.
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
        let index = index.filter(|_| due.origin.is_some() || counter.extras.is_exact.is_none());
        if counter.flags.intersects(WITH_SAMPLES) {
            // SAFETY: the place is the caller's, and its addenda were initialised when they were made.
            let addenda = index.and_then(|index| self.addenda(index)).map(|it| unsafe { &mut *it });
            self.gather(cpu, classes, counter, addenda);
        }
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = index.map(|index| unsafe { &mut *self.place(index) });
        let Some((header, chain)) = place.and_then(<[u64]>::split_first_chunk_mut::<HEADER>) else {
            return false;
        };
        let (len, user) = match &due.origin {
            Some(origin) => capture_precisely::<K>(cpu, due.frame, origin, counter.flags, chain),
            None => capture::<K>(cpu, due.frame, counter.flags, chain),
        };
        let thread =
            u64::from(K::current_pid().cast_unsigned()) << 32 | u64::from(K::current_tid(cpu));
        let rest = u64::from(due.row) << 32 | u64::from(user) << 16 | len as u64;
        *header = [K::timestamp(cpu), thread, rest];
        true
    }

    /// Logs the sample in a place.
    ///
    /// # Safety
    /// The place must be the caller's.
    pub unsafe fn log(&self, irq: &IrqOff, index: usize) {
        // SAFETY: the place is the caller's, and `new` initialised it.
        let place = unsafe { &*self.place(index) };
        let Some((&[timestamp, thread, rest], chain)) = place.split_first_chunk::<HEADER>() else {
            return;
        };
        let (Some(counter), Some(addresses)) =
            (self.counter(irq, (rest >> 32) as u32), chain.get(..rest as u16 as usize))
        else {
            return;
        };
        let (pid, tid, user) = ((thread >> 32) as i32, thread as u32, rest >> 16 & 1 != 0);
        let sample =
            Record::CallChain { pid, tid, id: counter.id, cpu: irq.cpu(), user, addresses };
        let addenda = counter.flags.intersects(WITH_SAMPLES).then(|| self.addenda(index)).flatten();
        // SAFETY: they go with the caller's place, and were initialised when they were made.
        let records =
            addenda.map(|addenda| unsafe { &*addenda }.records(counter.id, counter.flags));
        counter.log_samples(
            irq,
            Some((timestamp, &sample, records.as_ref().map_or(&[], |it| it))),
            0,
        );
    }

    /// Takes a sample and logs it.
    pub fn take_now(&self, irq: &IrqOff, classes: &Classes<K>, due: &Due<'_>) {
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

    /// Takes a sample into the ring. Returns false if that needed room, and there was none.
    pub fn take_in_nmi(&self, nmi: &Nmi, classes: &Classes<K>, due: &Due<'_>) -> bool {
        let Some(counter) = self.sampler(nmi, due) else { return true };
        let head = self.head.load(Relaxed);
        let has_room = head.wrapping_sub(self.tail.load(Acquire)) < self.places;
        // SAFETY: by the invariant, this place is the handler's.
        let is_taken = unsafe {
            self.fill(nmi, classes, counter, due, has_room.then_some(head & (self.places - 1)))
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
