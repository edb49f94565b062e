//! The fields of the control registers.

use crate::bits::bit;
use crate::{ControlState, Counter};

/// An event selector.
pub(super) mod selector {
    use crate::Ring;

    pub const CODE: u64 = 0xFF;
    pub const CODE_AND_UNIT_MASK: u64 = 0xFFFF;
    pub const USER: u64 = 1 << 16;
    pub const KERNEL: u64 = 1 << 17;
    pub const EDGE: u64 = 1 << 18;
    pub const PIN_CONTROL: u64 = 1 << 19;
    pub const INTERRUPT: u64 = 1 << 20;
    pub const ANY_THREAD: u64 = 1 << 21;
    pub const ENABLE: u64 = 1 << 22;
    pub const INVERT: u64 = 1 << 23;
    pub const COUNTER_MASK: u64 = 0xFF << 24;
    /// Intel only: a precise record has the groups that are asked for.
    pub const ADAPTIVE: u64 = 1 << 34;
    /// Intel only, from version 6.
    pub const EXTENDED_UNIT_MASK: u64 = 0xFF << 40;
    /// AMD only: bits 11:8 of the code.
    pub const HIGH_CODE: u64 = 0xF << 32;
    /// AMD only: either bit alone confines counting to that side of a virtual machine.
    pub const HOST_AND_GUEST: u64 = 1 << 41 | GUEST;
    pub const GUEST: u64 = 1 << 40;

    /// The fields that say what is counted.
    pub const EVENT: u64 = CODE_AND_UNIT_MASK | EDGE | INVERT | COUNTER_MASK | HIGH_CODE;
    pub const INTEL_EVENT: u64 = EVENT & !HIGH_CODE | EXTENDED_UNIT_MASK;
    /// Zen's event for an odd counter, whose low 16 bits then extend the counter before it.
    pub const MERGE: u64 = HIGH_CODE | CODE;

    pub fn ring(ring: Ring) -> u64 {
        if ring == Ring::User { USER } else { KERNEL }
    }
}

/// One fixed counter's four bits of the fixed control register.
pub(super) mod fixed {
    use crate::Ring;

    pub const KERNEL: u64 = 1 << 0;
    pub const USER: u64 = 1 << 1;
    pub const ANY_THREAD: u64 = 1 << 2;
    pub const INTERRUPT: u64 = 1 << 3;
    /// As in a selector. These bits are in the upper half of the register.
    pub const ADAPTIVE: u64 = 1 << 32;

    pub fn ring(ring: Ring) -> u64 {
        if ring == Ring::User { USER } else { KERNEL }
    }

    /// Moves `field` to the position of counter `index`.
    pub fn place(index: u32, field: u64) -> u64 {
        field.unbounded_shl(index.saturating_mul(4))
    }

    /// The field of counter `index` in `register`.
    pub fn extract(index: u32, register: u64) -> u64 {
        register.unbounded_shr(index.saturating_mul(4)) & 0xF
    }
}

/// Intel's global status, beyond the overflow bits of the counters.
pub(super) mod status {
    pub const LBR_FROZEN: u64 = 1 << 58;
    pub const COUNTERS_FROZEN: u64 = 1 << 59;
    pub const UNCORE_OVERFLOW: u64 = 1 << 61;
    pub const BUFFER_OVERFLOW: u64 = 1 << 62;
    pub const CONDITION_CHANGED: u64 = 1 << 63;
}

/// Intel's debug control.
pub(super) mod debug {
    pub const RECORD_BRANCHES: u64 = 1 << 0;
    pub const FREEZE_LBR: u64 = 1 << 11;
    pub const FREEZE_COUNTERS: u64 = 1 << 12;
}

/// An MSR that qualifies one of Intel's events.
#[derive(Clone, Copy)]
pub(super) enum Extra {
    Offcore0,
    Offcore1,
    LoadLatency,
    FrontEnd,
}

impl Counter {
    /// The counter's bit in the global registers.
    pub(super) fn global_bit(self) -> u64 {
        match self {
            Counter::Programmable(index) => bit(index),
            Counter::Fixed(index) => bit(index) << 32,
        }
    }
}

impl ControlState {
    /// The selector or fixed-control field of `counter`.
    pub(super) fn local(&self, counter: Counter) -> u64 {
        match counter {
            Counter::Programmable(index) => {
                self.selectors.get(index as usize).copied().unwrap_or(0)
            }
            Counter::Fixed(index) => fixed::extract(index, self.fixed_control),
        }
    }

    /// Whether `counter` asks for an interrupt when it wraps.
    pub(super) fn interrupts(&self, counter: Counter) -> bool {
        let interrupt = match counter {
            Counter::Programmable(_) => selector::INTERRUPT,
            Counter::Fixed(_) => fixed::INTERRUPT,
        };
        self.local(counter) & interrupt != 0
    }

    /// Whether the status holds every counter still.
    pub(super) fn is_frozen(&self) -> bool {
        self.global_status & status::COUNTERS_FROZEN != 0
    }

    pub(super) fn set_selector(&mut self, index: u32, value: u64) {
        if let Some(selector) = self.selectors.get_mut(index as usize) {
            *selector = value;
        }
    }

    pub(super) fn extra(&self, extra: Extra) -> u64 {
        self.extras.get(extra as usize).copied().unwrap_or(0)
    }

    pub(super) fn set_extra(&mut self, extra: Extra, value: u64) {
        if let Some(register) = self.extras.get_mut(extra as usize) {
            *register = value;
        }
    }
}
