//! The interrupt that a counter's overflow raises.

use hwpmc::{Pinned, Sleepable};

unsafe extern "C" {
    fn hwpmc_interrupt_enable(wanted: bool) -> bool;
    fn hwpmc_interrupt_unmask();
}

pub fn enable_overflow_interrupts(_: &mut Sleepable, enabled: bool) -> bool {
    // SAFETY: the thread may sleep.
    unsafe { hwpmc_interrupt_enable(enabled) }
}

pub fn unmask_overflow_interrupt(_: &Pinned) {
    // SAFETY: it takes no lock, and changes only this CPU's interrupt controller.
    unsafe { hwpmc_interrupt_unmask() }
}
