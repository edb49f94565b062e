//! The ARMV8 class. Its rows are the programmable counters and then the cycle counter, so the first
//! ones are numbered as stock's are.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use pmc_abi::op::{Allocate, ArmCore};
use pmc_abi::rules::{Refusal, members, row_bit};
use pmc_abi::{Caps, Class, Live};

use super::features::{CPU_CYCLES, Features};
use super::takeover::Saved;
use crate::arch::Topology;
use crate::arch::arm64::SystemRegister::{
    CountEnableClear, CountEnableSet, Counter, EventType, InterruptEnableClear, InterruptEnableSet,
    OverflowClear,
};
use crate::arch::arm64::{CYCLE_COUNTER, Registers};
use crate::class::{
    ClassInfo, ClassOps, Config, Exposure, KindEncoding, Pace, Register, RowName, Sampler,
    Unfinished, first_row,
};
use crate::support::{List, PerCpu};
use crate::{IrqOff, Kernel, Pinned, Pmi, Result, Sleepable};

struct Unit<K: Kernel> {
    /// By row.
    configs: List<K, Cell<Option<Config>>>,
    saved: Saved,
}

/// What a core shares with its interrupt handler.
struct Overflows<K: Kernel> {
    /// By row.
    samplers: List<K, Sampler>,
    /// The set of counters that interrupt.
    armed: AtomicU64,
}

pub struct Armv8<M: Kernel> {
    features: Features<M>,
    units: PerCpu<M, Unit<M>>,
    overflows: PerCpu<M, Overflows<M>>,
}

impl<M: Kernel + Registers> Armv8<M> {
    pub fn probe(cx: &mut Sleepable, topology: &Topology<M>) -> Result<Option<Self>> {
        let Some(features) = Features::survey(cx, topology)? else { return Ok(None) };
        let rows = features.counters as usize + 1;
        let units = PerCpu::new(cx, |cx| {
            let configs = List::filled(cx, rows, |_| Ok(Cell::new(None)))?;
            Ok(Unit { configs, saved: Saved::default() })
        })?;
        let overflows = PerCpu::new(cx, |cx| {
            let samplers = List::filled(cx, rows, |_| Ok(Sampler::default()))?;
            Ok(Overflows { samplers, armed: AtomicU64::new(0) })
        })?;
        Ok(Some(Self { features, units, overflows }))
    }

    fn cycle_row(&self) -> u32 {
        self.features.counters
    }

    /// The counter that a row stands for.
    fn number(&self, row: u32) -> u32 {
        if row == self.cycle_row() { CYCLE_COUNTER } else { row }
    }

    /// The counters that a set of rows stands for.
    fn numbers(&self, rows: u64) -> u64 {
        let cycles = rows.wrapping_shr(self.cycle_row());
        rows ^ cycles.wrapping_shl(self.cycle_row()) | cycles << CYCLE_COUNTER
    }

    fn width(&self, row: u32) -> u32 {
        if row == self.cycle_row() { 64 } else { self.features.width() }
    }

    fn sampler(&self, cpu: &Pinned, row: u32) -> Option<&Sampler> {
        self.overflows.of(cpu.cpu())?.samplers.get(row as usize)
    }

    /// A 32-bit counter is read with its sign extended. While it samples it stays within 2^31 of its
    /// overflow, so it then passes for a 64-bit one, and a period can be longer than it is.
    #[inline]
    fn register(&self, cpu: &Pinned, row: u32) -> Register<impl Fn() -> u64, impl Fn(u64)> {
        let (number, unused) = (self.number(row), 64 - self.width(row));
        Register {
            width: 64,
            read: move || {
                ((M::mrs(cpu, Counter(number)) << unused).cast_signed() >> unused).cast_unsigned()
            },
            write: move |value| M::msr(cpu, Counter(number), value << unused >> unused),
        }
    }

    #[inline]
    fn count(&self, cpu: &Pinned, row: u32) -> u64 {
        self.sampler(cpu, row).map_or(0, |sampler| sampler.count(self.register(cpu, row).read))
    }

    fn set_armed(&self, irq: &IrqOff, change: impl FnOnce(u64) -> u64) {
        self.overflows
            .get(irq)
            .inspect(|it| it.armed.store(change(it.armed.load(Relaxed)), Relaxed));
    }
}

impl<M: Kernel + Registers> ClassOps for Armv8<M> {
    fn info(&self) -> ClassInfo {
        let caps = Caps::INTERRUPT | Caps::USER | Caps::SYSTEM | Caps::READ | Caps::WRITE;
        ClassInfo {
            class: Class::ARMV8,
            caps: caps | Caps::QUALIFIER,
            width: self.features.width(),
            rows: self.features.counters + 1,
            shareable: false,
        }
    }

    fn describe(&self) -> RowName {
        RowName::Numbered("ARMV8-")
    }

    fn arm_core(&self, kind: usize) -> Option<ArmCore> {
        self.features.core(kind)
    }

    fn cpu_init(&self, irq: &IrqOff) -> u64 {
        let Some(unit) = self.units.get(irq) else { return 0 };
        let rows = row_bit(self.info().rows) - 1;
        let theirs = unit.saved.take::<M>(irq, self.numbers(rows), self.features.width());
        members(theirs).fold(0, |rows, number| rows | row_bit(number.min(self.cycle_row())))
    }

    fn cpu_fini(&self, irq: &IrqOff) {
        self.units.get(irq).inspect(|unit| unit.saved.give_back::<M>(irq));
    }

    fn knows_each_kind(&self) -> bool {
        true
    }

    fn allocate(&self, cx: &mut Sleepable, request: &Allocate, rows: u64) -> Result<(u32, Config)> {
        let mut only = [KindEncoding { fields: Some(request.md), config: None }];
        let row = self.allocate_by_kind(cx, request, &mut only, rows)?;
        Ok((row, only[0].config.unwrap_or_default()))
    }

    fn allocate_by_kind(
        &self,
        _: &mut Sleepable,
        request: &Allocate,
        kinds: &mut [KindEncoding],
        rows: u64,
    ) -> Result<u32> {
        let event = |kind: &KindEncoding| kind.fields.map(|it| self.features.event(request, &it));
        let is_cycles = kinds.iter().filter_map(event).all(|event| event == Ok(CPU_CYCLES));
        let takes_cycle_row = is_cycles && rows & row_bit(self.cycle_row()) != 0;
        let filter = self.features.filter(request);
        for (number, kind) in kinds.iter_mut().enumerate() {
            kind.config = match event(kind).transpose()? {
                Some(_) if takes_cycle_row => Some((filter, 64)),
                Some(event) if self.features.has(number, event) => {
                    Some((filter | u64::from(event), self.features.width()))
                }
                _ => None,
            }
            .map(|(selector, width)| Config { selector, width, ..Config::default() });
        }
        if takes_cycle_row {
            Ok(self.cycle_row())
        } else if kinds.iter().any(|kind| kind.config.is_some()) {
            first_row(rows & !row_bit(self.cycle_row()))
        } else {
            Err(if is_cycles { Refusal::NoFreeRow } else { Refusal::CannotCount })
        }
    }

    #[inline]
    fn configure(&self, irq: &IrqOff, row: u32, config: Option<&Config>) {
        let stored = self.units.get(irq).and_then(|unit| unit.configs.get(row as usize));
        stored.inspect(|stored| stored.set(config.copied()));
        config.inspect(|config| M::msr(irq, EventType(self.number(row)), config.selector));
    }

    fn configuration(&self, irq: &IrqOff, row: u32) -> Option<Config> {
        self.units.get(irq)?.configs.get(row as usize)?.get()
    }

    #[inline]
    fn read(&self, irq: &IrqOff, row: u32) -> u64 {
        self.count(irq, row)
    }

    fn peek(&self, cpu: &Pinned, row: u32, _: &Config) -> Option<u64> {
        Some(self.count(cpu, row))
    }

    fn write(&self, irq: &IrqOff, row: u32, value: u64) {
        self.sampler(irq, row).inspect(|sampler| sampler.rebase(0, 0));
        (self.register(irq, row).write)(value);
    }

    fn exposure(&self, row: u32) -> Exposure {
        Exposure::Gated(Live::Rdpmc(self.number(row)))
    }

    fn start(&self, irq: &IrqOff, rows: u64) {
        M::isb(irq);
        M::msr(irq, CountEnableSet, self.numbers(rows));
    }

    fn stop(&self, irq: &IrqOff, rows: u64) {
        M::msr(irq, CountEnableClear, self.numbers(rows));
        M::isb(irq);
    }

    fn arm(&self, irq: &IrqOff, row: u32, first: u64, period: u64) {
        let bit = row_bit(self.number(row));
        self.sampler(irq, row).inspect(|it| it.arm(&self.register(irq, row), first, period));
        self.set_armed(irq, |armed| armed | bit);
        M::msr(irq, OverflowClear, bit);
        M::msr(irq, InterruptEnableSet, bit);
    }

    /// The interrupt is a level, which falls with its enable bit, so none is owed.
    fn disarm(&self, irq: &IrqOff, row: u32) -> Unfinished {
        let bit = row_bit(self.number(row));
        M::msr(irq, InterruptEnableClear, bit);
        self.set_armed(irq, |armed| armed & !bit);
        let unfinished = self.sampler(irq, row).map(|it| it.disarm(&self.register(irq, row)));
        Unfinished { owes_interrupt: false, ..unfinished.unwrap_or_default() }
    }

    /// A counter is armed only while it runs. It stops here so that no event comes between the read
    /// and the write that reload it.
    fn interrupt(&self, pmi: &Pmi, pace: Pace, visit: &mut dyn FnMut(u32, u64)) -> bool {
        let armed = self.overflows.of(pmi.cpu()).map_or(0, |it| it.armed.load(Relaxed));
        let overflowed = M::mrs(pmi, OverflowClear) & armed;
        if overflowed == 0 {
            return false;
        }
        M::msr(pmi, CountEnableClear, overflowed);
        M::isb(pmi);
        M::msr(pmi, OverflowClear, overflowed);
        for row in members(overflowed).map(|number| number.min(self.cycle_row())) {
            let register = self.register(pmi, row);
            self.sampler(pmi, row).inspect(|sampler| visit(row, sampler.serve(&register, pace)));
        }
        M::isb(pmi);
        M::msr(pmi, CountEnableSet, overflowed);
        true
    }
}
