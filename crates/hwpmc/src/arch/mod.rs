//! What differs between architectures, apart from their counters. Each is compiled on every host,
//! because it reaches its registers through a trait of its own.

pub mod arm64;
mod frames;
mod interface;
pub mod mips;
mod topology;
mod window;
pub mod x86;

pub use interface::{Arch, Identity};
pub(crate) use topology::{Site, Topology};
