//! What each x86 PMU consists of.
//!
//! These numbers are stated apart from the CPUID leaves, and a test checks that the two agree.

use super::fields::{fixed, selector};
use crate::bits::low;
use crate::{ControlState, Counter};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Generation {
    Core2,
    Nehalem,
    Haswell,
    Skylake,
    IceLake,
    /// Alder Lake's performance core, and with version 6 Arrow Lake's.
    GoldenCove,
    /// Their efficiency cores.
    Gracemont,
    Family10,
    Family15,
    Zen3,
    Zen4,
}

#[derive(Debug)]
pub(crate) struct Design {
    pub(super) generation: Generation,
    pub(super) programmable: u32,
    pub(super) fixed: u32,
    /// The bits in each counter, of either kind.
    pub(super) width: u32,
    /// False if a hypervisor only stores the registers.
    pub(super) counts: bool,
    pub(super) is_server: bool,
    pub(super) has_version_6: bool,
    /// Whether transactions use counter 3.
    pub(super) has_tsx_erratum: bool,
}

impl Design {
    pub(crate) const CORE2: Design = Design { width: 40, ..Design::new(Generation::Core2, 2, 3) };
    pub(crate) const NEHALEM: Design = Design::new(Generation::Nehalem, 4, 3);
    pub(crate) const HASWELL: Design = Design::new(Generation::Haswell, 4, 3);
    pub(crate) const SKYLAKE: Design = Design::new(Generation::Skylake, 4, 3);
    pub(crate) const SKYLAKE_NO_HT: Design = Design::new(Generation::Skylake, 8, 3);
    pub(crate) const SKYLAKE_SERVER: Design =
        Design { is_server: true, has_tsx_erratum: true, ..Design::SKYLAKE };
    pub(crate) const ICE_LAKE: Design =
        Design { is_server: true, ..Design::new(Generation::IceLake, 8, 4) };
    pub(crate) const GOLDEN_COVE: Design = Design::new(Generation::GoldenCove, 8, 4);
    pub(crate) const GRACEMONT: Design = Design::new(Generation::Gracemont, 6, 3);
    pub(crate) const LION_COVE: Design = Design { has_version_6: true, ..Design::GOLDEN_COVE };
    pub(crate) const SKYMONT: Design =
        Design { generation: Generation::Gracemont, fixed: 3, ..Design::LION_COVE };
    pub(crate) const FAMILY_10: Design = Design::new(Generation::Family10, 4, 0);
    pub(crate) const FAMILY_15: Design = Design::new(Generation::Family15, 6, 0);
    pub(crate) const ZEN3: Design = Design::new(Generation::Zen3, 6, 0);
    pub(crate) const ZEN4: Design = Design::new(Generation::Zen4, 6, 0);
    pub(crate) const FROZEN_ZEN3: Design = Design { counts: false, ..Design::ZEN3 };

    const fn new(generation: Generation, programmable: u32, fixed: u32) -> Design {
        Design {
            generation,
            programmable,
            fixed,
            width: 48,
            counts: true,
            is_server: false,
            has_version_6: false,
            has_tsx_erratum: false,
        }
    }

    pub(super) fn is_intel(&self) -> bool {
        !matches!(
            self.generation,
            Generation::Family10 | Generation::Family15 | Generation::Zen3 | Generation::Zen4
        )
    }

    /// Whether this is Intel's version 4 or a later one.
    pub(super) fn has_version_4(&self) -> bool {
        self.generation == Generation::Skylake || self.has_version_5()
    }

    pub(super) fn has_version_5(&self) -> bool {
        self.generation == Generation::IceLake || self.is_hybrid()
    }

    /// Whether it has `PERF_METRICS`. That of a hybrid CPU's performance cores is not modelled.
    pub(super) fn has_shares(&self) -> bool {
        self.generation == Generation::IceLake
    }

    pub(super) fn is_hybrid(&self) -> bool {
        matches!(self.generation, Generation::GoldenCove | Generation::Gracemont)
    }

    /// The counters that can sample precisely. Core 2's one is not modelled.
    pub(super) fn precise_counters(&self) -> u64 {
        match self.generation {
            Generation::Nehalem | Generation::Haswell | Generation::Skylake => low(4),
            _ if self.has_version_5() => self.global_bits(),
            _ => 0,
        }
    }

    /// How many branches it keeps. Core 2's four are not modelled.
    pub(super) fn branch_depth(&self) -> u32 {
        match self.generation {
            Generation::Nehalem | Generation::Haswell => 16,
            _ if self.has_version_4() => 32,
            _ => 0,
        }
    }

    pub(super) fn has_global_control(&self) -> bool {
        self.is_intel() || self.generation == Generation::Zen4
    }

    /// The event that counts unhalted core cycles.
    pub(super) fn core_cycles(&self) -> u64 {
        if self.is_intel() { 0x3C } else { 0x76 }
    }

    /// The fields of a selector that say what is counted.
    pub(super) fn event_of(&self, selector: u64) -> u64 {
        selector & if self.is_intel() { selector::INTEL_EVENT } else { selector::EVENT }
    }

    /// Whether the selector of the counter after `index` is Zen's merge event.
    pub(super) fn is_merged(&self, control: &ControlState, index: u32) -> bool {
        let next = control.local(Counter::Programmable(index | 1));
        index & 1 == 0 && self.event_of(next) == selector::MERGE
    }

    pub(super) fn has(&self, counter: Counter) -> bool {
        match counter {
            Counter::Programmable(index) => index < self.programmable,
            Counter::Fixed(index) => index < self.fixed,
        }
    }

    pub(super) fn counters(&self) -> impl Iterator<Item = Counter> + use<> {
        let fixed = (0..self.fixed).map(Counter::Fixed);
        (0..self.programmable).map(Counter::Programmable).chain(fixed)
    }

    /// The bits of the global registers that stand for counters.
    pub(super) fn global_bits(&self) -> u64 {
        low(self.programmable) | low(self.fixed) << 32
    }

    /// Whether `control` enables `counter` both locally and globally.
    pub(super) fn is_running(&self, control: &ControlState, counter: Counter) -> bool {
        let enable = match counter {
            Counter::Programmable(_) => selector::ENABLE,
            Counter::Fixed(_) => fixed::USER | fixed::KERNEL,
        };
        control.local(counter) & enable != 0
            && (!self.has_global_control() || control.global_control & counter.global_bit() != 0)
    }

    /// The running counters, laid out as in the global registers.
    pub(super) fn running(&self, control: &ControlState) -> u64 {
        self.counters()
            .filter(|&counter| self.is_running(control, counter))
            .fold(0, |bits, counter| bits | counter.global_bit())
    }
}
