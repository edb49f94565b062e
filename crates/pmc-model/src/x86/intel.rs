//! Intel's register map, and the extra MSRs that belong to some events.

use super::access::{Msr, Role, index_in};
use super::design::{Design, Generation};
use super::fields::{Extra, fixed, selector, status};
use super::pebs::{MEMORY_GROUP, REGISTER_GROUP};
use crate::Counter;
use crate::bits::low;

const IA32_BIOS_SIGN_ID: u32 = 0x8B;
const IA32_PMC0: u32 = 0xC1;
const MSR_PLATFORM_INFO: u32 = 0xCE;
const MSR_TSX_FORCE_ABORT: u32 = 0x10F;
const IA32_PERFEVTSEL0: u32 = 0x186;
const IA32_MISC_ENABLE: u32 = 0x1A0;
const MSR_OFFCORE_RSP_0: u32 = 0x1A6;
const MSR_OFFCORE_RSP_1: u32 = 0x1A7;
const IA32_DEBUGCTL: u32 = 0x1D9;
const IA32_FIXED_CTR0: u32 = 0x309;
const MSR_PERF_METRICS: u32 = 0x329;
const IA32_PERF_CAPABILITIES: u32 = 0x345;
const IA32_FIXED_CTR_CTRL: u32 = 0x38D;
const IA32_PERF_GLOBAL_STATUS: u32 = 0x38E;
const IA32_PERF_GLOBAL_CTRL: u32 = 0x38F;
const IA32_PERF_GLOBAL_STATUS_RESET: u32 = 0x390;
const IA32_PERF_GLOBAL_INUSE: u32 = 0x392;
const IA32_PEBS_ENABLE: u32 = 0x3F1;
const MSR_PEBS_DATA_CFG: u32 = 0x3F2;
const MSR_PEBS_LD_LAT: u32 = 0x3F6;
const MSR_PEBS_FRONTEND: u32 = 0x3F7;
const IA32_A_PMC0: u32 = 0x4C1;
const IA32_DS_AREA: u32 = 0x600;

/// Capabilities: the counters have full-width aliases.
const FULL_WIDTH_WRITES: u64 = 1 << 13;
/// Capabilities: precise records are adaptive, and every counter and event can have them.
const PEBS_BASELINE: u64 = 1 << 14;
const PERF_METRICS_AVAILABLE: u64 = 1 << 15;
/// Miscellaneous features.
const PEBS_UNAVAILABLE: u64 = 1 << 12;

const OFFCORE_0: u64 = 0x01B7;
const OFFCORE_1: u64 = 0x01BB;

pub(super) fn look_up(design: &Design, msr: u32) -> Option<Msr> {
    let generation = design.generation;
    let version_3 = generation != Generation::Core2;
    let version_4 = design.has_version_4();
    let version_5 = design.has_version_5();
    let since_haswell = version_4 || generation == Generation::Haswell;

    if let Some(index) = index_in(msr, IA32_PERFEVTSEL0, design.programmable) {
        let reserved = if version_3 { 0 } else { selector::ANY_THREAD };
        let adaptive = if version_5 { selector::ADAPTIVE } else { 0 };
        let is_wide = design.has_version_6 && generation == Generation::GoldenCove;
        let wide = if is_wide { selector::EXTENDED_UNIT_MASK } else { 0 };
        return Some(Msr::writable(Role::Selector(index), low(32) & !reserved | adaptive | wide));
    }
    if let Some(index) = index_in(msr, IA32_PMC0, design.programmable) {
        let role = Role::SignExtendedValue(Counter::Programmable(index));
        return Some(Msr::writable(role, u64::MAX));
    }
    let alias = index_in(msr, IA32_A_PMC0, design.programmable).filter(|_| since_haswell);
    let fixed = index_in(msr, IA32_FIXED_CTR0, design.fixed);
    if let Some(counter) = alias.map(Counter::Programmable).or(fixed.map(Counter::Fixed)) {
        return Some(Msr::writable(Role::Value(counter), low(design.width)));
    }

    let extra = |extra, bits| Msr::writable(Role::Extra(extra), bits);
    Some(match msr {
        IA32_FIXED_CTR_CTRL => {
            let field = if version_3 { 0xF } else { 0xF & !fixed::ANY_THREAD };
            let field = field | if version_5 { fixed::ADAPTIVE } else { 0 };
            let bits = (0..design.fixed).fold(0, |bits, index| bits | fixed::place(index, field));
            Msr::writable(Role::FixedControl, bits)
        }
        // The revision of its microcode.
        IA32_BIOS_SIGN_ID => Msr::read_only(Role::Constant(0x28 << 32)),
        MSR_TSX_FORCE_ABORT if design.has_tsx_erratum => Msr::writable(Role::TsxForceAbort, 1),
        MSR_PERF_METRICS if design.has_shares() => Msr::writable(Role::Shares, 0),
        IA32_PERF_GLOBAL_CTRL => {
            let shares = if design.has_shares() { super::shares::ENABLE } else { 0 };
            Msr::writable(Role::GlobalControl, design.global_bits() | shares)
        }
        IA32_PERF_GLOBAL_STATUS => Msr::read_only(Role::GlobalStatus),
        IA32_PERF_GLOBAL_STATUS_RESET => {
            let common = design.global_bits() | status::BUFFER_OVERFLOW | status::CONDITION_CHANGED;
            let uncore = if version_3 { status::UNCORE_OVERFLOW } else { 0 };
            let frozen = if version_4 { status::LBR_FROZEN | status::COUNTERS_FROZEN } else { 0 };
            Msr::writable(Role::StatusReset, common | uncore | frozen)
        }
        IA32_PERF_GLOBAL_INUSE if version_4 => Msr::read_only(Role::InUse),
        IA32_PERF_CAPABILITIES => Msr::read_only(Role::Constant(capabilities(design))),
        IA32_MISC_ENABLE => {
            Msr::read_only(Role::Constant(0x81 | if version_3 { 0 } else { PEBS_UNAVAILABLE }))
        }
        // Before version 5, the upper half enables load latency.
        IA32_PEBS_ENABLE if version_3 => {
            let latency = if version_5 { 0 } else { low(4) << 32 };
            Msr::writable(Role::PebsEnable, design.precise_counters() | latency)
        }
        MSR_PEBS_DATA_CFG if version_5 => {
            Msr::writable(Role::PebsGroups, MEMORY_GROUP | REGISTER_GROUP)
        }
        IA32_DS_AREA if version_3 => Msr::writable(Role::DebugStore, !0x3F),
        // Architectural branch records have their own switch.
        IA32_DEBUGCTL if design.is_hybrid() => Msr::writable(Role::DebugControl, 0x3FC2),
        // Bits 5:2 are reserved. Bit 13 admits the uncore's interrupts.
        IA32_DEBUGCTL => Msr::writable(Role::DebugControl, if version_3 { 0x3FC3 } else { 0x1FC3 }),
        MSR_PLATFORM_INFO => Msr::read_only(Role::Constant(platform_info(generation)?)),
        MSR_OFFCORE_RSP_0 if version_3 => extra(Extra::Offcore0, offcore_bits(design)),
        MSR_OFFCORE_RSP_1 if since_haswell => extra(Extra::Offcore1, offcore_bits(design)),
        MSR_PEBS_LD_LAT if version_3 => extra(Extra::LoadLatency, 0xFFFF),
        MSR_PEBS_FRONTEND if generation == Generation::Gracemont => return None,
        MSR_PEBS_FRONTEND if generation == Generation::GoldenCove => {
            extra(Extra::FrontEnd, 0x7F_FF1F)
        }
        MSR_PEBS_FRONTEND if version_4 => extra(Extra::FrontEnd, 0x7F_FF17),
        _ => return None,
    })
}

/// The branch records' format in bits 5:0, and the precise records' in bits 11:8.
fn capabilities(design: &Design) -> u64 {
    match design.generation {
        _ if design.has_version_6 => 0x6FF | FULL_WIDTH_WRITES | PEBS_BASELINE,
        Generation::Nehalem => 0x1C3,
        Generation::Haswell => 0x2C4 | FULL_WIDTH_WRITES,
        Generation::Skylake => 0x3C5 | FULL_WIDTH_WRITES,
        Generation::IceLake => 0x4C5 | FULL_WIDTH_WRITES | PEBS_BASELINE | PERF_METRICS_AVAILABLE,
        Generation::GoldenCove | Generation::Gracemont => 0x4FF | FULL_WIDTH_WRITES | PEBS_BASELINE,
        _ => 0,
    }
}

/// The base ratio in bits 15:8, and the lowest in bits 47:40. Nehalem's bus runs at 133.33 MHz,
/// and later ones at 100 MHz.
fn platform_info(generation: Generation) -> Option<u64> {
    let (base, lowest) = match generation {
        Generation::Nehalem => (20, 12),
        Generation::Haswell => (34, 8),
        Generation::Skylake => (40, 8),
        Generation::GoldenCove | Generation::Gracemont => (32, 4),
        Generation::IceLake => (23, 8),
        _ => return None,
    };
    Some(lowest << 40 | base << 8)
}

fn offcore_bits(design: &Design) -> u64 {
    match design.generation {
        Generation::GoldenCove if design.has_version_6 => low(44),
        Generation::Gracemont if design.has_version_6 => 0xF_F3FF_FFFF_FFFF,
        Generation::IceLake => 0x3F_FFFF_BFFF,
        Generation::GoldenCove | Generation::Gracemont => 0x3F_FFFF_FFFF,
        Generation::Haswell | Generation::Skylake => 0x3F_FFFF_8FFF,
        _ => 0xFFFF,
    }
}

/// The extra MSR that qualifies the event of `selector`.
pub(super) fn extra_of(generation: Generation, selector: u64) -> Option<Extra> {
    use Generation::{GoldenCove, Gracemont, Haswell, IceLake, Nehalem, Skylake};
    match (generation, selector & selector::CODE_AND_UNIT_MASK) {
        (Nehalem | Haswell | Skylake | IceLake | Gracemont, OFFCORE_0) | (GoldenCove, 0x012A) => {
            Some(Extra::Offcore0)
        }
        (Haswell | Skylake | IceLake, OFFCORE_1) | (GoldenCove, 0x012B) | (Gracemont, 0x02B7) => {
            Some(Extra::Offcore1)
        }
        (Nehalem, 0x100B)
        | (Haswell | Skylake | IceLake | GoldenCove, 0x01CD)
        | (Gracemont, 0x05D0) => Some(Extra::LoadLatency),
        (Skylake | IceLake | GoldenCove, 0x01C6) | (GoldenCove, 0x04C2 | 0x40AD) => {
            Some(Extra::FrontEnd)
        }
        _ => None,
    }
}

/// The first encoding of an event that has two: the second offcore event, and those that stand in
/// for an architectural event where that has no precise records.
pub(super) fn meaning(generation: Generation, selector: u64) -> u64 {
    use Generation::{GoldenCove, Gracemont, Haswell, IceLake, Nehalem, Skylake};
    let event = selector & selector::INTEL_EVENT;
    let with = |first| event & !selector::CODE_AND_UNIT_MASK | first;
    match (generation, event, event & selector::CODE_AND_UNIT_MASK) {
        (Haswell | Skylake | IceLake, _, OFFCORE_1) | (Gracemont, _, 0x02B7) => with(OFFCORE_0),
        (GoldenCove, _, 0x012B) => with(0x012A),
        (Nehalem | Haswell | Skylake, 0x01C0 | 0x04C4 | 0x04C5, _) => event & selector::CODE,
        // Cycles in which fewer than 16 instructions or micro-operations retire: all of them.
        (Nehalem | Skylake, 0x1080_00C0, _) | (Haswell, 0x1080_01C2, _) => 0x3C,
        _ => event,
    }
}
