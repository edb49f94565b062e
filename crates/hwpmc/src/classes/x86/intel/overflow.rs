//! Sampling on Intel's counters: arming them, and serving their NMIs.

use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::rules::{members, row_bit};

use super::constraints::{FIXED_SHIFT, Generation};
use super::cores::{Core, index_of};
use crate::arch::x86::{Machine, msr};
use crate::class::{Pace, Register, Sampler, Unfinished};
use crate::{IrqOff, Pinned, Pmi};

impl<M: Machine> Core<M> {
    #[inline]
    pub fn sampler(&self, cpu: &Pinned, bit: u32) -> Option<&Sampler> {
        self.overflows.of(cpu.cpu())?.samplers.get(index_of(bit))
    }

    /// Without full-width writes, a programmable counter takes 32 bits and extends their sign.
    #[inline]
    pub fn register(&self, cpu: &Pinned, bit: u32) -> Register<impl Fn() -> u64, impl Fn(u64)> {
        let pmu = &self.features.pmu;
        let (index, width, msr, written) = match bit.checked_sub(FIXED_SHIFT) {
            Some(fixed) => {
                (1 << 30 | fixed, pmu.fixed_width, msr::FIXED_COUNTERS + fixed, pmu.fixed_width)
            }
            None if self.features.has_full_width_writes => {
                (bit, pmu.width, msr::FULL_WIDTH_COUNTERS + bit, pmu.width)
            }
            None => (bit, pmu.width, msr::COUNTERS + bit, 32),
        };
        Register {
            width,
            read: move || M::rdpmc(cpu, index),
            write: move |value| M::write_msr(cpu, msr, value & (row_bit(written) - 1)),
        }
    }

    /// Returns whether the counter itself must interrupt.
    pub fn arm(&self, irq: &IrqOff, bit: u32, first: u64, period: u64) -> bool {
        let config = self.configuration(irq, bit).unwrap_or_default();
        // A record would go to a guest's memory. Without one, the sample is counted as lost.
        let is_precise = config.is_precise && !M::can_run_guests(irq);
        if let Some(sampler) = self.sampler(irq, bit) {
            sampler.prepare(is_precise.into(), self.features.strides(self.kind(irq), bit, &config));
            sampler.arm(&self.register(irq, bit), first, period);
        }
        // The bit is set if the counter has wrapped for an earlier user. It would raise an NMI now.
        self.clear_status(irq, row_bit(bit));
        if is_precise {
            self.set_precise(irq, bit, true);
        }
        !is_precise
    }

    pub fn disarm(&self, irq: &IrqOff, bit: u32) -> Unfinished {
        let unfinished = self
            .sampler(irq, bit)
            .map(|sampler| sampler.disarm(&self.register(irq, bit)))
            .unwrap_or_default();
        if self.precise(irq) & row_bit(bit) != 0 {
            self.set_precise(irq, bit, false);
        } else if unfinished.owes_interrupt {
            self.clear_status(irq, row_bit(bit));
        }
        unfinished
    }

    pub fn is_priming(&self, cpu: &Pinned) -> bool {
        self.overflows.of(cpu.cpu()).is_some_and(|shared| shared.is_priming.load(SeqCst))
    }

    /// Serves those of `counters` that have overflowed, and returns whether the NMI was theirs.
    pub fn interrupt(
        &self,
        pmi: &Pmi,
        counters: u64,
        pace: Pace,
        visit: &mut dyn FnMut(u32, u64),
    ) -> bool {
        // Priming reloads the programmable counters, and one that is due then overflows again.
        if counters >> FIXED_SHIFT == 0 && self.is_priming(pmi) {
            return true;
        }
        let has_overflowed = |&bit: &u32| {
            self.sampler(pmi, bit)
                .is_some_and(|sampler| sampler.has_overflowed(&self.register(pmi, bit)))
        };
        let overflowed =
            members(counters).filter(has_overflowed).fold(0, |set, bit| set | row_bit(bit));
        if overflowed == 0 {
            return false;
        }
        let (running, precise) = (M::read_msr(pmi, msr::GLOBAL_CONTROL), self.precise(pmi));
        M::write_msr(pmi, msr::GLOBAL_CONTROL, running & !(overflowed | precise));
        for bit in members(overflowed) {
            self.sampler(pmi, bit).inspect(|sampler| {
                visit(bit % FIXED_SHIFT, sampler.serve(&self.register(pmi, bit), pace))
            });
        }
        if let Some(store) = self.store.get().filter(|_| overflowed & precise != 0) {
            store.discard(pmi, overflowed & precise, precise);
        }
        self.clear_status(pmi, overflowed);
        // These cores can hand a stale precise record to the next NMI, if their counters restart
        // while it is masked. The others raise spurious NMIs unless it is unmasked last.
        if self.kind(pmi).generation == Generation::Gracemont {
            M::unmask_overflow_interrupt(pmi);
        }
        M::write_msr(pmi, msr::GLOBAL_CONTROL, running);
        true
    }
}
