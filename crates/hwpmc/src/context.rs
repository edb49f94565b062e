//! Tokens that prove in which context code is running.

use core::marker::PhantomData;
use core::ops::Deref;

/// What the driver's fallible functions return.
pub type Result<T> = core::result::Result<T, pmc_abi::rules::Refusal>;

/// Proves that the thread may sleep. Allocation, the driver's lock and cross-calls take it.
///
/// Turning interrupts off borrows it, so none of those compiles in there:
///
/// ```compile_fail,E0499
/// fn nested<K: hwpmc::Kernel>(cx: &mut hwpmc::Sleepable) {
///     K::irq_off(cx, |_| K::alloc(cx, core::alloc::Layout::new::<u64>()));
/// }
/// ```
pub struct Sleepable(PhantomData<*const ()>);

impl Sleepable {
    /// Makes the token at an entry point of the driver.
    ///
    /// # Safety
    /// The thread must be allowed to sleep for as long as the token is not borrowed.
    #[must_use]
    pub unsafe fn new() -> Self {
        Self(PhantomData)
    }
}

/// Proves that the code cannot leave its CPU. The registers take it, and both of the tokens below
/// have one.
pub struct Pinned {
    cpu: u32,
    not_send: PhantomData<*const ()>,
}

impl Pinned {
    /// The CPU that the code is on.
    #[must_use]
    pub fn cpu(&self) -> u32 {
        self.cpu
    }
}

/// Proves that interrupts are off, so that the thread stays on one CPU and has it to itself.
/// Spin locks and per-CPU state take it.
pub struct IrqOff(Pinned);

impl IrqOff {
    /// Makes the token at an entry point of the driver.
    ///
    /// # Safety
    /// The thread must be on `cpu`, with interrupts off and outside an NMI, while the token lives.
    #[must_use]
    pub unsafe fn new(cpu: u32) -> Self {
        Self(Pinned { cpu, not_send: PhantomData })
    }
}

impl Deref for IrqOff {
    type Target = Pinned;

    fn deref(&self) -> &Pinned {
        &self.0
    }
}

/// Proves that the code is handling a performance-monitoring interrupt (PMI), which a counter
/// raises when it overflows. On x86 that is an NMI, so on every architecture the driver assumes
/// that it may have interrupted any other code. The token opens no lock, and only atomic per-CPU
/// state:
///
/// ```compile_fail,E0308
/// fn read(class: &dyn hwpmc::class::ClassOps, pmi: &hwpmc::Pmi) {
///     class.read(pmi, 0);
/// }
/// ```
pub struct Pmi(Pinned);

impl Pmi {
    /// Makes the token in the interrupt's handler.
    ///
    /// # Safety
    /// The handler must be running on `cpu` while the token lives.
    #[must_use]
    pub unsafe fn new(cpu: u32) -> Self {
        Self(Pinned { cpu, not_send: PhantomData })
    }
}

impl Deref for Pmi {
    type Target = Pinned;

    fn deref(&self) -> &Pinned {
        &self.0
    }
}
