//! The instructions that the library executes on x86-64.

use std::arch::asm;

/// Whether a thread can read a counter's register without a system call.
pub(crate) const READS_REGISTERS: bool = true;

#[cfg(target_os = "linux")]
pub(crate) const CPUID: Option<fn(u32, u32) -> [u32; 4]> = Some(|leaf, subleaf| {
    let result = std::arch::x86_64::__cpuid_count(leaf, subleaf);
    [result.eax, result.ebx, result.ecx, result.edx]
});

#[cfg(target_os = "linux")]
#[inline]
pub(crate) fn timestamp() -> u64 {
    // SAFETY: the instruction only reads a register.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// Reads the counter `number`, or the TSC. The fence lets earlier instructions finish, so that
/// they are counted.
///
/// # Safety
/// The kernel must allow this thread to read that register.
#[inline]
pub(crate) unsafe fn read_register(number: Option<u32>) -> u64 {
    let (high, low): (u32, u32);
    // SAFETY: the caller vouches for the register.
    unsafe {
        match number {
            Some(number) => asm!("lfence", "rdpmc", in("ecx") number, out("edx") high,
                out("eax") low, options(nostack, preserves_flags)),
            None => asm!("lfence", "rdtsc", out("edx") high, out("eax") low,
                options(nostack, preserves_flags)),
        }
    }
    u64::from(high) << 32 | u64::from(low)
}
