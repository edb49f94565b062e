//! How a counter's overflow reaches the driver.

use hwpmc::{Pmi, Ring};

use crate::image::Stacks;
use crate::scheduler::on_cpu;
use crate::state::{driver, with};

/// Interrupts what `cpu` is running in `ring`, and returns whether the driver claimed the NMI.
pub(crate) fn raise(cpu: u32, ring: Ring) -> bool {
    on_cpu(cpu, |irq| {
        let frame = with(|state| match state.current() {
            Some(thread) => state.thread(thread).stacks.frame(ring),
            None => Stacks::default().frame(Ring::Kernel),
        });
        // SAFETY: the simulated CPU is the one that the token names.
        let nmi = unsafe { Pmi::new(cpu) };
        let is_claimed = driver().interrupt(&nmi, &frame);
        // As in FreeBSD, the call comes on the way back to user mode.
        match (driver().wants_after_interrupt(&nmi), ring) {
            _ if with(|state| crate::Model::ARM64.contains(&state.shape.model)) => {
                driver().end_interrupt(irq)
            }
            (false, _) => {}
            (true, Ring::User) => driver().after_interrupt(irq),
            (true, Ring::Kernel) => with(|state| {
                if let Some(thread) = state.current() {
                    state.thread(thread).wants_return_hook = true;
                }
            }),
        }
        is_claimed
    })
}

/// Raises the NMI that `cpu`'s counters have latched, if there is one.
pub(crate) fn deliver(cpu: u32, ring: Ring) {
    let is_latched = with(|state| {
        let cpu = &mut state.cpus[cpu as usize];
        cpu.accesses_until_nmi = None;
        cpu.pmu.take_interrupt()
    });
    assert!(!is_latched || raise(cpu, ring), "the driver did not claim its counter's NMI");
    let is_stuck = with(|state| {
        crate::Model::ARM64.contains(&state.shape.model)
            && state.cpus[cpu as usize].pmu.take_interrupt()
    });
    assert!(!is_stuck, "the interrupt's line is still high after its handler");
}

/// Delivers a late NMI if this access to a register is the one that it was to precede.
pub(crate) fn before_access(cpu: u32) {
    let is_due = with(|state| {
        let accesses = &mut state.cpus[cpu as usize].accesses_until_nmi;
        std::mem::replace(accesses, accesses.and_then(|n| n.checked_sub(1))) == Some(0)
    });
    if is_due {
        deliver(cpu, Ring::Kernel);
    }
}
