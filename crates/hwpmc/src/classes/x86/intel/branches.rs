//! Starting, stopping and reading the last branch records.

use pmc_abi::Caps;
use pmc_abi::log::Branch;

use super::cores::Core;
use super::lbr::{FROZEN, RECORD_ALL_TYPES};
use crate::arch::x86::msr::{LBR_CONTROL, LBR_DEPTH, LBR_RING, LBR_SELECT, LBR_TOP};
use crate::arch::x86::{Machine, msr};
use crate::class::BranchRecords;
use crate::{IrqOff, Pinned, Pmi};

impl<M: Machine> Core<M> {
    fn thaw(&self, cpu: &Pinned) {
        if self.features.pmu.version >= 4 {
            M::write_msr(cpu, msr::STATUS_RESET, FROZEN);
        }
    }
}

impl<M: Machine> BranchRecords for Core<M> {
    fn restart(&self, irq: &IrqOff, rings: Caps) {
        let Some(lbr) = self.features.lbr else { return };
        let rings =
            u64::from(rings.contains(Caps::SYSTEM)) | u64::from(rings.contains(Caps::USER)) << 1;
        if lbr.is_architectural() {
            // Writing the depth clears every entry.
            M::write_msr(irq, LBR_DEPTH, lbr.depth.into());
            M::write_msr(irq, LBR_CONTROL, RECORD_ALL_TYPES | rings << 1);
        } else {
            // Here a bit leaves its ring out.
            M::write_msr(irq, LBR_SELECT, rings ^ 0b11);
            (0..lbr.depth).for_each(|index| M::write_msr(irq, LBR_RING[0] + index, 0));
        }
        lbr.switch::<M>(irq, true);
        self.thaw(irq);
    }

    fn stop(&self, irq: &IrqOff) {
        let Some(lbr) = self.features.lbr else { return };
        if lbr.is_architectural() {
            M::write_msr(irq, LBR_CONTROL, 0);
        }
        lbr.switch::<M>(irq, false);
    }

    fn read(&self, cpu: &Pinned, visit: &mut dyn FnMut(Branch) -> bool) {
        let Some(lbr) = self.features.lbr else { return };
        let top = (!lbr.is_architectural()).then(|| M::read_msr(cpu, LBR_TOP) as u32);
        let place = |age| top.map_or(age, |top| top.wrapping_sub(age) & (lbr.depth - 1));
        (0..lbr.depth).map_while(|age| lbr.entry::<M>(cpu, place(age))).all(visit);
    }

    fn resume(&self, pmi: &Pmi) {
        // Before version 4, an overflow turns the records off.
        if let Some(lbr) = self.features.lbr.filter(|_| self.features.pmu.version < 4) {
            lbr.switch::<M>(pmi, true);
        }
        self.thaw(pmi);
    }
}
