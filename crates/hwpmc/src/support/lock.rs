//! The two kinds of lock: the driver's sleepable one, and spin locks for the hot paths.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicBool, Ordering};

use pmc_abi::rules::Refusal;

use super::list::List;
use crate::{IrqOff, Kernel, Result, Sleepable};

/// Data behind [`Kernel::lock`].
pub(crate) struct Mutex<K, T>(UnsafeCell<T>, PhantomData<fn() -> K>);

// SAFETY: only the thread that holds the kernel's lock reaches the data.
unsafe impl<K, T: Send> Sync for Mutex<K, T> {}

impl<K: Kernel, T> Mutex<K, T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value), PhantomData)
    }

    pub fn with<R>(&self, cx: &mut Sleepable, work: impl FnOnce(&mut Sleepable, &mut T) -> R) -> R {
        K::lock(cx);
        // SAFETY: this thread holds the lock, which does not recurse, so the borrow is the only
        // one.
        let result = work(cx, unsafe { &mut *self.0.get() });
        // SAFETY: this thread took the lock above.
        unsafe { K::unlock() };
        result
    }
}

/// A lock that is held only with interrupts off, and never across a call into the kernel.
pub(crate) struct SpinLock<K, T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: only the CPU that has set `held` reaches the data.
unsafe impl<K, T: Send> Sync for SpinLock<K, T> {}

/// Invariant: its CPU set `held`, and nothing has cleared it since.
pub(crate) struct SpinGuard<'a, K, T>(&'a SpinLock<K, T>, PhantomData<&'a IrqOff>);

impl<K: Kernel, T> SpinLock<K, T> {
    pub fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value), kernel: PhantomData }
    }

    #[inline]
    pub fn lock<'a>(&'a self, irq: &'a IrqOff) -> SpinGuard<'a, K, T> {
        while self.held.swap(true, Ordering::Acquire) {
            while self.held.load(Ordering::Relaxed) {
                K::spin_wait(irq);
            }
        }
        SpinGuard(self, PhantomData)
    }

    /// Turns interrupts off and holds the lock for `work`.
    pub fn with<R>(&self, cx: &mut Sleepable, work: impl FnOnce(&mut T) -> R) -> R {
        K::irq_off(cx, |irq| work(&mut self.lock(irq)))
    }

    /// Appends to a list inside the lock, allocating outside it. Only the holder of the driver's
    /// lock adds to such lists, so the room cannot be taken in between.
    pub fn push<I>(
        &self,
        cx: &mut Sleepable,
        list: fn(&mut T) -> &mut List<K, I>,
        item: I,
    ) -> Result<()> {
        if let Some(capacity) = self.with(cx, |value| list(value).capacity_needed()) {
            let mut larger = List::with_capacity(cx, capacity)?;
            self.with(cx, |value| list(value).move_into(&mut larger));
        }
        self.with(cx, |value| list(value).push_reserved(item)).map_err(|_| Refusal::NoMemory)
    }
}

impl<K, T> Deref for SpinGuard<'_, K, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: by the invariant, this guard has the data to itself.
        unsafe { &*self.0.value.get() }
    }
}

impl<K, T> DerefMut for SpinGuard<'_, K, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: by the invariant, this guard has the data to itself.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<K, T> Drop for SpinGuard<'_, K, T> {
    fn drop(&mut self) {
        self.0.held.store(false, Ordering::Release);
    }
}
