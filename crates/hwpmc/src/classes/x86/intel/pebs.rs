//! Precise samples (PEBS): which events have them, and how they are encoded.
//!
//! A precise counter does not interrupt. Its overflow arms the CPU, which records the next event in
//! the debug store, and the store interrupts.

use pmc_abi::CpuId;
use pmc_abi::rules::{Refusal, row_bit};

use super::constraints::{FIXED_SHIFT, Generation};
use super::store::Format;
use crate::arch::x86::{Machine, Msr, msr};
use crate::classes::x86::selector::{KERNEL, USER, is_writable, writable_bits};
use crate::{IrqOff, Result};

// SAFETY: `set_precise` writes the address of a store that lives until unload. Every other write
// puts back what was read.
pub const DEBUG_STORE: Msr = unsafe { Msr::new(0x600) };
// SAFETY: a counter's bit is set only after that address, or by the probe while the counter is
// idle.
pub const PEBS_ENABLE: Msr = unsafe { Msr::new(0x3F1) };
const MISCELLANEOUS: u32 = 0x1A0;
/// In a selector, and shifted like its field in the fixed control register: the record is adaptive.
const ADAPTIVE: u64 = 1 << 34;
pub const FIXED_ADAPTIVE: u64 = 1 << 32;
/// The group of an adaptive record that has the registers.
pub const REGISTERS: u64 = 1 << 1;
/// In the status: the store has reached its threshold.
pub const STORE_OVERFLOW: u64 = 1 << 62;

/// What a CPU that has precise samples is like.
#[derive(Clone, Copy)]
pub struct Precision {
    pub format: Format,
    /// Whether records are adaptive, and then every counter and event can have them.
    pub is_adaptive: bool,
    /// Whether it is a Nehalem from before Westmere.
    is_first_nehalem: bool,
}

/// Sandy Bridge's records are broken until a revision of its microcode. CPUID has just put the
/// revision in its register.
fn has_broken_records<M: Machine>(irq: &IrqOff, id: &CpuId) -> bool {
    const MICROCODE: u32 = 0x8B;
    let mended = match (id.family, id.model, id.stepping) {
        (6, 0x2A, 7) => 0x28,
        (6, 0x2D, 6) => 0x618,
        (6, 0x2D, 7) => 0x70C,
        (6, 0x2A | 0x2D, _) => return true,
        _ => return false,
    };
    M::try_rdmsr(irq, MICROCODE).is_none_or(|value| value >> 32 < mended)
}

impl Precision {
    /// The programmable counter `idle` is free to be tried.
    pub fn probe<M: Machine>(
        irq: &IrqOff,
        generation: Generation,
        capabilities: u64,
        idle: u32,
    ) -> Option<Self> {
        const UNAVAILABLE: u64 = 1 << 12;
        const BASELINE: u64 = 1 << 14;
        let id = M::x86(irq).id;
        let [_, _, ecx, edx] = M::cpuid(irq, 1, 0);
        let has_wide_store = edx >> 21 & ecx >> 2 & 1 != 0;
        let number = capabilities >> 8 & 0xF;
        let is_adaptive = number >= 4;
        let is_known = if is_adaptive {
            capabilities & BASELINE != 0
                && writable_bits::<M>(irq, msr::PEBS_GROUPS, REGISTERS) != 0
        } else {
            matches!(
                generation,
                Generation::Nehalem | Generation::SandyBridge | Generation::Skylake
            )
        };
        let is_free = is_known
            && has_wide_store
            && !has_broken_records::<M>(irq, &id)
            && M::try_rdmsr(irq, MISCELLANEOUS)? & UNAVAILABLE == 0
            && M::try_read_msr(irq, PEBS_ENABLE)? == 0
            && is_writable::<M>(irq, DEBUG_STORE)
            && writable_bits::<M>(irq, PEBS_ENABLE, row_bit(idle)) != 0
            && M::try_write_msr(irq, msr::STATUS_RESET, STORE_OVERFLOW);
        let is_first_nehalem =
            generation == Generation::Nehalem && !matches!(id.model, 0x25 | 0x2C | 0x2F);
        Some(Self { format: Format::numbered(number)?, is_adaptive, is_first_nehalem })
            .filter(|_| is_free)
    }

    /// The registers that must be put back at unload. The enable register was 0, and is so again.
    pub fn registers(self) -> &'static [Msr] {
        if self.is_adaptive { &[DEBUG_STORE, msr::PEBS_GROUPS] } else { &[DEBUG_STORE] }
    }

    /// The selector that samples an event precisely, and the counters that can.
    pub fn encode(self, generation: Generation, selector: u64) -> Result<(u64, u64)> {
        use Generation::{GoldenCove, IceLake, LionCove, Nehalem, SandyBridge};
        const FIRST_FOUR: u64 = 0xF;
        let rings = selector & (USER | KERNEL);
        if self.is_adaptive {
            let counters = match (generation, selector.to_le_bytes()) {
                // Only the fixed counter has records of this one.
                (IceLake, [0xC0, 0x01, ..]) => return Err(Refusal::NotPrecise),
                (GoldenCove | LionCove, [0xC0, ..]) => !1,
                (LionCove, [0x2A | 0x2B, 0x01, ..]) => 1,
                _ => u64::MAX,
            };
            return Ok((selector | ADAPTIVE, counters));
        }
        // Before, only some events of retirement have records. The architectural events have
        // stand-ins among them: for cycles, those in which fewer than 16 instructions or operations
        // retire.
        let event = match (generation, selector & !rings) {
            (SandyBridge, 0x003C) => 0x1080_01C2,
            (_, 0x003C) => 0x1080_00C0,
            (_, 0x00C0) => 0x01C0,
            (_, event @ (0x00C4 | 0x00C5)) => 0x0400 | event,
            (_, event) => event,
        };
        let has_records = match (generation, event.to_le_bytes()) {
            (_, [0xC0 | 0xC2, _, 0x80, 0x0A | 0x10, 0, ..]) => true,
            _ if event >> 16 != 0 => false,
            (Nehalem, [0xC5, unit_mask, ..]) if self.is_first_nehalem => unit_mask == 0x02,
            (Nehalem, [code, ..]) => {
                matches!(code, 0x0B | 0x0F | 0xC0 | 0xC2 | 0xC4 | 0xC5 | 0xC7 | 0xCB | 0xF7)
                    || matches!(event, 0x010C | 0x20C8)
            }
            // Sampled stores ended where exact addresses began.
            (_, [0xCD, 0x02, ..]) => !self.format.is_exact(),
            (_, [code, ..]) => {
                matches!(code, 0xC0..=0xC2 | 0xC4..=0xC6 | 0xC8 | 0xC9 | 0xCD | 0xD0..=0xD4)
            }
        };
        has_records.then_some((event | rings, FIRST_FOUR)).ok_or(Refusal::NotPrecise)
    }

    /// The bits of the enable register for the counter with `bit`.
    pub fn enable_bits(self, bit: u32, selector: u64) -> u64 {
        row_bit(bit)
            | match selector & 0xFFFF {
                // A hypervisor can have these records in an older version.
                _ if self.is_adaptive => 0,
                0x100B | 0x01CD => row_bit(bit + FIXED_SHIFT),
                0x02CD => 1 << 63,
                _ => 0,
            }
    }
}
