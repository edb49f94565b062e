//! The performance-counter driver: an engine that knows rows, owners and targets, and a table of
//! classes that know the hardware.
//!
//! The driver reaches the machine only through [`Kernel`] and [`Registers`]. `kmod` implements them
//! for FreeBSD and `pmc-sim` for tests. This crate changes with those two, and is not a stable API.

#![no_std]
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
mod support;

pub use context::{IrqOff, Nmi, Sleepable};
pub use engine::{Driver, Statistic};
pub use machine::{Kernel, Machine, Pid, Privilege, Registers, Ring, Signal};
pub use support::{CpuSet, MAX_CPUS};

/// What the driver's fallible functions return.
pub type Result<T> = core::result::Result<T, pmc_abi::rules::Refusal>;
