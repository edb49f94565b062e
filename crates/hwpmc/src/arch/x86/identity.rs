//! An x86's model, topology and call chains.

use pmc_abi::Features;

use super::registers::Machine;
use crate::arch::frames::follow_frames;
use crate::arch::interface::{Arch, Identity};
use crate::arch::window::Window;
use crate::support::Name;
use crate::{Frame, IrqOff, Kernel, Pinned, Ring};

const TOPOLOGY_LEAF: u32 = 0xB;
const EXTENDED_TOPOLOGY_LEAF: u32 = 0x1F;
/// In those leaves, the type of the level whose members are dies.
const DIE: u32 = 5;
const HYBRID_LEAF: u32 = 0x1A;
const ATOM: u32 = 0x20;

/// The amd64 architecture.
pub struct Amd64;

impl<M: Machine> Arch<M> for Amd64 {
    fn identity(irq: &IrqOff) -> Identity {
        let (id, mut name) = (M::x86(irq).id, Name::new());
        name.add(&id.vendor)
            .number("-", id.family.into(), 10, 1)
            .number("-", id.model.into(), 16, 2)
            .number("-", id.stepping.into(), 16, 1);
        Identity { cpu_type: id.cpu_type(), name }
    }

    /// What is left of the APIC id without the bits that number the CPUs of a die. A package with
    /// several dies counts as several packages, since each die has its own energy counters.
    fn package_id(irq: &IrqOff) -> u32 {
        let outermost = |number| {
            let levels = (0..8).map_while(|level| leaf::<M>(irq, number, level));
            levels.take_while(|[_, _, ecx, _]| (1..DIE).contains(&(ecx >> 8 & 0xFF))).last()
        };
        let outermost = outermost(EXTENDED_TOPOLOGY_LEAF).or_else(|| outermost(TOPOLOGY_LEAF));
        outermost.map_or(0, |[shift, _, _, apic_id]| apic_id >> (shift & 0x1F))
    }

    fn core_id(irq: &IrqOff) -> u32 {
        core_kind::<M>(irq)
    }

    fn core(core_id: u32, _: u32, _: u32) -> u32 {
        core_id
    }

    fn walk(cpu: &Pinned, frame: &Frame, chain: &mut [u64]) -> usize {
        let caller = frameless_caller::<M>(cpu, frame);
        follow_frames(
            &mut Window::<M>::new(cpu, frame.ring),
            frame,
            caller,
            |address| address,
            chain,
        )
    }
}

fn leaf<M: Machine>(irq: &IrqOff, leaf: u32, subleaf: u32) -> Option<[u32; 4]> {
    (M::cpuid(irq, 0, 0)[0] >= leaf).then(|| M::cpuid(irq, leaf, subleaf))
}

pub(crate) fn is_efficient<M: Machine>(irq: &IrqOff) -> bool {
    core_kind::<M>(irq) == Features::CORE_EFFICIENCY
}

/// This CPU's [`Features::core`].
fn core_kind<M: Machine>(irq: &IrqOff) -> u32 {
    let is_hybrid = M::x86(irq).intel.is_some_and(|pmu| pmu.is_hybrid);
    match leaf::<M>(irq, HYBRID_LEAF, 0).filter(|_| is_hybrid) {
        None => Features::CORE_UNIFORM,
        Some([eax, ..]) if eax >> 24 == ATOM => Features::CORE_EFFICIENCY,
        Some(_) => Features::CORE_PERFORMANCE,
    }
}

/// The return address of a program that is entering or leaving a function, and so has its caller's
/// frame pointer.
fn frameless_caller<K: Kernel>(cpu: &Pinned, frame: &Frame) -> Option<u64> {
    const PUSH_RBP: u8 = 0x55;
    const RET: u8 = 0xC3;
    const MOV_RSP_TO_RBP: [u8; 3] = [0x48, 0x89, 0xE5];
    let mut memory = (frame.ring == Ring::User).then(|| Window::<K>::new(cpu, Ring::User))?;
    let (first, second) =
        (memory.word(frame.pc)?, memory.word(frame.pc.wrapping_add(8)).unwrap_or(0));
    let [a, b, c, ..] =
        ((u128::from(second) << 64 | u128::from(first)) >> (frame.pc % 8 * 8)).to_le_bytes();
    match [a, b, c] {
        [PUSH_RBP | RET, ..] => memory.word(frame.sp),
        MOV_RSP_TO_RBP => memory.word(frame.sp.wrapping_add(8)),
        _ => None,
    }
}
