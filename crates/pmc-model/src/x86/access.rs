//! RDMSR, WRMSR and RDPMC, once a vendor's map has said what a number means.

use super::fields::{Extra, fixed, selector};
use super::{X86, amd, intel, lbr, rapl};
use crate::{Counter, Reason};

/// What an MSR is.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Selector(u32),
    Value(Counter),
    /// A counter that takes the low half of a write and extends its sign.
    SignExtendedValue(Counter),
    FixedControl,
    GlobalControl,
    GlobalStatus,
    /// Writing a one clears that bit of the status.
    StatusReset,
    InUse,
    DebugControl,
    TsxForceAbort,
    Extra(Extra),
    PebsEnable,
    PebsGroups,
    DebugStore,
    /// `PERF_METRICS`, which can only be zeroed.
    Shares,
    BranchControl,
    BranchTop,
    /// A write clears the records.
    BranchDepth,
    /// An entry, and which of its three registers.
    BranchRecord(u32, usize),
    Constant(u64),
}

impl Role {
    /// The counter whose value the MSR holds.
    pub(super) fn counter(self) -> Option<Counter> {
        match self {
            Role::Value(counter) | Role::SignExtendedValue(counter) => Some(counter),
            _ => None,
        }
    }
}

/// An entry of a vendor's register map.
pub(super) struct Msr {
    role: Role,
    /// The bits that a write may set, or `None` if the register is read-only.
    writable: Option<u64>,
}

impl Msr {
    pub(super) fn writable(role: Role, bits: u64) -> Msr {
        Msr { role, writable: Some(bits) }
    }

    pub(super) fn read_only(role: Role) -> Msr {
        Msr { role, writable: None }
    }
}

/// The position of `msr` among the `count` registers from `base`.
pub(super) fn index_in(msr: u32, base: u32, count: u32) -> Option<u32> {
    msr.checked_sub(base).filter(|&index| index < count)
}

impl X86 {
    pub(crate) fn rdmsr(&self, msr: u32) -> Result<u64, Reason> {
        Ok(match self.look_up(msr)?.role {
            Role::Selector(index) => self.control.local(Counter::Programmable(index)),
            Role::Value(counter) | Role::SignExtendedValue(counter) => self.value(counter),
            Role::FixedControl => self.control.fixed_control,
            Role::GlobalControl => self.control.global_control,
            Role::GlobalStatus => self.control.global_status,
            Role::StatusReset => 0,
            Role::InUse => self.in_use(),
            Role::DebugControl => self.control.debug_control,
            Role::TsxForceAbort => self.control.tsx_force_abort,
            Role::Extra(extra) => self.control.extra(extra),
            Role::PebsEnable => self.control.pebs_enable,
            Role::PebsGroups => self.control.pebs_groups,
            Role::DebugStore => self.control.debug_store,
            Role::BranchControl => self.control.branch_control,
            Role::Shares => self.shares(),
            Role::BranchTop => self.records.top,
            Role::BranchDepth => self.design.branch_depth().into(),
            Role::BranchRecord(index, part) => self.records.value(index, part),
            Role::Constant(value) => value,
        })
    }

    /// Returns whether the write asks for an interrupt.
    pub(crate) fn wrmsr(&mut self, msr: u32, value: u64) -> Result<bool, Reason> {
        let Msr { role, writable } = self.look_up(msr)?;
        let reserved = value & !writable.ok_or(Reason::ReadOnly)?;
        if reserved != 0 {
            return Err(Reason::ReservedBits(reserved));
        }
        let before = self.control.clone();
        self.is_handling &= !matches!(role, Role::Selector(_) | Role::FixedControl);
        match role {
            Role::Selector(index) => self.control.set_selector(index, value),
            Role::Value(counter) => self.set_value(counter, value),
            Role::SignExtendedValue(counter) => {
                self.set_value(counter, i64::from(value as i32).cast_unsigned());
            }
            Role::FixedControl => self.control.fixed_control = value,
            Role::GlobalControl => self.control.global_control = value,
            Role::StatusReset => self.control.global_status &= !value,
            Role::DebugControl => self.control.debug_control = value,
            Role::TsxForceAbort => self.control.tsx_force_abort = value,
            Role::Extra(extra) => self.control.set_extra(extra, value),
            Role::PebsEnable => self.control.pebs_enable = value,
            Role::PebsGroups => self.control.pebs_groups = value,
            Role::DebugStore => self.control.debug_store = value,
            Role::BranchControl => self.control.branch_control = value,
            Role::Shares => self.spent = [0; 4],
            Role::BranchTop => self.records.top = value,
            Role::BranchDepth if value == 0 => return Err(Reason::ReservedBits(0)),
            Role::BranchDepth => self.records.clear(),
            Role::BranchRecord(index, part) => {
                *self.records.register(index, part).ok_or(Reason::Unknown)? = value;
            }
            Role::GlobalStatus | Role::InUse | Role::Constant(_) => return Err(Reason::ReadOnly),
        }
        self.violation = self.violation.or_else(|| self.audit(&before, role));
        if let Some(counter) = role.counter() {
            self.wrapped &= !counter.global_bit();
            self.armed &= !counter.global_bit();
        }
        self.armed &= self.control.pebs_enable;
        self.follow_priming(&before, role, value);
        let samples = |control, it| self.design.is_running(control, it) && control.interrupts(it);
        Ok(self.design.counters().any(|counter| {
            self.control.global_status & counter.global_bit() != 0
                && samples(&self.control, counter)
                && !samples(&before, counter)
        }))
    }

    pub(crate) fn rdpmc(&self, index: u32) -> Result<u64, Reason> {
        let counter = match index.checked_sub(1 << 30) {
            Some(index) => Counter::Fixed(index),
            None => Counter::Programmable(index),
        };
        let high = self.upper_half(counter).map_or(0, |upper| self.value(upper) << 48);
        if self.design.has(counter) { Ok(high | self.value(counter)) } else { Err(Reason::Unknown) }
    }

    fn look_up(&self, msr: u32) -> Result<Msr, Reason> {
        let found = if self.design.is_intel() {
            intel::look_up(self.design, msr)
                .or_else(|| lbr::look_up(self.design, msr))
                .or_else(|| rapl::look_up(self.design, self.energy_used, msr))
        } else {
            amd::look_up(self.design, msr)
        };
        found.ok_or(Reason::Unknown)
    }

    /// Intel's in-use register. A selector claims its counter by having an event code, whether
    /// or not it is enabled. Bit 63 says that some counter asks for an interrupt.
    fn in_use(&self) -> u64 {
        self.design.counters().fold(0, |bits, counter| {
            let claim = match counter {
                Counter::Programmable(_) => selector::CODE,
                Counter::Fixed(_) => fixed::USER | fixed::KERNEL,
            };
            let local = self.control.local(counter);
            let claimed = if local & claim != 0 { counter.global_bit() } else { 0 };
            bits | claimed | u64::from(self.control.interrupts(counter)) << 63
        })
    }
}
