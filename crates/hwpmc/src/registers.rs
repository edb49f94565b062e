//! The registers of the current CPU.

use pmc_abi::pmu::X86;

use crate::{IrqOff, Pinned};

/// The registers of the current CPU. A class uses only those that its probe has found.
pub trait Registers {
    /// EAX, EBX, ECX and EDX of a CPUID leaf, or `None` on a CPU that is not an x86.
    fn cpuid(irq: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]>;
    /// The time-stamp counter.
    fn rdtsc(cpu: &Pinned) -> u64;
    /// A counter, by its number for the instruction.
    fn rdpmc(cpu: &Pinned, index: u32) -> u64;
    /// Reads an MSR that is known to be there.
    fn rdmsr(cpu: &Pinned, msr: u32) -> u64;
    /// Writes a value that the MSR is known to take.
    fn wrmsr(cpu: &Pinned, msr: u32, value: u64);
    /// Reads an MSR, if that does not fault. It is for a probe's own thread, not for a cross-call.
    fn try_rdmsr(irq: &IrqOff, msr: u32) -> Option<u64>;
    /// Writes an MSR, and returns whether that worked. Likewise.
    fn try_wrmsr(irq: &IrqOff, msr: u32, value: u64) -> bool;
    /// Spends a few cycles, so that a probe can see a counter move.
    fn dawdle(irq: &IrqOff);

    /// Whether the CPU is a BERI.
    fn has_statcounters() -> bool;
    /// One of a BERI's counters, by the RDHWR instruction.
    fn rdhwr(cpu: &Pinned, register: u32, selector: u32) -> u64;

    /// What CPUID says of this CPU, if it is an x86.
    fn x86(irq: &IrqOff) -> Option<X86> {
        Self::cpuid(irq, 0, 0)?;
        Some(X86::discover(&|leaf, subleaf| Self::cpuid(irq, leaf, subleaf).unwrap_or_default()))
    }
}
