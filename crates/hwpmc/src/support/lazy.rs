//! A value that is made when it is first wanted, and that any context can then read.

use core::marker::PhantomData;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Acquire};

use super::boxed::Boxed;
use crate::{Kernel, Result, Sleepable};

/// It must be dropped with interrupts on.
///
/// Invariant: the pointer is null, or from `Boxed::into_raw` and then never changes.
pub(crate) struct Lazy<K: Kernel, T: Send + Sync>(AtomicPtr<T>, PhantomData<fn() -> K>);

impl<K: Kernel, T: Send + Sync> Lazy<K, T> {
    pub fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        // SAFETY: by the invariant, the value lives as long as `self`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Makes the value, unless it is there.
    pub fn fill(
        &self,
        cx: &mut Sleepable,
        make: impl FnOnce(&mut Sleepable) -> Result<T>,
    ) -> Result<()> {
        if self.get().is_none() {
            let value = make(cx)?;
            let value = Boxed::<K, T>::new(cx, value)?.into_raw();
            if self.0.compare_exchange(null_mut(), value.as_ptr(), AcqRel, Acquire).is_err() {
                // SAFETY: the pointer is fresh from `into_raw`, and has gone nowhere.
                drop(unsafe { Boxed::<K, T>::from_raw(value) });
            }
        }
        Ok(())
    }
}

impl<K: Kernel, T: Send + Sync> Drop for Lazy<K, T> {
    fn drop(&mut self) {
        let value = NonNull::new(*self.0.get_mut());
        // SAFETY: by the invariant, the pointer is from `into_raw`.
        drop(value.map(|value| unsafe { Boxed::<K, T>::from_raw(value) }));
    }
}
