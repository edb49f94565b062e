//! Arm's PMUv3, from the Architecture Reference Manual's chapter on the Performance Monitors.
//!
//! The cores are in Non-secure state, and have EL2 and no EL3.

use crate::bits::{bit, initial_value, low};
use crate::{ControlState, Counter, Reason, Ring, Violation};

/// An AArch64 system register, by its name in the manual.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are the manual's")]
pub enum ArmRegister {
    Midr,
    IdAa64dfr0,
    CurrentEl,
    Pmcr,
    Pmceid0,
    Pmceid1,
    Pmcntenset,
    Pmcntenclr,
    Pmintenset,
    Pmintenclr,
    Pmovsset,
    Pmovsclr,
    Pmccntr,
    Pmccfiltr,
    Pmevcntr(u32),
    Pmevtyper(u32),
}

const CPU_CYCLES: u64 = 0x11;
/// The cycle counter's bit in a set of counters.
const C: u32 = 31;
/// Where the cycle counter is kept, after the most event counters that a design has.
const CYCLE_PLACE: usize = 7;

/// Bits of PMCR_EL0.
const E: u64 = bit(0);
const D: u64 = bit(3);
const DP: u64 = bit(5);
const LC: u64 = bit(6);
const LP: u64 = bit(7);

/// Bits of an event type.
const P: u64 = bit(31);
const U: u64 = bit(30);
const NSH: u64 = bit(27);

/// One kind of core, and the level at which its kernel runs.
#[derive(Debug)]
pub(crate) struct Design {
    midr: u64,
    /// ID_AA64DFR0_EL1.PMUVer.
    version: u64,
    counters: u32,
    /// The common events below 0x40, and those from 0x4000, with a bit for each.
    events: [u64; 2],
    kernel_level: u64,
}

impl Design {
    pub(crate) const CORTEX_A57: Design = Design {
        midr: 0x411F_D073,
        version: 1,
        counters: 6,
        events: [0x7FFF_0F3F, 0],
        kernel_level: 1,
    };
    /// Firmware keeps two of its six counters for itself, by MDCR_EL2.HPMN.
    pub(crate) const CORTEX_A53: Design =
        Design { midr: 0x410F_D034, counters: 4, events: [0x67FF_BFFF, 0], ..Design::CORTEX_A57 };
    pub(crate) const NEOVERSE_N2: Design = Design {
        midr: 0x410F_D490,
        version: 6,
        counters: 6,
        events: [0xFEF2_AE7F_7FFF_0F3F, 0x0077_0F7F],
        kernel_level: 2,
    };
    pub(crate) const WITHOUT_PMU: Design =
        Design { version: 0, counters: 0, kernel_level: 1, ..Design::NEOVERSE_N2 };

    fn has_long_counters(&self) -> bool {
        self.version >= 6
    }

    fn lacks(&self, event: u64) -> bool {
        let [common, extended] = self.events;
        match event {
            0..0x40 => common & bit(event as u32) == 0,
            0x4000..0x4040 => extended & bit(event as u32 & 0x3F) == 0,
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Arm {
    design: &'static Design,
    pmcr: u64,
    enabled: u64,
    interrupting: u64,
    overflowed: u64,
    types: [u64; 8],
    pub(crate) values: [u64; 8],
    /// The counters that have been given a type, or been stopped, with no ISB since.
    retyped: u64,
    stopping: u64,
    firmware: u64,
    pub(crate) violation: Option<Violation>,
}

fn place(number: u32) -> usize {
    if number == C { CYCLE_PLACE } else { number as usize }
}

fn counter(number: u32) -> Counter {
    if number == C { Counter::Fixed(0) } else { Counter::Programmable(number) }
}

impl Arm {
    /// A reset clears PMCR_EL0.E, and leaves all else unknown.
    pub(crate) fn new(design: &'static Design, cpu: u32) -> Arm {
        let all = low(design.counters) | bit(C);
        Arm {
            design,
            pmcr: D,
            enabled: all & 0x8000_0015,
            interrupting: all & 0x8000_0026,
            overflowed: all & 0x8000_0033,
            types: [0x08, 0x11, 0x08, 0x11, 0x08, 0x11, 0x08, 0],
            values: core::array::from_fn(|index| initial_value(cpu, index as u32)),
            retyped: 0,
            stopping: 0,
            firmware: 0,
            violation: None,
        }
    }

    fn all(&self) -> u64 {
        low(self.design.counters) | bit(C)
    }

    fn running(&self) -> u64 {
        if self.pmcr & E == 0 { 0 } else { self.enabled }
    }

    fn value_mask(&self, number: u32) -> u64 {
        low(if number == C || self.design.has_long_counters() { 64 } else { 32 })
    }

    /// The bits whose carry sets a counter's overflow flag.
    fn overflow_mask(&self, number: u32) -> u64 {
        low(if self.pmcr & (if number == C { LC } else { LP }) == 0 { 32 } else { 64 })
    }

    fn violate(&mut self, counters: u64, violation: fn(Counter) -> Violation) {
        if counters != 0 {
            self.violation.get_or_insert(violation(counter(counters.trailing_zeros())));
        }
    }

    fn event_counter(&self, number: u32) -> Result<u32, Reason> {
        if number < self.design.counters { Ok(number) } else { Err(Reason::Unknown) }
    }

    pub(crate) fn mrs(&mut self, register: ArmRegister) -> Result<u64, Reason> {
        let at = |array: &[u64; 8], number| array.get(place(number)).copied().unwrap_or(0);
        let [common, extended] = self.design.events;
        Ok(match register {
            ArmRegister::Midr => self.design.midr,
            ArmRegister::IdAa64dfr0 => 0x1030_5006 | self.design.version << 8,
            ArmRegister::CurrentEl => self.design.kernel_level << 2,
            _ if self.design.version == 0 => return Err(Reason::Unknown),
            ArmRegister::Pmcr => 0x4100_0000 | u64::from(self.design.counters) << 11 | self.pmcr,
            ArmRegister::Pmceid0 => extended << 32 | common & low(32),
            ArmRegister::Pmceid1 => extended & !low(32) | common >> 32,
            ArmRegister::Pmcntenset | ArmRegister::Pmcntenclr => self.enabled,
            ArmRegister::Pmintenset | ArmRegister::Pmintenclr => self.interrupting,
            ArmRegister::Pmovsset | ArmRegister::Pmovsclr => self.overflowed,
            ArmRegister::Pmccfiltr => at(&self.types, C),
            ArmRegister::Pmevtyper(number) => at(&self.types, self.event_counter(number)?),
            ArmRegister::Pmccntr => {
                self.violate(self.stopping & bit(C), Violation::NotSynchronised);
                at(&self.values, C)
            }
            ArmRegister::Pmevcntr(number) => {
                self.violate(self.stopping & bit(number), Violation::NotSynchronised);
                at(&self.values, self.event_counter(number)?)
            }
        })
    }

    pub(crate) fn msr(&mut self, register: ArmRegister, value: u64) -> Result<(), Reason> {
        let only = |allowed: u64| match value & !allowed {
            0 => Ok(value),
            reserved => Err(Reason::ReservedBits(reserved)),
        };
        let (set, before) = (only(self.all()), self.running());
        match register {
            ArmRegister::Midr | ArmRegister::IdAa64dfr0 | ArmRegister::CurrentEl => {
                return Err(Reason::ReadOnly);
            }
            _ if self.design.version == 0 => return Err(Reason::Unknown),
            ArmRegister::Pmceid0 | ArmRegister::Pmceid1 => return Err(Reason::ReadOnly),
            // The bits that zero every counter count as reserved, since some may be firmware's.
            ArmRegister::Pmcr => {
                let long = if self.design.has_long_counters() { LP } else { 0 };
                self.pmcr = only(E | D | DP | LC | long)?;
            }
            ArmRegister::Pmcntenset => self.enabled |= set?,
            ArmRegister::Pmcntenclr => self.enabled &= !set?,
            ArmRegister::Pmintenset => self.interrupting |= set?,
            ArmRegister::Pmintenclr => self.interrupting &= !set?,
            ArmRegister::Pmovsset => self.overflowed |= set?,
            ArmRegister::Pmovsclr => self.overflowed &= !set?,
            ArmRegister::Pmccfiltr => self.set_type(C, only(P | U | NSH)?),
            ArmRegister::Pmevtyper(number) => {
                let event = low(if self.design.version >= 4 { 16 } else { 10 });
                self.set_type(self.event_counter(number)?, only(P | U | NSH | event)?);
            }
            ArmRegister::Pmccntr => self.set_value(C, value),
            ArmRegister::Pmevcntr(number) => {
                self.set_value(self.event_counter(number)?, only(self.value_mask(number))?);
            }
        }
        let (started, stopped) = (self.running() & !before, before & !self.running());
        self.stopping |= stopped;
        self.violate(stopped & self.firmware, Violation::FirmwareCounterTouched);
        self.violate(started & self.retyped, Violation::NotSynchronised);
        for (number, event) in (0..self.design.counters).zip(self.types.map(|it| it & low(16))) {
            if started & bit(number) != 0 && self.design.lacks(event) {
                let counter = counter(number);
                self.violation.get_or_insert(Violation::CannotCount { counter, event });
            }
        }
        Ok(())
    }

    fn set_type(&mut self, number: u32, value: u64) {
        self.violate(self.firmware & bit(number), Violation::FirmwareCounterTouched);
        self.violate(self.running() & bit(number), Violation::EventChangedWhileRunning);
        self.retyped |= bit(number);
        self.types.get_mut(place(number)).into_iter().for_each(|to| *to = value);
    }

    fn set_value(&mut self, number: u32, value: u64) {
        self.violate(self.firmware & bit(number), Violation::FirmwareCounterTouched);
        self.violate(
            (self.running() | self.stopping) & bit(number),
            Violation::WrittenWhileRunning,
        );
        self.values.get_mut(place(number)).into_iter().for_each(|to| *to = value);
    }

    pub(crate) fn isb(&mut self) {
        (self.retyped, self.stopping) = (0, 0);
    }

    /// Whether a counter now counts `event` in `ring`.
    fn counts(&self, number: u32, event: u64, ring: Ring) -> bool {
        let kind = self.types.get(place(number)).copied().unwrap_or(0);
        let is_admitted = match (ring, self.design.kernel_level) {
            (Ring::User, _) => kind & U == 0,
            (Ring::Kernel, 1) => kind & P == 0,
            (Ring::Kernel, _) => kind & NSH != 0,
        };
        let is_selected = match number {
            C => event == CPU_CYCLES,
            _ => event == kind & low(16) && !self.design.lacks(event),
        };
        self.running() & bit(number) != 0 && is_admitted && is_selected
    }

    fn numbers(&self) -> impl Iterator<Item = u32> + use<> {
        (0..self.design.counters).chain([C])
    }

    /// The events that a counter can take before the one that overflows it.
    fn room(&self, number: u32) -> u64 {
        !self.values.get(place(number)).copied().unwrap_or(0) & self.overflow_mask(number)
    }

    pub(crate) fn cause(&mut self, event: u64, ring: Ring, n: u64) {
        for number in self.numbers() {
            if self.counts(number, event, ring) {
                let n = if number == C && self.pmcr & (D | LC) == D { n / 64 } else { n };
                self.overflowed |= if n > self.room(number) { bit(number) } else { 0 };
                let mask = self.value_mask(number);
                let value = self.values.get_mut(place(number));
                value.into_iter().for_each(|value| *value = value.wrapping_add(n) & mask);
            }
        }
    }

    pub(crate) fn run(&mut self, cycles: u64) {
        self.cause(CPU_CYCLES, Ring::Kernel, cycles);
    }

    pub(crate) fn until_interrupt(&self, event: u64, ring: Ring) -> Option<u64> {
        (self.numbers())
            .filter(|&it| self.interrupting & bit(it) != 0 && self.counts(it, event, ring))
            .map(|number| self.room(number).saturating_add(1))
            .min()
    }

    /// The level of the interrupt's line.
    pub(crate) fn asks_for_interrupt(&self) -> bool {
        self.pmcr & E != 0 && self.interrupting & self.overflowed != 0
    }

    /// Firmware that uses a counter has put the others in order too.
    pub(crate) fn hold_for_firmware(&mut self, held: Counter) {
        let number = if let Counter::Programmable(number) = held { number } else { C };
        self.firmware |= bit(number);
        (self.pmcr, self.enabled, self.interrupting) = (E, self.firmware, 0);
    }

    pub(crate) fn set_near_wrap(&mut self, headroom: u64) {
        for number in self.numbers() {
            let near = headroom.wrapping_neg() & self.value_mask(number);
            self.values.get_mut(place(number)).into_iter().for_each(|value| *value = near);
        }
    }

    pub(crate) fn control_state(&self) -> ControlState {
        ControlState {
            selectors: self.types,
            global_control: self.enabled,
            global_status: self.overflowed,
            pmcr: self.pmcr,
            interrupt_enable: self.interrupting,
            ..ControlState::default()
        }
    }
}
