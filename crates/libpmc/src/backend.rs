//! What FreeBSD's and Linux's back ends have in common.

use std::ffi::CStr;
use std::os::fd::BorrowedFd;

use pmc_abi::op::{Allocate, RowInfo};
use pmc_abi::{Class, CounterId};
use pmc_events::{Catalog, Event};

use crate::{Domain, Machine, Reading, Result, Service, Statistics};

/// The operations of the system call. Counters belong to the process, not to this value.
pub(crate) trait Backend: Send + Sync {
    fn machine(&self) -> &Machine;
    /// The name and code of each software event that the kernel has now.
    fn soft_events(&self) -> Result<Vec<(String, u32)>>;
    /// Whether this user could count `event` in a process, if the machine has its class.
    fn can_count(&self, event: &Event) -> bool;
    /// The event that the kernel calls `specifier`, unless the catalog's answer, `known`, stands.
    fn kernel_event(
        &self,
        _specifier: &str,
        _catalog: &Catalog,
        _known: std::result::Result<&Event, &pmc_events::Error>,
    ) -> Option<Result<Event>> {
        None
    }
    /// The events of `class` that the kernel names.
    fn kernel_events(&self, _class: Class) -> Vec<Event> {
        Vec::new()
    }
    fn rows(&self, cpu: u32) -> Result<Vec<RowInfo>>;
    fn set_row_enabled(&self, cpu: u32, row: u32, enabled: bool) -> Result<()>;
    fn statistics(&self) -> Result<Statistics>;

    fn allocate(
        &self,
        event: &Event,
        request: &Allocate,
        service: Option<&Service>,
    ) -> Result<CounterId>;
    /// Allocates a counter of the calling thread alone, and starts it.
    fn thread_counter(&self, event: &Event, request: &Allocate) -> Result<Box<dyn ThreadSource>>;
    fn release(&self, id: CounterId) -> Result<()>;
    fn attach(&self, id: CounterId, pid: i32) -> Result<()>;
    /// Attaches some threads of a process.
    fn attach_threads(&self, id: CounterId, pid: i32, threads: &[i32]) -> Result<()>;
    /// Attaches a child that is about to exec. It counts from the exec, where possible.
    fn attach_on_exec(&self, id: CounterId, pid: i32) -> Result<()>;
    fn detach(&self, id: CounterId, pid: i32) -> Result<()>;
    /// A child has exited, and is about to be reaped.
    fn before_reaping(&self, _pid: i32) {}

    fn start(&self, id: CounterId) -> Result<()>;
    fn stop(&self, id: CounterId) -> Result<()>;
    fn read(&self, id: CounterId) -> Result<Reading>;
    fn overflows(&self, id: CounterId, cpu: u32) -> Result<u64>;
    /// Starts, stops or reads several counters, as one of the `GROUP_` actions says.
    fn group(&self, action: u32, ids: &[CounterId], readings: &mut [Reading]) -> Result<()>;
    /// Returns the old value.
    fn write(&self, id: CounterId, value: u64) -> Result<u64>;
    fn set_count(&self, id: CounterId, count: u64) -> Result<()>;

    /// The CPUs that share the counter of `event` with `cpu`, unless it has one of its own.
    fn domain(&self, event: &Event, cpu: u32) -> Option<Domain>;
    /// How many units of one domain `event` is the sum of.
    fn units(&self, _event: &Event) -> usize {
        1
    }
    /// How many times a second `event` happens on a busy CPU, if it is a clock.
    fn clock_rate(&self, event: &Event) -> Option<u64>;
    fn open_log(&self, file: BorrowedFd<'_>) -> Result<()>;
    fn flush_log(&self) -> Result<()>;
    fn write_log(&self, word: u32) -> Result<()>;
    fn close_log(&self) -> Result<()>;
    fn drop_log(&self) -> Result<()>;
}

/// The text of a name that the kernel has padded with NULs.
pub(crate) fn text_of(name: &[u8]) -> String {
    String::from_utf8_lossy(CStr::from_bytes_until_nul(name).map_or(name, CStr::to_bytes))
        .into_owned()
}

/// A running counter of the thread that holds it. Dropping it releases the counter.
pub(crate) trait ThreadSource {
    /// In a forked child it fails with [`Error::forked`](crate::Error::forked).
    fn read(&self) -> Result<Reading>;
}
