//! Samples in a form that no longer depends on any process: stacks of positions in files.

use std::collections::BTreeMap;

use pmc_abi::Flags;
use pmclog::{Record, Summary, grow};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::packed::Packed;
use crate::payloads::Payloads;
use crate::{Map, Set, text};

/// What the positions in an image are offsets from. That depends on the record that mapped it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Base {
    /// The file's first byte.
    File,
    /// The page where its first executable segment begins.
    Code,
    /// Address 0 as it was linked.
    Linked,
    /// The same, in the dynamic linker that the file names.
    Interpreter,
    /// This address, where the kernel or a module begins.
    Kernel(u64),
}

/// A file, as a log describes it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Image {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    pub base: Base,
}

/// The path of every image of generated code.
pub(crate) const GENERATED: &[u8] = b"[jit]";

impl Image {
    /// The image for a log's `nth` record that says that a process generates code.
    pub fn generated(nth: u32) -> Self {
        Self { path: GENERATED.to_vec(), build_id: nth.to_le_bytes().to_vec(), base: Base::Linked }
    }
}

/// Where a sample was taken. The names are indices into [`Samples::names`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Origin {
    pub program: u32,
    /// The name that its thread had then.
    pub thread: u32,
    pub pid: i32,
    pub tid: u32,
    pub cpu: u32,
}

/// How an address came to be in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum FrameKind {
    Sampled,
    /// The program entered the kernel here.
    Entered,
    /// It follows a call, and so may lie past the end of the caller.
    Return,
}

/// A position in a file, which is the same in every process wherever the file is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub image: u32,
    pub position: u64,
    pub kind: FrameKind,
}

/// The site of any address that no mapping holds. They share one, because a walk without frame
/// pointers finds arbitrary words, which would make every stack a distinct one.
pub(crate) const UNMAPPED: u32 = u32::MAX;
/// The site that stands for the callers which a chain lacks.
pub(crate) const TRUNCATED: u32 = u32::MAX - 1;
/// The innermost site of a thread that is off the CPU.
pub(crate) const WAITING: u32 = u32::MAX - 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Counter {
    pub name: String,
    pub period: u64,
    pub flags: Flags,
    /// The event's own name, where `name` is what the user typed.
    pub event: String,
    /// Whether its precise samples have the address of the next instruction.
    pub is_one_late: bool,
    /// For an event that one kind of core lacks, the nanoseconds enabled and running.
    pub share: Option<(u64, u64)>,
    /// Its overflows by CPU, if it counts them in place of taking samples.
    pub overflows: Option<BTreeMap<u32, u64>>,
}

impl Counter {
    /// Records what `record` says about this counter.
    pub fn update(&mut self, record: &Record<'_>) {
        match *record {
            Record::AllocateDyn { name, flags, .. } => {
                self.event = text(name);
                if flags.contains(Flags::OVERFLOWS_ONLY) {
                    self.overflows.get_or_insert_default();
                }
            }
            Record::Precise { exact, .. } => self.is_one_late = !exact,
            Record::Share { enabled_ns, running_ns, .. } => {
                self.share = Some((enabled_ns, running_ns));
            }
            Record::Overflows { cpu, overflows, .. } => {
                grow(self.overflows.get_or_insert_default().entry(cpu).or_default(), overflows);
            }
            _ => {}
        }
    }
}

pub(crate) struct Stack<'a> {
    pub counter: usize,
    pub origin: &'a Origin,
    /// Innermost first, and never empty.
    pub sites: &'a [u32],
    pub count: u64,
}

/// The distinct stacks of a log, and how often each was sampled.
#[derive(Clone, Debug, Default)]
pub struct Samples {
    pub(crate) counters: Vec<Counter>,
    /// The same counters, without their samples.
    pub(crate) summary: Summary,
    /// The most addresses in a call chain, if the log says.
    pub(crate) depth: Option<usize>,
    /// When the log began in seconds and nanoseconds since 1970, if it says.
    pub(crate) began: Option<(i64, i64)>,
    /// The seconds for which the machine had been up by then, to judge by its time stamp.
    pub(crate) uptime: u64,
    /// The names of addresses that the log carries.
    pub(crate) packed: Packed,
    /// The names of programs and threads, safe to print.
    pub(crate) names: Set<String>,
    /// Of the parts of an origin, these have only those that samples are told apart by.
    pub(crate) origins: Set<Origin>,
    /// If that includes their thread, the last name of each by pid and thread id.
    pub(crate) last_names: Map<(i32, u32), u32>,
    /// The programs in which one process has had samples in several threads.
    pub(crate) threaded: Set<u32>,
    /// With the time of the first mapping, in seconds since 1970, if the log says.
    pub(crate) images: Map<Image, Option<i64>>,
    /// The paths that were run as programs.
    pub(crate) programs: Set<Vec<u8>>,
    pub(crate) sites: Set<Site>,
    /// The sum of the samples' weights, by the indices of their counter, their origin and their sites.
    pub(crate) counts: Map<Box<[u32]>, u64>,
    pub(crate) payloads: Payloads,
    /// Those that wait for a filter of names, by the index of their stack.
    unselected: Map<u32, Payloads>,
}

impl Samples {
    /// The number of samples.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    /// How many distinct stacks they have, which is what their memory grows with.
    #[must_use]
    pub fn distinct(&self) -> usize {
        self.counts.len()
    }

    /// The samples that came after `earlier`, which is an older copy from the same collector.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        for (now, then) in later.counts.values_mut().zip(earlier.counts.values()) {
            *now = now.saturating_sub(*then);
        }
        later
    }

    /// The index of `image`, which is mapped `time_ns` into the log.
    pub(crate) fn image(&mut self, time_ns: u64, image: Image) -> u32 {
        let now = self.began.map(|(began, _)| match image.base {
            // A file that is in the kernel when the log begins can have been there since the boot.
            Base::Kernel(_) => began.saturating_sub_unsigned(self.uptime),
            _ => began.saturating_add_unsigned(time_ns / 1_000_000_000),
        });
        let entry = self.images.entry(image);
        let index = entry.index();
        entry.or_insert(now);
        index as u32
    }

    pub(crate) fn name(&mut self, name: String) -> u32 {
        self.names.insert_full(name).0 as u32
    }

    /// The payloads of one stack, or those that count in any case.
    pub(crate) fn payloads_of(&mut self, stack: Option<u32>) -> &mut Payloads {
        stack.map_or(&mut self.payloads, |stack| self.unselected.entry(stack).or_default())
    }

    /// Drops the samples of each stack that is not `kept`.
    pub(crate) fn retain(&mut self, kept: &[bool]) {
        self.counts
            .values_mut()
            .zip(kept)
            .for_each(|(count, &is_kept)| *count *= u64::from(is_kept));
        let selected = self.unselected.drain(..).filter(|&(stack, _)| kept[stack as usize]);
        selected.for_each(|(_, payloads)| self.payloads.merge(payloads));
    }

    /// The length of a call chain that the kernel has cut. If the log does not say, that is the
    /// longest one's, if it is the default limit of Linux or of some FreeBSD.
    pub(crate) fn depth_limit(&self) -> Option<usize> {
        let longest = || self.stacks().map(|stack| stack.sites.len()).max();
        let limit = self.depth.or_else(|| longest().filter(|it| [127, 128, 512].contains(it)));
        limit.filter(|&limit| limit > 1)
    }

    pub(crate) fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        self.every_stack().filter(|stack| stack.count > 0)
    }

    /// Those that have no samples left too.
    pub(crate) fn every_stack(&self) -> impl Iterator<Item = Stack<'_>> {
        self.counts.iter().map(|(key, &count)| Stack {
            counter: key[0] as usize,
            origin: &self.origins[key[1] as usize],
            sites: &key[2..],
            count,
        })
    }

    /// The names of the events that have samples. Counters of one event on many CPUs share a name.
    pub(crate) fn events(&self) -> Set<&str> {
        let mut is_sampled = vec![false; self.counters.len()];
        self.stacks().for_each(|stack| is_sampled[stack.counter] = true);
        let sampled = self.counters.iter().zip(is_sampled).filter(|&(_, is_sampled)| is_sampled);
        sampled.map(|(counter, _)| counter.name.as_str()).collect()
    }
}
