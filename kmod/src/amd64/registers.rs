//! The CPU's own registers.

use core::arch::asm;
use core::arch::x86_64::{__cpuid_count, _rdtsc};
use core::ffi::c_int;

use hwpmc::arch::x86::Registers;
use hwpmc::{IrqOff, Pinned};

use crate::FreeBsd;

unsafe extern "C" {
    fn rdmsr_safe(msr: u32, value: *mut u64) -> c_int;
    fn wrmsr_safe(msr: u32, value: u64) -> c_int;
}

fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Registers for FreeBsd {
    fn cpuid(_: &IrqOff, leaf: u32, subleaf: u32) -> [u32; 4] {
        let result = __cpuid_count(leaf, subleaf);
        [result.eax, result.ebx, result.ecx, result.edx]
    }

    fn rdtsc(_: &Pinned) -> u64 {
        // SAFETY: every amd64 CPU has the instruction, and the kernel may always use it.
        unsafe { _rdtsc() }
    }

    fn rdpmc(_: &Pinned, index: u32) -> u64 {
        let (high, low);
        // SAFETY: a class reads only a counter that its probe has found.
        unsafe {
            asm!("rdpmc", in("ecx") index, out("edx") high, out("eax") low, options(nostack, preserves_flags))
        };
        join(high, low)
    }

    fn rdmsr(_: &Pinned, msr: u32) -> u64 {
        let (high, low);
        // SAFETY: a class reads only an MSR that its probe has found.
        unsafe {
            asm!("rdmsr", in("ecx") msr, out("edx") high, out("eax") low, options(nostack, preserves_flags))
        };
        join(high, low)
    }

    unsafe fn wrmsr(_: &Pinned, msr: u32, value: u64) {
        let (high, low) = ((value >> 32) as u32, value as u32);
        // SAFETY: the caller vouches for the write.
        unsafe {
            asm!("wrmsr", in("ecx") msr, in("edx") high, in("eax") low, options(nostack, preserves_flags))
        };
    }

    fn try_rdmsr(_: &IrqOff, msr: u32) -> Option<u64> {
        let mut value = 0;
        // SAFETY: a probe runs in its own thread, whose fault handler is free for this to use.
        (unsafe { rdmsr_safe(msr, &raw mut value) } == 0).then_some(value)
    }

    unsafe fn try_wrmsr(_: &IrqOff, msr: u32, value: u64) -> bool {
        // SAFETY: as for `try_rdmsr`, and the caller vouches for the write.
        unsafe { wrmsr_safe(msr, value) == 0 }
    }

    fn dawdle(irq: &IrqOff) {
        (0..100).for_each(|_| <Self as hwpmc::Kernel>::spin_wait(irq));
    }
}
