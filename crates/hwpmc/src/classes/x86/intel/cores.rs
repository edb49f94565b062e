//! One core's counters, both kinds, numbered by their bits in the global registers.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use pmc_abi::pmu::{FIXED_MAX, PROGRAMMABLE_MAX};
use pmc_abi::rules::{members, row_bit};

use super::constraints::FIXED_SHIFT;
use super::features::{COUNTERS_FROZEN, Features, Kind, OTHERS};
use super::lbr::DEBUG_CONTROL;
use super::pebs::STORE_OVERFLOW;
use super::siblings::Claims;
use super::store::Store;
use crate::arch::x86::{Machine, is_efficient, msr};
use crate::class::{Config, Sampler};
use crate::classes::x86::selector::{ENABLE, INTERRUPT};
use crate::support::{Lazy, PerCpu};
use crate::{IrqOff, Pinned, Result, Sleepable};

/// In debug control: stop every counter from an overflow until its handler has run. Counts would
/// lack the events in between, so the driver turns this off.
const FREEZE_ON_INTERRUPT: u64 = 1 << 12;

pub const COUNTERS: usize = (PROGRAMMABLE_MAX + FIXED_MAX) as usize;

/// A counter's place in an array of them all.
pub fn index_of(bit: u32) -> usize {
    bit.checked_sub(FIXED_SHIFT).map_or(bit, |fixed| PROGRAMMABLE_MAX + fixed) as usize
}

#[derive(Default)]
pub struct Counter {
    pub config: Cell<Option<Config>>,
    /// The selector that it can count with no further priming, or `Some(0)` for any.
    pub primed_for: Cell<Option<u64>>,
    saved_selector: Cell<u64>,
    saved_value: Cell<u64>,
}

#[derive(Default)]
pub struct Unit {
    counters: [Counter; COUNTERS],
    /// The counters that are not firmware's.
    pub ours: Cell<u64>,
    /// What the two control registers hold, so that they need not be read.
    pub global: Cell<u64>,
    pub fixed_control: Cell<u64>,
    pub saved_force_abort: Cell<u64>,
    saved_global: Cell<u64>,
    saved_fixed_control: Cell<u64>,
    saved_debug_control: Cell<u64>,
    saved_others: [Cell<u64>; OTHERS],
}

impl Unit {
    pub fn counter(&self, bit: u32) -> Option<&Counter> {
        self.counters.get(index_of(bit))
    }

    /// The counters in a set, each with its bit.
    pub fn among(&self, set: u64) -> impl Iterator<Item = (u32, &Counter)> {
        members(set).filter_map(|bit| Some((bit, self.counter(bit)?)))
    }
}

pub struct Core<M: Machine> {
    pub features: Features,
    pub units: PerCpu<M, Unit>,
    pub overflows: PerCpu<M, Overflows>,
    pub store: Lazy<M, Store<M>>,
    pub claims: Claims,
    /// The status bits that go with any overflow.
    aftermath: u64,
}

impl<M: Machine> Core<M> {
    pub fn new(cx: &mut Sleepable, features: Features) -> Result<Self> {
        let units = PerCpu::new(cx, |_| Ok(Unit::default()))?;
        let overflows = PerCpu::new(cx, |_| Ok(Overflows::default()))?;
        let aftermath = Features::freeze_bits(&features.pmu) & COUNTERS_FROZEN
            | if features.precision.is_some() { STORE_OVERFLOW } else { 0 };
        let (store, claims) = (Lazy::new(), Claims::default());
        Ok(Self { features, units, overflows, store, claims, aftermath })
    }

    /// This CPU's kind of core.
    #[inline]
    pub fn kind(&self, cpu: &Pinned) -> &Kind {
        let [performance, efficiency] = &self.features.kinds;
        let is_efficient =
            self.overflows.of(cpu.cpu()).is_some_and(|it| it.is_efficient.load(Relaxed));
        if is_efficient { efficiency } else { performance }
    }

    /// Saves the registers, and stops every counter that firmware does not use.
    pub fn init(&self, irq: &IrqOff) {
        let Some(unit) = self.units.get(irq) else { return };
        let is_efficient = is_efficient::<M>(irq);
        self.overflows.get(irq).inspect(|shared| shared.is_efficient.store(is_efficient, Relaxed));
        unit.saved_global.set(M::read_msr(irq, msr::GLOBAL_CONTROL));
        unit.saved_fixed_control.set(M::read_msr(irq, msr::FIXED_CONTROL));
        unit.fixed_control.set(unit.saved_fixed_control.get());
        if self.features.has_debug_control {
            unit.saved_debug_control.set(M::read_msr(irq, DEBUG_CONTROL));
            M::write_msr(irq, DEBUG_CONTROL, unit.saved_debug_control.get() & !FREEZE_ON_INTERRUPT);
        }
        if self.features.can_abort_transactions {
            unit.saved_force_abort.set(M::read_msr(irq, msr::TSX_FORCE_ABORT));
        }
        for (saved, other) in unit.saved_others.iter().zip(self.features.others(self.kind(irq))) {
            saved.set(M::read_msr(irq, other));
        }
        for (bit, counter) in unit.among(self.features.all_counters()) {
            let is_taken = match bit.checked_sub(FIXED_SHIFT) {
                Some(fixed) => unit.fixed_control.get() >> (4 * fixed) & 0b11 != 0,
                None => {
                    counter.saved_selector.set(M::read_msr(irq, msr::SELECTORS + bit));
                    counter.saved_selector.get() & ENABLE != 0
                        || (bit == 3
                            && self.features.pmu.tsx_takes_counter_3
                            && !self.features.can_abort_transactions)
                }
            };
            counter.saved_value.set(self.read(irq, bit));
            counter.primed_for.set(None);
            unit.ours.update(|ours| if is_taken { ours } else { ours | row_bit(bit) });
        }
        self.set_global(irq, unit, unit.saved_global.get() & !unit.ours.get());
        self.clear_status(irq, unit.ours.get() | Features::freeze_bits(&self.features.pmu));
    }

    /// Those of a set of counters that are someone else's.
    pub fn reserved(&self, irq: &IrqOff, counters: u64) -> u64 {
        self.units.get(irq).map_or(counters, |unit| counters & !unit.ours.get())
    }

    /// Puts back what `init` saved. All our counters have stopped.
    pub fn fini(&self, irq: &IrqOff) {
        let Some(unit) = self.units.get(irq) else { return };
        for (bit, counter) in unit.among(unit.ours.get()) {
            if bit < FIXED_SHIFT {
                M::write_msr(irq, msr::SELECTORS + bit, counter.saved_selector.get());
            }
            self.write(irq, bit, counter.saved_value.get());
        }
        for (saved, other) in unit.saved_others.iter().zip(self.features.others(self.kind(irq))) {
            M::write_msr(irq, other, saved.get());
        }
        M::write_msr(irq, msr::FIXED_CONTROL, unit.saved_fixed_control.get());
        self.clear_status(irq, unit.ours.get() | Features::freeze_bits(&self.features.pmu));
        if self.features.has_debug_control {
            M::write_msr(irq, DEBUG_CONTROL, unit.saved_debug_control.get());
        }
        self.set_global(irq, unit, unit.saved_global.get());
    }

    pub fn set_global(&self, irq: &IrqOff, unit: &Unit, enabled: u64) {
        unit.global.set(enabled);
        M::write_msr(irq, msr::GLOBAL_CONTROL, enabled);
    }

    /// Clears the overflow bits of a set of counters and of the store, and any freeze of counters.
    pub fn clear_status(&self, cpu: &Pinned, counters: u64) {
        M::write_msr(cpu, msr::STATUS_RESET, counters | self.aftermath);
    }

    pub fn configuration(&self, irq: &IrqOff, bit: u32) -> Option<Config> {
        self.units.get(irq)?.counter(bit)?.config.get()
    }

    /// Programs a counter's selector. Its own switch stays on: the global register starts and stops
    /// it.
    pub fn write_selector(&self, irq: &IrqOff, row: u32, interrupts: bool) {
        let switches = ENABLE | if interrupts { INTERRUPT } else { 0 };
        let selector = self.configuration(irq, row).map_or(0, |config| config.selector | switches);
        M::write_msr(irq, msr::SELECTORS + row, selector);
    }

    #[inline]
    pub fn read(&self, cpu: &Pinned, bit: u32) -> u64 {
        self.sampler(cpu, bit).map_or(0, |sampler| sampler.count(self.register(cpu, bit).read))
    }

    pub fn write(&self, irq: &IrqOff, bit: u32, value: u64) {
        self.sampler(irq, bit).inspect(|sampler| sampler.rebase(0, 0));
        (self.register(irq, bit).write)(value);
    }

    pub fn start(&self, irq: &IrqOff, counters: u64) {
        if let Some(unit) = self.units.get(irq) {
            if self.features.needs_priming {
                self.prime_if_needed(irq, unit, counters);
            }
            self.set_global(irq, unit, unit.global.get() | counters);
        }
    }

    pub fn stop(&self, irq: &IrqOff, counters: u64) {
        self.units
            .get(irq)
            .inspect(|unit| self.set_global(irq, unit, unit.global.get() & !counters));
    }

    pub fn reset(&self, irq: &IrqOff, counters: u64) {
        let Some(unit) = self.units.get(irq) else { return };
        let running = unit.global.get();
        self.set_global(irq, unit, running & !counters);
        members(counters).for_each(|bit| self.write(irq, bit, 0));
        self.clear_status(irq, counters);
        self.set_global(irq, unit, running);
    }
}

/// What a core shares with its NMI handler.
#[derive(Default)]
pub struct Overflows {
    pub samplers: [Sampler; COUNTERS],
    is_efficient: AtomicBool,
    /// Set while the erratum's priming has the programmable counters, and the handler must keep off
    /// them.
    pub is_priming: AtomicBool,
    /// The set of counters that write precise records.
    pub precise: AtomicU64,
}
