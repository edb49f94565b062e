//! Samples in a form that no longer depends on any process: stacks of positions in files.

use crate::addenda::Addenda;
use crate::{Map, Set};

/// What the positions in an image count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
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
    pub origin: Origin,
}

/// How an address came to be in a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Sampled,
    /// The program entered the kernel here.
    Entered,
    /// It follows a call, and so may lie past the end of the caller.
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub image: u32,
    pub position: u64,
    pub role: Role,
}

/// In a stack, any address that no mapping holds.
pub(crate) const UNMAPPED: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub(crate) struct Counter {
    pub name: String,
    pub period: u64,
    pub has_chains: bool,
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
    /// With the time of the first mapping, in seconds since 1970, if the log says.
    pub(crate) images: Map<Image, Option<i64>>,
    /// The paths that were run as programs.
    pub(crate) programs: Set<Vec<u8>>,
    pub(crate) sites: Set<Site>,
    /// A key is a counter's index, then sites' indices.
    pub(crate) counts: Map<Box<[u32]>, u64>,
    pub(crate) addenda: Addenda,
}

impl Samples {
    /// How many there are.
    #[must_use]
    pub fn total(&self) -> u64 {
        self.counts.values().sum()
    }

    /// Those that the same collector has added since it had `earlier`.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut later = self.clone();
        for (now, then) in later.counts.values_mut().zip(earlier.counts.values()) {
            *now = now.saturating_sub(*then);
        }
        later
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
