//! The last branch records (LBR): a ring with a top of stack from Nehalem to Ice Lake, and after
//! those the architectural stack, whose first entry is the newest.

use pmc_abi::log::{BRANCHES_MAX, Branch};

use super::constraints::Generation;
use crate::arch::x86::msr::{LBR_CONTROL, LBR_DEPTH, LBR_RING, LBR_SELECT, LBR_STACK, LBR_TOP};
use crate::arch::x86::{Machine, Msr};
use crate::classes::x86::selector::writable_bits;
use crate::{IrqOff, Pinned};

// SAFETY: this register can also have the CPU store branches in memory. The driver changes only the
// bits that record and freeze, and otherwise writes back what it has read.
pub const DEBUG_CONTROL: Msr = unsafe { Msr::new(0x1D9) };
/// In debug control.
const RECORD: u64 = 1 << 0;
const FREEZE_ON_INTERRUPT: u64 = 1 << 11;
/// In version 4's status.
pub const FROZEN: u64 = 1 << 58;
/// In the architectural control: on, for every type of branch.
pub const RECORD_ALL_TYPES: u64 = 0x7F << 16 | 1;

/// Where an entry says that its branch was mispredicted, and how long it took.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    /// In the top bit of its source. The two below may be about transactions.
    Flags,
    /// Likewise, with the cycles above 48 bits of its target.
    Timed,
    /// In a third register.
    Information,
    /// Likewise, with a bit for whether the cycles are valid.
    Architectural,
}

#[derive(Clone, Copy)]
pub struct Lbr {
    format: Format,
    pub depth: u32,
}

impl Lbr {
    pub fn probe<M: Machine>(
        irq: &IrqOff,
        generation: Generation,
        capabilities: u64,
    ) -> Option<Self> {
        let keeps = |msr, bits| writable_bits::<M>(irq, msr, bits) == bits;
        let [last_leaf, ..] = M::cpuid(irq, 0, 0);
        if last_leaf >= 0x1C && M::cpuid(irq, 7, 0)[3] >> 19 & 1 != 0 {
            // Bit n stands for a depth of 8 (n + 1). We need both filters, and the misses.
            let [depths, filters, information, _] = M::cpuid(irq, 0x1C, 0);
            let depth = 8 * ((depths & ((1 << (BRANCHES_MAX / 8)) - 1)).checked_ilog2()? + 1);
            let works = filters & 0b11 == 0b11
                && information & 1 != 0
                && M::try_read_msr(irq, LBR_DEPTH).is_some_and(|saved| {
                    M::try_write_msr(irq, LBR_DEPTH, depth.into())
                        && M::try_write_msr(irq, LBR_DEPTH, saved)
                })
                && keeps(LBR_CONTROL, RECORD_ALL_TYPES)
                && keeps(DEBUG_CONTROL, FREEZE_ON_INTERRUPT);
            return works
                .then_some(Self { format: Format::Architectural, depth })
                .filter(|lbr| lbr.has_entries::<M>(irq));
        }
        let (format, depth) = match (generation, capabilities & 0x3F) {
            (Generation::Nehalem | Generation::SandyBridge, 3 | 4) => (Format::Flags, 16),
            (Generation::Skylake | Generation::IceLake | Generation::Atom, 5 | 7) => {
                (Format::Information, 32)
            }
            (Generation::Atom, 6) => (Format::Timed, 32),
            _ => return None,
        };
        let works = keeps(LBR_TOP, u64::from(depth) - 1)
            && keeps(LBR_SELECT, 0b11)
            && keeps(DEBUG_CONTROL, RECORD | FREEZE_ON_INTERRUPT);
        works.then_some(Self { format, depth }).filter(|lbr| lbr.has_entries::<M>(irq))
    }

    /// Whether each entry can be read, and cleared where that takes a write of its own.
    fn has_entries<M: Machine>(self, irq: &IrqOff) -> bool {
        let (firsts, parts) = match self.format {
            Format::Flags | Format::Timed => (LBR_RING, 2),
            Format::Information => (LBR_RING, 3),
            Format::Architectural => (LBR_STACK, 3),
        };
        (0..self.depth).all(|index| {
            firsts.iter().take(parts).all(|&first| M::try_read_msr(irq, first + index).is_some())
                && (self.is_architectural() || M::try_write_msr(irq, LBR_RING[0] + index, 0))
        })
    }

    pub fn is_architectural(self) -> bool {
        self.format == Format::Architectural
    }

    /// The registers that must be put back at unload, besides debug control.
    pub fn registers(self) -> &'static [Msr] {
        if self.is_architectural() { &[LBR_DEPTH, LBR_CONTROL] } else { &[LBR_SELECT] }
    }

    /// The entry at `index`, unless it has been cleared.
    pub fn entry<M: Machine>(self, cpu: &Pinned, index: u32) -> Option<Branch> {
        let [from, to, information] = if self.is_architectural() { LBR_STACK } else { LBR_RING };
        let read = |first: Msr| M::read_msr(cpu, first + index);
        let extended =
            |value: u64, flags: u32| ((value << flags).cast_signed() >> flags).cast_unsigned();
        let (from, to) = (Some(read(from)).filter(|&from| from != 0)?, read(to));
        let (from, to, flags, cycles) = match self.format {
            Format::Flags => (extended(from, 3), to, from, 0),
            Format::Timed => (extended(from, 3), extended(to, 16), from, to >> 48),
            Format::Information | Format::Architectural => {
                let information = read(information);
                let has_cycles = !self.is_architectural() || information >> 60 & 1 != 0;
                (from, to, information, if has_cycles { information & 0xFFFF } else { 0 })
            }
        };
        let flags = if flags >> 63 != 0 { Branch::MISPREDICTED } else { 0 };
        Some(Branch { from, to, flags, cycles: cycles as u32 })
    }

    /// The bits of debug control that are set while it records.
    fn switches(self) -> u64 {
        FREEZE_ON_INTERRUPT | if self.is_architectural() { 0 } else { RECORD }
    }

    pub fn switch<M: Machine>(self, cpu: &Pinned, is_on: bool) {
        let others = M::read_msr(cpu, DEBUG_CONTROL) & !self.switches();
        M::write_msr(cpu, DEBUG_CONTROL, others | if is_on { self.switches() } else { 0 });
    }
}
