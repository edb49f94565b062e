//! The fixed counters (IAF): instructions, core cycles, reference cycles and pipeline slots. The rows
//! for the shares of those slots follow them.

use pmc_abi::op::Allocate;
use pmc_abi::pmu::{FIRST_SHARE, FIXED_MAX, SHARED_SLOTS, is_of_perf_metrics};
use pmc_abi::rules::{Refusal, row_bit};
use pmc_abi::{Caps, Class, Flags, Live, Mode};

use super::constraints::FIXED_SHIFT;
use super::cores::Core;
use super::pebs::FIXED_ADAPTIVE;
use super::shares::{SLOTS, Shares};
use crate::arch::x86::{Machine, msr};
use crate::class::{
    ClassInfo, ClassOps, Config, Exposure, Pace, PreciseRecord, RowName, Unfinished, first_row,
};
use crate::classes::x86::selector;
use crate::classes::x86::selector::{ANY_THREAD, KERNEL, USER};
use crate::support::Shared;
use crate::{IrqOff, Pinned, Pmi, Result, Sleepable};

/// A row's selector is its bits of the fixed control register, as if it were the first.
pub struct Fixed<M: Machine>(Shared<M, Core<M>>, Shares<M>);

/// The rows that are real counters.
const REAL: u64 = (1 << FIXED_MAX) - 1;

impl<M: Machine> Fixed<M> {
    pub fn new(cx: &mut Sleepable, core: Shared<M, Core<M>>) -> Result<Option<Self>> {
        (core.features.pmu.fixed != 0).then(|| Ok(Self(core, Shares::new(cx)?))).transpose()
    }

    /// The row of slots looks idle to the engine while the shares use its counter.
    fn writable(&self, irq: &IrqOff) -> u64 {
        if self.1.in_use(irq).is_some() { REAL & !row_bit(SLOTS) } else { REAL }
    }

    fn write_field(&self, irq: &IrqOff, row: u32, more: u64) {
        let Some(unit) = self.0.units.get(irq) else { return };
        let config =
            self.configuration(irq, row).or_else(|| (row == SLOTS).then(|| self.1.in_use(irq))?);
        let field = config.map_or(0, |config| config.selector | more);
        unit.fixed_control.update(|control| {
            control & !((0xF | FIXED_ADAPTIVE) << (4 * row)) | field << (4 * row)
        });
        M::write_msr(irq, msr::FIXED_CONTROL, unit.fixed_control.get());
    }
}

impl<M: Machine> ClassOps for Fixed<M> {
    fn info(&self) -> ClassInfo {
        let pmu = &self.0.features.pmu;
        let caps = Caps::INTERRUPT | Caps::READ | Caps::WRITE | Caps::USER | Caps::SYSTEM;
        let has_records = self.0.features.precision.is_some_and(|it| it.is_adaptive);
        ClassInfo {
            class: Class::IAF,
            caps: caps | if has_records { Caps::PRECISE } else { Caps::empty() },
            width: pmu.fixed_width,
            rows: match self.0.features.shares {
                0 => u64::BITS - pmu.fixed.leading_zeros(),
                shares => FIXED_MAX + 1 + shares,
            },
            shareable: false,
        }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("IAF-")
    }

    fn cpu_init(&self, irq: &IrqOff) -> u64 {
        let all = row_bit(self.info().rows) - 1;
        let reserved = self.0.reserved(irq, (all & REAL) << FIXED_SHIFT) >> FIXED_SHIFT;
        reserved | if reserved & row_bit(SLOTS) != 0 { all & !REAL } else { 0 }
    }

    fn allocate(&self, cx: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let features = &self.0.features;
        let allowed = 0xFFFF | USER | KERNEL | (features.kinds[0].selector_bits & ANY_THREAD);
        let selector = selector::requested(request, allowed)?;
        // A fixed counter is event 0, with its index plus one as the unit mask.
        let [event, unit_mask, ..] = selector.to_le_bytes();
        let is_share = is_of_perf_metrics(selector);
        let wanted = match u64::from(unit_mask) {
            _ if !is_share => row_bit(u32::from(unit_mask).wrapping_sub(1)) & features.pmu.fixed,
            _ if Mode::from_raw(request.mode).is_none_or(Mode::is_sampling)
                || request.flags & Flags::SAMPLE_COUNTS.bits() != 0 =>
            {
                0
            }
            SHARED_SLOTS => row_bit(FIXED_MAX),
            share => row_bit(FIXED_MAX + 1 + (share - FIRST_SHARE) as u32),
        } & (row_bit(self.info().rows) - 1);
        if event != 0 || wanted == 0 {
            return Err(Refusal::CannotCount);
        }
        let field = (0..)
            .zip([KERNEL, USER, ANY_THREAD])
            .fold(0, |field, (bit, asked)| field | u64::from(selector & asked != 0) << bit);
        self.0.prepare(cx, request)?;
        let is_precise = Caps::from_bits_retain(request.caps).contains(Caps::PRECISE);
        let selector = field | if is_precise { FIXED_ADAPTIVE } else { 0 };
        let config =
            Config { selector, width: features.pmu.fixed_width, is_precise, ..Config::default() };
        let row = first_row(rows & wanted)?;
        if row >= SLOTS {
            self.1.claim(if is_share { field as u32 } else { 0 })?;
        }
        Ok((row, Config { is_disturbed: row > FIXED_MAX, ..config }))
    }

    fn release(&self, _: &mut Sleepable, row: u32, _: &Config) {
        if row >= SLOTS {
            self.1.release();
        }
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        let Some(unit) = self.0.units.get(irq) else { return };
        let place = match row.checked_sub(FIXED_MAX) {
            Some(share) => self.1.config(irq, share),
            None => unit.counter(FIXED_SHIFT + row).map(|counter| &counter.config),
        };
        place.inspect(|place| place.set(config.copied()));
        self.write_field(irq, row.min(SLOTS), 0);
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        match row.checked_sub(FIXED_MAX) {
            Some(share) => self.1.config(irq, share)?.get(),
            None => self.0.configuration(irq, FIXED_SHIFT + row),
        }
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        match row.checked_sub(FIXED_MAX) {
            Some(share) => self.1.read(&self.0, irq, share),
            None => self.0.read(irq, FIXED_SHIFT + row),
        }
    }

    fn peek(&self, cpu: &Pinned, row: u32, _: &Config) -> Option<u64> {
        (row < FIXED_MAX).then(|| self.0.read(cpu, FIXED_SHIFT + row))
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        if row_bit(row) & self.writable(irq) != 0 {
            self.0.write(irq, FIXED_SHIFT + row, value);
        }
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        self.0.start(irq, (rows & REAL) << FIXED_SHIFT);
        if rows > REAL {
            self.1.switch(&self.0, irq, rows >> FIXED_MAX, true);
        }
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        self.0.stop(irq, (rows & REAL) << FIXED_SHIFT);
        if rows > REAL {
            self.1.switch(&self.0, irq, rows >> FIXED_MAX, false);
        }
    }

    fn exposure(&self, row: u32) -> Exposure {
        if row < FIXED_MAX { Exposure::Gated(Live::Rdpmc(1 << 30 | row)) } else { Exposure::Hidden }
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        const INTERRUPT: u64 = 1 << 3;
        if self.0.arm(irq, FIXED_SHIFT + row, first, period) {
            self.write_field(irq, row, INTERRUPT);
        }
    }

    fn precise_record(&self, cpu: &Pinned, row: u32) -> Option<PreciseRecord> {
        self.0.precise_record(cpu, FIXED_SHIFT + row)
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        self.0.disarm(irq, FIXED_SHIFT + row)
    }

    fn interrupt(&self, pmi: &Pmi, pace: Pace, visit: &mut dyn FnMut(u32, u64)) -> bool {
        self.0.interrupt(pmi, self.0.features.pmu.fixed << FIXED_SHIFT, pace, visit)
    }

    fn reset(&self, irq: &IrqOff, rows: u64) {
        self.0.reset(irq, (rows & self.writable(irq)) << FIXED_SHIFT);
    }
}
