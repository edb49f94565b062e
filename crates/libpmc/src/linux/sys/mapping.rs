//! The memory that a perf event shares with the kernel.

use std::num::NonZeroUsize;
use std::ptr::NonNull;

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::perf::Perf;

pub(crate) fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as usize)
}

/// Invariant: a control page and then the event's records are mapped here, in this many bytes.
/// That keeps the event open. Linux leaves the mapping out of a forked child.
pub(crate) struct Mapping(NonNull<perf_event_mmap_page>, usize);

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: it gives out only a raw pointer.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(event: &Perf, length: usize, access: ProtFlags) -> nix::Result<Self> {
        let size = NonZeroUsize::new(length).ok_or(nix::Error::EINVAL)?;
        // SAFETY: the kernel picks the address, so no memory of ours is replaced.
        let base = unsafe { mmap(None, size, access, MapFlags::MAP_SHARED, event, 0) }?;
        Ok(Self(base.cast(), length))
    }

    pub fn base(&self) -> *mut perf_event_mmap_page {
        self.0.as_ptr()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it.
        let _ = unsafe { munmap(self.0.cast(), self.1) };
    }
}
