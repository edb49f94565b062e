//! The instructions that the library executes on arm64.

use std::arch::asm;

/// Whether a thread can read a counter's register without a system call. Linux allows it only
/// after an administrator has set `kernel.perf_user_access`, so there each read is a system call.
pub(crate) const READS_REGISTERS: bool = cfg!(target_os = "freebsd");

#[cfg(target_os = "linux")]
pub(crate) const CPUID: Option<fn(u32, u32) -> [u32; 4]> = None;

/// There is no TSC to start a count from.
#[cfg(target_os = "linux")]
pub(crate) fn timestamp() -> u64 {
    0
}

/// Reads the event counter `number`, or for 31 the cycle counter. The barrier lets earlier
/// instructions finish, so that they are counted.
///
/// # Safety
/// The kernel must allow this thread to read that register.
#[inline]
pub(crate) unsafe fn read_register(number: Option<u32>) -> u64 {
    let value;
    // A register's name is part of the instruction, so each has its own.
    macro_rules! read {
        ($($number:literal)*) => {
            match number {
                $(Some($number) => asm!("isb", concat!("mrs {}, pmevcntr", $number, "_el0"),
                    out(reg) value, options(nostack, preserves_flags)),)*
                _ => asm!("isb", "mrs {}, pmccntr_el0", out(reg) value,
                    options(nostack, preserves_flags)),
            }
        };
    }
    // SAFETY: the caller vouches for the register.
    unsafe {
        read!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    }
    value
}
