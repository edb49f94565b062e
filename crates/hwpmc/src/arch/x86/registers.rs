//! What the driver needs of an x86 and of its kernel.

use core::ptr::NonNull;

use pmc_abi::pmu::X86;

use super::msr::Msr;
use crate::{IrqOff, Kernel, Pinned, Sleepable};

/// The registers of the current CPU. A class uses only those that its probe has found.
pub trait Registers {
    /// EAX, EBX, ECX and EDX of a CPUID leaf.
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> [u32; 4];
    /// The time-stamp counter.
    fn rdtsc(cpu: &Pinned) -> u64;
    /// A counter, by its number for the instruction.
    fn rdpmc(cpu: &Pinned, index: u32) -> u64;
    /// Reads an MSR that is known to be there.
    fn rdmsr(cpu: &Pinned, msr: u32) -> u64;
    /// Writes a value that the MSR is known to take.
    ///
    /// # Safety
    /// The write must not break memory safety, as one to a segment's base or an entry point would.
    unsafe fn wrmsr(cpu: &Pinned, msr: u32, value: u64);
    /// Reads an MSR, if that does not fault. It is for a probe's own thread, not for a cross-call.
    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64>;
    /// Writes an MSR from a probe's own thread, and returns whether that worked.
    ///
    /// # Safety
    /// As for [`wrmsr`](Self::wrmsr).
    unsafe fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool;
    /// Spends a few cycles, so that a probe can see a counter move.
    fn dawdle(irq: &IrqOff);
}

/// The kernel's memory for precise records (PEBS).
///
/// # Safety
/// `alloc_debug_store` must return fresh memory.
pub unsafe trait DebugStore {
    /// Allocates whole pages of zeros that a CPU can write on its own in either mode: resident,
    /// marked accessed and dirty, and in the user's page tables too where those are kept apart.
    fn alloc_debug_store(cx: &mut Sleepable, bytes: usize) -> Option<NonNull<u8>>;

    /// Frees them.
    ///
    /// # Safety
    /// They must be from `alloc_debug_store` with the same size, and interrupts must be on.
    unsafe fn free_debug_store(pages: NonNull<u8>, bytes: usize);

    /// Whether the kernel can run virtual machines, in which the store's address means other
    /// memory.
    fn can_run_guests(irq: &IrqOff) -> bool;
}

/// A kernel on an x86. The classes reach the registers through these methods.
pub(crate) trait Machine: Kernel + Registers + DebugStore {
    fn x86(irq: &IrqOff) -> X86 {
        X86::discover(&|leaf, subleaf| Self::cpuid(irq, leaf, subleaf))
    }
    fn read_msr(cpu: &Pinned, msr: Msr) -> u64 {
        Self::rdmsr(cpu, msr.number())
    }
    fn try_read_msr(irq: &IrqOff, msr: Msr) -> Option<u64> {
        Self::try_rdmsr(irq, msr.number())
    }
    fn write_msr(cpu: &Pinned, msr: Msr, value: u64) {
        // SAFETY: by the invariant of `Msr`.
        unsafe { Self::wrmsr(cpu, msr.number(), value) }
    }
    fn try_write_msr(irq: &IrqOff, msr: Msr, value: u64) -> bool {
        // SAFETY: by the invariant of `Msr`.
        unsafe { Self::try_wrmsr(irq, msr.number(), value) }
    }
}

impl<M: Kernel + Registers + DebugStore> Machine for M {}
