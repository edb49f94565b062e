//! The programmable counters (IAP). This class also saves and restores the core for both.

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, row_bit};
use pmc_abi::{Caps, Class, Features, Live};

use super::cores::Core;
use super::placement::place;
use super::siblings::key;
use crate::arch::x86::{Machine, msr};
use crate::class::{
    BranchRecords, ClassInfo, ClassOps, Config, Exposure, KindEncoding, Pace, PreciseRecord,
    RowName, Unfinished,
};
use crate::classes::x86::selector::CAPS;
use crate::support::Shared;
use crate::{IrqOff, Pinned, Pmi, Result, Sleepable};

/// A row's `extra` is the value of its extra MSR, or 0.
pub struct Programmable<M: Machine>(pub Shared<M, Core<M>>);

impl<M: Machine> ClassOps for Programmable<M> {
    fn info(&self) -> ClassInfo {
        let pmu = &self.0.features.pmu;
        ClassInfo {
            class: Class::IAP,
            caps: CAPS | self.0.features.precision.map_or(Caps::empty(), |_| Caps::PRECISE),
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

    fn allocate(&self, cx: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let mut kinds = [KindEncoding { fields: Some(request.md), config: None }; 2];
        let row = self.allocate_by_kind(cx, request, &mut kinds, rows)?;
        let [config, other] = kinds.map(|kind| kind.config);
        Ok((row, config.filter(|_| config == other).ok_or(Refusal::CannotCount)?))
    }

    fn allocate_by_kind(
        &self,
        cx: &mut Sleepable,
        request: &Allocate,
        kinds: &mut [KindEncoding],
        rows: u64,
    ) -> Result<u32> {
        self.0.prepare(cx, request)?;
        let Core { features, claims, .. } = &*self.0;
        let row = place(features, request, kinds, rows)?;
        let Some(key) = kinds.iter().find_map(|kind| key(features, &kind.config?)) else {
            return Ok(row);
        };
        place(features, request, kinds, rows & !claims.closed_to(key))
            .inspect(|&row| claims.add(row, key))
    }

    fn release(&self, _: &mut Sleepable, row: u32, config: &Config) {
        if key(&self.0.features, config).is_some() {
            self.0.claims.remove(row);
        }
    }

    fn features(&self, cx: &mut Sleepable, features: &mut Features) {
        features.branches = self.0.features.lbr.map_or(0, |lbr| lbr.depth);
        features.precision = match self.0.features.precision {
            None => Features::PRECISION_NONE,
            Some(_) if M::irq_off(cx, M::can_run_guests) => Features::PRECISION_BLOCKED,
            Some(precision) if precision.format.is_exact() => Features::PRECISION_EXACT,
            Some(_) => Features::PRECISION_NEXT,
        };
    }

    fn branch_records(&self) -> Option<&dyn BranchRecords> {
        self.0.features.lbr.map(|_| &*self.0 as _)
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        let Some(unit) = self.0.units.get(irq) else { return };
        unit.counter(row).inspect(|counter| counter.config.set(config.copied()));
        if let Some(config) = config.filter(|config| config.extra != 0)
            && let Some(&extra) = self.0.kind(irq).generation.extra_msrs().get(row as usize)
        {
            M::write_msr(irq, extra, config.extra);
        }
        if row == 3 && self.0.features.can_abort_transactions {
            let aborts = unit.saved_force_abort.get() | u64::from(config.is_some());
            M::write_msr(irq, msr::TSX_FORCE_ABORT, aborts);
        }
        self.0.write_selector(irq, row, false);
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.0.configuration(irq, row)
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.0.read(irq, row)
    }

    fn peek(&self, cpu: &Pinned, row: u32, _: &Config) -> Option<u64> {
        (!self.0.is_priming(cpu)).then(|| self.0.read(cpu, row))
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
        Exposure::Gated(Live::Rdpmc(row))
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        if self.0.arm(irq, row, first, period) {
            self.0.write_selector(irq, row, true);
        }
    }

    // This answers for the fixed counters too.
    fn must_rearm(&self, irq: &IrqOff) -> bool {
        self.0.precise(irq) != 0 && M::can_run_guests(irq)
    }

    fn precise_record(&self, cpu: &Pinned, row: u32) -> Option<PreciseRecord> {
        self.0.precise_record(cpu, row)
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        self.0.disarm(irq, row)
    }

    fn interrupt(&self, pmi: &Pmi, pace: Pace, visit: &mut dyn FnMut(u32, u64)) -> bool {
        self.0.interrupt(pmi, row_bit(self.0.features.pmu.programmable) - 1, pace, visit)
    }

    fn late_interrupt(&self, pmi: &Pmi) {
        // It may have frozen the counters.
        self.0.clear_status(pmi, 0);
    }

    fn reset(&self, irq: &IrqOff, rows: u64) {
        self.0.reset(irq, rows);
    }
}
