//! A growable array in the kernel's heap.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use pmc_abi::rules::Refusal;

use crate::{Kernel, Result, Sleepable};

/// An array of items that have a size. It must be dropped with interrupts on.
///
/// Invariant: the first `len` items are initialised, `len <= capacity`, and unless `capacity` is 0,
/// `items` came from `K::alloc` for that many.
pub(crate) struct List<K: Kernel, T> {
    pub(super) items: NonNull<T>,
    len: usize,
    pub(super) capacity: usize,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: a `List` owns its items and holds nothing else.
unsafe impl<K: Kernel, T: Send> Send for List<K, T> {}
// SAFETY: a shared `List` gives only shared access to its items.
unsafe impl<K: Kernel, T: Sync> Sync for List<K, T> {}

impl<K: Kernel, T> List<K, T> {
    pub const fn new() -> Self {
        const { assert!(size_of::<T>() > 0) };
        Self { items: NonNull::dangling(), len: 0, capacity: 0, kernel: PhantomData }
    }

    pub fn with_capacity(cx: &mut Sleepable, capacity: usize) -> Result<Self> {
        let mut list = Self::new();
        if capacity > 0 {
            let layout = Layout::array::<T>(capacity).map_err(|_| Refusal::NoMemory)?;
            list.items = K::alloc(cx, layout).ok_or(Refusal::NoMemory)?.cast();
            list.capacity = capacity;
        }
        Ok(list)
    }

    /// A list of `len` items, each from a call of `make`.
    pub fn filled(
        cx: &mut Sleepable,
        len: usize,
        mut make: impl FnMut(&mut Sleepable) -> Result<T>,
    ) -> Result<Self> {
        let mut list = Self::with_capacity(cx, len)?;
        for _ in 0..len {
            let item = make(cx)?;
            list.push(cx, item)?;
        }
        Ok(list)
    }

    /// The capacity to grow to before another item fits, if it does not fit now.
    pub fn capacity_needed(&self) -> Option<usize> {
        (self.len == self.capacity).then(|| self.capacity.saturating_mul(2).max(4))
    }

    /// Moves the items into the memory of an empty and `larger` list, which gets the old memory.
    pub fn move_into(&mut self, larger: &mut Self) {
        if larger.len == 0 && larger.capacity >= self.len {
            // SAFETY: by the invariant, `len` items are initialised, and the other allocation has
            // room for them. The lengths are swapped below, so each item keeps one owner.
            unsafe { self.items.copy_to_nonoverlapping(larger.items, self.len) };
            core::mem::swap(&mut self.len, &mut larger.len);
            core::mem::swap(self, larger);
        }
    }

    /// Makes room for one more item.
    pub fn reserve(&mut self, cx: &mut Sleepable) -> Result<()> {
        if let Some(capacity) = self.capacity_needed() {
            self.move_into(&mut Self::with_capacity(cx, capacity)?);
        }
        Ok(())
    }

    /// Appends without allocating, or hands the item back.
    pub fn push_reserved(&mut self, item: T) -> core::result::Result<(), T> {
        if self.len == self.capacity {
            return Err(item);
        }
        // SAFETY: `len < capacity`, so the place is inside the allocation, and it holds no item.
        unsafe { self.items.add(self.len).write(item) };
        self.len += 1;
        Ok(())
    }

    pub fn push(&mut self, cx: &mut Sleepable, item: T) -> Result<()> {
        self.reserve(cx)?;
        self.push_reserved(item).map_err(|_| Refusal::NoMemory)
    }

    /// Takes out the last item that matches. The list's last item moves into its place.
    pub fn take(&mut self, matches: impl FnMut(&T) -> bool) -> Option<T> {
        let index = self.iter().rposition(matches)?;
        self.len -= 1;
        // SAFETY: both places held items. The last one is now past `len`, so each keeps one owner.
        unsafe {
            let item = self.items.add(index).read();
            self.items.add(self.len).copy_to(self.items.add(index), 1);
            Some(item)
        }
    }
}

impl<K: Kernel, T> Deref for List<K, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: by the invariant, the first `len` items are initialised.
        unsafe { core::slice::from_raw_parts(self.items.as_ptr(), self.len) }
    }
}

impl<K: Kernel, T> DerefMut for List<K, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: by the invariant, the first `len` items are initialised and ours.
        unsafe { core::slice::from_raw_parts_mut(self.items.as_ptr(), self.len) }
    }
}

impl<K: Kernel, T> Drop for List<K, T> {
    fn drop(&mut self) {
        // SAFETY: by the invariant, the items are initialised and ours.
        unsafe { core::ptr::drop_in_place::<[T]>(&raw mut **self) };
        if let (1.., Ok(layout)) = (self.capacity, Layout::array::<T>(self.capacity)) {
            // SAFETY: by the invariant, the memory came from `K::alloc` with this layout.
            unsafe { K::free(self.items.cast(), layout) };
        }
    }
}
