//! What the tests of the x86 models share.

use pmc_model::{Event, Pmu, Ring};

/// Selector bits: enabled, in both rings.
pub const ON: u64 = 0x43_0000;

/// How far `n` user-mode occurrences of `event` advance the counter with RDPMC index `index`.
pub fn counted(pmu: &mut Pmu, index: u32, event: Event, n: u64) -> u64 {
    let before = pmu.rdpmc(index).unwrap();
    pmu.cause(event, Ring::User, n);
    pmu.rdpmc(index).unwrap() - before
}

/// Makes each write in turn. None may fault.
pub fn write(pmu: &mut Pmu, writes: &[(u32, u64)]) {
    for &(msr, value) in writes {
        pmu.wrmsr(msr, value).unwrap();
    }
}
