//! An x86 CPU's events by name: what is built in, and what a table on disk adds.

mod amd;
mod hybrid;
mod intel;
mod json;
pub(super) mod slots;

use std::collections::BTreeMap;

use pmc_abi::Class;

use crate::Error;
use crate::arch::x86::Model;
use crate::spec::key;
use crate::tables::files::Search;
use crate::tables::map::Content;

/// How an event is programmed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Encoding {
    /// The selector, without the ring, enable and interrupt bits.
    pub selector: u64,
    /// The extra MSR's number, or 0.
    pub msr: u64,
    pub msr_value: u64,
    /// A bit for each programmable counter that can count it, or 0 if any can.
    pub counters: u64,
    /// Whether it counts only while it samples precisely.
    pub is_precise_only: bool,
    /// Its class, if it is counted outside the cores. For AMD, `msr_value` is then the sub-class.
    pub outside: Option<Class>,
}

/// Which kinds of core an event's encoding is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kinds {
    /// All of them.
    Alike,
    /// The performance cores, and the efficiency cores have this one.
    Differ(Encoding),
    PerformanceOnly,
    EfficiencyOnly,
}

impl Kinds {
    pub fn leaves_one_out(self) -> bool {
        matches!(self, Self::PerformanceOnly | Self::EfficiencyOnly)
    }
}

/// An event that has a name.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub description: String,
    pub period: Option<u64>,
    /// How to count it, or why that cannot be done.
    pub encoding: Result<Encoding, Error>,
    pub kinds: Kinds,
    /// Whether the table said which counters can count it without Hyper-Threading.
    knows_ht_off: bool,
}

impl Entry {
    /// An event that needs nothing but a selector.
    pub fn new(name: &str, description: &str, selector: u64) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            period: None,
            encoding: Ok(Encoding { selector, ..Encoding::default() }),
            kinds: Kinds::Alike,
            knows_ht_off: false,
        }
    }

    fn is_unusable(&self) -> bool {
        matches!(self.encoding, Err(Error::UnusableEntry(_)))
    }

    fn selector(&self) -> Option<u64> {
        self.encoding.as_ref().ok().map(|encoding| encoding.selector)
    }
}

/// Entries by the [`key`] of their names.
type Entries = BTreeMap<String, Entry>;

/// All the events of one CPU.
#[derive(Debug)]
pub(crate) struct Table {
    entries: Entries,
    /// One message for each damaged file.
    pub problems: Vec<String>,
    /// Whether it has more than the events that every CPU of its vendor has.
    pub has_vendor_names: bool,
}

impl Table {
    /// Gathers the events of `cpu`. A table on disk overrides the built-in one, which is
    /// likely to be older.
    pub fn load(cpu: Model, search: &Search) -> Self {
        let (found, problems) = match json::load(cpu, search, Content::Core) {
            Ok(found) => (found, Vec::new()),
            Err(problems) => (Entries::new(), problems),
        };
        let mut entries = intel::vendor_events(cpu);
        for (key, mut entry) in found {
            match entries.get(&key) {
                Some(_) if entry.is_unusable() => continue,
                Some(built_in) => keep_constraint(built_in, &mut entry),
                None => {}
            }
            entries.insert(key, entry);
        }
        let has_vendor_names = !entries.is_empty();
        if cpu.id.is_intel() {
            intel::add_architectural(&mut entries);
            for entry in slots::events(cpu) {
                entries.entry(key(&entry.name)).or_insert(entry);
            }
        } else {
            for entry in amd::portable(cpu) {
                if entries.get(&key(&entry.name)).is_none_or(Entry::is_unusable) {
                    entries.insert(key(&entry.name), entry);
                }
            }
        }
        Self { entries, problems, has_vendor_names }
    }

    /// The events that Intel's repository has in a file of their own, for the units outside the cores.
    pub fn load_uncore(cpu: Model, search: &Search) -> Self {
        let (entries, problems) = json::load(cpu, search, Content::Uncore)
            .map_or_else(|problems| (Entries::new(), problems), |found| (found, Vec::new()));
        Self { has_vendor_names: !entries.is_empty(), entries, problems }
    }

    /// Every entry, whether or not a class can count it.
    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// The event whose name has this [`key`].
    pub fn get(&self, key: &str) -> Option<&Entry> {
        self.entries.get(key)
    }

    /// The events that can be counted, by name.
    pub fn countable(&self) -> impl Iterator<Item = (&Entry, Encoding)> {
        self.entries.values().filter_map(|entry| Some((entry, *entry.encoding.as_ref().ok()?)))
    }
}

/// Linux's recent tables do not say which events counters 4 to 7 cannot count. The built-in do.
fn keep_constraint(built_in: &Entry, found: &mut Entry) {
    if let (Ok(old), Ok(new)) = (&built_in.encoding, &mut found.encoding)
        && !found.knows_ht_off
        && new.counters == 0
        && new.selector == old.selector
    {
        new.counters = old.counters;
    }
}
