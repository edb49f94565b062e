//! Samples in a form that no longer depends on any process: stacks of positions in files.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use pmc_abi::Flags;
use pmclog::{Record, Summary, grow};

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Counter {
    pub name: String,
    pub period: u64,
    pub has_chains: bool,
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
            Record::Allocate { flags, .. } => self.has_chains = flags.contains(Flags::CALLCHAIN),
            Record::AllocateDyn { name, flags, .. } => {
                (self.event, self.has_chains) = (text(name), flags.contains(Flags::CALLCHAIN));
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
    /// The deleted files that were still to be had from their processes, by the index of their image.
    pub(crate) replaced: Map<u32, Arc<File>>,
    /// With the time of the first mapping, in seconds since 1970, if the log says.
    pub(crate) images: Map<Image, Option<i64>>,
    /// The paths that were run as programs.
    pub(crate) programs: Set<Vec<u8>>,
    pub(crate) sites: Set<Site>,
    /// The sum of the samples' weights, by the index of their counter and then those of their sites.
    pub(crate) counts: Map<Box<[u32]>, u64>,
    pub(crate) payloads: Payloads,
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

    /// The length of a call chain that the kernel has cut. If the log does not say, that is the
    /// longest one's, if it is the default limit of Linux or of some FreeBSD.
    pub(crate) fn depth_limit(&self) -> Option<usize> {
        let longest = || self.stacks().map(|stack| stack.sites.len()).max();
        let limit = self.depth.or_else(|| longest().filter(|it| [127, 128, 512].contains(it)));
        limit.filter(|&limit| limit > 1)
    }

    pub(crate) fn stacks(&self) -> impl Iterator<Item = Stack<'_>> {
        let counted = self.counts.iter().filter(|&(_, &count)| count > 0);
        counted.map(|(key, &count)| Stack { counter: key[0] as usize, sites: &key[1..], count })
    }

    /// The names of the events that have samples. Counters of one event on many CPUs share a name.
    pub(crate) fn events(&self) -> Set<&str> {
        let mut is_sampled = vec![false; self.counters.len()];
        self.stacks().for_each(|stack| is_sampled[stack.counter] = true);
        let sampled = self.counters.iter().zip(is_sampled).filter(|&(_, is_sampled)| is_sampled);
        sampled.map(|(counter, _)| counter.name.as_str()).collect()
    }
}
