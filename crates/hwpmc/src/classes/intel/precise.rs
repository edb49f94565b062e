//! Precise samples (PEBS): which events have them, and turning them on and off.
//!
//! A precise counter does not interrupt. Its overflow arms the CPU, which records the next event in
//! the debug store, and the store interrupts.

use core::sync::atomic::Ordering::SeqCst;

use pmc_abi::op::Allocate;
use pmc_abi::rules::{Refusal, row_bit};
use pmc_abi::{Caps, CpuId};

use super::constraints::Generation;
use super::cores::Core;
use super::store::{Format, Store};
use super::{FIXED_SHIFT, msr};
use crate::classes::Origin;
use crate::classes::selector::{KERNEL, USER, is_writable, writable_bits};
use crate::{IrqOff, Machine, Pinned, Result, Sleepable};

/// In a selector, and shifted like its field in the fixed control register: the record is adaptive.
const ADAPTIVE: u64 = 1 << 34;
pub const FIXED_ADAPTIVE: u64 = 1 << 32;
/// The group of an adaptive record that has the registers.
const REGISTERS: u64 = 1 << 1;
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

/// Sandy Bridge's records are broken until a revision of its microcode. CPUID has just put the revision
/// in its register.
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
        let id = M::x86(irq)?.id;
        let [_, _, ecx, edx] = M::cpuid(irq, 1, 0)?;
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
            && M::try_rdmsr(irq, msr::MISCELLANEOUS)? & UNAVAILABLE == 0
            && M::try_rdmsr(irq, msr::PEBS_ENABLE)? == 0
            && is_writable::<M>(irq, msr::DEBUG_STORE)
            && writable_bits::<M>(irq, msr::PEBS_ENABLE, row_bit(idle)) != 0
            && M::try_wrmsr(irq, msr::STATUS_RESET, STORE_OVERFLOW);
        let is_first_nehalem =
            generation == Generation::Nehalem && !matches!(id.model, 0x25 | 0x2C | 0x2F);
        Some(Self { format: Format::numbered(number)?, is_adaptive, is_first_nehalem })
            .filter(|_| is_free)
    }

    /// The registers that must be put back at unload. The enable register was 0, and is so again.
    pub fn registers(self) -> &'static [u32] {
        if self.is_adaptive { &[msr::DEBUG_STORE, msr::PEBS_GROUPS] } else { &[msr::DEBUG_STORE] }
    }

    /// The selector that samples an event precisely, and the counters that can.
    pub fn encode(self, generation: Generation, selector: u64) -> Result<(u64, u64)> {
        use Generation::{Nehalem, SandyBridge};
        const FIRST_FOUR: u64 = 0xF;
        let rings = selector & (USER | KERNEL);
        if self.is_adaptive {
            let spares_counter_0 = generation == Generation::Later && selector & 0xFF == 0xC0;
            return Ok((selector | ADAPTIVE, if spares_counter_0 { !1 } else { u64::MAX }));
        }
        // Before, only some events of retirement have records. The architectural events have stand-ins
        // among them: for cycles, those in which fewer than 16 instructions or operations retire.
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
    fn enable_bits(self, bit: u32, selector: u64) -> u64 {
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

impl<M: Machine> Core<M> {
    /// Makes the store when it is first needed.
    pub fn prepare(&self, cx: &mut Sleepable, request: &Allocate) -> Result<()> {
        match self.features.precision.filter(|_| request.caps & Caps::PRECISE.bits() != 0) {
            Some(precision) => self.store.fill(cx, |cx| Store::new(cx, precision.format)),
            None => Ok(()),
        }
    }

    /// The set of this CPU's counters that write records.
    #[inline]
    pub fn precise(&self, cpu: &Pinned) -> u64 {
        self.overflows.of(cpu.cpu()).map_or(0, |shared| shared.precise.load(SeqCst))
    }

    pub fn origin(&self, cpu: &Pinned, bit: u32) -> Option<Origin> {
        let precise = Some(self.precise(cpu)).filter(|precise| precise & row_bit(bit) != 0)?;
        self.store.get()?.origin(cpu, row_bit(bit), precise)
    }

    /// Has a counter that is stopped write records, or ends that and drops those that it has written.
    #[inline(never)]
    pub fn set_precise(&self, irq: &IrqOff, bit: u32, is_on: bool) {
        let (Some(unit), Some(shared), Some(store), Some(precision)) = (
            self.units.get(irq),
            self.overflows.get(irq),
            self.store.get(),
            self.features.precision,
        ) else {
            return;
        };
        let others = self.precise(irq) & !row_bit(bit);
        // A suspend loses these, so they are not written just once at load.
        if is_on && others == 0 {
            M::wrmsr(irq, msr::DEBUG_STORE, store.address(irq));
            if precision.is_adaptive {
                M::wrmsr(irq, msr::PEBS_GROUPS, REGISTERS);
            }
        }
        if !is_on {
            let running = unit.global.get();
            self.set_global(irq, unit, running & !others);
            store.discard(irq, row_bit(bit), others);
            self.clear_status(irq, row_bit(bit));
            self.set_global(irq, unit, running);
        }
        shared.precise.store(others | if is_on { row_bit(bit) } else { 0 }, SeqCst);
        self.write_precise(irq, self.precise(irq));
    }

    /// Writes the enable register for a set of configured counters.
    pub fn write_precise(&self, irq: &IrqOff, counters: u64) {
        let (Some(unit), Some(precision)) = (self.units.get(irq), self.features.precision) else {
            return;
        };
        let bits = unit.among(counters).fold(0, |bits, (bit, counter)| {
            let selector = counter.config.get().map_or(0, |config| config.selector);
            bits | precision.enable_bits(bit, selector)
        });
        M::wrmsr(irq, msr::PEBS_ENABLE, bits);
    }
}
