//! What the back end needs of the kernel, which the simulator can supply too.

use pmc_abi::Errno;

/// The `hwpmc` system call.
///
/// # Safety
/// The library reads memory at the address that a successful `ALLOCATETHREAD` returns. That must be
/// a `ThreadPage` of the calling thread's, which stays readable until [`unmap`](Self::unmap).
pub unsafe trait Syscall: Send + Sync + 'static {
    /// Whether [`register`](Self::register) may be called.
    const READS_REGISTERS: bool = true;

    /// Makes the call, with a pointer to `argument`.
    ///
    /// # Safety
    /// `argument` must be as long as the structure of `operation`, with any array after it.
    unsafe fn call(&self, operation: u32, argument: &mut [u8]) -> std::result::Result<(), Errno>;
    /// Reads the hardware counter `number`, or with none the TSC.
    ///
    /// # Safety
    /// A page of this thread's must have asked for it.
    unsafe fn register(&self, number: Option<u32>) -> u64;
    /// Removes a thread-scope counter's page.
    ///
    /// # Safety
    /// The driver must have mapped it, and nothing may use it again.
    unsafe fn unmap(&self, page: u64);
    /// `kern.hwpmc.cpuid`.
    fn cpu_id(&self) -> Option<String>;
    /// The rates of the system, statistics and profiling clocks, from `kern.clockrate`.
    fn clock_rates(&self) -> Option<[u32; 3]>;
    /// `kern.features.invariants`.
    fn has_invariants(&self) -> bool {
        false
    }
}
