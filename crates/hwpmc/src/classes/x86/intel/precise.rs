//! Turning a counter's precise records on and off.

use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::Caps;
use pmc_abi::op::Allocate;
use pmc_abi::rules::row_bit;

use super::cores::Core;
use super::pebs::{DEBUG_STORE, PEBS_ENABLE, REGISTERS};
use super::store::Store;
use crate::arch::x86::{Machine, msr};
use crate::class::PreciseRecord;
use crate::{IrqOff, Pinned, Result, Sleepable};

impl<M: Machine> Core<M> {
    /// Makes the store when it is first needed.
    pub fn prepare(&self, cx: &mut Sleepable, request: &Allocate) -> Result<()> {
        match self.features.precision.filter(|_| request.caps & Caps::PRECISE.bits() != 0) {
            Some(precision) => self.store.fill(cx, |cx| Store::new(cx, precision.format)),
            None => Ok(()),
        }
    }

    /// The set of this CPU's counters that write records.
    #[inline]
    pub fn precise(&self, cpu: &Pinned) -> u64 {
        self.overflows.of(cpu.cpu()).map_or(0, |shared| shared.precise.load(SeqCst))
    }

    pub fn precise_record(&self, cpu: &Pinned, bit: u32) -> Option<PreciseRecord> {
        let precise = Some(self.precise(cpu)).filter(|precise| precise & row_bit(bit) != 0)?;
        self.store.get()?.precise_record(cpu, row_bit(bit), precise)
    }

    /// Has a counter that is stopped write records, or ends that and drops those that it has
    /// written.
    #[inline(never)]
    pub fn set_precise(&self, irq: &IrqOff, bit: u32, is_on: bool) {
        let Some((unit, shared)) = self.units.get(irq).zip(self.overflows.get(irq)) else { return };
        let Some((store, precision)) = self.store.get().zip(self.features.precision) else {
            return;
        };
        let others = self.precise(irq) & !row_bit(bit);
        // A suspend loses these, so they are not written just once at load.
        if is_on && others == 0 {
            M::write_msr(irq, DEBUG_STORE, store.address(irq));
            if precision.is_adaptive {
                M::write_msr(irq, msr::PEBS_GROUPS, REGISTERS);
            }
        }
        if !is_on {
            let running = unit.global.get();
            self.set_global(irq, unit, running & !others);
            store.discard(irq, row_bit(bit), others);
            self.clear_status(irq, row_bit(bit));
            self.set_global(irq, unit, running);
        }
        shared.precise.store(others | if is_on { row_bit(bit) } else { 0 }, SeqCst);
        self.write_precise(irq, self.precise(irq));
    }

    /// Writes the enable register for a set of configured counters.
    pub fn write_precise(&self, irq: &IrqOff, counters: u64) {
        let (Some(unit), Some(precision)) = (self.units.get(irq), self.features.precision) else {
            return;
        };
        let bits = unit.among(counters).fold(0, |bits, (bit, counter)| {
            let selector = counter.config.get().map_or(0, |config| config.selector);
            bits | precision.enable_bits(bit, selector)
        });
        M::write_msr(irq, PEBS_ENABLE, bits);
    }
}
