//! How events advance the counters, and what an overflow then does.

use super::design::Generation;
use super::fields::{debug, fixed, selector, status};
use super::{X86, constraints, intel};
use crate::bits::low;
use crate::{Counter, Event, Instruction, Memory, Ring};

/// The events of Intel's fixed counters: instructions, core cycles, reference cycles and slots.
const FIXED_EVENTS: [u64; 4] = [0x00C0, 0x003C, REFERENCE_CYCLES, 0x0400];
const REFERENCE_CYCLES: u64 = 0x0300;

impl X86 {
    /// Returns whether an overflow asks for an interrupt.
    pub(crate) fn run(&mut self, cycles: u64, memory: &mut dyn Memory) -> bool {
        let core = Event::plain(self.design.core_cycles());
        let events: &[Event] =
            if self.design.is_intel() { &[core, Event::plain(REFERENCE_CYCLES)] } else { &[core] };
        self.advance(events, Ring::Kernel, cycles, &Instruction::default(), memory)
    }

    pub(crate) fn leak_from(&mut self, sibling: &X86, event: Event, ring: Ring, n: u64) {
        let leaks = self.design.generation == Generation::Haswell
            && matches!(event.selector & selector::CODE, 0xD0..=0xD3);
        for counter in self.design.counters().filter(|&it| leaks && sibling.counts(it, event, ring))
        {
            if self.design.is_running(&self.control, counter) {
                self.add(counter, n);
            }
        }
    }

    /// The counter that is merged into `counter` as its bits 63:48.
    pub(super) fn upper_half(&self, counter: Counter) -> Option<Counter> {
        let Counter::Programmable(index) = counter else { return None };
        self.design.is_merged(&self.control, index).then_some(Counter::Programmable(index | 1))
    }

    pub(crate) fn until_interrupt(&self, event: Event, ring: Ring) -> Option<u64> {
        self.design
            .counters()
            .filter(|&counter| {
                (self.control.interrupts(counter) || self.is_precise(counter))
                    && self.counts(counter, event, ring)
            })
            .map(|counter| {
                let room = !self.value(counter) & low(self.design.width);
                let harmless = if self.over_counts(counter) { room >> 1 } else { room };
                match (self.is_armed(counter), self.control.interrupts(counter)) {
                    (true, _) => 1,
                    (false, true) => harmless.saturating_add(1),
                    (false, false) => harmless.saturating_add(2),
                }
            })
            .min()
    }

    /// Whether `counter`, if it runs, advances on `event` in `ring`.
    fn selects(&self, counter: Counter, event: Event, ring: Ring) -> bool {
        let control = self.control.local(counter);
        let wanted = event.selector & (selector::EVENT | selector::EXTENDED_UNIT_MASK);
        match counter {
            Counter::Fixed(index) => {
                control & fixed::ring(ring) != 0
                    && FIXED_EVENTS.get(index as usize) == Some(&wanted)
            }
            Counter::Programmable(index) => {
                let selected = self.design.event_of(control);
                let generation = self.design.generation;
                let meaning = |event| intel::meaning(generation, event);
                let same = match intel::extra_of(generation, selected) {
                    None => {
                        selected == wanted
                            || (self.design.is_intel() && meaning(selected) == wanted)
                    }
                    Some(extra) => {
                        meaning(selected) == meaning(wanted)
                            && self.control.extra(extra) == event.extra
                    }
                };
                // No guest ever runs.
                let in_host =
                    self.design.is_intel() || control & selector::HOST_AND_GUEST != selector::GUEST;
                same && in_host
                    && control & selector::ring(ring) != 0
                    && constraints::allows(self.design, index, selected)
            }
        }
    }

    /// Whether `counter` advances on `event` in `ring` as things stand.
    pub(super) fn counts(&self, counter: Counter, event: Event, ring: Ring) -> bool {
        self.design.counts
            && !self.control.is_frozen()
            && self.design.is_running(&self.control, counter)
            && self.selects(counter, event, ring)
    }

    fn over_counts(&self, counter: Counter) -> bool {
        self.priming.as_ref().is_some_and(|priming| priming.over_counts(counter))
    }

    /// Counts `n` of each event, and only then freezes. Returns whether an overflow asks for an
    /// interrupt.
    pub(crate) fn advance(
        &mut self,
        events: &[Event],
        ring: Ring,
        n: u64,
        at: &Instruction,
        memory: &mut dyn Memory,
    ) -> bool {
        let mut interrupt = false;
        for counter in self.design.counters() {
            if !events.iter().any(|&event| self.counts(counter, event, ring)) {
                continue;
            }
            for _ in 0..=u8::from(self.over_counts(counter)) {
                interrupt |= if self.is_precise(counter) {
                    self.add_precisely(counter, n, ring, at, memory)
                } else {
                    self.add(counter, n) && self.control.interrupts(counter)
                };
            }
        }
        if interrupt {
            self.freeze();
        }
        interrupt
    }

    /// Stops what debug control says an interrupt stops. AMD's debug control is always zero.
    fn freeze(&mut self) {
        let control = &mut self.control;
        let version_4 = self.design.has_version_4();
        if control.debug_control & debug::FREEZE_LBR != 0 {
            if version_4 {
                control.global_status |= status::LBR_FROZEN;
            } else {
                control.debug_control &= !debug::RECORD_BRANCHES;
            }
        }
        if control.debug_control & debug::FREEZE_COUNTERS != 0 {
            if version_4 {
                control.global_status |= status::COUNTERS_FROZEN;
            } else {
                control.global_control = 0;
            }
        }
    }

    /// Returns whether the counter wrapped.
    pub(super) fn add(&mut self, counter: Counter, n: u64) -> bool {
        let (sum, carried) = self.value(counter).overflowing_add(n);
        self.set_value(counter, sum);
        let mut wrapped = carried || sum > low(self.design.width);
        if let Some(upper) = self.upper_half(counter).filter(|_| wrapped) {
            let high = self.value(upper).wrapping_add(1) & low(16);
            self.set_value(upper, high);
            wrapped = high == 0;
        }
        if wrapped {
            self.wrapped |= counter.global_bit();
            let missed = self.misses_status && matches!(counter, Counter::Programmable(_));
            if self.design.has_global_control() && !missed {
                self.control.global_status |= counter.global_bit();
            }
        }
        wrapped
    }
}
