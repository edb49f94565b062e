//! The CPU's own registers.

use core::arch::x86_64::{__cpuid_count, _rdtsc};

use hwpmc::{IrqOff, Registers};

use crate::FreeBsd;

impl Registers for FreeBsd {
    fn cpuid(_: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
        let result = __cpuid_count(leaf, subleaf);
        Some([result.eax, result.ebx, result.ecx, result.edx])
    }

    fn rdtsc(_: &IrqOff) -> u64 {
        // SAFETY: every amd64 CPU has the instruction, and the kernel may always use it.
        unsafe { _rdtsc() }
    }
}
