//! Tokens that prove in which context code is running.

use core::marker::PhantomData;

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

/// Proves that interrupts are off, so that the thread stays on one CPU and has it to itself.
/// Spin locks and per-CPU state take it.
pub struct IrqOff {
    cpu: u32,
    not_send: PhantomData<*const ()>,
}

impl IrqOff {
    /// Makes the token at an entry point of the driver.
    ///
    /// # Safety
    /// The thread must be on `cpu`, with interrupts off and outside an NMI, while the token lives.
    #[must_use]
    pub unsafe fn new(cpu: u32) -> Self {
        Self { cpu, not_send: PhantomData }
    }

    /// The CPU that the thread is on.
    #[must_use]
    pub fn cpu(&self) -> u32 {
        self.cpu
    }
}

/// Proves that the code is handling an NMI, which may have interrupted any other code.
/// It opens no lock and no per-CPU state:
///
/// ```compile_fail,E0308
/// fn read(class: &dyn hwpmc::classes::ClassOps, nmi: &hwpmc::Nmi) {
///     class.read(nmi, 0);
/// }
/// ```
pub struct Nmi {
    cpu: u32,
    not_send: PhantomData<*const ()>,
}

impl Nmi {
    /// Makes the token in the NMI handler.
    ///
    /// # Safety
    /// The handler must be running on `cpu` while the token lives.
    #[must_use]
    pub unsafe fn new(cpu: u32) -> Self {
        Self { cpu, not_send: PhantomData }
    }

    /// The CPU that took the NMI.
    #[must_use]
    pub fn cpu(&self) -> u32 {
        self.cpu
    }
}
