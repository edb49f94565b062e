//! The performance-counter driver: an engine that knows rows, owners and targets, and a table of
//! classes that know the hardware.
//!
//! The driver reaches the machine only through [`Kernel`] and [`Registers`]. `kmod` implements them
//! for FreeBSD and `pmc-sim` for tests. This crate changes with those two, and is not a stable API.

#![no_std]
#![cfg_attr(target_arch = "mips64", feature(asm_experimental_arch))]
#![deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::float_arithmetic
)]

pub mod classes;
mod context;
mod engine;
mod machine;
mod recording;
mod registers;
mod support;

#[cfg(target_arch = "mips64")]
pub use classes::beri::read_statcounter;
pub use context::{IrqOff, Nmi, Pinned, Sleepable};
pub use engine::{Driver, Exec, Statistic};
pub use machine::{Allowance, Kernel, Machine, Pid, Privilege, Ring, Signal};
pub use recording::{Frame, LogSource, Mapping, Recording, Sizes, WriteFn};
pub use registers::Registers;
pub use support::{CpuSet, MAX_CPUS, active_cpus};

/// What the driver's fallible functions return.
pub type Result<T> = core::result::Result<T, pmc_abi::rules::Refusal>;
