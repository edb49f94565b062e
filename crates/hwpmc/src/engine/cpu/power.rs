//! Suspend and resume. A CPU that loses power forgets its registers, so its counters are folded in
//! before it sleeps and begin anew when it wakes.

use core::sync::atomic::Ordering::Relaxed;

use super::runtime::Runtime;
use crate::{IrqOff, Kernel};

impl<K: Kernel> Runtime<K> {
    /// Takes over this CPU's hardware, unless the driver has it, and starts what should be running.
    pub(crate) fn take_hardware(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq) else { return };
        if cpu.system.has_hardware() {
            return;
        }
        for class in self.classes.entries() {
            let reserved = class.ops.cpu_init(irq);
            let rows = class.withheld.get(irq.cpu() as usize);
            rows.inspect(|rows| rows.reserved.store(reserved, Relaxed));
        }
        let rewound = cpu.clock_at_sleep.get().saturating_sub(self.shared_clock(irq));
        cpu.rewound.set(cpu.rewound.get().wrapping_add(rewound));
        cpu.user_reads.note_use(u64::MAX);
        [&cpu.system, &cpu.process].into_iter().for_each(|it| it.set_has_hardware(&here, true));
    }

    /// Stops this CPU's counters with their counts folded in, and puts its registers back as the
    /// driver found them.
    pub(crate) fn give_back_hardware(&self, irq: &IrqOff) {
        let Some((cpu, here)) = self.here(irq).filter(|(cpu, _)| cpu.system.has_hardware()) else {
            return;
        };
        [&cpu.system, &cpu.process].into_iter().for_each(|it| it.set_has_hardware(&here, false));
        self.classes.entries().iter().rev().for_each(|class| class.ops.cpu_fini(irq));
        cpu.clock_at_sleep.set(self.shared_clock(irq));
    }

    /// The register that a [raw](crate::engine::state::Counter::is_raw) counter shows, or 0.
    fn shared_clock(&self, irq: &IrqOff) -> u64 {
        let class = self.classes.entries().iter().find(|class| class.info.shareable);
        class.map_or(0, |class| class.ops.read(irq, 0))
    }
}
