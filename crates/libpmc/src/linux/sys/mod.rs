//! The one way to the machine. Every `perf_event_open`, CPUID and file of `/sys` or `/proc/sys` goes
//! through [`host`], where a test can present another machine.

pub(crate) mod background;
pub(crate) mod fork;
pub(crate) mod host;
pub(crate) mod limit;
pub(crate) mod mapping;
pub(crate) mod perf;
mod span;
pub(crate) mod sysfs;

pub(crate) const NANOSECONDS: u64 = 1_000_000_000;
