//! Turns a log's records into samples, and adds those up by their stacks.

mod address_space;
pub(crate) mod spaces;
pub(crate) mod tasks;

use foldhash::HashMap;
use pmc_abi::{CounterId, Flags};
use pmclog::Record;

use self::spaces::Spaces;
use self::tasks::Tasks;
use crate::filter::{Filter, Key};
use crate::sample::{Frame, Sample, Timeline};
use crate::samples::{Counter, Origin, Samples, WAITING};

/// Gathers [`Samples`] from the records that it is fed in order.
#[derive(Debug, Default)]
pub struct Collector {
    pub(crate) samples: Samples,
    pub(crate) spaces: Spaces,
    tasks: Tasks,
    /// The index of the counter that each id stands for now.
    counters: HashMap<u32, u32>,
    filter: Filter,
    /// Samples are added up apart by these, as well as by their program and their thread's name.
    keys: Vec<Key>,
    /// Whether it only notes the sampled addresses, so that its memory does not grow with the stacks.
    skips_stacks: bool,
    timeline: Option<Timeline>,
    /// The time stamp of the log's start, and the nanoseconds in a tick.
    clock: (u64, f64),
    /// The latest sample, and whether it was counted.
    sample: Sample,
    is_counted: bool,
    key: Vec<u32>,
    /// By thread, the sample that began its wait.
    waits: HashMap<u32, Sample>,
    /// By stack, the nanoseconds of waiting so far.
    waited: HashMap<u32, u64>,
    /// The pieces so far of one file's names.
    names: Vec<u8>,
}

impl Collector {
    /// One for the samples that `filter` selects. It keeps apart those that differ in `keys`, and
    /// keeps each one in `timeline` too.
    #[must_use]
    pub fn new(filter: Filter, keys: &[Key], timeline: Option<Timeline>) -> Self {
        Self { filter, keys: keys.to_vec(), timeline, ..Self::default() }
    }

    pub(crate) fn of_addresses() -> Self {
        Self { skips_stacks: true, ..Self::default() }
    }

    /// What it has gathered so far.
    #[must_use]
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// The same, and the timeline, once there are no more records.
    #[must_use]
    pub fn finish(self) -> (Samples, Option<Timeline>) {
        (self.samples, self.timeline)
    }

    /// Takes the log's next record and its time stamp.
    pub fn add(&mut self, tsc: u64, record: &Record<'_>) {
        let time_ns = (tsc.saturating_sub(self.clock.0) as f64 * self.clock.1) as u64;
        self.spaces.add(time_ns, record, &mut self.samples).inspect(|&pid| self.tasks.forget(pid));
        match *record {
            Record::CallChain { pid, tid, id, cpu, user, addresses } => {
                let counter = self.counters.get(&id.0).copied();
                let Some(counter) = counter.or_else(|| self.describe(id, record)) else { return };
                let origin = self.tasks.origin((pid, tid, cpu), &mut self.samples);
                let is_wait =
                    self.samples.counters[counter as usize].flags.contains(Flags::OFF_CPU);
                self.is_counted = false;
                if !self.filter.selects(&origin, &self.samples)
                    || !(is_wait || self.filter.covers(time_ns))
                {
                    return;
                }
                let mut frames = std::mem::take(&mut self.sample.frames);
                frames.clear();
                frames.extend(is_wait.then_some(Frame { address: 0, site: WAITING }));
                self.spaces.locate((pid, user), addresses, &mut self.samples, &mut frames);
                self.sample = Sample { time_ns, origin, counter, stack: 0, weight: 1, frames };
                match is_wait {
                    _ if self.skips_stacks => {}
                    // An earlier wait whose end was lost is left out.
                    true => _ = self.waits.insert(tid, self.sample.clone()),
                    false => self.count(None),
                }
            }
            Record::Resumed { tid, .. } => {
                self.waits.remove(&tid).into_iter().for_each(|wait| self.end_wait(wait, time_ns))
            }
            Record::Initialize { seconds, nanoseconds, tsc_frequency: rate, .. } => {
                self.samples.began = (seconds > 0).then_some((seconds, nanoseconds));
                self.samples.uptime = tsc.checked_div(rate).unwrap_or(0);
                self.clock = (tsc, if rate == 0 { 0.0 } else { 1e9 / rate as f64 });
            }
            Record::Totals { id, .. } => {
                let counter = self.describe(id, record);
                let mut open =
                    Vec::from_iter(self.waits.extract_if(|_, wait| Some(wait.counter) == counter));
                open.sort_by_key(|&(tid, _)| tid);
                open.into_iter().for_each(|(_, wait)| self.end_wait(wait, time_ns));
            }
            Record::Allocate { id, .. }
            | Record::AllocateDyn { id, .. }
            | Record::EventName { id, .. }
            | Record::Precise { id, .. }
            | Record::Share { id, .. }
            | Record::Gap { id, .. }
            | Record::Throttled { id, .. }
            | Record::Overflows { id, .. } => _ = self.describe(id, record),
            Record::Branches { id, .. } | Record::Counts { id, .. } | Record::Energy { id, .. } => {
                self.add_to_sample(id, record);
            }
            Record::LostRecords { .. } => self.samples.summary.add(record),
            Record::Depth { addresses } => self.samples.depth = Some(addresses as usize),
            Record::Names { is_last, bytes } => {
                self.names.extend_from_slice(bytes);
                if is_last {
                    self.samples.packed.add(&std::mem::take(&mut self.names));
                }
            }
            _ => self.tasks.add(record, &mut self.samples),
        }
    }

    /// Updates counter `id` from `record`, and returns the counter's index.
    fn describe(&mut self, id: CounterId, record: &Record<'_>) -> Option<u32> {
        let Samples { summary, counters, .. } = &mut self.samples;
        summary.add(record);
        let known = summary.counter(id)?;
        let index = summary.counters().element_offset(known)?;
        counters.resize_with(summary.counters().len(), Counter::default);
        let counter = &mut counters[index];
        (counter.name, counter.period, counter.flags) =
            (known.name.clone(), known.period, known.flags);
        counter.update(record);
        self.counters.insert(id.0, index as u32);
        Some(index as u32)
    }

    /// Adds `record` to the last sample, if that is of counter `id`.
    fn add_to_sample(&mut self, id: CounterId, record: &Record<'_>) {
        let (sample, index) = (&self.sample, |id: CounterId| self.counters.get(&id.0).copied());
        let is_its = (self.is_counted || self.skips_stacks) && index(id) == Some(sample.counter);
        let Some(&Frame { site, .. }) = sample.frames.first().filter(|_| is_its) else { return };
        // Which stacks a filter of names selects is known only later.
        let stack = self.filter.needs_names().then_some(sample.stack);
        let mut payloads = std::mem::take(self.samples.payloads_of(stack));
        match *record {
            Record::Branches { branches, .. } => payloads.add_branches(branches, |address| {
                self.spaces.site_of(sample.origin.pid, address, &mut self.samples)
            }),
            Record::Counts { counts, .. } => {
                payloads.add_counts((sample.counter, site), counts, index)
            }
            Record::Energy { package, microjoules, .. } => {
                payloads.add_energy(site, package, microjoules)
            }
            _ => {}
        }
        *self.samples.payloads_of(stack) = payloads;
    }

    /// Counts a wait as the samples that the log's clock would have taken meanwhile. The period of
    /// the counter of waits is that clock's, in nanoseconds.
    fn end_wait(&mut self, wait: Sample, end_ns: u64) {
        let counters = &self.samples.counters;
        let is_clock = |it: &Counter| it.period > 0 && !it.flags.contains(Flags::OFF_CPU);
        let counter = counters.iter().position(is_clock).map_or(wait.counter, |at| at as u32);
        let (period, length) = (
            counters[wait.counter as usize].period.max(1),
            self.filter.overlap(wait.time_ns..end_ns),
        );
        self.sample = Sample { counter, ..wait };
        self.count(Some((length, period)));
        self.is_counted = false;
    }

    /// Adds the latest sample to its stack. A wait has a length and a period, both in nanoseconds.
    fn count(&mut self, wait: Option<(u64, u64)>) {
        let (Samples { counts, origins, last_names, .. }, sample) =
            (&mut self.samples, &mut self.sample);
        let has = |key| self.keys.contains(&key);
        let mut origin = Origin { pid: 0, tid: 0, cpu: 0, ..sample.origin };
        origin.cpu = if has(Key::Cpu) { sample.origin.cpu } else { 0 };
        origin.pid = if has(Key::Process) || has(Key::Thread) { sample.origin.pid } else { 0 };
        if has(Key::Thread) {
            origin.tid = sample.origin.tid;
            last_names.insert((origin.pid, origin.tid), origin.thread);
        }
        self.key.clear();
        self.key.extend([sample.counter, origins.insert_full(origin).0 as u32]);
        self.key.extend(sample.frames.iter().map(|frame| frame.site));
        let index = counts
            .get_index_of(&self.key[..])
            .unwrap_or_else(|| counts.insert_full(self.key[..].into(), 0).0);
        (sample.stack, self.is_counted) = (index as u32, true);
        if let Some((length, period)) = wait {
            // Each stack's sum is rounded, so that many short waits are not lost.
            let waited = self.waited.entry(sample.stack).or_insert(period / 2);
            let before = std::mem::replace(waited, waited.saturating_add(length));
            // A damaged log must not make the sums overflow.
            sample.weight = (*waited / period - before / period).min(u32::MAX.into());
        }
        counts[index] += sample.weight;
        self.timeline
            .iter_mut()
            .filter(|_| sample.weight > 0)
            .for_each(|timeline| timeline.push(sample));
    }
}
