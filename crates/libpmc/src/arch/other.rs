//! An architecture whose registers the library cannot read: each read is a system call.

pub(crate) const READS_REGISTERS: bool = false;

#[cfg(target_os = "linux")]
pub(crate) const CPUID: Option<fn(u32, u32) -> [u32; 4]> = None;

/// With no register to start from, a count of the TSC class starts at 0.
#[cfg(target_os = "linux")]
pub(crate) fn timestamp() -> u64 {
    0
}

pub(crate) unsafe fn read_register(_: Option<u32>) -> u64 {
    unreachable!("callers check READS_REGISTERS")
}
