//! Raw memory that a producer and a consumer share by agreement.

use super::list::List;
use crate::{Kernel, Result, Sleepable};

/// Room for some `T`s, which start out uninitialised. It hands out only raw pointers, whose users
/// answer for them. It must be dropped with interrupts on.
pub(crate) struct Buffer<K: Kernel, T: Copy>(List<K, T>);

impl<K: Kernel, T: Copy> Buffer<K, T> {
    pub fn new(cx: &mut Sleepable, len: usize) -> Result<Self> {
        List::with_capacity(cx, len).map(Self)
    }

    /// A buffer whose bytes are all zero.
    pub fn zeroed(cx: &mut Sleepable, len: usize) -> Result<Self> {
        // SAFETY: the list has room for `len` items, and nothing else has them yet.
        Self::new(cx, len).inspect(|buffer| unsafe { buffer.0.items.write_bytes(0, len) })
    }

    #[expect(clippy::misnamed_getters, reason = "the list stays empty, and only lends its room")]
    pub fn len(&self) -> usize {
        self.0.capacity
    }

    /// The items from `start`: `len` of them, or as many as there are.
    pub fn part(&self, start: usize, len: usize) -> *mut [T] {
        let start = start.min(self.len());
        let first = self.0.items.as_ptr().wrapping_add(start);
        core::ptr::slice_from_raw_parts_mut(first, len.min(self.len() - start))
    }
}
