//! Intel's and AMD's counters: their state, and how events advance it.
//!
//! The two vendors differ in where the registers are and which bits they have, and hardly at all
//! in how they count.

mod access;
mod amd;
mod audit;
mod constraints;
mod design;
mod fields;
mod intel;
mod lbr;
mod pebs;
mod priming;
mod rapl;

pub(crate) use design::Design;

use crate::bits::{initial_value, low};
use crate::{ControlState, Counter, Event, Instruction, Memory, Ring, Violation};
use design::Generation;
use fields::{debug, fixed, selector, status};
use priming::Priming;

/// The events of Intel's fixed counters: instructions, core cycles, reference cycles and slots.
const FIXED_EVENTS: [u64; 4] = [0x00C0, 0x003C, REFERENCE_CYCLES, 0x0400];
const REFERENCE_CYCLES: u64 = 0x0300;

#[derive(Clone, Debug)]
pub(crate) struct X86 {
    design: &'static Design,
    pub(crate) control: ControlState,
    pub(crate) programmable: [u64; 8],
    pub(crate) fixed: [u64; 4],
    /// The counters that firmware holds, laid out as in the global registers.
    firmware: u64,
    /// The counters that have wrapped since WRMSR last wrote them, laid out likewise.
    wrapped: u64,
    /// The precise counters whose next event is recorded, laid out likewise.
    armed: u64,
    records: lbr::Records,
    /// The microjoules of the package, its cores and its memory.
    pub(crate) energy_used: [u64; 3],
    /// Whether a programmable counter wraps without setting its status bit.
    pub(crate) misses_status: bool,
    /// Present on the generation with the erratum.
    priming: Option<Priming>,
    pub(crate) violation: Option<Violation>,
}

impl X86 {
    #[inline(never)]
    pub(crate) fn new(design: &'static Design, cpu: u32) -> X86 {
        let enabled_at_reset =
            design.has_global_control() && design.generation != Generation::Core2;
        let global_control = if enabled_at_reset { low(design.programmable) } else { 0 };
        let mut x86 = X86 {
            design,
            control: ControlState { global_control, ..ControlState::default() },
            programmable: [0; 8],
            fixed: [0; 4],
            firmware: 0,
            wrapped: 0,
            armed: 0,
            records: lbr::Records::new(design),
            energy_used: [0; 3],
            misses_status: false,
            priming: (design.generation == Generation::Nehalem).then(Priming::default),
            violation: None,
        };
        for (index, counter) in (0..32).zip(design.counters()) {
            x86.set_value(counter, initial_value(cpu, index));
        }
        x86
    }

    /// Returns whether an overflow asks for an interrupt.
    pub(crate) fn run(&mut self, cycles: u64, memory: &mut dyn Memory) -> bool {
        let core = Event::plain(self.design.core_cycles());
        let events: &[Event] =
            if self.design.is_intel() { &[core, Event::plain(REFERENCE_CYCLES)] } else { &[core] };
        self.advance(events, Ring::Kernel, cycles, &Instruction::default(), memory)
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

    /// Whether the local APIC masks its entry when it raises the interrupt.
    pub(crate) fn masks_on_interrupt(&self) -> bool {
        self.design.is_intel()
    }

    pub(crate) fn hold_for_firmware(&mut self, counter: Counter) {
        if !self.design.has(counter) {
            return;
        }
        match counter {
            Counter::Programmable(index) => {
                let both_rings = selector::ENABLE | selector::USER | selector::KERNEL;
                self.control.set_selector(index, both_rings | self.design.core_cycles());
            }
            Counter::Fixed(index) => {
                self.control.fixed_control |= fixed::place(index, fixed::USER | fixed::KERNEL);
            }
        }
        if self.design.has_global_control() {
            self.control.global_control |= counter.global_bit();
        }
        self.firmware |= counter.global_bit();
    }

    pub(crate) fn leave_frozen(&mut self) {
        if self.design.has_version_4() {
            self.control.global_status |= status::LBR_FROZEN | status::COUNTERS_FROZEN;
        }
    }

    pub(crate) fn set_near_wrap(&mut self, headroom: u64) {
        for counter in self.design.counters() {
            self.set_value(counter, headroom.wrapping_neg());
        }
    }

    /// Whether `counter`, if it runs, advances on `event` in `ring`.
    fn selects(&self, counter: Counter, event: Event, ring: Ring) -> bool {
        let control = self.control.local(counter);
        let wanted = event.selector & selector::EVENT;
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
                let in_host = control & selector::HOST_AND_GUEST != selector::GUEST;
                same && in_host
                    && control & selector::ring(ring) != 0
                    && constraints::allows(generation, index, selected)
            }
        }
    }

    /// Whether `counter` advances on `event` in `ring` as things stand.
    fn counts(&self, counter: Counter, event: Event, ring: Ring) -> bool {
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
    fn add(&mut self, counter: Counter, n: u64) -> bool {
        let (sum, carried) = self.value(counter).overflowing_add(n);
        self.set_value(counter, sum);
        let wrapped = carried || sum > low(self.design.width);
        if wrapped {
            self.wrapped |= counter.global_bit();
            let missed = self.misses_status && matches!(counter, Counter::Programmable(_));
            if self.design.has_global_control() && !missed {
                self.control.global_status |= counter.global_bit();
            }
        }
        wrapped
    }

    fn value(&self, counter: Counter) -> u64 {
        let value = match counter {
            Counter::Programmable(index) => self.programmable.get(index as usize),
            Counter::Fixed(index) => self.fixed.get(index as usize),
        };
        value.copied().unwrap_or(0)
    }

    /// Stores as much of `value` as the counter is wide.
    fn set_value(&mut self, counter: Counter, value: u64) {
        let slot = match counter {
            Counter::Programmable(index) => self.programmable.get_mut(index as usize),
            Counter::Fixed(index) => self.fixed.get_mut(index as usize),
        };
        if let Some(slot) = slot {
            *slot = value & low(self.design.width);
        }
    }
}
