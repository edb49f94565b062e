//! What the rest of the driver asks of an architecture.

use pmc_abi::{CpuType, Features};

use super::frames::follow_frames;
use super::window::Window;
use crate::support::Name;
use crate::{Frame, IrqOff, Kernel, Pinned};

/// A CPU's model.
#[derive(Clone, Copy)]
pub struct Identity {
    /// FreeBSD's number for it.
    pub cpu_type: CpuType,
    /// The text of `kern.hwpmc.cpuid`, which may be empty.
    pub name: Name,
}

impl Default for Identity {
    fn default() -> Self {
        Self { cpu_type: CpuType::GENERIC, name: Name::new() }
    }
}

/// An architecture, under the kernel `K`. The defaults describe one package of identical cores.
pub trait Arch<K: Kernel> {
    /// Whether an overflow can interrupt code that has interrupts off. If not, the kernel must follow
    /// each one with [`Driver::end_interrupt`](crate::Driver::end_interrupt).
    const HAS_NMI: bool = true;
    /// This CPU's model.
    fn identity(_irq: &IrqOff) -> Identity {
        Identity::default()
    }
    /// A number that only the CPUs of this CPU's package share.
    fn package_id(_irq: &IrqOff) -> u32 {
        0
    }
    /// A number that only the CPUs of this kind of core share. Faster kinds should have lower ones.
    fn core_id(_irq: &IrqOff) -> u32 {
        0
    }
    /// The [`Features::core`] for a `core_id` that is the `rank`th lowest, from 0, of `kinds`.
    fn core(_core_id: u32, rank: u32, kinds: u32) -> u32 {
        if kinds > 1 { Features::CORE_PERFORMANCE + rank } else { Features::CORE_UNIFORM }
    }
    /// Fills `chain` with the address at `frame` and then its callers', and returns how many there
    /// are. It must work in the overflow interrupt, and trust nothing that it reads.
    fn walk(cpu: &Pinned, frame: &Frame, chain: &mut [u64]) -> usize {
        follow_frames(&mut Window::<K>::new(cpu, frame.ring), frame, None, |address| address, chain)
    }
}
