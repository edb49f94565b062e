//! Nehalem's erratum: a counter that takes up a new event is wrong unless it was primed first.
//!
//! Priming has four steps:
//!
//! 1. With every counter stopped, load [`SELECTORS`] and zero the four counters.
//! 2. Start the four through global control.
//! 3. Stop them the same way.
//! 4. Write zero to the four selectors and the four counters, in any order.
//!
//! A counter that firmware holds takes no part, and runs throughout.

use super::X86;
use super::access::Role;
use super::fields::selector;
use crate::bits::{bit, low};
use crate::{ControlState, Counter};

const SELECTORS: [u64; 4] = [0x43_00B5, 0x43_00D2, 0x43_00B1, 0x43_00B1];

#[derive(Clone, Debug, Default)]
pub(super) struct Priming {
    step: Step,
    counters: [Condition; 4],
}

/// How far the sequence has come.
#[derive(Clone, Copy, Debug, Default)]
enum Step {
    #[default]
    Idle,
    Started,
    /// The selectors and counters that have yet to be cleared, a bit for each.
    Clearing {
        selectors: u64,
        values: u64,
    },
}

/// What a counter can count correctly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Condition {
    /// Nothing, but it has not been asked to. Reset leaves it so.
    #[default]
    Unprimed,
    /// Whichever event it starts on next.
    Primed,
    /// This event, which it counted last.
    Settled(u32),
    /// Nothing.
    OverCounting,
}

impl Priming {
    pub(super) fn over_counts(&self, counter: Counter) -> bool {
        let Counter::Programmable(index) = counter else { return false };
        self.counters.get(index as usize) == Some(&Condition::OverCounting)
    }
}

impl X86 {
    /// Takes note of a write of `value` to `role`, which has just replaced the state `before`.
    pub(super) fn follow_priming(&mut self, before: &ControlState, role: Role, value: u64) {
        let Some(priming) = &self.priming else { return };
        let step = self.next_step(priming.step, before, role, value);
        let running = self.design.running(&self.control) & !self.firmware;

        let Some(priming) = &mut self.priming else { return };
        if let Step::Clearing { selectors: 0, values: 0 } = step {
            *priming = Priming { step: Step::Idle, counters: [Condition::Primed; 4] };
            return;
        }
        priming.step = step;
        for (index, condition) in (0..4).zip(&mut priming.counters) {
            if running & bit(index) != 0 {
                let event = self.control.local(Counter::Programmable(index)) & selector::EVENT;
                // Intel's selectors end at bit 31.
                let settled = Condition::Settled(event as u32);
                let sound = *condition == Condition::Primed || *condition == settled;
                *condition = if sound { settled } else { Condition::OverCounting };
            }
        }
    }

    fn next_step(&self, step: Step, before: &ControlState, role: Role, value: u64) -> Step {
        let four = low(4) & !self.firmware;
        let ran = self.design.running(before) & !self.firmware;
        let runs = self.design.running(&self.control) & !self.firmware;
        let global = matches!(role, Role::GlobalControl);

        if global && ran == 0 && runs == four && self.is_loaded_for_priming(four) {
            return Step::Started;
        }
        match step {
            Step::Started if global && runs == 0 => {
                Step::Clearing { selectors: four, values: four }
            }
            Step::Clearing { selectors, values } if runs & four == 0 => {
                match (role, role.counter()) {
                    (Role::Selector(_), _) | (_, Some(Counter::Programmable(_))) if value != 0 => {
                        Step::Idle
                    }
                    (Role::Selector(index), _) => {
                        Step::Clearing { selectors: selectors & !bit(index), values }
                    }
                    (_, Some(Counter::Programmable(index))) => {
                        Step::Clearing { selectors, values: values & !bit(index) }
                    }
                    _ => step,
                }
            }
            _ => Step::Idle,
        }
    }

    fn is_loaded_for_priming(&self, counters: u64) -> bool {
        (0..4).zip(SELECTORS).filter(|&(index, _)| counters & bit(index) != 0).all(
            |(index, selector)| {
                let counter = Counter::Programmable(index);
                self.control.local(counter) == selector && self.value(counter) == 0
            },
        )
    }
}
