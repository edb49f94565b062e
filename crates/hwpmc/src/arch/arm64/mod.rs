//! The arm64 architecture.

mod identity;
mod link;
mod registers;

pub use identity::Arm64;
pub use registers::{CYCLE_COUNTER, Registers, SystemRegister};
