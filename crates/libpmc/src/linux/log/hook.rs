//! A hook: the perf events that write one target's records, or one CPU's, to a counter's rings.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use perf_event_open_sys::bindings::PERF_RECORD_FORK;
use pmc_abi::CounterId;

use super::exits::ExitCounts;
use crate::linux::record::PerfRecord;
use crate::linux::sys::perf::Perf;

#[derive(Default)]
pub(super) struct Hook {
    pub pid: Option<i32>,
    /// The live processes that it covers, as far as the log has got.
    pub processes: BTreeSet<i32>,
    /// Whether the log has yet to get to the exec from which it samples.
    pub is_before_exec: bool,
    /// How many threads it has covered.
    pub threads: u64,
    /// Whether one that was being created at the attach may have been missed.
    pub may_lack_threads: bool,
    pub exits: ExitCounts,
    /// The first start is left to the kernel.
    pub awaits_exec: bool,
    /// The sampling events, each with the index of its buffer.
    pub samplers: Vec<(usize, Arc<Perf>)>,
    /// The events in their groups, each with the member that it is a copy of.
    pub copies: Vec<(CounterId, Perf)>,
    pub leaders: Vec<Perf>,
    /// Events that are never stopped: trackers, and the members of groups.
    pub passive: Vec<Perf>,
}

impl Hook {
    /// Follows forks and execs.
    pub fn observe(&mut self, raw: PerfRecord<'_>, has_descendants: bool) {
        let (pid, parent) = (raw.pid(8), raw.pid(12));
        self.is_before_exec &= !(raw.is_exec() && self.pid == Some(pid));
        if raw.kind() != PERF_RECORD_FORK {
            return;
        }
        if self.processes.contains(&parent) && (has_descendants || pid == parent) {
            self.processes.insert(pid);
            self.threads += 1;
        }
    }

    pub fn set_running(&mut self, on: bool) -> io::Result<()> {
        if std::mem::take(&mut self.awaits_exec) && on {
            return Ok(());
        }
        let parents = self
            .exits
            .parents
            .iter()
            .flat_map(|event| event.own.iter().chain([&*event.ring.anchor]));
        let samplers = self.samplers.iter().map(|(_, event)| &**event);
        let events = samplers.chain(&self.leaders).chain(parents);
        // A child that is born during the first pass can copy the old state.
        events.clone().chain(events).try_for_each(|event| event.set_enabled(on))
    }

    pub fn set_member_running(&self, id: CounterId, on: bool) -> io::Result<()> {
        let copies = self.copies.iter().filter(|(its, _)| *its == id);
        copies.clone().chain(copies).try_for_each(|(_, copy)| copy.set_enabled(on))
    }

    pub fn lost_in(&self, buffer: usize) -> u64 {
        self.samplers.iter().filter(|(its, _)| *its == buffer).map(|(_, event)| event.lost()).sum()
    }
}
