//! Arming a sampling counter as it starts on a CPU, and disarming it as it stops.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use pmc_abi::Flags;
use pmc_abi::log::Record;

use super::capture::Due;
use super::queue::Queue;
use crate::class::Classes;
use crate::engine::state::Counter;
use crate::{IrqOff, Kernel};

impl<K: Kernel> Queue<K> {
    /// Prepares a counter that is about to start. One that samples is armed with what is left of
    /// the current thread's period. One that counts is added to those whose counts go with samples.
    #[inline(never)]
    pub fn begin(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        let Some(row) = self.rows.get(counter.row as usize) else { return };
        row.counter.store(core::ptr::from_ref(counter).cast_mut(), SeqCst);
        if !counter.id.mode().is_sampling() {
            return self.set_carried(irq, counter, true);
        }
        if counter.flags.intersects(Flags::BRANCHES | Flags::ENERGY) {
            self.set_sources(irq, classes, counter, true);
        }
        if counter.flags.contains(Flags::OFF_CPU) {
            return counter.log(irq, &Record::Resumed { id: counter.id, tid: K::current_tid(irq) });
        }
        let period = counter.period.load(Relaxed).max(1);
        let first = period - counter.sampling.resume(K::current_tid(irq), period);
        counter.class.arm(irq, counter.own_row, first, period);
    }

    /// Undoes `begin` for a row that has stopped, and logs all that it still has.
    #[inline(never)]
    pub fn end(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        if counter.flags.contains(Flags::OFF_CPU) {
            if K::is_blocking(irq) {
                let due = Due { row: counter.row, samples: 1, frame: None, precise_at: None };
                self.capture_now(irq, classes, &due);
            }
        } else if counter.id.mode().is_sampling() {
            self.disarm(irq, classes, counter);
        } else {
            self.set_carried(irq, counter, false);
        }
        self.rows.get(counter.row as usize).inspect(|row| row.counter.store(null_mut(), Relaxed));
    }

    fn disarm(&self, irq: &IrqOff, classes: &Classes<K>, counter: &Counter<K>) {
        // An NMI that comes after this captures the sample itself, so it is never captured twice.
        let precise_at = counter
            .options
            .is_exact
            .and_then(|_| counter.class.precise_record(irq, counter.own_row));
        let unfinished =
            self.late.cover(|| counter.class.disarm(irq, counter.own_row), |it| it.owes_interrupt);
        self.drain(irq);
        // The overflow came within the last few instructions, and its interrupt has not arrived.
        // The sample gets the address at which the thread entered the kernel.
        if unfinished.due > 0 {
            let due = Due {
                row: counter.row,
                samples: unfinished.due,
                frame: None,
                precise_at: precise_at.as_ref(),
            };
            self.capture_now(irq, classes, &due);
        }
        counter.sampling.suspend(
            K::current_tid(irq),
            counter.period.load(Relaxed).saturating_sub(unfinished.left),
        );
        if counter.flags.intersects(Flags::BRANCHES | Flags::ENERGY) {
            self.set_sources(irq, classes, counter, false);
        }
    }
}
