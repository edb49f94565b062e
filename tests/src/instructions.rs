//! A workload whose instructions are known.

/// The instructions in one round of [`retire`].
pub const ROUND: u64 = 250;

/// Retires this many instructions, which must be a multiple of [`ROUND`], and a constant few more.
#[inline(never)]
pub fn retire(instructions: u64) {
    assert!(instructions > 0 && instructions.is_multiple_of(ROUND));
    let rounds = instructions / ROUND;
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("2:", ".rept {nops}", "nop", ".endr", "subs {0}, {0}, #1", "b.ne 2b",
            inout(reg) rounds => _, nops = const ROUND - 2, options(nomem, nostack));
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("2:", ".rept {nops}", "nop", ".endr", "dec {0}", "jnz 2b",
            inout(reg) rounds => _, nops = const ROUND - 2, options(nomem, nostack));
    }
}
