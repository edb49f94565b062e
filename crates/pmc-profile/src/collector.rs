//! Follows a log's address spaces over time, and counts its stacks.

use std::collections::VecDeque;

use foldhash::HashMap;
use pmc_abi::log::KERNEL_PID;
use pmc_abi::{CounterId, Flags, is_kernel_address};
use pmclog::{Record, Summary};

use crate::samples::{Counter, Image, Origin, Role, Samples, Site, UNMAPPED};
use crate::space::Space;

/// A CPU's last samples can be logged after their process's exit, so this many exits are remembered.
const EXITS_KEPT: usize = 1024;
const RECENT_BITS: u32 = 14;

/// An address with the generations of its process and of the kernel, and whether it began in user mode.
type Question = (u64, u64, u64, Role, bool);

/// Gathers [`Samples`] from the records that it is fed in order.
#[derive(Debug, Default)]
pub struct Collector {
    samples: Samples,
    summary: Summary,
    /// The index of the counter that each id stands for now.
    counters: HashMap<u32, u32>,
    spaces: HashMap<i32, Space>,
    exits: VecDeque<i32>,
    generation: u64,
    /// A MAP_IN whose details may be the next record.
    pending: Option<(i32, u64, Vec<u8>)>,
    /// When the log began, in seconds and in ticks, and the ticks per second.
    epoch: Option<(i64, u64, u64)>,
    /// A direct-mapped cache of addresses' sites.
    recent: Vec<Option<(Question, u32)>>,
    /// The last sample's counter and sites, and its process.
    key: Vec<u32>,
    pid: i32,
}

impl Collector {
    /// What it has gathered so far.
    #[must_use]
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// Takes the log's next record and its time stamp. For a sample, returns its stack's number.
    pub fn add(&mut self, tsc: u64, record: &Record<'_>) -> Option<usize> {
        if let Some((pid, start, path)) = self.pending.take() {
            self.map(tsc, pid, start, &path, record);
        }
        match *record {
            Record::CallChain { pid, id, user, addresses, .. } => {
                let counter = self.counters.get(&id.0).copied();
                let counter = counter.or_else(|| self.describe(id, record, None))?;
                return Some(self.count(counter, pid, user, addresses));
            }
            Record::Initialize { seconds, tsc_frequency, .. } => {
                self.epoch = (seconds > 0).then_some((seconds, tsc, tsc_frequency));
            }
            Record::Allocate { id, flags, .. } | Record::AllocateDyn { id, flags, .. } => {
                self.describe(id, record, Some(flags));
            }
            Record::EventName { id, .. }
            | Record::Totals { id, .. }
            | Record::Precise { id, .. }
            | Record::Share { id, .. }
            | Record::Overflows { id, .. } => _ = self.describe(id, record, None),
            Record::Branches { id, .. } | Record::Counts { id, .. } | Record::Energy { id, .. } => {
                self.add_to_sample(id, record);
            }
            Record::MapIn { pid, start, path } => self.pending = Some((pid, start, path.to_vec())),
            Record::MapOut { pid, start, end } => self.change(pid).unmap(start..end),
            Record::Attach { path, .. } => _ = self.samples.programs.insert(path.to_vec()),
            Record::ProcExec { pid, interpreter_base, load_bias, path, .. } => {
                self.samples.programs.insert(path.to_vec());
                self.spaces.remove(&pid);
                let program = self.image(tsc, path, &[], Origin::Linked);
                self.change(pid).map_from(load_bias, program, true);
                if interpreter_base != 0 && interpreter_base != load_bias {
                    let interpreter = self.image(tsc, path, &[], Origin::Interpreter);
                    self.change(pid).map_from(interpreter_base, interpreter, true);
                }
            }
            Record::ProcFork { parent, child } => {
                let space = self.spaces.get(&parent).cloned().unwrap_or_default();
                self.spaces.insert(child, space);
                self.change(child);
            }
            Record::SysExit { pid } => self.exit(pid),
            _ => {}
        }
        None
    }

    /// Takes what `record` says of a counter, and returns the counter's index.
    fn describe(
        &mut self,
        id: CounterId,
        record: &Record<'_>,
        flags: Option<Flags>,
    ) -> Option<u32> {
        self.summary.add(record);
        let known = self.summary.counter(id)?;
        let index = self.summary.counters().element_offset(known)?;
        self.samples.counters.resize_with(self.summary.counters().len(), Counter::default);
        let counter = &mut self.samples.counters[index];
        (counter.name, counter.period) = (known.name.clone(), known.period);
        counter.has_chains = flags.map_or(counter.has_chains, |f| f.contains(Flags::CALLCHAIN));
        self.counters.insert(id.0, index as u32);
        self.samples.addenda.note(index as u32, record);
        Some(index as u32)
    }

    /// Adds `record` to the last sample, if that is of counter `id`.
    fn add_to_sample(&mut self, id: CounterId, record: &Record<'_>) {
        let (Samples { addenda, sites, .. }, index) =
            (&mut self.samples, |id: CounterId| self.counters.get(&id.0).copied());
        let site_of = |address: u64| {
            let space =
                self.spaces.get(&if is_kernel_address(address) { KERNEL_PID } else { self.pid });
            space.and_then(|space| space.find(address)).map_or(UNMAPPED, |(image, position)| {
                sites.insert_full(Site { image, position, role: Role::Sampled }).0 as u32
            })
        };
        let &[counter, site, ..] = &self.key[..] else { return };
        match *record {
            _ if index(id) != Some(counter) => {}
            Record::Branches { branches, .. } => addenda.add_branches(branches, site_of),
            Record::Counts { counts, .. } => addenda.add_counts((counter, site), counts, index),
            Record::Energy { package, microjoules, .. } => {
                addenda.add_energy(site, package, microjoules)
            }
            _ => {}
        }
    }

    fn image(&mut self, tsc: u64, path: &[u8], build_id: &[u8], origin: Origin) -> u32 {
        let now = self.epoch.map(|(seconds, first, frequency)| {
            seconds.saturating_add_unsigned(
                tsc.saturating_sub(first).checked_div(frequency).unwrap_or(0),
            )
        });
        let image = Image { path: path.to_vec(), build_id: build_id.to_vec(), origin };
        let entry = self.samples.images.entry(image);
        let index = entry.index();
        entry.or_insert(now);
        index as u32
    }

    /// Carries out a MAP_IN, now that the `next` record is known.
    fn map(&mut self, tsc: u64, pid: i32, start: u64, path: &[u8], next: &Record<'_>) {
        let in_kernel = |start| (pid == KERNEL_PID).then_some(Origin::Kernel(start));
        match *next {
            Record::MappingDetail { pid: of, start, length, file_offset, build_id }
                if of == pid =>
            {
                let image =
                    self.image(tsc, path, build_id, in_kernel(start).unwrap_or(Origin::File));
                self.change(pid).map(start..start.saturating_add(length), image, file_offset);
            }
            _ => {
                let image = self.image(tsc, path, &[], in_kernel(start).unwrap_or(Origin::Code));
                self.change(pid).map_from(start, image, false);
            }
        }
    }

    fn change(&mut self, pid: i32) -> &mut Space {
        self.generation += 1;
        let space = self.spaces.entry(pid).or_default();
        (space.generation, space.has_exited) = (self.generation, false);
        space
    }

    fn exit(&mut self, pid: i32) {
        self.spaces.entry(pid).and_modify(|space| space.has_exited = true);
        self.exits.push_back(pid);
        if self.exits.len() > EXITS_KEPT
            && let Some(old) = self.exits.pop_front()
            && self.spaces.get(&old).is_some_and(|space| space.has_exited)
        {
            self.spaces.remove(&old);
        }
    }

    fn count(&mut self, counter: u32, pid: i32, user: bool, addresses: &[u64]) -> usize {
        let [process, kernel] = [pid, KERNEL_PID].map(|pid| self.spaces.get(&pid));
        let [ours, kernels] = [process, kernel].map(|space| space.map_or(0, |s| s.generation));
        self.recent.resize(1 << RECENT_BITS, None);
        self.pid = pid;
        self.key.clear();
        self.key.push(counter);
        let mut inner = None;
        for &address in if addresses.is_empty() { &[0] } else { addresses } {
            let is_high = is_kernel_address(address);
            let role = match inner.replace(is_high) {
                None => Role::Sampled,
                Some(true) if !is_high && !user => Role::Entered,
                Some(_) => Role::Return,
            };
            let question = (address, ours, kernels, role, user);
            let hash = (address ^ ours << 40).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize];
            let site = match *slot {
                Some((asked, site)) if asked == question => site,
                _ => {
                    let spaces = [kernel.filter(|_| !user), process];
                    let found = spaces.iter().flatten().find_map(|space| space.find(address));
                    let site = found.map_or(UNMAPPED, |(image, position)| {
                        self.samples.sites.insert_full(Site { image, position, role }).0 as u32
                    });
                    slot.insert((question, site)).1
                }
            };
            self.key.push(site);
        }
        match self.samples.counts.get_full_mut(&self.key[..]) {
            Some((index, _, count)) => {
                *count += 1;
                index
            }
            None => self.samples.counts.insert_full(self.key[..].into(), 1).0,
        }
    }
}
