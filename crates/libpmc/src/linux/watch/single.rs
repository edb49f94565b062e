//! The last two records of one thread, from a ring that overwrites itself and so needs no reader.

use std::io;
use std::num::NonZeroUsize;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, fence};

use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use perf_event_open_sys::bindings::{PERF_RECORD_EXIT, perf_event_mmap_page};

use super::{is_exec, reporter};
use crate::linux::log::raw::{Raw, dummy};
use crate::linux::log::ring::page_size;

pub(in crate::linux) struct Single {
    /// Invariant: a control page and one page of records are mapped here. That keeps the event open.
    base: NonNull<perf_event_mmap_page>,
    page: usize,
}

// SAFETY: the mapping belongs to no thread.
unsafe impl Send for Single {}
// SAFETY: it is only read.
unsafe impl Sync for Single {}

impl Single {
    pub fn open(tid: i32) -> io::Result<Self> {
        let mut attributes = reporter(None);
        attributes.set_write_backward(1);
        let (event, page) = (dummy().open_as(attributes, tid, None, None)?, page_size());
        let length = NonZeroUsize::new(2 * page).ok_or(io::ErrorKind::InvalidInput)?;
        // SAFETY: the kernel picks the address, so no memory of ours is replaced.
        let base =
            unsafe { mmap(None, length, ProtFlags::PROT_READ, MapFlags::MAP_SHARED, &event, 0) };
        let this = Self { base: base?.cast(), page };
        // Reading a counter should cause no page fault.
        this.header(this.head());
        Ok(this)
    }

    /// Where the newest record is. The one before it follows.
    fn head(&self) -> u64 {
        fence(Ordering::Acquire);
        // SAFETY: by the invariant the word is mapped, and the kernel stores it whole.
        let head = unsafe { (&raw const (*self.base.as_ptr()).data_head).read_volatile() };
        fence(Ordering::Acquire);
        head
    }

    fn header(&self, at: u64) -> [u8; 8] {
        let word = (self.page + at as usize % self.page) / 8;
        // SAFETY: by the invariant that word of the second page is mapped.
        unsafe { self.base.cast::<u64>().add(word).read_volatile() }.to_ne_bytes()
    }

    pub fn was_cut(&self) -> bool {
        let head = self.head();
        let last = self.header(head);
        let before = self.header(head.wrapping_add(u16::from_ne_bytes([last[6], last[7]]).into()));
        // No record follows an exit, so if the head has moved, these two were being overwritten.
        Raw(&last).kind() == PERF_RECORD_EXIT && is_exec(Raw(&before)) && self.head() == head
    }
}

impl Drop for Single {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it.
        let _ = unsafe { munmap(self.base.cast(), 2 * self.page) };
    }
}
