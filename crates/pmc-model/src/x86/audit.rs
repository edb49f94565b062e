//! Finds the mistakes that silicon would answer with a wrong count and no fault.

use super::access::Role;
use super::design::Generation;
use super::fields::{fixed, selector};
use super::{X86, constraints, intel};
use crate::{ControlState, Counter, Violation};

impl X86 {
    /// Judges a write to `role`, which has just replaced the state `before`.
    pub(super) fn audit(&self, before: &ControlState, role: Role) -> Option<Violation> {
        self.design.counters().find_map(|counter| {
            let written = role.counter() == Some(counter);
            self.audit_firmware(before, counter, written)
                .or_else(|| self.audit_running(before, counter, written))
                .or_else(|| self.audit_configuration(counter))
                .or_else(|| self.audit_restart(before, counter))
        })
    }

    fn audit_restart(&self, before: &ControlState, counter: Counter) -> Option<Violation> {
        (self.is_handling
            && self.design.generation == Generation::Gracemont
            && (self.control.interrupts(counter) || self.is_precise(counter))
            && self.design.is_running(&self.control, counter)
            && !self.design.is_running(before, counter))
        .then_some(Violation::RestartedWhileMasked(counter))
    }

    fn audit_firmware(
        &self,
        before: &ControlState,
        counter: Counter,
        written: bool,
    ) -> Option<Violation> {
        let bit = counter.global_bit();
        // Setting the global bit is no offence: it undoes the freeze of versions 2 and 3.
        let touched = written
            || before.local(counter) != self.control.local(counter)
            || before.global_control & !self.control.global_control & bit != 0;
        (touched && self.firmware & bit != 0).then_some(Violation::FirmwareCounterTouched(counter))
    }

    /// What must not happen to a counter that runs both before and after the write.
    fn audit_running(
        &self,
        before: &ControlState,
        counter: Counter,
        written: bool,
    ) -> Option<Violation> {
        let after = &self.control;
        if !self.design.is_running(before, counter) || !self.design.is_running(after, counter) {
            return None;
        }
        if written && !self.may_reload(counter) {
            return Some(Violation::WrittenWhileRunning(counter));
        }
        let toggled = (before.pebs_enable ^ after.pebs_enable) & self.design.precise_counters();
        let store = |control: &ControlState| (control.debug_store, control.pebs_groups);
        if toggled & counter.global_bit() != 0
            || (self.is_precise(counter) && store(before) != store(after))
        {
            return Some(Violation::PrecisionChangedWhileRunning(counter));
        }
        let Counter::Programmable(_) = counter else { return None };
        let event = self.design.event_of(after.local(counter));
        if event != self.design.event_of(before.local(counter)) {
            return Some(Violation::EventChangedWhileRunning(counter));
        }
        intel::extra_of(self.design.generation, event)
            .filter(|&extra| before.extra(extra) != after.extra(extra))
            .map(|_| Violation::ExtraChangedWhileRunning(counter))
    }

    /// Whether an interrupt handler may write `counter` although it is enabled.
    fn may_reload(&self, counter: Counter) -> bool {
        if self.design.is_intel() {
            self.control.is_frozen()
        } else if self.design.event_of(self.control.local(counter)) == selector::MERGE {
            true
        } else {
            self.control.interrupts(counter) && self.wrapped & counter.global_bit() != 0
        }
    }

    /// What a counter must not be set to do.
    fn audit_configuration(&self, counter: Counter) -> Option<Violation> {
        let generation = self.design.generation;
        let local = self.control.local(counter);
        let any_thread = match counter {
            Counter::Programmable(_) => selector::ANY_THREAD,
            Counter::Fixed(_) => fixed::ANY_THREAD,
        };
        if self.design.has_version_5() && local & any_thread != 0 {
            return Some(Violation::AnyThreadDeprecated(counter));
        }
        let Counter::Programmable(index) = counter else { return None };
        let event = self.design.event_of(local);
        let running = self.design.is_running(&self.control, counter);
        if running && self.is_precise(counter) && !self.can_be_precise(counter) {
            return Some(Violation::CannotBePrecise(counter));
        }
        let is_taken =
            index == 3 && self.design.has_tsx_erratum && self.control.tsx_force_abort == 0;
        // Floating-point operations can be more than the 15 a cycle that one counter takes.
        let needs_merge = matches!(generation, Generation::Zen3 | Generation::Zen4)
            && event & selector::MERGE == 0x003;
        let is_able = constraints::allows(self.design, index, event)
            && !is_taken
            && needs_merge == self.design.is_merged(&self.control, index);
        (running && !is_able).then_some(Violation::CannotCount { counter, event })
    }
}
