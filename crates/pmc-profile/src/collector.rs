//! Follows a log's address spaces over time, and counts its stacks.

use std::collections::VecDeque;

use foldhash::HashMap;
use pmc_abi::log::KERNEL_PID;
use pmc_abi::{CounterId, is_kernel_address};
use pmclog::Record;
use pmclog::linux::replaced_file;

use crate::address_space::AddressSpace;
use crate::sample::{Frame, Sample};
use crate::samples::{Base, Counter, FrameKind, Image, Samples, Site, UNMAPPED};

/// A CPU's last samples can be logged after their process's exit, so this many exits are remembered.
const EXITS_KEPT: usize = 1024;
/// Each takes a descriptor.
const REPLACED_KEPT: usize = 256;
const RECENT_BITS: u32 = 14;

/// All that an address's site depends on: the address, the generations of the process's and the
/// kernel's address spaces, its kind of frame, and whether the sample was taken in user mode.
type Lookup = (u64, u64, u64, FrameKind, bool);

/// An Arm address without its pointer-authentication code, which replaces bits 63:48 of a return
/// address on the stack. Only bit 55 is spared, and it says which half the address is in.
fn without_signature(address: u64) -> u64 {
    const CODE: u64 = 0xFFFF << 48;
    if address >> 55 & 1 == 1 { address | CODE } else { address & !CODE }
}

/// Gathers [`Samples`] from the records that it is fed in order.
#[derive(Debug, Default)]
pub struct Collector {
    samples: Samples,
    /// The index of the counter that each id stands for now.
    counters: HashMap<u32, u32>,
    spaces: HashMap<i32, AddressSpace>,
    exits: VecDeque<i32>,
    generation: u64,
    /// A MAP_IN that waits for the next record, which may give its length and build ID.
    pending: Option<(i32, u64, Vec<u8>)>,
    /// When the log began in seconds since 1970, if it says.
    began: Option<i64>,
    /// The time stamp of the log's start, and the nanoseconds in a tick.
    clock: (u64, f64),
    /// Whether the log is from an Arm CPU, which may sign return addresses.
    is_arm64: bool,
    /// A direct-mapped cache of recent lookups, since most addresses recur in many samples.
    recent: Vec<Option<(Lookup, u32)>>,
    /// The latest sample, and its key in [`Samples::counts`].
    sample: Sample,
    key: Vec<u32>,
}

impl Collector {
    /// What it has gathered so far.
    #[must_use]
    pub fn samples(&self) -> &Samples {
        &self.samples
    }

    /// Takes the log's next record and its time stamp. For a call chain, returns its sample.
    pub fn add(&mut self, tsc: u64, record: &Record<'_>) -> Option<&Sample> {
        let time_ns = (tsc.saturating_sub(self.clock.0) as f64 * self.clock.1) as u64;
        if let Some((pid, start, path)) = self.pending.take() {
            self.map(time_ns, pid, start, &path, record);
        }
        match *record {
            Record::CallChain { pid, tid, id, cpu, user, addresses } => {
                let counter = self.counters.get(&id.0).copied();
                let counter = counter.or_else(|| self.describe(id, record))?;
                let frames = std::mem::take(&mut self.sample.frames);
                self.sample = Sample { time_ns, pid, tid, cpu, weight: 1, frames, counter };
                self.locate(user, addresses);
                self.count();
                return Some(&self.sample);
            }
            Record::Initialize { seconds, tsc_frequency: rate, cpu_type, cpuid, .. } => {
                // Without a PMU the CPU's type is generic, but its model is still a MIDR.
                self.is_arm64 = cpu_type.is_armv8() || cpuid.starts_with(b"0x");
                self.began = (seconds > 0).then_some(seconds);
                self.clock = (tsc, if rate == 0 { 0.0 } else { 1e9 / rate as f64 });
            }
            Record::Allocate { id, .. }
            | Record::AllocateDyn { id, .. }
            | Record::EventName { id, .. }
            | Record::Totals { id, .. }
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
            Record::MapIn { pid, start, path } => self.pending = Some((pid, start, path.to_vec())),
            Record::MapOut { pid, start, end } => self.change(pid).unmap(start..end),
            Record::Attach { path, .. } => _ = self.samples.programs.insert(path.to_vec()),
            Record::ProcExec { pid, interpreter_base, load_bias, path, .. } => {
                self.samples.programs.insert(path.to_vec());
                self.spaces.remove(&pid);
                let program = self.image(time_ns, path, &[], Base::Linked);
                self.change(pid).map_from(load_bias, program, true);
                if interpreter_base != 0 && interpreter_base != load_bias {
                    let interpreter = self.image(time_ns, path, &[], Base::Interpreter);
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

    /// Updates counter `id` from `record`, and returns the counter's index.
    fn describe(&mut self, id: CounterId, record: &Record<'_>) -> Option<u32> {
        let Samples { summary, counters, .. } = &mut self.samples;
        summary.add(record);
        let known = summary.counter(id)?;
        let index = summary.counters().element_offset(known)?;
        counters.resize_with(summary.counters().len(), Counter::default);
        let counter = &mut counters[index];
        (counter.name, counter.period) = (known.name.clone(), known.period);
        counter.update(record);
        self.counters.insert(id.0, index as u32);
        Some(index as u32)
    }

    /// Adds `record` to the last sample, if that is of counter `id`.
    fn add_to_sample(&mut self, id: CounterId, record: &Record<'_>) {
        let (Samples { payloads, sites, .. }, index) =
            (&mut self.samples, |id: CounterId| self.counters.get(&id.0).copied());
        let site_of = |address: u64| {
            let pid = if is_kernel_address(address) { KERNEL_PID } else { self.sample.pid };
            let space = self.spaces.get(&pid);
            space.and_then(|space| space.find(address)).map_or(UNMAPPED, |(image, position)| {
                sites.insert_full(Site { image, position, kind: FrameKind::Sampled }).0 as u32
            })
        };
        let &[counter, site, ..] = &self.key[..] else { return };
        match *record {
            _ if index(id) != Some(counter) => {}
            Record::Branches { branches, .. } => payloads.add_branches(branches, site_of),
            Record::Counts { counts, .. } => payloads.add_counts((counter, site), counts, index),
            Record::Energy { package, microjoules, .. } => {
                payloads.add_energy(site, package, microjoules)
            }
            _ => {}
        }
    }

    fn image(&mut self, time_ns: u64, path: &[u8], build_id: &[u8], base: Base) -> u32 {
        let now = self.began.map(|began| began.saturating_add_unsigned(time_ns / 1_000_000_000));
        let image = Image { path: path.to_vec(), build_id: build_id.to_vec(), base };
        let entry = self.samples.images.entry(image);
        let index = entry.index();
        entry.or_insert(now);
        index as u32
    }

    /// Applies a MAP_IN. In our logs the `next` record gives its length; stock's logs have none.
    fn map(&mut self, time_ns: u64, pid: i32, start: u64, path: &[u8], next: &Record<'_>) {
        let in_kernel = |start| (pid == KERNEL_PID).then_some(Base::Kernel(start));
        match *next {
            Record::MappingDetail { pid: of, start, length, file_offset, build_id }
                if of == pid =>
            {
                let image =
                    self.image(time_ns, path, build_id, in_kernel(start).unwrap_or(Base::File));
                let mut end = start.saturating_add(length);
                let replaced = &mut self.samples.replaced;
                if pid == KERNEL_PID {
                    // A module's length can include its data, which is not beside its code.
                    end = end.min(self.change(pid).next_image_after(start));
                } else if replaced.len() < REPLACED_KEPT && !replaced.contains_key(&image) {
                    // By the time of the report, the process may have exited.
                    let file = replaced_file(pid, start..end, path);
                    replaced.extend(file.map(|file| (image, file.into())));
                }
                self.change(pid).map(start..end, image, file_offset);
            }
            _ => {
                let image = self.image(time_ns, path, &[], in_kernel(start).unwrap_or(Base::Code));
                self.change(pid).map_from(start, image, false);
            }
        }
    }

    fn change(&mut self, pid: i32) -> &mut AddressSpace {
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

    /// Looks up `addresses` in the current mappings, and stores them as the latest sample's frames.
    fn locate(&mut self, user: bool, addresses: &[u64]) {
        let [process, kernel] = [self.sample.pid, KERNEL_PID].map(|pid| self.spaces.get(&pid));
        let [ours, kernels] = [process, kernel].map(|space| space.map_or(0, |s| s.generation));
        self.recent.resize(1 << RECENT_BITS, None);
        self.sample.frames.clear();
        let mut inner = None;
        let find = |address| {
            let spaces = [kernel.filter(|_| !user), process];
            spaces.into_iter().flatten().find_map(|space| space.find(address))
        };
        for &logged in if addresses.is_empty() { &[0] } else { addresses } {
            let address = match self.is_arm64.then(|| without_signature(logged)) {
                // With 52-bit addresses, what looks like a signature may be part of the address.
                Some(plain) if plain != logged && find(logged).is_none() => plain,
                _ => logged,
            };
            let in_kernel = is_kernel_address(address);
            let kind = match inner.replace(in_kernel) {
                None => FrameKind::Sampled,
                Some(true) if !in_kernel && !user => FrameKind::Entered,
                Some(_) => FrameKind::Return,
            };
            let lookup = (address, ours, kernels, kind, user);
            let hash = (address ^ ours << 40).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut self.recent[(hash >> (u64::BITS - RECENT_BITS)) as usize];
            let site = match *slot {
                Some((asked, site)) if asked == lookup => site,
                _ => {
                    let site = find(address).map_or(UNMAPPED, |(image, position)| {
                        self.samples.sites.insert_full(Site { image, position, kind }).0 as u32
                    });
                    slot.insert((lookup, site)).1
                }
            };
            self.sample.frames.push(Frame { address, site });
        }
    }

    /// Adds the latest sample's weight to its stack.
    fn count(&mut self) {
        self.key.clear();
        self.key.push(self.sample.counter);
        self.key.extend(self.sample.frames.iter().map(|frame| frame.site));
        match self.samples.counts.get_mut(&self.key[..]) {
            Some(count) => *count += self.sample.weight,
            None => _ = self.samples.counts.insert(self.key[..].into(), self.sample.weight),
        }
    }
}
