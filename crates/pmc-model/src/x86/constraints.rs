//! Which programmable counters can count which events.
//!
//! The rules from Skylake on follow the `Counter` and `CounterHTOff` fields of Intel's
//! published event lists.

use super::design::{Design, Generation};
use super::fields::selector;
use crate::bits::bit;

const NONE: u64 = 0;
const FIRST_FOUR: u64 = 0xF;
const ANY: u64 = 0xFF;

/// Whether programmable counter `index` can count `event`.
pub(super) fn allows(design: &Design, index: u32, event: u64) -> bool {
    let [code, unit_mask, ..] = event.to_le_bytes();
    let counters = match design.generation {
        Generation::Family10 | Generation::Zen3 | Generation::Zen4 => ANY,
        Generation::Family15 => family_15(code),
        // Event lists name the fixed counters by code 0, which no selector understands.
        _ if code == 0 && unit_mask != 0 => NONE,
        Generation::Core2 => core2(code),
        Generation::Nehalem => nehalem(code, unit_mask),
        Generation::Haswell | Generation::Skylake => {
            skylake(code, unit_mask, event & selector::INVERT != 0)
        }
        Generation::IceLake => ice_lake(code, unit_mask),
        Generation::GoldenCove if design.has_version_6 => lion_cove(code, unit_mask),
        Generation::GoldenCove => golden_cove(code, unit_mask),
        // Load latency.
        Generation::Gracemont if (code, unit_mask) == (0xD0, 0x05) => 0b11,
        Generation::Gracemont => ANY,
    };
    counters & bit(index) != 0
}

/// The rule for each unit, and of the exceptions just the one for floating-point operations.
fn family_15(code: u8) -> u64 {
    match code {
        0x03 => 0b1000,
        ..0x20 => 0b11_1000,
        0x60..0xA0 | 0xD0..0xDB => 0b111,
        0xE0.. => NONE,
        _ => ANY,
    }
}

fn core2(code: u8) -> u64 {
    match code {
        // ITLB_MISS_RETIRED and MEM_LOAD_RETIRED.
        0xC9 | 0xCB => 0b1,
        _ => ANY,
    }
}

fn nehalem(code: u8, unit_mask: u8) -> u64 {
    match (code, unit_mask) {
        // Events of the first-level data cache, and CACHE_LOCK_CYCLES.
        (0x40..=0x43 | 0x48 | 0x4C | 0x4E | 0x51..=0x53 | 0x63, _) => 0b11,
        // The second offcore event came with Westmere.
        (0xBB, 0x01) => NONE,
        // CPUID disowns architectural branch misses. It disowns `0x013C` too, but that encoding
        // lives on as the model-specific CPU_CLK_UNHALTED.REF_P.
        (0xC5, 0x00) => NONE,
        _ => ANY,
    }
}

fn skylake(code: u8, unit_mask: u8, inverted: bool) -> u64 {
    match (code, unit_mask) {
        // INST_RETIRED.TOTAL_CYCLES_PS, then INST_RETIRED.PREC_DIST.
        (0xC0, 0x01) if inverted => 0b1101,
        (0xC0, 0x01) => 0b10,
        // Offcore, front-end, load-latency and retired memory events.
        (0xB7 | 0xBB | 0xC6 | 0xCD | 0xD0..=0xD2 | 0xD4, _) => FIRST_FOUR,
        // CYCLE_ACTIVITY.STALLS_MEM_ANY, and the precise forms of branches and their misses.
        (0xA3, 0x14) | (0xC4 | 0xC5, 0x04) => FIRST_FOUR,
        _ => ANY,
    }
}

/// The upper four counters see little of the caches, the TLBs or instruction fetch.
fn ice_lake(code: u8, unit_mask: u8) -> u64 {
    match code {
        0x03 | 0x07 | 0x08 | 0x24 | 0x28 | 0x32 | 0x48 | 0x49 | 0x4C | 0x51 => FIRST_FOUR,
        0x54..=0x56 | 0x60 | 0x79 | 0x80 | 0x83 | 0x85 | 0x87 | 0xA8 | 0xAB => FIRST_FOUR,
        0xB0 | 0xB7 | 0xBB | 0xBD | 0xD0..=0xD4 | 0xE6 | 0xEF | 0xF0..=0xF2 | 0xF4 => FIRST_FOUR,
        // The forms of CYCLE_ACTIVITY that name a cache level.
        0xA3 if matches!(unit_mask, 0x01 | 0x05 | 0x06 | 0x08 | 0x0C) => FIRST_FOUR,
        _ => ANY,
    }
}

fn golden_cove(code: u8, unit_mask: u8) -> u64 {
    match (code, unit_mask) {
        // Load latency, then sampled stores.
        (0xCD, 0x01) => 0xFE,
        (0xCD, 0x02) => 0b1,
        // The slots of bad speculation and of mispredictions.
        (0xA4, 0x04 | 0x08) => 0b1,
        (0xA3, 0x01 | 0x05 | 0x06 | 0x08 | 0x0C) => FIRST_FOUR,
        (0x2E | 0x3C, _) => ANY,
        (..0x90 | 0xD0..=0xD4, _) => FIRST_FOUR,
        _ => ANY,
    }
}

fn lion_cove(code: u8, unit_mask: u8) -> u64 {
    match (code, unit_mask) {
        (0x48 | 0x75, 0x01) | (0xA3, 0x08 | 0x0C) => 0b100,
        (0xB1, 0x01) | (0xA4, 0x10) => 0b1000,
        (0xA4, 0x04 | 0x08) => 0b1,
        (0xCD, 0x01) => 0xFC,
        (0xCD, 0x02) => 0b11,
        (0xD0, 0x87) => ANY,
        (0x20 | 0xD0..=0xD4, _) | (0x2A | 0x2B, 0x01) | (0xE0, 0x00) => FIRST_FOUR,
        _ => ANY,
    }
}
