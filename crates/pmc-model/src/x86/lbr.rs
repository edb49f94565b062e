//! The last branch records: a ring with a top of stack up to Ice Lake, and from Alder Lake a stack
//! whose first entry is the newest.

use super::X86;
use super::access::{Msr, Role, index_in};
use super::design::{Design, Generation};
use super::fields::{debug, status};
use crate::bits::low;
use crate::{Branch, Ring};

const MSR_LBR_SELECT: u32 = 0x1C8;
const MSR_LASTBRANCH_TOS: u32 = 0x1C9;
const IA32_LBR_CTL: u32 = 0x14CE;
const IA32_LBR_DEPTH: u32 = 0x14CF;
/// The first source, destination and information registers.
const RING: [u32; 3] = [0x680, 0x6C0, 0xDC0];
const STACK: [u32; 3] = [0x1500, 0x1600, 0x1200];

/// In the select register, a set bit leaves branches out.
const NOT_KERNEL: u64 = 1 << 0;
const NOT_USER: u64 = 1 << 1;
const NOT_CONDITIONAL: u64 = 1 << 2;
/// In the architectural control register, a set bit lets them in.
const ENABLE: u64 = 1 << 0;
const KERNEL: u64 = 1 << 1;
const USER: u64 = 1 << 2;
const CONDITIONAL: u64 = 1 << 16;

/// What an earlier user has left in each entry. No test's branch is there.
const STALE: Branch = Branch { from: 0x57A1_E000, to: 0x57A1_E100, mispredicted: false, cycles: 1 };

#[derive(Clone, Debug)]
pub(super) struct Records {
    /// Source, destination and information.
    entries: [[u64; 3]; 32],
    pub(super) top: u64,
}

impl Records {
    pub(super) fn new(design: &Design) -> Records {
        Records { entries: [encode(design.generation, STALE); 32], top: 0 }
    }

    pub(super) fn register(&mut self, index: u32, part: usize) -> Option<&mut u64> {
        self.entries.get_mut(index as usize)?.get_mut(part)
    }

    pub(super) fn value(&self, index: u32, part: usize) -> u64 {
        self.entries.get(index as usize).and_then(|entry| entry.get(part)).copied().unwrap_or(0)
    }

    pub(super) fn clear(&mut self) {
        self.entries.fill([0; 3]);
    }
}

fn encode(generation: Generation, branch: Branch) -> [u64; 3] {
    let Branch { from, to, mispredicted, cycles } = branch;
    let mispredicted = u64::from(mispredicted) << 63;
    match generation {
        Generation::Nehalem => [from & low(63) | mispredicted, to, 0],
        // Bits 62:61 are for transactions.
        Generation::Haswell => [from & low(61) | mispredicted, to, 0],
        // Bit 60 says that the cycles are valid.
        Generation::GoldenCove | Generation::Gracemont => {
            [from, to, mispredicted | 1 << 60 | u64::from(cycles)]
        }
        _ => [from, to, mispredicted | u64::from(cycles)],
    }
}

pub(super) fn look_up(design: &Design, msr: u32) -> Option<Msr> {
    let depth = design.branch_depth();
    let last = depth.checked_sub(1)?;
    let (bases, parts) = match design.generation {
        _ if design.is_hybrid() => (STACK, 3),
        Generation::Nehalem | Generation::Haswell => (RING, 2),
        _ => (RING, 3),
    };
    for (part, base) in bases.into_iter().enumerate().take(parts) {
        if let Some(index) = index_in(msr, base, depth) {
            return Some(Msr::writable(Role::BranchRecord(index, part), u64::MAX));
        }
    }
    Some(match (msr, design.is_hybrid()) {
        (MSR_LBR_SELECT, false) => Msr::writable(Role::BranchControl, low(9)),
        (MSR_LASTBRANCH_TOS, false) => Msr::writable(Role::BranchTop, last.into()),
        (IA32_LBR_CTL, true) => Msr::writable(Role::BranchControl, 0x7F_0007),
        // Of the depths that silicon has, only 32 is modelled.
        (IA32_LBR_DEPTH, true) => Msr::writable(Role::BranchDepth, 32),
        _ => return None,
    })
}

impl X86 {
    /// Records a conditional branch that ends in `ring`, if the registers let it in.
    pub(crate) fn branch(&mut self, branch: Branch, ring: Ring) {
        let (control, design) = (self.control.branch_control, self.design);
        let is_wanted = if design.is_hybrid() {
            let needed = ENABLE | CONDITIONAL | if ring == Ring::User { USER } else { KERNEL };
            control & needed == needed
        } else {
            let excluding =
                NOT_CONDITIONAL | if ring == Ring::User { NOT_USER } else { NOT_KERNEL };
            self.control.debug_control & debug::RECORD_BRANCHES != 0 && control & excluding == 0
        };
        let depth = design.branch_depth();
        if !is_wanted || depth == 0 || self.control.global_status & status::LBR_FROZEN != 0 {
            return;
        }
        let (records, mut entry) = (&mut self.records, encode(design.generation, branch));
        if design.is_hybrid() {
            records.entries.iter_mut().for_each(|older| core::mem::swap(older, &mut entry));
        } else {
            records.top = records.top.wrapping_add(1) & u64::from(depth.wrapping_sub(1));
            if let Some(newest) = records.entries.get_mut(records.top as usize) {
                *newest = entry;
            }
        }
    }
}
