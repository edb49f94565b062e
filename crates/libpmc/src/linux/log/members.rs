//! The counters whose counts go with another's samples.
//!
//! Beside each sampling event, and in its perf group, is a copy of each member's events. A sample has
//! the copies' whole counts for its thread and CPU, and the log has their differences.

use std::collections::BTreeMap;

use pmc_abi::CounterId;
use pmc_abi::log::Count;

use super::plan::Plan;

pub(super) struct Member {
    pub plan: Plan,
    pub is_running: bool,
    /// Its copies stay in the group, but the log no longer knows it.
    pub is_retired: bool,
}

#[derive(Default)]
pub(super) struct Members {
    pub all: Vec<Member>,
    /// The counts at the last sample, by thread and buffer. A whole CPU is thread 0.
    last: BTreeMap<(u32, usize), Vec<u64>>,
    counts: Vec<Count>,
}

impl Members {
    pub fn new(all: Vec<Member>) -> Self {
        Self { all, ..Self::default() }
    }

    pub fn find(&mut self, id: CounterId) -> Option<&mut Member> {
        self.all.iter_mut().find(|member| member.plan.id == id && !member.is_retired)
    }

    pub fn forget(&mut self, tid: u32) {
        self.last.extract_if((tid, 0)..=(tid, usize::MAX), |_, _| true).for_each(drop);
    }

    /// Each member's events since the last sample of `place`. The group's counts are `now`, and the
    /// first `samplers` of them are not a member's.
    pub fn advance(&mut self, place: (u32, usize), now: &[u64], samplers: usize) -> &[Count] {
        let last = self.last.entry(place).or_default();
        // A count that has fallen is that of new events on the same thread.
        if last.iter().zip(now).any(|(then, now)| then > now) {
            last.clear();
        }
        self.counts.clear();
        let mut first = samplers;
        for Member { plan, is_retired, .. } in &self.all {
            let events = plan.meter.configs().len();
            let sum = |all: &[u64]| plan.meter.in_ticks(all.iter().skip(first).take(events).sum());
            if !is_retired {
                self.counts.push(Count::new(plan.id, sum(now).saturating_sub(sum(last))));
            }
            first += events;
        }
        now.clone_into(last);
        &self.counts
    }
}
