//! The programmable counters (IAP). This class also saves and restores the core for both.

use pmc_abi::Class;
use pmc_abi::op::Allocate;
use pmc_abi::rules::row_bit;

use super::constraints::{Placement, place};
use super::cores::Core;
use super::msr;
use crate::classes::selector::{self, CAPS};
use crate::classes::{ClassInfo, ClassOps, Config, Exposure, RowName, Unfinished};
use crate::support::Shared;
use crate::{IrqOff, Machine, Nmi, Result, Sleepable};

/// A row's `extra` is the value of its extra MSR, or 0.
pub struct Programmable<M: Machine>(pub Shared<M, Core<M>>);

impl<M: Machine> ClassOps for Programmable<M> {
    fn info(&self) -> ClassInfo {
        let pmu = &self.0.features.pmu;
        ClassInfo {
            class: Class::IAP,
            caps: CAPS,
            width: pmu.width,
            rows: pmu.programmable,
            shareable: false,
        }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("IAP-")
    }

    fn base_mhz(&self) -> Option<u32> {
        self.0.features.base_mhz
    }

    fn cpu_init(&self, irq: &IrqOff) -> u64 {
        self.0.init(irq);
        self.0.reserved(irq, row_bit(self.0.features.pmu.programmable) - 1)
    }

    fn cpu_fini(&self, irq: &IrqOff) {
        self.0.fini(irq);
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let features = &self.0.features;
        let selector = selector::requested(request, features.selector_bits)?;
        let Placement { row, selector, extra } = place(features, request, selector, rows)?;
        Ok((row, Config { selector, extra, width: features.pmu.width, is_clock: false }))
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        self.0
            .units
            .get(irq)
            .and_then(|unit| unit.counter(row))
            .inspect(|counter| counter.config.set(config.copied()));
        if let (Some(config), Some(&extra)) =
            (config.filter(|config| config.extra != 0), msr::EXTRA.get(row as usize))
        {
            M::wrmsr(irq, extra, config.extra);
        }
        self.0.write_selector(irq, row, false);
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.0.configuration(irq, row)
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.0.read(irq, row)
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        self.0.write(irq, row, value);
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        self.0.start(irq, rows);
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        self.0.stop(irq, rows);
    }

    fn exposure(&self, row: u32) -> Exposure {
        Exposure::Rdpmc(row)
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        self.0.arm(irq, row, first, period);
        self.0.write_selector(irq, row, true);
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        self.0.disarm(irq, row)
    }

    fn interrupt(&self, nmi: &Nmi, take: &mut dyn FnMut(u32, u64)) -> bool {
        self.0.interrupt(nmi, row_bit(self.0.features.pmu.programmable) - 1, take)
    }

    fn reset(&self, irq: &IrqOff, rows: u64) {
        self.0.reset(irq, rows);
    }
}
