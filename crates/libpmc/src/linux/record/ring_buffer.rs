//! The ring through which the kernel hands over an event's records.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::mman::ProtFlags;
use nix::sys::prctl;
use nix::unistd::Pid;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};

use crate::linux::record::{PerfRecord, attributes, dummy, now};
use crate::linux::sys::mapping::{Mapping, page_size};
use crate::linux::sys::perf::{Config, Perf};
use crate::{Error, ErrorKind, Result};

/// No record of ours is longer, unless it has a stack. That is at most a sixteenth of its ring.
const RECORD_MAX: u64 = 8192;
/// The length of a mapping's record with the longest path.
const MAPPING_MAX: u64 = 4192;

pub(crate) struct RingBuffer {
    /// The event that owns the ring. Others can send their records to it.
    pub anchor: Arc<Perf>,
    /// The event to poll, until it hangs up.
    pub waker: Option<Arc<Perf>>,
    /// The CPU whose events write to it, if it is only one.
    pub cpu: Option<u32>,
    /// Invariant: a control page and then `size` bytes, a power of two, are mapped here.
    mapping: Mapping,
    page: usize,
    size: usize,
    head: u64,
    tail: u64,
    /// The record at the tail.
    record: Vec<u8>,
    /// The sum of the kernel's LOST records, and the losses that have been passed on.
    announced: u64,
    reported: u64,
    /// Whether it has been nearly full, so that there can be a loss that no record tells of.
    has_filled: bool,
    /// Where the head was when the ring was last seen too full for a mapping's record.
    full_at: Option<u64>,
    /// The place of the last gap that has been passed on.
    gap_at: Option<u64>,
}

impl RingBuffer {
    /// Opens an anchor with a ring of `size` bytes, or as much as the user may lock.
    pub fn open(
        config: &Config,
        mut attributes: perf_event_attr,
        tid: i32,
        cpu: Option<u32>,
        mut size: usize,
    ) -> io::Result<Self> {
        let page = page_size();
        loop {
            attributes.set_watermark(1);
            attributes.__bindgen_anon_2.wakeup_watermark = (size / 8) as u32;
            let anchor = Arc::new(config.open_as(attributes, tid, cpu, None)?);

            let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
            match Mapping::new(&anchor, page + size, access) {
                Ok(mapping) => {
                    return Ok(Self {
                        waker: Some(Arc::clone(&anchor)),
                        anchor,
                        cpu,
                        mapping,
                        page,
                        size,
                        head: 0,
                        tail: 0,
                        record: Vec::new(),
                        announced: 0,
                        reported: 0,
                        has_filled: false,
                        full_at: None,
                        gap_at: None,
                    });
                }
                Err(nix::Error::EPERM | nix::Error::ENOMEM) if size > page => size /= 2,
                Err(nix::Error::EPERM) => {
                    let why =
                        Error::new(ErrorKind::System, "no locked memory is left for its buffers");
                    let remedy = "lower PMC_LOG_BUFFER_KB, or raise `ulimit -l` or kernel.perf_event_mlock_kb";
                    return Err(io::Error::other(why.with_remedy(remedy)));
                }
                Err(cause) => return Err(cause.into()),
            }
        }
    }

    /// A ring for the events of one CPU, which lasts as long as the thread `writer_tid`.
    pub fn on_cpu(writer_tid: i32, cpu: u32, size: usize) -> Result<Self> {
        Self::open(&dummy(), attributes(&dummy(), None), writer_tid, Some(cpu), size)
            .map_err(|cause| {
                cause.downcast().unwrap_or_else(|it| Error::new(ErrorKind::System, it))
            })
            .map_err(|error| error.during("cannot log it"))
    }

    pub fn size(&self) -> usize {
        self.size
    }

    fn ends(&self) -> (&AtomicU64, &AtomicU64) {
        let page = self.mapping.base();
        // SAFETY: by the invariant both words are mapped and aligned, and we use them only so.
        unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*page).data_head),
                AtomicU64::from_ptr(&raw mut (*page).data_tail),
            )
        }
    }

    /// Looks for new records, and returns the time of the oldest.
    pub fn refresh(&mut self) -> Option<u64> {
        self.head = self.ends().0.load(Ordering::Acquire);
        self.load()
    }

    /// The record whose time was last returned.
    pub fn record(&self) -> PerfRecord<'_> {
        PerfRecord(&self.record)
    }

    /// Gives that record's room back, and returns the time of the next.
    pub fn advance(&mut self) -> Option<u64> {
        if self.record().kind() == sys::PERF_RECORD_LOST {
            self.announced += self.record().long(16);
        }
        let ((head, tail), next) = (self.ends(), self.tail + self.record.len() as u64);
        tail.store(next, Ordering::Release);
        let head = head.load(Ordering::Acquire);
        let room = (self.size as u64).saturating_sub(head - self.tail);
        self.has_filled |= room <= RECORD_MAX + self.size as u64 / 16;
        if room <= MAPPING_MAX.min(self.size as u64 / 8) {
            self.full_at = Some(head);
        }
        self.tail = next;
        self.load()
    }

    fn load(&mut self) -> Option<u64> {
        if self.tail >= self.head {
            return None;
        }
        let start = self.tail as usize & (self.size - 1);
        // SAFETY: the kernel leaves the bytes from the tail to the head alone. Records are aligned
        // to 8 bytes, so a header never wraps, and both pieces are inside the mapping.
        unsafe {
            let data = self.mapping.base().cast::<u8>().add(self.page);
            let length = usize::from(data.add(start + 6).cast::<u16>().read()).clamp(8, self.size);
            let first = length.min(self.size - start);
            self.record.clear();
            self.record.extend_from_slice(std::slice::from_raw_parts(data.add(start), first));
            if first < length {
                self.record.extend_from_slice(std::slice::from_raw_parts(data, length - first));
            }
        }
        Some(self.record().time())
    }

    /// The records lost since the last call, given that at least `total` were in all.
    pub fn take_lost(&mut self, total: u64) -> u64 {
        let new = total.max(self.announced).saturating_sub(self.reported);
        self.reported += new;
        new
    }

    /// If records can be missing after the last one that was read, the time up to which they can.
    /// The kernel's own notice can come too late for that, since it waits for another record.
    pub fn take_gap(&mut self) -> Option<u64> {
        let next = Some(self.record()).filter(|_| self.tail < self.head);
        let notice = next.filter(|it| it.kind() == sys::PERF_RECORD_LOST).map(PerfRecord::time);
        let until = notice.or_else(|| (self.full_at == Some(self.tail)).then(now))?;
        (self.gap_at.replace(self.tail) != Some(self.tail)).then_some(until)
    }

    /// The kernel tells of a loss only ahead of the next record that fits. This makes one in a ring
    /// that has been drained, by giving the calling thread its own name again on the ring's CPU.
    pub fn force_lost_record(&mut self) -> io::Result<()> {
        let (Some(cpu), true) = (self.cpu, std::mem::take(&mut self.has_filled)) else {
            return Ok(());
        };
        let mut attributes = attributes(&dummy(), None);
        attributes.set_comm(1);
        let event = dummy().open_as(attributes, 0, self.cpu, None)?;
        event.send_to(&self.anchor)?;
        let (this, mut there) = (Pid::from_raw(0), CpuSet::new());
        let before = sched_getaffinity(this)?;
        there.set(cpu as usize)?;
        sched_setaffinity(this, &there)?;
        let renamed = prctl::get_name().and_then(|name| prctl::set_name(&name));
        Ok(sched_setaffinity(this, &before).and(renamed)?)
    }
}
