//! The amd64 architecture.

mod identity;
pub(crate) mod msr;
mod registers;

pub use identity::Amd64;
pub(crate) use identity::is_efficient;
pub(crate) use msr::Msr;
pub(crate) use registers::Machine;
pub use registers::{DebugStore, Registers};
