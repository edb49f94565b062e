//! Intel's and AMD's counters, and their state.
//!
//! The two vendors differ in where the registers are and which bits they have, and hardly at all
//! in how they count.

mod access;
mod amd;
mod audit;
mod constraints;
mod counting;
mod design;
mod fields;
mod intel;
mod lbr;
mod pebs;
mod priming;
mod rapl;
mod shares;

pub(crate) use design::Design;

use crate::bits::{initial_value, low};
use crate::{ControlState, Counter, Violation};
use design::Generation;
use fields::{fixed, selector, status};
use priming::Priming;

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
    /// The slots of each kind since `PERF_METRICS` was zeroed.
    spent: [u32; 4],
    /// The microjoules of the package, its cores and its memory.
    pub(crate) energy_used: [u64; 3],
    /// Whether a programmable counter wraps without setting its status bit.
    pub(crate) misses_status: bool,
    /// Whether an NMI has been taken, and since then nothing has been unmasked or reprogrammed.
    pub(crate) is_handling: bool,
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
            spent: [0; 4],
            energy_used: [0; 3],
            misses_status: false,
            is_handling: false,
            priming: (design.generation == Generation::Nehalem).then(Priming::default),
            violation: None,
        };
        for (index, counter) in (0..32).zip(design.counters()) {
            x86.set_value(counter, initial_value(cpu, index));
        }
        x86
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
