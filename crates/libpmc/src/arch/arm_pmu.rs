//! Arm's class, and its events as Linux takes them. It executes no instruction, so a test can present
//! an Arm on any machine.

use pmc_abi::arm::Core;
use pmc_abi::{Caps, Class};

use crate::ClassInfo;

/// Linux does not say how many counters a core has. Nearly all have six, and the cycle counter. With
/// fewer the kernel multiplexes, and the counts are marked as estimates.
const ROWS: u32 = 7;

/// Whether Linux's driver for PMUv3 made the PMU `name`, as in `armv8_cortex_a76`.
pub(crate) fn is_pmuv3(name: &str) -> bool {
    name.starts_with("armv8_") || name.starts_with("armv9_")
}

pub(crate) fn class() -> ClassInfo {
    let caps = Caps::READ | Caps::WRITE | Caps::INTERRUPT | Caps::USER | Caps::SYSTEM;
    ClassInfo::new(Class::ARMV8, caps, 32, ROWS)
}

/// Whether the event with this number means the same on every core that has it.
pub(crate) fn is_common(number: u64) -> bool {
    number & !0x403F == 0
}

/// Whether `config` is a common event that `core` does not have.
pub(crate) fn lacks(core: Core, config: u64) -> bool {
    core.pmceid.is_some_and(|pmceid| pmceid.lacks(config as u16))
}
