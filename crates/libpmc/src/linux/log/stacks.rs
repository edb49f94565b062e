//! How much of a stack goes with each sample. The kernel sets that much room aside in the ring however
//! little it finds, so the more often an event comes, the less each sample gets.

use pmc_abi::Flags;
use pmc_abi::log::STACK_MAX;

use super::plan::Plan;

/// Enough for a leaf function and a few callers. Frame pointers can go on from there.
const STACK_MIN: usize = 512;

/// How many of the kernel's samples can come while the ring's reader waits for a CPU, if it takes one
/// for each `step` events. That wait is taken as 16 ms.
fn burst(plan: &Plan, step: u64) -> usize {
    let events = match (plan.meter.is_clock(), plan.meter.traits.is_core) {
        _ if plan.flags.contains(Flags::OFF_CPU) => 512,
        (true, _) => 16_000_000,
        (_, true) => 48_000_000,
        _ => 4096,
    };
    (events / step.max(1)).clamp(16, 4096) as usize
}

/// The size of ring that would take four such bursts with whole copies.
pub(super) fn ring_wanted(plan: &Plan, step: u64) -> usize {
    if plan.flags.contains(Flags::USER_STACK) {
        (4 * burst(plan, step) * STACK_MAX).next_power_of_two()
    } else {
        0
    }
}

/// The bytes to copy into a ring of that `size`.
pub(super) fn stack_bytes(plan: &Plan, step: u64, size: usize) -> u32 {
    ((size / burst(plan, step)).clamp(STACK_MIN, STACK_MAX) & !7) as u32
}
