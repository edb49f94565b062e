//! What a log says about each of its counters.

use std::collections::{BTreeMap, HashMap};

use pmc_abi::log::{Cause, Record};
use pmc_abi::{CounterId, EVENT_RAPL_FIRST, EVENT_TSC, Flags};

use crate::text::Escaped;

/// The events that FreeBSD's own module logs by a code that is the same on every machine. Each run
/// has the code of its first event, and the names.
const NUMBERED: [(u32, &[&str]); 4] = [
    (EVENT_TSC, &["TSC"]),
    (0x2000, &["IBS.FETCH", "IBS.OP"]),
    (EVENT_RAPL_FIRST, &["ENERGY.PKG", "ENERGY.CORES", "ENERGY.DRAM"]),
    (0x14800, &["MPERF", "APERF", "IRPERF"]),
];

/// A counter's final figures, as its writer gave them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    /// The events that it counted.
    pub events: u64,
    /// The samples that it took, logged or lost.
    pub samples_taken: u64,
    /// Those of them that were lost.
    pub samples_lost: u64,
}

/// One counter of a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// Its id.
    pub id: CounterId,
    /// Its event's name, escaped for a terminal: that of its [`Record::EventName`], else that of
    /// its allocation, else a fixed one such as `TSC`, else class and number, as `IAP:0x2a`. A counter that the log
    /// never allocated is `unknown:` and its id.
    pub name: String,
    /// Events per sample, or 0 if the log does not say.
    pub period: u64,
    /// Its samples in the log.
    pub samples_logged: u64,
    /// The sum of its [`Record::Lost`], or the figure in its totals if that is greater.
    pub samples_lost: u64,
    /// How often the kernel paused it.
    pub throttled: u64,
    /// Its final figures, if the log has them.
    pub totals: Option<Totals>,
    /// The sum of its [`Record::Gap`] of each cause.
    pub gaps: BTreeMap<Cause, u64>,
    /// Its options.
    pub flags: Flags,
    /// Whether `period` is not that of all its samples.
    pub(crate) has_changed_period: bool,
    /// The code in its allocation.
    event: Option<u32>,
    /// Whether `name` is from a [`Record::EventName`].
    named: bool,
}

/// The counters of a log, gathered from the records that it is fed in order.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    counters: Vec<Counter>,
    /// The index of the counter that each id stands for now.
    current: HashMap<u32, usize>,
    records_lost: u64,
}

impl Summary {
    /// Takes account of the log's next record.
    pub fn add(&mut self, record: &Record<'_>) {
        match *record {
            Record::Allocate { id, event, flags, period } => {
                self.allocate(id, event, flags, period, b"");
            }
            Record::AllocateDyn { id, event, flags, period, name } => {
                self.allocate(id, event, flags, period, name);
            }
            Record::EventName { id, name } if !name.is_empty() => {
                let counter = self.entry(id);
                counter.name = Escaped(name).to_string();
                counter.named = true;
            }
            Record::CallChain { id, .. } => grow(&mut self.entry(id).samples_logged, 1),
            Record::Lost { id, samples, .. } => grow(&mut self.entry(id).samples_lost, samples),
            Record::LostRecords { records } => grow(&mut self.records_lost, records),
            Record::Throttled { id, times } => grow(&mut self.entry(id).throttled, times),
            Record::Gap { id, cause, figure } => {
                grow(self.entry(id).gaps.entry(cause).or_default(), figure);
            }
            Record::Totals { id, events, samples_taken, samples_lost } => {
                let counter = self.entry(id);
                counter.totals = Some(Totals { events, samples_taken, samples_lost });
                counter.samples_lost = counter.samples_lost.max(samples_lost);
            }
            _ => {}
        }
    }

    /// Every counter so far, in the order of their first records. An id appears again if it was
    /// allocated for another event, or after its totals.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The counter that `id` stands for at this point of the log.
    pub fn counter(&self, id: CounterId) -> Option<&Counter> {
        self.current.get(&id.0).map(|&index| &self.counters[index])
    }

    /// How many records other than samples the writer lost.
    pub fn records_lost(&self) -> u64 {
        self.records_lost
    }

    fn allocate(&mut self, id: CounterId, event: u32, flags: Flags, period: u64, name: &[u8]) {
        // An allocation may be logged twice, but a released counter's id is also given out again.
        let is_another =
            |old: &Counter| old.totals.is_some() || old.event.is_some_and(|e| e != event);
        if self.counter(id).is_some_and(is_another) {
            self.current.remove(&id.0);
        }
        let counter = self.entry(id);
        counter.event = Some(event);
        counter.has_changed_period |= counter.period != 0 && counter.period != period;
        (counter.period, counter.flags) = (period, flags);
        if !counter.named {
            counter.name = allocated_name(id, event, flags, name);
        }
    }

    fn entry(&mut self, id: CounterId) -> &mut Counter {
        let index = *self.current.entry(id.0).or_insert_with(|| {
            let name = format!("unknown:{:#x}", id.0);
            self.counters.push(Counter { id, name, ..Counter::default() });
            self.counters.len() - 1
        });
        &mut self.counters[index]
    }
}

/// The best name that an allocation alone gives its event.
pub(crate) fn allocated_name(id: CounterId, event: u32, flags: Flags, name: &[u8]) -> String {
    if !name.is_empty() {
        return Escaped(name).to_string();
    }
    let runs = NUMBERED.iter().filter(|_| !flags.contains(Flags::EV_PMU));
    let mut known =
        runs.filter_map(|(first, names)| names.get(event.checked_sub(*first)? as usize));
    known.next().map_or_else(|| format!("{}:{event:#x}", id.class()), ToString::to_string)
}

/// Adds without overflow: a damaged log can claim any figure.
pub fn grow(sum: &mut u64, by: u64) {
    *sum = sum.saturating_add(by);
}
