//! The energy counters, which have 32 bits and belong to a package.

use super::access::{Msr, Role};
use super::design::{Design, Generation};
use crate::bits::low;

const MSR_RAPL_POWER_UNIT: u32 = 0x606;
const MSR_PKG_ENERGY_STATUS: u32 = 0x611;
const MSR_DRAM_ENERGY_STATUS: u32 = 0x619;
const MSR_PP0_ENERGY_STATUS: u32 = 0x639;

/// A tick is 2^-14 J, which bits 12:8 of the unit register say.
const UNIT: u32 = 14;
/// The servers count the memory's energy in these, whatever that register says.
const SERVER_DRAM_UNIT: u32 = 16;
/// Each counter begins this many ticks short of its wrap.
const HEADROOM: u64 = 1001;

/// `used` has the microjoules of the package, its cores and its memory.
pub(super) fn look_up(design: &Design, used: [u64; 3], msr: u32) -> Option<Msr> {
    let [package, cores, dram] = used;
    let counter = |microjoules: u64, unit| {
        let ticks = microjoules.unbounded_shl(unit) / 1_000_000;
        ticks.wrapping_sub(HEADROOM) & low(32)
    };
    let value = match (design.generation, msr) {
        (Generation::Core2 | Generation::Nehalem, _) => return None,
        (_, MSR_RAPL_POWER_UNIT) => 0xA_0003 | u64::from(UNIT) << 8,
        (_, MSR_PKG_ENERGY_STATUS) => counter(package, UNIT),
        // A part that lacks a domain has its register all the same.
        (Generation::IceLake, MSR_PP0_ENERGY_STATUS)
        | (Generation::GoldenCove | Generation::Gracemont, MSR_DRAM_ENERGY_STATUS) => 0,
        (_, MSR_PP0_ENERGY_STATUS) => counter(cores, UNIT),
        (_, MSR_DRAM_ENERGY_STATUS) if design.is_server => counter(dram, SERVER_DRAM_UNIT),
        (_, MSR_DRAM_ENERGY_STATUS) => counter(dram, UNIT),
        _ => return None,
    };
    Some(Msr::read_only(Role::Constant(value)))
}
