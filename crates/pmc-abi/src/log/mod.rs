//! The log format: version 10 of FreeBSD's `pmclog`, with our additions.
//!
//! A [`Record`] is written without allocating, locking or panicking, so the driver can write one
//! from any context. The `pmclog` crate reads logs, and `docs/log-format.md` describes them.
//!
//! ```
//! use pmc_abi::log::Record;
//!
//! let record = Record::MapIn { pid: 7, start: 0x20_1000, path: b"/bin/sh" };
//! let mut log = Vec::new();
//! record.write(0, &mut |piece| log.extend_from_slice(piece));
//! assert_eq!(log.len(), record.len());
//! ```

#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing, clippy::unwrap_used)]

mod encode;
mod record;
mod sample;
pub mod wire;

pub use encode::Measured;
pub use record::{Cause, Record};
pub use sample::{
    BRANCHES_MAX, Branch, COUNTS_MAX, Count, NAMES_MAX, PART_MAX, Registers, STACK_MAX,
};

/// The version of our additions, which [`Record::Format`] carries.
pub const FORMAT_VERSION: u32 = 1;
/// The most addresses of a call chain that FreeBSD's reader can take.
pub const CALLCHAIN_DEPTH_MAX: usize = 512;
/// The length of the largest record but a [`UserStack`](Record::UserStack), which FreeBSD's reader
/// cannot take: a call chain of the greatest depth.
pub const RECORD_MAX: usize = 32 + 8 * CALLCHAIN_DEPTH_MAX;
/// In a call chain, in place of callers that could not be found. It is no valid address.
pub const CUT: u64 = u64::from_le_bytes(*b"PMCX cut");

/// The size of a path or of an [`EventName`](Record::EventName), with its terminating NUL.
pub const PATH_MAX: usize = 1024;
/// The most bytes of a build ID.
pub const BUILD_ID_MAX: usize = 64;
/// The process id that stands for the kernel and its modules in a mapping.
pub const KERNEL_PID: i32 = -1;
/// The counter id of an exec that was logged for system-mode counters.
pub const NO_COUNTER: crate::CounterId = crate::CounterId(u32::MAX);
