//! Sampling on Intel's counters: arming them, and serving their NMIs.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::rules::{members, row_bit};

use super::cores::{COUNTERS, Core, index_of};
use super::{FIXED_SHIFT, msr};
use crate::classes::sampler::{Register, Sampler};
use crate::classes::{Config, Pace, Unfinished};
use crate::{IrqOff, Machine, Nmi, Pinned};

pub const FREEZE_ON_INTERRUPT: u64 = 1 << 12;

/// What a core shares with its NMI handler.
#[derive(Default)]
pub struct Overflows {
    samplers: [Sampler; COUNTERS],
    /// Set while the erratum's priming has the programmable counters, and the handler must keep off them.
    pub is_priming: AtomicBool,
    /// The set of counters that write precise records.
    pub precise: AtomicU64,
}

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
            write: move |value| M::wrmsr(cpu, msr, value & (row_bit(written) - 1)),
        }
    }

    /// Returns whether the counter itself must interrupt.
    pub fn arm(&self, irq: &IrqOff, bit: u32, first: u64, period: u64) -> bool {
        let Config { is_precise, selector, .. } = self.configuration(irq, bit).unwrap_or_default();
        if let Some(sampler) = self.sampler(irq, bit) {
            sampler.prepare(is_precise.into(), self.features.strides(selector));
            sampler.arm(&self.register(irq, bit), first, period);
        }
        if is_precise {
            self.set_precise(irq, bit, true);
        }
        self.set_freezing(irq);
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
        self.set_freezing(irq);
        unfinished
    }

    /// Has version 4 freeze the counters from an overflow to its handler, while any of them samples.
    fn set_freezing(&self, irq: &IrqOff) {
        let (Some(unit), Some(overflows)) = (self.units.get(irq), self.overflows.get(irq)) else {
            return;
        };
        let wanted = overflows.samplers.iter().any(Sampler::is_armed);
        if self.features.can_freeze && unit.freezes.replace(wanted) != wanted {
            let others = M::rdmsr(irq, msr::DEBUG_CONTROL) & !FREEZE_ON_INTERRUPT;
            M::wrmsr(
                irq,
                msr::DEBUG_CONTROL,
                others | if wanted { FREEZE_ON_INTERRUPT } else { 0 },
            );
        }
    }

    pub fn is_priming(&self, cpu: &Pinned) -> bool {
        self.overflows.of(cpu.cpu()).is_some_and(|shared| shared.is_priming.load(SeqCst))
    }

    /// Serves those of `counters` that have overflowed, and returns whether the NMI was theirs.
    pub fn interrupt(
        &self,
        nmi: &Nmi,
        counters: u64,
        pace: Pace,
        take: &mut dyn FnMut(u32, u64),
    ) -> bool {
        // Priming reloads the programmable counters, and one that is due then overflows again.
        if counters >> FIXED_SHIFT == 0 && self.is_priming(nmi) {
            return true;
        }
        let has_overflowed = |&bit: &u32| {
            self.sampler(nmi, bit)
                .is_some_and(|sampler| sampler.has_overflowed(&self.register(nmi, bit)))
        };
        let overflowed =
            members(counters).filter(has_overflowed).fold(0, |set, bit| set | row_bit(bit));
        if overflowed == 0 {
            return false;
        }
        let (running, precise) = (M::rdmsr(nmi, msr::GLOBAL_CONTROL), self.precise(nmi));
        M::wrmsr(nmi, msr::GLOBAL_CONTROL, running & !(overflowed | precise));
        for bit in members(overflowed) {
            self.sampler(nmi, bit).inspect(|sampler| {
                take(bit % FIXED_SHIFT, sampler.serve(&self.register(nmi, bit), pace))
            });
        }
        if let Some(store) = self.store.get().filter(|_| overflowed & precise != 0) {
            store.discard(nmi, overflowed & precise, precise);
        }
        self.clear_status(nmi, overflowed);
        M::wrmsr(nmi, msr::GLOBAL_CONTROL, running);
        true
    }
}
