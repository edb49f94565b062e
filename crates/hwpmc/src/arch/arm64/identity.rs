//! An arm64 CPU's model, kind of core and call chains.

use pmc_abi::arm::Midr;

use super::link::unrecorded_caller;
use super::registers::{Registers, SystemRegister};
use crate::arch::frames::follow_frames;
use crate::arch::interface::{Arch, Identity};
use crate::arch::window::Window;
use crate::support::Name;
use crate::{Frame, IrqOff, Kernel, Pinned};

/// The cores that are paired with faster ones, by implementer and part: Arm's Cortex-A53, A35, A55,
/// A510, A520 and A320, and Qualcomm's Kryo Silver.
const EFFICIENCY_CORES: [u32; 9] =
    [0x41D03, 0x41D04, 0x41D05, 0x41D46, 0x41D80, 0x41D8F, 0x51801, 0x51803, 0x51805];

/// The arm64 architecture.
pub struct Arm64;

impl Arm64 {
    pub(crate) fn midr<R: Registers>(cpu: &Pinned) -> Midr {
        Midr(R::mrs(cpu, SystemRegister::MainId) as u32)
    }
}

impl<M: Kernel + Registers> Arch<M> for Arm64 {
    const HAS_NMI: bool = false;
    fn identity(irq: &IrqOff) -> Identity {
        let (midr, mut name) = (Self::midr::<M>(irq), Name::new());
        name.number("0x", midr.model().0.into(), 16, 16).0.make_ascii_lowercase();
        Identity { cpu_type: midr.cpu_type(), name }
    }

    fn core_id(irq: &IrqOff) -> u32 {
        let Midr(midr) = Self::midr::<M>(irq);
        let part = midr >> 24 << 12 | midr >> 4 & 0xFFF;
        u32::from(EFFICIENCY_CORES.contains(&part)) << 20 | part
    }

    fn walk(cpu: &Pinned, frame: &Frame, chain: &mut [u64]) -> usize {
        let memory = &mut Window::<M>::new(cpu, frame.ring);
        let caller = (chain.len() > 1).then(|| unrecorded_caller(memory, frame)).flatten();
        follow_frames(memory, frame, caller, without_signature, chain)
    }
}

/// Pointer authentication signs a return address in the bits above the 48 of a virtual address,
/// except bit 55, which says whose half the address is in.
fn without_signature(address: u64) -> u64 {
    const UPPER: u64 = u64::MAX << 48;
    if address >> 55 & 1 == 0 { address & !UPPER } else { address | UPPER }
}
