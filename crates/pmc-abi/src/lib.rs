//! The numbers, layouts and request rules of the `hwpmc` system call on FreeBSD 14, amd64.
//!
//! The system call itself is stable. This crate is how the driver and `libpmc` share it, and
//! changes with them: programs should depend on `libpmc`.

#![no_std]
#![forbid(unsafe_code)]

pub mod arm;
mod cpu;
mod errno;
mod features;
mod flags;
mod id;
pub mod log;
pub mod newer;
pub mod op;
mod page;
pub mod pmu;
pub mod rules;

pub use cpu::{CpuId, CpuType};
pub use errno::Errno;
pub use features::{ENERGY_DOMAINS, EVENT_ENERGY_FIRST, Features};
pub use flags::{Caps, Flags};
pub use id::{Class, CounterId, Disposition, Mode, Scope};
pub use op::MdFields;
pub use page::{Live, ThreadPage};

/// The name under which `modfind(2)` finds the module.
pub const MODULE_NAME: &core::ffi::CStr = c"hwpmc";
/// The interface version, as `0xMMmmpppp`.
pub const VERSION: u32 = 0x0A00_0000;
/// The newest version that the driver serves, which is that of FreeBSD's main branch.
pub const VERSION_NEWEST: u32 = 0x0A03_0000;
/// The CPU number of a process-mode counter.
pub const CPU_ANY: u32 = u32::MAX;
/// The size of a row's or an event's name, with its terminating NUL.
pub const NAME_MAX: usize = 64;
/// The most classes that [`op::GETCPUINFO`] lists.
pub const CLASS_MAX: usize = 8;
/// The rows that any class may have, so that a set of them fits a `u64`.
pub const ROW_MAX: usize = 64;
/// The most rows that a machine can have. Those past [`ROW_MAX`] are for uncore classes.
pub const ALL_ROWS_MAX: usize = 256;

/// The most counters that one owner has in process mode or on one CPU, and that one target or one
/// CPU carries.
pub const COUNTERS_MAX: usize = 64;
/// The most counters of threads and of jails that one process has.
pub const THREAD_COUNTERS_MAX: u32 = 1024;
/// The most counters in one group operation.
pub const GROUP_MAX: usize = 32;
/// The longest sampling period.
pub const PERIOD_MAX: u64 = 1 << 36;
/// The last of the turns that multiplexed counters take. They are numbered from 1.
pub const TURN_MAX: u32 = 15;

/// The TSC class's only event.
pub const EVENT_TSC: u32 = 0x1000;
/// The code of the RAPL class's first event. They are in the order of [`ENERGY_DOMAINS`].
pub const EVENT_RAPL_FIRST: u32 = 0x14700;
/// The code of the BERI class's first event.
pub const EVENT_BERI_FIRST: u32 = 0x11600;
/// The code of the first software event.
pub const EVENT_SOFT_FIRST: u32 = 0x20000;
/// How many codes software events have.
pub const EVENT_SOFT_COUNT: u32 = 0x1000;
/// The rows of the SOFT class, which come first.
pub const SOFT_ROWS: u32 = 16;

/// Whether `address` is the kernel's. Every supported system gives it the upper half.
#[must_use]
pub const fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}
