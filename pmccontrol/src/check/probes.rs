//! The events that are checked, and what each must count.

use libpmc::{Caps, Class, ClassInfo};

/// What one round is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// A write to a fresh page.
    Faults,
    /// A tick of the TSC.
    Ticks,
    /// One pass through a loop of [`LOOP_INSTRUCTIONS`] instructions, of which one is a branch.
    Loop,
}

pub const LOOP_INSTRUCTIONS: u64 = 4;

pub struct Probe {
    pub event: &'static str,
    pub work: Work,
    /// The rounds of one attempt: about a millisecond, so that it often has its CPU to itself.
    pub rounds: u64,
    /// The events in each round, or for an inexact one the fewest that there can be.
    pub each: f64,
    /// The events that an attempt may count beyond those.
    pub slack: u64,
    /// The period at which it is sampled, if it is.
    pub period: Option<u64>,
}

/// FreeBSD allows no shorter period.
const FAULTS: Probe = Probe {
    event: "page-faults",
    work: Work::Faults,
    rounds: 500,
    each: 1.0,
    slack: 0,
    period: Some(1000),
};

/// The slack is for the uneven cost of reading.
const TICKS: Probe = Probe {
    event: "tsc",
    work: Work::Ticks,
    rounds: 4_000_000,
    each: 1.0,
    slack: 80_000,
    period: None,
};

/// Many CPUs count an interrupt as an instruction and a branch. The period is too long to be throttled.
const INSTRUCTIONS: Probe = Probe {
    event: "instructions",
    work: Work::Loop,
    rounds: 2_000_000,
    each: LOOP_INSTRUCTIONS as f64,
    slack: 200,
    period: Some(20_000_000),
};

const BRANCHES: Probe = Probe { event: "branches", each: 1.0, period: None, ..INSTRUCTIONS };

/// No loop takes a known number of cycles, but a round cannot take under 0.2 or over 20.
const CYCLES: Probe = Probe { event: "cpu-cycles", each: 0.2, slack: 39_600_000, ..BRANCHES };

pub fn of(class: Class) -> &'static [Probe] {
    match class {
        Class::SOFT => &[FAULTS],
        Class::TSC => &[TICKS],
        Class::IAP | Class::K8 | Class::ARMV8 => &[INSTRUCTIONS, BRANCHES, CYCLES],
        Class::IAF => &[INSTRUCTIONS, CYCLES],
        Class::BERI => &[INSTRUCTIONS, Probe { event: "cycle", ..CYCLES }],
        _ => &[],
    }
}

impl Probe {
    pub fn is_exact(&self) -> bool {
        self.each >= 1.0
    }

    /// The event on `class` and no other. A loop's is in user mode, which leaves out interrupts' work.
    pub fn specifier(&self, class: &ClassInfo) -> String {
        let ring =
            if class.class != Class::BERI && class.caps.contains(Caps::USER) { ",usr" } else { "" };
        match self.work {
            Work::Loop => format!("{}-{}{ring}", class.class, self.event),
            _ => self.event.to_owned(),
        }
    }

    pub fn events_in(&self, rounds: u64) -> u64 {
        (rounds as f64 * self.each) as u64
    }
}
