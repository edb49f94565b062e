//! The Nehalem generation's counters miscount a new event unless they have been primed for it.

use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::rules::{members, row_bit};

use super::cores::{Core, Unit};
use crate::IrqOff;
use crate::arch::x86::{Machine, msr};

const PRIMING_SELECTORS: [u64; 4] = [0x43_00B5, 0x43_00D2, 0x43_00B1, 0x43_00B1];
const FOUR: u64 = 0xF;

impl<M: Machine> Core<M> {
    /// Readies counters that are about to start.
    pub(super) fn prime_if_needed(&self, irq: &IrqOff, unit: &Unit, starting: u64) {
        let selectors = |set| {
            unit.among(set & FOUR)
                .filter_map(|(_, counter)| Some((counter, counter.config.get()?.selector)))
        };
        let is_ready = selectors(starting).all(|(counter, new)| {
            counter.primed_for.get().is_some_and(|old| old == 0 || old == new)
        });
        if !is_ready {
            self.prime(irq, unit);
        }
        selectors(starting | unit.global.get())
            .for_each(|(counter, selector)| counter.primed_for.set(Some(selector)));
    }

    /// Primes all four programmable counters. Priming zeroes them, so each one's value moves into
    /// its bias, and a count that is running loses only the few kernel instructions in here.
    fn prime(&self, irq: &IrqOff, unit: &Unit) {
        let (running, four) = (unit.global.get(), unit.ours.get() & FOUR);
        let firmwares = running & !unit.ours.get();
        let set_priming = |is_so| {
            self.overflows.get(irq).inspect(|shared| shared.is_priming.store(is_so, SeqCst))
        };
        self.set_global(irq, unit, firmwares);
        set_priming(true);
        let precise = self.precise(irq);
        if precise != 0 {
            self.write_precise(irq, 0);
        }
        for bit in members(four) {
            self.sampler(irq, bit).inspect(|sampler| sampler.rebase(self.read(irq, bit), 0));
            let selector = PRIMING_SELECTORS.get(bit as usize).copied().unwrap_or(0);
            M::write_msr(irq, msr::SELECTORS + bit, selector);
            M::write_msr(irq, msr::COUNTERS + bit, 0);
        }
        self.set_global(irq, unit, firmwares | four);
        self.set_global(irq, unit, firmwares);
        for bit in members(four) {
            M::write_msr(irq, msr::SELECTORS + bit, 0);
            M::write_msr(irq, msr::COUNTERS + bit, 0);
        }
        for (bit, counter) in unit.among(four) {
            counter.primed_for.set(Some(0));
            let sampler = self.sampler(irq, bit).filter(|sampler| sampler.is_armed());
            sampler
                .inspect(|sampler| sampler.reload(&self.register(irq, bit), self.read(irq, bit)));
            self.write_selector(irq, bit, sampler.is_some() && precise & row_bit(bit) == 0);
        }
        if precise != 0 {
            self.write_precise(irq, precise);
            self.clear_status(irq, precise);
        }
        set_priming(false);
        self.set_global(irq, unit, running);
    }
}
