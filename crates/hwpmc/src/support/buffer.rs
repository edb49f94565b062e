//! Raw memory that a producer and a consumer share by agreement.

use core::alloc::Layout;
use core::marker::PhantomData;
use core::ptr::NonNull;

use pmc_abi::rules::Refusal;

use crate::{Kernel, Result, Sleepable};

/// Room for some `T`s, which start out uninitialised. It must be dropped with interrupts on.
///
/// Invariant: `items` came from `K::alloc` with `layout`, which holds `len` of them.
pub(crate) struct Buffer<K: Kernel, T: Copy> {
    items: NonNull<T>,
    len: usize,
    layout: Layout,
    kernel: PhantomData<fn() -> K>,
}

// SAFETY: it hands out only raw pointers, whose users answer for them.
unsafe impl<K: Kernel, T: Copy> Send for Buffer<K, T> {}
// SAFETY: as for `Send`.
unsafe impl<K: Kernel, T: Copy> Sync for Buffer<K, T> {}

impl<K: Kernel, T: Copy> Buffer<K, T> {
    pub fn new(cx: &mut Sleepable, len: usize) -> Result<Self> {
        let layout = Layout::array::<T>(len.max(1)).map_err(|_| Refusal::NoMemory)?;
        Ok(Self {
            items: K::alloc(cx, layout).ok_or(Refusal::NoMemory)?.cast(),
            len,
            layout,
            kernel: PhantomData,
        })
    }

    /// A buffer whose bytes are all zero.
    pub fn zeroed(cx: &mut Sleepable, len: usize) -> Result<Self> {
        // SAFETY: by the invariant there is room for `len` items, and nothing else has them yet.
        Self::new(cx, len).inspect(|buffer| unsafe { buffer.items.write_bytes(0, len) })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The items from `start`: `len` of them, or as many as there are.
    pub fn part(&self, start: usize, len: usize) -> *mut [T] {
        let start = start.min(self.len);
        core::ptr::slice_from_raw_parts_mut(
            self.items.as_ptr().wrapping_add(start),
            len.min(self.len - start),
        )
    }
}

impl<K: Kernel, T: Copy> Drop for Buffer<K, T> {
    fn drop(&mut self) {
        // SAFETY: by the invariant, the memory came from `K::alloc` with this layout.
        unsafe { K::free(self.items.cast(), self.layout) };
    }
}
