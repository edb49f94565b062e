//! How a counter's overflow reaches the driver.

use hwpmc::{Nmi, Ring};
use pmc_model::Event;

use crate::image::Stacks;
use crate::scheduler::on_cpu;
use crate::state::{driver, with};

/// Interrupts what `cpu` is running in `ring`, and returns whether the driver claimed the NMI.
pub(crate) fn raise(cpu: u32, ring: Ring) -> bool {
    on_cpu(cpu, |_| {
        let frame = with(|state| match state.current() {
            Some(thread) => state.thread(thread).stacks.frame(ring),
            None => Stacks::default().frame(Ring::Kernel),
        });
        // SAFETY: the simulated CPU is the one that the token names.
        driver().interrupt(&unsafe { Nmi::new(cpu) }, &frame)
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

/// Causes an event in user mode, with an NMI right after each overflow.
pub(crate) fn execute(cpu: u32, event: Event, mut times: u64) {
    deliver(cpu, Ring::User);
    while times > 0 {
        with(|state| {
            let (pmu, ring) = (&mut state.cpus[cpu as usize].pmu, pmc_model::Ring::User);
            let now = pmu.until_interrupt(event, ring).map_or(times, |until| until.min(times));
            pmu.cause(event, ring, now);
            times -= now;
        });
        deliver(cpu, Ring::User);
    }
}
