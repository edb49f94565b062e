//! What a test makes a CPU do: events, branches and the use of energy.

use crate::pmu::Unit;
use crate::{Branch, Event, Instruction, Memory, Pmu, Ring};

/// The memory of a test that expects no precise record.
struct Unmapped;

impl Memory for Unmapped {
    fn read(&mut self, _: u64, _: Ring) -> Option<u64> {
        None
    }

    fn write(&mut self, _: u64, _: u64, _: Ring) -> Option<()> {
        None
    }
}

impl Pmu {
    /// Makes `event` happen `n` times in `ring`.
    ///
    /// On x86 and Arm it counts in each running counter that selects the event and the ring. A counter
    /// wraps at its width and sets its overflow bit. BERI ignores the ring, except that INST also
    /// advances INST_USER or INST_KERNEL.
    ///
    /// A counter with its interrupt bit set raises an interrupt when it wraps. With Intel's debug
    /// control bit 12 it also freezes the counters, even if the interrupt is masked: version 4 and
    /// later set status bit 59, and earlier ones clear global control. With bit 11 it freezes the
    /// branch records likewise, by status bit 58 or by clearing debug control's bit 0. All `n`
    /// events count before the freeze, so those beyond [`Pmu::until_interrupt`] are skid.
    ///
    /// A Nehalem counter counts every event twice once it has started on its first event, or on
    /// another than its last, without having been primed in between.
    pub fn cause(&mut self, event: Event, ring: Ring, n: u64) {
        self.retire(event, ring, n, &Instruction::default(), &mut Unmapped);
    }

    /// Does so `at` one instruction. A precise counter records the event after the one at which it
    /// wraps, in the debug store that `memory` holds.
    pub fn retire(
        &mut self,
        event: Event,
        ring: Ring,
        n: u64,
        at: &Instruction,
        memory: &mut dyn Memory,
    ) {
        match &mut self.unit {
            Unit::X86(x86) => {
                let event = x86.spend(event, ring, n);
                if x86.advance(&[event], ring, n, at, memory) {
                    self.raise_interrupt();
                }
            }
            Unit::Arm(arm) => arm.cause(event.selector, ring, n),
            Unit::Beri(beri) => beri.cause(event.selector, ring, n),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// Takes `n` events that have happened on `sibling`, the core's other hyperthread. On Haswell,
    /// if a counter there has one of the events 0xD0 to 0xD3, they go into the counter with the same
    /// number here, whatever that is counting.
    pub fn leak_from(&mut self, sibling: &Pmu, event: Event, ring: Ring, n: u64) {
        if let (Unit::X86(x86), Unit::X86(sibling)) = (&mut self.unit, &sibling.unit) {
            x86.leak_from(sibling, event, ring, n);
        }
    }

    /// Lets time pass in the kernel: `cycles` core cycles, and on Intel as many of the reference
    /// cycles that fixed counter 2 counts. Both count in full before any freeze.
    pub fn run(&mut self, cycles: u64) {
        match &mut self.unit {
            Unit::X86(x86) => {
                if x86.run(cycles, &mut Unmapped) {
                    self.raise_interrupt();
                }
            }
            Unit::Arm(arm) => arm.run(cycles),
            Unit::Beri(beri) => beri.run(cycles),
            Unit::Absent | Unit::Fake => {}
        }
    }

    /// Takes a conditional branch that ends in `ring`. This goes to the branch records alone, and is
    /// no event for the counters.
    pub fn branch(&mut self, branch: Branch, ring: Ring) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.branch(branch, ring);
        }
    }

    /// Sets the microjoules that the CPU's package, its cores and its memory have used since reset.
    /// Every CPU of a package must be told the same. The counters wrap within the first joule.
    pub fn set_energy_used(&mut self, microjoules: [u64; 3]) {
        if let Unit::X86(x86) = &mut self.unit {
            x86.energy_used = microjoules;
        }
    }

    /// How many more of `event` in `ring` make the first counter ask for an interrupt: at least 1,
    /// or `None` if no such counter now counts it. The APIC's mask makes no difference.
    pub fn until_interrupt(&self, event: Event, ring: Ring) -> Option<u64> {
        match &self.unit {
            Unit::X86(x86) => x86.until_interrupt(event, ring),
            Unit::Arm(arm) => arm.until_interrupt(event.selector, ring),
            _ => None,
        }
    }
}
