//! Taking a CPU's PMU over, and putting it back as it was.

use core::cell::Cell;

use pmc_abi::rules::members;

use crate::IrqOff;
use crate::arch::arm64::Registers;
use crate::arch::arm64::SystemRegister::{
    Control, CountEnableClear, CountEnableSet, Counter, EventType, InterruptEnableClear,
    InterruptEnableSet, OverflowClear, OverflowSet,
};

/// Bits of `PMCR_EL0`.
const ENABLE: u64 = 1 << 0;
const LONG_CYCLES: u64 = 1 << 6;
const LONG_EVENTS: u64 = 1 << 7;
/// Whether events go to a trace unit, and whether cycles count where events may not.
const NOT_OURS: u64 = 0b11 << 4;
/// These describe the PMU.
const READ_ONLY: u64 = 0xFFFF_F800;

/// One CPU's registers as the driver found them.
#[derive(Default)]
pub struct Saved {
    /// The set of counters that the driver took.
    ours: Cell<u64>,
    control: Cell<u64>,
    counting: Cell<u64>,
    interrupting: Cell<u64>,
    overflowed: Cell<u64>,
    /// Each one's event type and value.
    counters: [Cell<(u64, u64)>; 32],
}

impl Saved {
    /// Stops the set of `counters` and switches the PMU on. Returns those that someone else is
    /// using, which it leaves alone. A reset leaves the enable bits unknown and the PMU off, so they
    /// mean something only if it is on.
    pub fn take<R: Registers>(&self, irq: &IrqOff, counters: u64, width: u32) -> u64 {
        let (control, counting) = (R::mrs(irq, Control) & !READ_ONLY, R::mrs(irq, CountEnableSet));
        let theirs = if control & ENABLE == 0 { 0 } else { counting };
        self.ours.set(counters & !theirs);
        self.control.set(control);
        self.counting.set(counting);
        self.interrupting.set(R::mrs(irq, InterruptEnableSet));
        self.overflowed.set(R::mrs(irq, OverflowSet));
        // This includes the counters that some other kind of core lacks. Nobody would clear the
        // overflow of one that interrupts, whoever has it.
        R::msr(irq, CountEnableClear, counting & !theirs);
        R::msr(irq, InterruptEnableClear, self.interrupting.get());
        R::isb(irq);
        for (number, saved) in self.each_of_ours() {
            saved.set((R::mrs(irq, EventType(number)), R::mrs(irq, Counter(number))));
        }
        let long = LONG_CYCLES | if width == 64 { LONG_EVENTS } else { 0 };
        R::msr(irq, Control, control & NOT_OURS | ENABLE | long);
        R::isb(irq);
        counters & theirs
    }

    /// Undoes `take`. All of the driver's counters have stopped.
    pub fn give_back<R: Registers>(&self, irq: &IrqOff) {
        for (number, saved) in self.each_of_ours() {
            let (event_type, value) = saved.get();
            R::msr(irq, EventType(number), event_type);
            R::msr(irq, Counter(number), value);
        }
        R::msr(irq, OverflowClear, self.ours.get());
        R::msr(irq, Control, self.control.get());
        R::isb(irq);
        R::msr(irq, OverflowSet, self.overflowed.get());
        R::msr(irq, InterruptEnableSet, self.interrupting.get());
        R::msr(irq, CountEnableSet, self.counting.get());
        R::isb(irq);
    }

    fn each_of_ours(&self) -> impl Iterator<Item = (u32, &Cell<(u64, u64)>)> {
        members(self.ours.get()).filter_map(|it| Some((it, self.counters.get(it as usize)?)))
    }
}
