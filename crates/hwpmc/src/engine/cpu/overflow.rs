//! Overflow interrupts and software events: finding the counters that are due a sample.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use pmc_abi::rules::members;

use super::runtime::Runtime;
use crate::engine::sample::{Due, Queue};
use crate::engine::stats::Statistic;
use crate::{Frame, IrqOff, Kernel, Pmi};

impl<K: Kernel> Runtime<K> {
    pub fn software_event(&self, irq: &IrqOff, code: u32, frame: &Frame) {
        let mut classes = self.classes.entries().iter();
        let Some((class, hit)) = classes
            .find_map(|class| Some((class, class.ops.software_event(irq, code, frame.ring)?)))
        else {
            return;
        };
        if hit.counted != 0 {
            self.stats.count(irq, Statistic::InterruptsProcessed);
            self.fold_software_event(irq, hit.counted << class.first_row);
        }
        if hit.due != 0 {
            self.sample_software_event(irq, hit.due << class.first_row, frame);
        }
    }

    #[inline(never)]
    fn sample_software_event(&self, irq: &IrqOff, rows: u64, frame: &Frame) {
        let Some(queue) = self.queues.get(irq) else { return };
        for row in members(rows) {
            let due = Due { row, samples: 1, frame: Some(frame), precise_at: None };
            queue.capture_now(irq, &self.classes, &due);
        }
        self.after_interrupt(irq);
    }

    #[inline]
    pub fn wants_after_interrupt(&self, pmi: &Pmi) -> bool {
        self.queues.of(pmi.cpu()).is_some_and(|queue| queue.wants_rotation.load(Relaxed))
    }

    pub fn after_interrupt(&self, irq: &IrqOff) {
        let flag = self.queues.get(irq).map(|queue| &queue.wants_rotation);
        if flag.is_some_and(|flag| flag.load(Relaxed) && flag.swap(false, SeqCst)) {
            self.update(irq);
        }
    }

    #[inline]
    pub fn end_interrupt(&self, irq: &IrqOff) {
        let Some(queue) = self.queues.get(irq) else { return };
        queue.log_all(irq);
        if queue.throttle.needs_tick() {
            K::want_ticks(irq, true);
        }
        self.after_interrupt(irq);
    }

    pub fn interrupt(&self, pmi: &Pmi, frame: &Frame) -> bool {
        let Some(queue) = self.queues.of(pmi.cpu()) else { return false };
        let served = self.serve(pmi, queue, frame);
        // An ordinary interrupt is a level, so none comes late and none is missed.
        let is_ours = match self.has_nmi {
            true => queue.late.settle(served.map_or(0, |served| served.max(1))),
            false => served.is_some(),
        };
        if is_ours && self.has_nmi {
            if served.is_none() {
                self.classes.entries().iter().for_each(|class| class.ops.late_interrupt(pmi));
            }
            K::unmask_overflow_interrupt(pmi);
            // An overflow that found the interrupt masked raises none, and may have frozen the
            // counters.
            self.serve(pmi, queue, frame).inspect(|&more| queue.late.add(more));
            queue.resume_branches(pmi, &self.classes);
        }
        self.stats.count_in_pmi(
            pmi,
            if is_ours { Statistic::InterruptsProcessed } else { Statistic::InterruptsIgnored },
        );
        is_ours
    }

    /// Serves each counter that has overflowed. Returns how many, if any class claims the NMI.
    #[inline(never)]
    fn serve(&self, pmi: &Pmi, queue: &Queue<K>, frame: &Frame) -> Option<u32> {
        let (pace, mut is_claimed, mut served) = (queue.throttle.pace(), false, 0);
        for class in self.classes.entries() {
            is_claimed |= class.ops.interrupt(pmi, pace, &mut |row, samples| {
                served += 1;
                let record = class.ops.precise_record(pmi, row);
                let precise_at = record.as_ref();
                let due =
                    Due { row: class.first_row + row, samples, frame: Some(frame), precise_at };
                if samples > 0 && !queue.capture_in_pmi(pmi, &self.classes, &due) {
                    self.stats.count_in_pmi(pmi, Statistic::SamplingStalls);
                }
            });
        }
        if served > 0 {
            queue.throttle.count(pace);
        }
        is_claimed.then_some(served)
    }
}
