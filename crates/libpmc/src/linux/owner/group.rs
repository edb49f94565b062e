//! Starting, stopping and reading several counters in one call.

use pmc_abi::CounterId;
use pmc_abi::rules::Start;

use crate::error::OrRefuse;
use crate::linux::counter::{Part, PerfCounter};
use crate::linux::owner::Owner;
use crate::linux::sys::sysfs;
use crate::{Machine, Reading, Result};

/// The most hardware counters in a group. A group that does not fit never counts, so this leaves a
/// counter to the kernel's watchdog. It is even, so that the two events of a ratio stay together.
fn hardware_max(machine: &Machine) -> usize {
    let rows = machine.classes.iter().find(|it| it.class.is_hardware()).map_or(0, |it| it.rows);
    let watchdog = sysfs::number("/proc/sys/kernel/nmi_watchdog").unwrap_or(0u32).min(1);
    (rows.saturating_sub(watchdog) as usize & !1).max(2)
}

impl Owner {
    pub fn start(&mut self, machine: &Machine, ids: &[CounterId]) -> Result<()> {
        let has_log = self.has_open_log();
        for &id in ids {
            if self.counter(id)?.check_start(has_log)? == Start::AttachOwner {
                self.attach(id, 0, Part::Whole)?;
            }
        }
        self.check_groups(ids)?;
        if ids.len() > 1 {
            self.make_groups(machine, ids);
        }
        ids.iter().try_for_each(|&id| self.if_logging(id, PerfCounter::hook))?;
        self.together(ids, |_, counter| counter.start())?;
        // A group's members must be counting by its first sample.
        let of_kind = |samples| ids.iter().filter(move |id| id.mode().is_sampling() == samples);
        (of_kind(false).chain(of_kind(true)))
            .try_for_each(|&id| self.if_logging(id, |_, recorder| recorder.set_running(id, true)))
    }

    pub fn stop(&mut self, ids: &[CounterId]) -> Result<()> {
        ids.iter().try_for_each(|&id| self.counter(id)?.progress.check_stop().or_refuse())?;
        for &id in ids {
            self.if_logging(id, |_, recorder| recorder.set_running(id, false))?;
        }
        self.together(ids, |_, counter| counter.stop())
    }

    /// Only the log's records tell that a sampling counter has been throttled.
    #[inline(always)]
    pub fn before_read(&mut self, id: CounterId) -> Result<()> {
        if id.mode().is_sampling() {
            self.if_logging(id, PerfCounter::note_throttling)
        } else {
            Ok(())
        }
    }

    pub fn read(&mut self, ids: &[CounterId], readings: &mut [Reading]) -> Result<()> {
        ids.iter().try_for_each(|&id| self.before_read(id))?;
        self.together(ids, |place, counter| counter.read().map(|it| readings[place] = it))
    }

    /// Calls `action` on each counter. Those in one of perf's groups all see the same instant.
    fn together(
        &mut self,
        ids: &[CounterId],
        mut action: impl FnMut(usize, &mut PerfCounter) -> Result<()>,
    ) -> Result<()> {
        let hold = |this: &Self, on| {
            let counters = this.counters.iter().filter(|it| ids.len() > 1 && ids.contains(&it.id));
            counters.for_each(|counter| counter.hold_groups(on));
        };
        hold(self, true);
        let result = (0..).zip(ids).try_for_each(|(place, &id)| action(place, self.counter(id)?));
        hold(self, false);
        result
    }

    fn make_groups(&mut self, machine: &Machine, ids: &[CounterId]) {
        let counters = self.counters.iter_mut().filter(|counter| ids.contains(&counter.id));
        let mut left = Vec::from_iter(counters.filter_map(|it| Some((it.group_key()?, it))));
        left.sort_by_key(|(_, counter)| ids.iter().position(|&id| id == counter.id));
        while !left.is_empty() {
            let (key, first) = left.remove(0);
            let most = if first.meter.traits.is_core { hardware_max(machine) } else { ids.len() };
            let mut alike = vec![first];
            alike.extend(left.extract_if(.., |(its, _)| *its == key).map(|(_, counter)| counter));
            // The shares count only in a group that the slots lead, and take no counter of their own.
            if alike.iter().any(|it| it.is_of_slots().0) {
                let mut slots =
                    Vec::from_iter(alike.extract_if(.., |it| it.is_of_slots() != (false, false)));
                slots.sort_by_key(|it| it.is_of_slots().1);
                if slots.len() > 1 {
                    PerfCounter::make_group(&mut slots);
                }
            }
            alike.retain(|it| !it.is_of_slots().1);
            alike
                .chunks_mut(most)
                .filter(|group| group.len() > 1)
                .for_each(PerfCounter::make_group);
        }
    }
}
