//! The kernel's records: the attributes that fix their layout, and their fields.

pub(crate) mod ring_buffer;

use std::io;

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use pmc_abi::Caps;

use crate::linux::sys::perf::{Config, Scope};

/// The length of the pid, thread and time that end every record but a sample.
const TRAILER: usize = 16;
/// Where a sample's call chain or counts begin, after its address, pid, thread and time.
pub(crate) const SAMPLE_BODY: usize = 32;

/// The clock of every record, in nanoseconds.
pub(crate) fn now() -> u64 {
    let time = nix::time::ClockId::CLOCK_MONOTONIC.now();
    time.map_or(0, |time| std::time::Duration::from(time).as_nanos() as u64)
}

/// An event that counts nothing, and that any user may open.
pub(crate) fn dummy() -> Config {
    let config = Config::new(sys::PERF_TYPE_SOFTWARE, sys::PERF_COUNT_SW_DUMMY.into());
    Config { rings: Caps::USER, ..config }
}

/// What all events that write records have in common. With no scope, it is not inherited.
pub(crate) fn attributes(config: &Config, scope: Option<Scope>) -> perf_event_attr {
    let mut attributes = config.attributes(scope.unwrap_or(Scope::Cpu(0)));
    attributes.sample_type =
        (sys::PERF_SAMPLE_IP | sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
    attributes.set_sample_id_all(1);
    attributes.set_use_clockid(1);
    attributes.clockid = libc::CLOCK_MONOTONIC;
    attributes
}

/// Opens an event that gives its lost records when it is read, or before Linux 6.0 one that does not.
pub(crate) fn with_losses<T>(
    attributes: perf_event_attr,
    open: impl Fn(perf_event_attr) -> io::Result<T>,
) -> io::Result<T> {
    let read_format = attributes.read_format | u64::from(sys::PERF_FORMAT_LOST);
    match open(perf_event_attr { read_format, ..attributes }) {
        Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => open(attributes),
        result => result,
    }
}

/// One record, with its header. A field past its end reads as 0.
#[derive(Clone, Copy)]
pub(crate) struct PerfRecord<'a>(pub &'a [u8]);

impl<'a> PerfRecord<'a> {
    pub fn word(self, offset: usize) -> u32 {
        match self.0.split_at_checked(offset) {
            Some((_, &[a, b, c, d, ..])) => u32::from_ne_bytes([a, b, c, d]),
            _ => 0,
        }
    }

    pub fn long(self, offset: usize) -> u64 {
        match self.0.split_at_checked(offset) {
            Some((_, &[a, b, c, d, e, f, g, h, ..])) => {
                u64::from_ne_bytes([a, b, c, d, e, f, g, h])
            }
            _ => 0,
        }
    }

    pub fn pid(self, offset: usize) -> i32 {
        self.word(offset).cast_signed()
    }

    pub fn kind(self) -> u32 {
        self.word(0)
    }

    pub fn misc(self) -> u32 {
        u16::from_ne_bytes([self.0[4], self.0[5]]).into()
    }

    pub fn is_user(self) -> bool {
        self.misc() & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_USER
    }

    pub fn is_exec(self) -> bool {
        self.kind() == sys::PERF_RECORD_COMM && self.misc() & sys::PERF_RECORD_MISC_COMM_EXEC != 0
    }

    /// Whether it is the birth of a process, and not of a thread.
    pub fn is_fork(self) -> bool {
        self.kind() == sys::PERF_RECORD_FORK && self.pid(8) != self.pid(12)
    }

    pub fn time(self) -> u64 {
        self.long(if self.kind() == sys::PERF_RECORD_SAMPLE { 24 } else { self.0.len() - 8 })
    }

    pub fn string(self, offset: usize) -> &'a [u8] {
        let rest = self.0.get(offset..).unwrap_or_default();
        rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// All but its times: the part that is the same when two events report one occurrence.
    pub fn without_times(self) -> &'a [u8] {
        let has_time = matches!(self.kind(), sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT);
        &self.0[..self.0.len().saturating_sub(TRAILER + if has_time { 8 } else { 0 })]
    }
}
