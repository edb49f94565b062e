//! Register-level models of performance-monitoring units, which stand in for silicon in tests.
//!
//! The models share no constant with the driver, and are stricter than the parts they describe. An
//! unknown register or a reserved bit is a [`Fault`], and a mistake that silicon would answer with
//! a wrong count is a [`Violation`]. They count, and latch an overflow's interrupt for
//! [`Pmu::take_interrupt`]. Intel's from Nehalem also write precise records and keep the last
//! branches, and from Haswell they count energy. The time-stamp counter is not part of a PMU.
//!
//! A test build of the kernel module links this crate, so it neither allocates nor panics.
//!
//! ```
//! use pmc_model::{Event, Model, Pmu, Ring};
//!
//! let mut pmu = Pmu::new(Model::Skylake, 0);
//! let before = pmu.rdpmc(0)?;
//! pmu.wrmsr(0x186, 0x41_00C4)?; // Branches, in user mode.
//!
//! let branch = Event { selector: 0x00C4, extra: 0 };
//! pmu.cause(branch, Ring::User, 1000);
//! pmu.cause(branch, Ring::Kernel, 7);
//!
//! assert_eq!(pmu.rdpmc(0)? - before, 1000);
//! assert_eq!(pmu.violation(), None);
//! # Ok::<(), pmc_model::Fault>(())
//! ```

#![no_std]
#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::float_arithmetic,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unreachable,
    clippy::unwrap_used
)]

mod arm;
mod beri;
mod bits;
mod cpuid;
mod event;
mod fault;
mod model;
mod pmu;
mod state;
mod uncore;
mod workload;
mod x86;

pub use arm::ArmRegister;
pub use event::{Branch, Event, Instruction, Memory, Ring};
pub use fault::{Counter, Fault, Reason, Register, Violation};
pub use model::Model;
pub use pmu::Pmu;
pub use state::{ControlState, CounterValues};
pub use uncore::{Outside, Uncore};
