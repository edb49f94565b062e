//! The last two records of one thread, from a ring that overwrites itself and so needs no reader.

use std::io;
use std::sync::atomic::{Ordering, fence};

use nix::sys::mman::ProtFlags;
use perf_event_open_sys::bindings::PERF_RECORD_EXIT;

use super::{is_exec, reporter};
use crate::linux::record::{PerfRecord, dummy};
use crate::linux::sys::mapping::{Mapping, page_size};

pub(crate) struct Single {
    /// Invariant: a control page and one page of records are mapped here.
    mapping: Mapping,
    page: usize,
}

impl Single {
    pub fn open(tid: i32) -> io::Result<Self> {
        let mut attributes = reporter(None);
        attributes.set_write_backward(1);
        let (event, page) = (dummy().open_as(attributes, tid, None, None)?, page_size());
        let this = Self { mapping: Mapping::new(&event, 2 * page, ProtFlags::PROT_READ)?, page };
        // Reading a counter should cause no page fault.
        this.header(this.head());
        Ok(this)
    }

    /// Where the newest record is. The one before it follows.
    fn head(&self) -> u64 {
        fence(Ordering::Acquire);
        // SAFETY: by the invariant the word is mapped, and the kernel stores it whole.
        let head = unsafe { (&raw const (*self.mapping.base()).data_head).read_volatile() };
        fence(Ordering::Acquire);
        head
    }

    fn header(&self, at: u64) -> [u8; 8] {
        let word = (self.page + at as usize % self.page) / 8;
        // SAFETY: by the invariant that word of the second page is mapped.
        unsafe { self.mapping.base().cast::<u64>().add(word).read_volatile() }.to_ne_bytes()
    }

    pub fn was_cut(&self) -> bool {
        let head = self.head();
        let last = self.header(head);
        let before = self.header(head.wrapping_add(u16::from_ne_bytes([last[6], last[7]]).into()));
        // No record follows an exit, so if the head has moved, these two were being overwritten.
        PerfRecord(&last).kind() == PERF_RECORD_EXIT
            && is_exec(PerfRecord(&before))
            && self.head() == head
    }
}
