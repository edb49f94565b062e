//! The last records of one process, from rings that overwrite themselves and so need no reader.

use std::cmp::Reverse;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use nix::sys::mman::ProtFlags;
use perf_event_open_sys::bindings::{PERF_RECORD_EXIT, PERF_RECORD_FORK};
use zerocopy::IntoBytes;

use super::{open_on, reporter};
use crate::linux::record::{PerfRecord, dummy};
use crate::linux::sys::mapping::{Mapping, page_size};
use crate::linux::sys::perf::Perf;

pub(crate) struct Single {
    /// One for each CPU: only so can a new thread inherit an event that has a ring.
    rings: Vec<Ring>,
    _events: Vec<Arc<Perf>>,
}

/// Invariant: a control page and one page of records, each of this size, are mapped here.
struct Ring(Mapping, usize);

impl Ring {
    /// Where the newest record is. The one before it follows.
    fn head(&self) -> u64 {
        fence(Ordering::Acquire);
        // SAFETY: by the invariant the word is mapped, and the kernel stores it whole.
        let head = unsafe { (&raw const (*self.0.base()).data_head).read_volatile() };
        fence(Ordering::Acquire);
        head
    }

    fn word(&self, at: u64) -> u64 {
        let word = (self.1 + at as usize % self.1) / 8;
        // SAFETY: by the invariant that word of the second page is mapped.
        unsafe { self.0.base().cast::<u64>().add(word).read_volatile() }
    }

    /// The time and the header of each of its last two records. Where there is none, both are zeros.
    fn last_two(&self) -> [(u64, [u8; 8]); 2] {
        let mut at = self.head();
        [(); 2].map(|()| {
            let header = self.word(at).to_ne_bytes();
            let length = u16::from_ne_bytes([header[6], header[7]]);
            at = at.wrapping_add(length.into());
            (if length == 0 { 0 } else { self.word(at.wrapping_sub(8)) }, header)
        })
    }

    /// Whether it still has the record of a new process.
    fn has_fork(&self) -> bool {
        let (head, mut offset) = (self.head(), 0);
        // The oldest record can have lost its end.
        while offset + 24 <= self.1 as u64 {
            let words = [0, 8, 16].map(|at| self.word(head.wrapping_add(offset + at)));
            let record = PerfRecord(words.as_bytes());
            if record.kind() == PERF_RECORD_FORK && record.pid(8) == record.pid(16) {
                return true;
            }
            match u16::from_ne_bytes([record.0[6], record.0[7]]) {
                0 => break,
                length => offset += u64::from(length),
            }
        }
        false
    }
}

impl Single {
    pub fn open(threads: &[(i32, i32)], cpus: &[u32]) -> io::Result<Self> {
        let asked = |tid| {
            let mut attributes = reporter(tid, false);
            attributes.set_write_backward(1);
            attributes
        };
        let (mut rings, mut events, page) = (Vec::new(), Vec::new(), page_size());
        for &cpu in cpus {
            let first = |tid| {
                let event = dummy().open_as(asked(tid), tid, Some(cpu), None)?;
                let ring = Ring(Mapping::new(&event, 2 * page, ProtFlags::PROT_READ)?, page);
                Ok((Arc::new(event), ring))
            };
            rings.extend(open_on(threads, cpu, asked, first, &mut events)?);
        }
        let this = Self { rings, _events: events };
        // Reading a counter should cause no page fault.
        this.was_cut();
        Ok(this)
    }

    pub fn has_forked(&self) -> bool {
        self.rings.iter().any(Ring::has_fork)
    }

    pub fn was_cut(&self) -> bool {
        let heads = || self.rings.iter().fold(0u64, |sum, ring| sum.wrapping_add(ring.head()));
        let (before, mut newest) = (heads(), [(0, [0; 8]); 4]);
        for ring in &self.rings {
            newest[2..].copy_from_slice(&ring.last_two());
            newest.sort_by_key(|&(time, _)| Reverse(time));
        }
        // No record follows such an exit, so if a head has moved, these are not the last two.
        PerfRecord(&newest[0].1).kind() == PERF_RECORD_EXIT
            && PerfRecord(&newest[1].1).is_exec()
            && heads() == before
    }
}
