//! AMD's counters (K8). This file has those of the cores.

mod constraints;
mod outside;

use core::cell::Cell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::Allocate;
use pmc_abi::pmu::{AmdPmu, Outside};
use pmc_abi::rules::{Refusal, members, row_bit};
use pmc_abi::{Class, Flags, Live};

use self::outside::Banks;
use super::bank::Bank;
use super::selector;
use super::selector::{CAPS, COMMON, ENABLE, INTERRUPT, Idle, PIN_CONTROL, STRIDES, writable_bits};
use crate::arch::x86::{Machine, Msr, msr};
use crate::class::{
    ClassInfo, ClassOps, Config, Exposure, Pace, Register, RowName, Sampler, Unfinished, first_row,
};
use crate::support::PerCpu;
use crate::{IrqOff, Pinned, Pmi, Result, Sleepable};

const EVENT_HIGH_BITS: u64 = 0xF << 32;
/// The event that makes an odd counter bits 63:48 of the counter before it.
const MERGE: u64 = EVENT_HIGH_BITS | 0xFF;
const CYCLES: u64 = 0x76;
const WIDTH: u32 = 48;
const ROWS_MAX: usize = 6;

#[derive(Default)]
struct Row {
    config: Cell<Option<Config>>,
    /// The selector and the counter as they were at load.
    saved: Cell<(u64, u64)>,
}

#[derive(Default)]
struct Unit {
    rows: [Row; ROWS_MAX],
    /// The rows that firmware does not use.
    ours: Cell<u64>,
    saved_global: Cell<u64>,
}

/// What a row shares with its CPU's NMI handler.
#[derive(Default)]
struct Overflow {
    sampler: Sampler,
    is_pair: AtomicBool,
}

pub(super) struct Amd<M: Machine> {
    pmu: AmdPmu,
    family: u32,
    selector_bits: u64,
    units: PerCpu<M, Unit>,
    overflows: PerCpu<M, [Overflow; ROWS_MAX]>,
    banks: Banks<M>,
}

/// A row's selector and counter.
fn msrs(pmu: &AmdPmu, row: u32) -> (Msr, Msr) {
    if pmu.is_extended {
        (msr::AMD_EXTENDED + 2 * row, msr::AMD_EXTENDED + (2 * row + 1))
    } else {
        (msr::AMD_SELECTORS + row, msr::AMD_COUNTERS + row)
    }
}

impl<M: Machine> Amd<M> {
    pub fn probe(cx: &mut Sleepable) -> Result<Option<Self>> {
        let found = M::irq_off(cx, |irq| {
            let x86 = M::x86(irq);
            let (pmu, family) = (x86.amd?, x86.id.family);
            let mut idle = None;
            for row in 0..pmu.counters {
                let (selector, counter) = msrs(&pmu, row);
                if selector::try_counter::<M>(irq, selector, counter)?
                    && constraints::counters(family, CYCLES) & row_bit(row) != 0
                {
                    let global = (msr::AMD_GLOBAL_CONTROL, row_bit(row));
                    let global = pmu.has_global_control.then_some(global);
                    idle = Some(Idle { selector, counter, global });
                }
            }
            (!pmu.has_global_control || M::try_write_msr(irq, msr::AMD_STATUS_CLEAR, 0))
                .then_some(())?;
            let idle = idle.filter(|idle| idle.works::<M>(irq, CYCLES))?;
            let optional = writable_bits::<M>(irq, idle.selector, EVENT_HIGH_BITS | PIN_CONTROL);
            Some((pmu, family, COMMON | optional))
        });
        let Some((pmu, family, selector_bits)) = found else { return Ok(None) };
        let units = PerCpu::new(cx, |_| Ok(Unit::default()))?;
        let overflows = PerCpu::new(cx, |_| Ok(Default::default()))?;
        let banks = Banks::probe(cx, family, pmu.counters)?;
        Ok(Some(Self { pmu, family, selector_bits, units, overflows, banks }))
    }

    #[inline]
    fn outside(&self, row: u32) -> Option<(&Bank<M>, u32)> {
        if row < self.pmu.counters { None } else { self.banks.of_row(row) }
    }

    fn row<'a>(&'a self, irq: &'a IrqOff, row: u32) -> Option<&'a Row> {
        self.units.get(irq)?.rows.get(row as usize)
    }

    fn overflow(&self, cpu: &Pinned, row: u32) -> Option<&Overflow> {
        self.overflows.of(cpu.cpu())?.get(row as usize)
    }

    fn sampler(&self, cpu: &Pinned, row: u32) -> Option<&Sampler> {
        self.overflow(cpu, row).map(|shared| &shared.sampler)
    }

    fn is_pair(&self, cpu: &Pinned, row: u32) -> bool {
        self.overflow(cpu, row).is_some_and(|shared| shared.is_pair.load(Relaxed))
    }

    fn clear_status(&self, cpu: &Pinned, rows: u64) {
        if rows != 0 && self.pmu.has_global_control {
            M::write_msr(cpu, msr::AMD_STATUS_CLEAR, rows);
        }
    }

    fn register(&self, cpu: &Pinned, row: u32) -> Register<impl Fn() -> u64, impl Fn(u64)> {
        let (_, counter) = msrs(&self.pmu, row);
        Register {
            width: WIDTH,
            read: move || M::rdpmc(cpu, row),
            write: move |value| {
                M::write_msr(cpu, counter, value & (row_bit(WIDTH) - 1));
                // A pair overflows at 64 bits. With these set, it does so when the low 48 wrap.
                if self.is_pair(cpu, row) {
                    M::write_msr(cpu, msrs(&self.pmu, row + 1).1, 0xFFFF);
                }
            },
        }
    }

    /// Each counter has its own switch, which works on every generation.
    fn set_enabled(&self, irq: &IrqOff, rows: u64, enable: u64) {
        let own = rows & (row_bit(self.pmu.counters) - 1);
        if own != rows {
            self.banks.switch(irq, rows, enable != 0);
        }
        for row in members(own) {
            if let Some(config) = self.configuration(irq, row) {
                let is_armed = self.sampler(irq, row).is_some_and(Sampler::is_armed);
                let interrupt = if is_armed { INTERRUPT } else { 0 };
                let select = |row, value| M::write_msr(irq, msrs(&self.pmu, row).0, value);
                if config.is_pair && enable != 0 {
                    select(row + 1, MERGE | ENABLE);
                }
                select(row, config.selector | interrupt | enable);
                if config.is_pair && enable == 0 {
                    select(row + 1, 0);
                }
            }
        }
    }
}

impl<M: Machine> ClassOps for Amd<M> {
    fn info(&self) -> ClassInfo {
        let rows =
            self.banks.each().fold(self.pmu.counters, |rows, (_, bank, _)| rows + bank.rows());
        ClassInfo { class: Class::K8, caps: CAPS, width: WIDTH, rows, shareable: false }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("K8-")
    }

    fn cpu_init(&self, irq: &IrqOff) -> u64 {
        let Some(unit) = self.units.get(irq) else { return 0 };
        for (number, row) in (0..self.pmu.counters).zip(&unit.rows) {
            let (selector, counter) = msrs(&self.pmu, number);
            row.saved.set((M::read_msr(irq, selector), M::read_msr(irq, counter)));
            if row.saved.get().0 & ENABLE == 0 {
                unit.ours.update(|ours| ours | row_bit(number));
            }
        }
        if self.pmu.has_global_control {
            unit.saved_global.set(M::read_msr(irq, msr::AMD_GLOBAL_CONTROL));
            M::write_msr(irq, msr::AMD_GLOBAL_CONTROL, unit.saved_global.get() | unit.ours.get());
        }
        let own = (row_bit(self.pmu.counters) - 1) & !unit.ours.get();
        self.banks
            .each()
            .fold(own, |rows, (_, bank, first)| rows | bank.reserved(irq).wrapping_shl(first))
    }

    fn cpu_fini(&self, irq: &IrqOff) {
        let Some(unit) = self.units.get(irq) else { return };
        for number in members(unit.ours.get()) {
            let Some(row) = unit.rows.get(number as usize) else { continue };
            let (selector, counter) = msrs(&self.pmu, number);
            let (saved_selector, saved_counter) = row.saved.get();
            M::write_msr(irq, selector, saved_selector);
            M::write_msr(irq, counter, saved_counter);
        }
        if self.pmu.has_global_control {
            M::write_msr(irq, msr::AMD_STATUS_CLEAR, unit.ours.get());
            M::write_msr(irq, msr::AMD_GLOBAL_CONTROL, unit.saved_global.get());
        }
    }

    fn allocate(&self, _: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        // Stock's library sends its oldest events by a number that only stock's module can turn into
        // an encoding.
        match Outside::of(&request.md) {
            _ if request.flags & Flags::EV_PMU.bits() == 0 => return Err(Refusal::CannotCount),
            Some(unit) => return self.banks.allocate(unit, request.md.config, rows),
            None if request.md.auxiliary as u32 != 0 => return Err(Refusal::CannotCount),
            None => {}
        }
        let selector = selector::requested(request, self.selector_bits)?;
        let able = constraints::counters(self.family, selector) & (row_bit(self.pmu.counters) - 1);
        let is_pair = constraints::needs_pair(self.family, selector);
        if able == 0 || (is_pair && MERGE & !self.selector_bits != 0) {
            return Err(Refusal::CannotCount);
        }
        let row = first_row(rows & able & if is_pair { rows >> 1 } else { rows })?;
        // Before family 0x15, all cores of a node share the four counters behind these events.
        let is_disturbed = self.family < 0x15 && selector & 0xFF >= 0xE0;
        Ok((row, Config { selector, width: WIDTH, is_pair, is_disturbed, ..Config::default() }))
    }

    fn is_common_to(&self, row: u32, cpus: [u32; 2]) -> bool {
        self.banks.of_row(row).is_some_and(|(bank, _)| bank.is_common_to(cpus))
    }

    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        if let Some((bank, row)) = self.outside(row) {
            return bank.configure(irq, row, config);
        }
        self.row(irq, row).inspect(|row| row.config.set(config.copied()));
        let is_pair = config.is_some_and(|config| config.is_pair);
        self.overflow(irq, row).inspect(|shared| shared.is_pair.store(is_pair, Relaxed));
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        match self.outside(row) {
            Some((bank, row)) => bank.configuration(irq, row),
            None => self.row(irq, row)?.config.get(),
        }
    }

    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        match self.outside(row) {
            Some((bank, row)) => bank.read(irq, row),
            None => {
                self.sampler(irq, row).map_or(0, |sampler| sampler.count(|| M::rdpmc(irq, row)))
            }
        }
    }

    fn peek(&self, cpu: &Pinned, row: u32, _: &Config) -> Option<u64> {
        self.sampler(cpu, row).map(|sampler| sampler.count(|| M::rdpmc(cpu, row)))
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        // The second row of a pair looks idle to the engine.
        if row < self.pmu.counters && !self.is_pair(irq, row.wrapping_sub(1)) {
            self.sampler(irq, row).inspect(|sampler| sampler.rebase(0, 0));
            (self.register(irq, row).write)(value);
        }
    }

    fn exposure(&self, row: u32) -> Exposure {
        if row < self.pmu.counters { Exposure::Gated(Live::Rdpmc(row)) } else { Exposure::Hidden }
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        if let Some(sampler) = self.sampler(irq, row) {
            sampler.prepare(0, STRIDES);
            sampler.arm(&self.register(irq, row), first, period);
        }
        self.clear_status(irq, row_bit(row));
    }

    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        self.sampler(irq, row)
            .map(|sampler| sampler.disarm(&self.register(irq, row)))
            .unwrap_or_default()
    }

    fn interrupt(&self, pmi: &Pmi, pace: Pace, visit: &mut dyn FnMut(u32, u64)) -> bool {
        let mut overflowed = 0;
        for row in 0..self.pmu.counters {
            let register = self.register(pmi, row);
            if let Some(sampler) =
                self.sampler(pmi, row).filter(|sampler| sampler.has_overflowed(&register))
            {
                visit(row, sampler.serve(&register, pace));
                overflowed |= row_bit(row);
            }
        }
        self.clear_status(pmi, overflowed);
        overflowed != 0
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        self.set_enabled(irq, rows, ENABLE);
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        self.set_enabled(irq, rows, 0);
    }
}
