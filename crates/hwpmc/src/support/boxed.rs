//! Owning pointers into the kernel's heap. They must be dropped with interrupts on.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering, fence};

use pmc_abi::rules::Refusal;

use crate::{Kernel, Result, Sleepable};

/// A value with one owner.
///
/// Invariant: `value` is initialised, came from `K::alloc`, and is owned by this alone.
pub(crate) struct Boxed<K: Kernel, T: ?Sized> {
    value: NonNull<T>,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: a `Boxed` owns its value and holds nothing else.
unsafe impl<K: Kernel, T: ?Sized + Send> Send for Boxed<K, T> {}
// SAFETY: a shared `Boxed` gives only shared access to its value.
unsafe impl<K: Kernel, T: ?Sized + Sync> Sync for Boxed<K, T> {}

/// The layout with at least one byte, since the kernel allocates no less.
fn not_empty(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size().max(1), layout.align()).unwrap_or(layout)
}

impl<K: Kernel, T> Boxed<K, T> {
    pub fn new(cx: &mut Sleepable, value: T) -> Result<Self> {
        let memory = K::alloc(cx, not_empty(Layout::new::<T>())).ok_or(Refusal::NoMemory)?.cast();
        // SAFETY: `Kernel` promises that the memory is fresh and fits a `T`.
        unsafe { memory.write(value) };
        Ok(Self { value: memory, kernel: PhantomData })
    }
}

impl<K: Kernel, T: ?Sized> Boxed<K, T> {
    pub fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).value
    }

    /// # Safety
    /// `value` must be from `into_raw`, perhaps unsized since, and nothing else may use it.
    pub unsafe fn from_raw(value: NonNull<T>) -> Self {
        Self { value, kernel: PhantomData }
    }
}

impl<K: Kernel, T: ?Sized> Deref for Boxed<K, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: by the invariant, the value is initialised and ours.
        unsafe { self.value.as_ref() }
    }
}

impl<K: Kernel, T: ?Sized> Drop for Boxed<K, T> {
    fn drop(&mut self) {
        let layout = not_empty(Layout::for_value::<T>(self));
        // SAFETY: by the invariant, the value is ours and came from `K::alloc` with this layout.
        unsafe {
            self.value.drop_in_place();
            K::free(self.value.cast(), layout);
        }
    }
}

struct Counted<T> {
    references: AtomicUsize,
    value: T,
}

/// A value with several owners.
///
/// Invariant: `counted` is from `Boxed::into_raw`, and its count is the number of `Shared`s to it.
pub(crate) struct Shared<K: Kernel, T> {
    counted: NonNull<Counted<T>>,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: any owner may use or drop the value, which these bounds allow.
unsafe impl<K: Kernel, T: Send + Sync> Send for Shared<K, T> {}
// SAFETY: as for `Send`, since a shared `Shared` can be cloned.
unsafe impl<K: Kernel, T: Send + Sync> Sync for Shared<K, T> {}

impl<K: Kernel, T> Shared<K, T> {
    pub fn new(cx: &mut Sleepable, value: T) -> Result<Self> {
        let counted = Counted { references: AtomicUsize::new(1), value };
        Ok(Self { counted: Boxed::<K, _>::new(cx, counted)?.into_raw(), kernel: PhantomData })
    }

    /// Whether this points to `value`.
    pub fn is(&self, value: &T) -> bool {
        core::ptr::eq(&**self, value)
    }

    fn counted(&self) -> &Counted<T> {
        // SAFETY: by the invariant, this reference keeps the allocation alive.
        unsafe { self.counted.as_ref() }
    }
}

impl<K: Kernel, T> Clone for Shared<K, T> {
    fn clone(&self) -> Self {
        self.counted().references.fetch_add(1, Ordering::Relaxed);
        Self { counted: self.counted, kernel: PhantomData }
    }
}

impl<K: Kernel, T> Deref for Shared<K, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<K: Kernel, T> Drop for Shared<K, T> {
    fn drop(&mut self) {
        if self.counted().references.fetch_sub(1, Ordering::Release) == 1 {
            fence(Ordering::Acquire);
            // SAFETY: by the invariant, that was the last reference.
            drop(unsafe { Boxed::<K, _>::from_raw(self.counted) });
        }
    }
}
