//! Records that wait for the file, and how much room they and the rings get.

use nix::sys::resource::{Resource, getrlimit};
use pmc_abi::log::Record;

use crate::linux::record::now;
use crate::linux::sys::mapping::page_size;
use crate::linux::sys::sysfs;
use crate::{Error, ErrorKind, Result};

const KB: usize = 1024;

/// The size of one counter's ring on one CPU, and the most for one with stacks. Both are powers of two.
pub(super) fn ring_sizes(cpus: usize) -> Result<[usize; 2]> {
    let wanted = match std::env::var_os("PMC_LOG_BUFFER_KB").filter(|text| !text.is_empty()) {
        Some(text) => {
            let size = text.to_str().and_then(|text| text.parse::<usize>().ok());
            let message = "PMC_LOG_BUFFER_KB must be a number from 1 to 262144";
            [KB * size
                .filter(|size| (1..=256 * KB).contains(size))
                .ok_or_else(|| Error::new(ErrorKind::Invalid, message))?; 2]
        }
        None => {
            let (usual, share) =
                ((32 * KB * KB / cpus).clamp(512 * KB, 4 * KB * KB), share_of_lockable(cpus));
            [usual.min(share), (8 * usual).min(share.saturating_mul(2))]
        }
    };
    Ok(wanted.map(|size| (1 << size.ilog2()).max(page_size())))
}

/// A quarter of what this user may lock for each CPU, which leaves room for more counters.
fn share_of_lockable(cpus: usize) -> usize {
    if nix::unistd::geteuid().is_root() {
        return usize::MAX;
    }
    let per_cpu = sysfs::number("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or(516) * KB;
    let limit = getrlimit(Resource::RLIMIT_MEMLOCK).map_or(0, |(soft, _)| soft as usize);
    ((limit / cpus).saturating_add(per_cpu) / 4).max(1)
}

#[derive(Default)]
pub(super) struct Buffer {
    pub bytes: Vec<u8>,
    /// Samples stop at this length, and other records, which explain many samples, at twice that.
    limit: usize,
    /// Records other than samples that were lost, and that the log does not tell of yet.
    pub lost_records: u64,
}

impl Buffer {
    pub fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit, lost_records: 0 }
    }

    pub fn has_room(&self) -> bool {
        self.bytes.len() < self.limit
    }

    /// Copies of stacks stop sooner, so that they never cost a sample.
    pub fn takes_stacks(&self) -> bool {
        self.bytes.len() < self.limit / 4 * 3
    }

    pub fn raise_limit(&mut self, limit: usize) {
        self.limit = self.limit.max(limit);
    }

    pub fn takes_records(&self) -> bool {
        self.bytes.len() < 2 * self.limit
    }

    pub fn put_at(&mut self, time: u64, record: &Record<'_>) {
        record.write(time, &mut |piece| self.bytes.extend_from_slice(piece));
    }

    /// Adds a record that the log cannot do without, even past the limit.
    pub fn put(&mut self, record: &Record<'_>) {
        self.put_at(now(), record);
    }

    /// Adds a record, or counts it as lost and returns false.
    pub fn offer(&mut self, time: u64, record: &Record<'_>) -> bool {
        let fits = self.takes_records();
        match fits {
            true => self.put_at(time, record),
            false => self.lost_records += 1,
        }
        fits
    }

    pub fn report_losses(&mut self) {
        let records = std::mem::take(&mut self.lost_records);
        if records != 0 {
            self.put(&Record::LostRecords { records });
        }
    }
}
