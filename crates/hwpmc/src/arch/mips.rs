//! The BERI and CHERI MIPS processors.

use pmc_abi::CpuType;

use super::interface::{Arch, Identity};
use crate::{IrqOff, Kernel, Pinned};

/// The registers of the current CPU.
pub trait Registers {
    /// One of a BERI's statistics counters, by the RDHWR instruction.
    fn rdhwr(cpu: &Pinned, register: u32, selector: u32) -> u64;
}

/// The architecture of a BERI.
pub struct Mips;

impl<K: Kernel> Arch<K> for Mips {
    fn identity(_: &IrqOff) -> Identity {
        Identity { cpu_type: CpuType::BERI, ..Identity::default() }
    }
}
