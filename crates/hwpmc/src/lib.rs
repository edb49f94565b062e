//! The performance-counter driver: an engine that knows rows, owners and targets, and a table of
//! classes that know the hardware.
//!
//! The driver reaches the machine only through [`Kernel`] and its architecture's registers, such as
//! [`arch::x86::Registers`]. `kmod` implements them for FreeBSD and `pmc-sim` for tests. This crate
//! changes with those two, and is not a stable API.

#![no_std]
#![cfg_attr(target_arch = "mips64", feature(asm_experimental_arch))]
#![deny(
    clippy::indexing_slicing,
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::float_arithmetic
)]

pub mod arch;
pub mod class;
mod classes;
mod context;
mod engine;
mod kernel;
mod support;

#[cfg(target_arch = "mips64")]
pub use classes::beri::read_statcounter;
pub use context::{IrqOff, Pinned, Pmi, Result, Sleepable};
pub use engine::{Driver, Exec, Statistic};
pub use kernel::*;
pub use support::{Name, active_cpus};
