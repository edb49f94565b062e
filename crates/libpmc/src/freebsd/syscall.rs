//! What the back end needs of the kernel, which the simulator can supply too.

use pmc_abi::Errno;

/// The `hwpmc` system call.
pub trait Syscall: Send + Sync + 'static {
    /// Makes the call, with a pointer to `argument`.
    ///
    /// # Safety
    /// `argument` must be as long as the structure of `operation`, with any array after it.
    unsafe fn call(&self, operation: u32, argument: &mut [u8]) -> std::result::Result<(), Errno>;
    /// Executes RDPMC with a number, and RDTSC with none.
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
