//! The instructions that are arm64's alone.

mod registers;

use core::arch::asm;

use hwpmc::IrqOff;
pub use hwpmc::arch::arm64::Arm64 as Architecture;

use crate::shim;

/// Runs `work` with interrupts off.
#[inline]
pub fn without_interrupts<R>(work: impl FnOnce(&IrqOff) -> R) -> R {
    let (masks, cpu): (u64, u32);
    // SAFETY: the kernel may mask IRQs and FIQs, and they are restored below. In the kernel, X18
    // points to this CPU's `struct pcpu`.
    unsafe {
        let offset = shim::hwpmc_cpu_offset;
        asm!("mrs {}, daif", "msr daifset, #3", "ldr {:w}, [x18, {}]", out(reg) masks, lateout(reg) cpu, in(reg) offset, options(nostack, preserves_flags));
    }
    // SAFETY: interrupts are off, and the driver calls nothing in here that could switch threads.
    let result = work(&unsafe { IrqOff::new(cpu) });
    // SAFETY: this is how they were before.
    unsafe { asm!("msr daif, {}", in(reg) masks, options(nostack, preserves_flags)) };
    result
}

pub fn spin_wait() {
    // SAFETY: the instruction is only a hint.
    unsafe { asm!("yield", options(nomem, nostack, preserves_flags)) };
}

/// The generic timer, which all CPUs share.
pub fn timestamp() -> u64 {
    registers::mrs!("cntvct_el0")
}

pub fn timestamp_rate() -> u64 {
    registers::mrs!("cntfrq_el0")
}
