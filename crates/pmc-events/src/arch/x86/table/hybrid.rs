//! Makes one set of events out of the tables for each kind of core that a CPU has.

use std::collections::{BTreeMap, BTreeSet};

use super::json::TableEvent;
use super::{Encoding, Entries, Entry, Kinds};
use crate::Error;
use crate::arch::x86::{Model, selector};
use crate::spec::key;
use crate::tables::map::PERFORMANCE;

const ONE_KIND_ONLY: &str =
    "only one kind of core in this hybrid CPU has it, and the driver cannot tell that kind apart";
const KINDS_DIFFER: &str = "the kinds of core in this hybrid CPU encode it differently, and the \
                            driver cannot tell those kinds apart";
const FIXED_ON_ONE_KIND: &str = "only one kind of core in this hybrid CPU has a fixed counter for it, \
                                 so choose its form for a programmable counter, such as TOPDOWN.SLOTS_P";
const DEFINED_TWICE: &str =
    "its table gives the name two encodings, so give the one you mean as event=N,umask=N";

/// The counters of a core that has Hyper-Threading turned off.
const COUNTERS_HT_OFF: u32 = 8;

/// The fixed counters that every kind of core has, by their unit masks.
const COMMON_FIXED: u64 = 3;

/// The events of `tables`. The map file or a table's rows say which kind of core they are for. Where
/// the driver cannot tell two kinds apart, an event must have the same encoding on both.
pub(super) fn merge(cpu: Model, tables: Vec<(Option<&str>, Vec<TableEvent>)>) -> Entries {
    let kinds: Vec<_> = tables.into_iter().flat_map(|(kind, rows)| by_kind(kind, rows)).collect();
    let are_named = kinds.iter().all(|(kind, _)| kind.is_some());
    let (efficient, others): (Vec<_>, Vec<_>) =
        kinds.into_iter().partition(|(kind, _)| are_named && kind.as_deref() != Some(PERFORMANCE));
    let alike = |kinds: Vec<(_, Vec<Entry>)>| {
        kinds.into_iter().map(|(_, entries)| one_kind(cpu, entries)).reduce(on_both)
    };
    match (alike(others), alike(efficient)) {
        (Some(performance), Some(efficient)) => on_either(performance, efficient),
        (one, other) => one.or(other).unwrap_or_default(),
    }
}

/// Each kind's name and events. A row that names no kind is for all of them.
fn by_kind(given: Option<&str>, rows: Vec<TableEvent>) -> Vec<(Option<String>, Vec<Entry>)> {
    let kinds: BTreeSet<_> = rows.iter().filter_map(|row| row.core.as_ref()).collect();
    if kinds.is_empty() {
        return vec![(given.map(str::to_owned), rows.into_iter().map(|row| row.entry).collect())];
    }
    let entries_of = |kind: &String| {
        let rows = rows.iter().filter(|row| row.core.as_ref().is_none_or(|core| core == kind));
        (Some(kind.clone()), rows.map(|row| row.entry.clone()).collect())
    };
    kinds.into_iter().map(entries_of).collect()
}

/// The events of either kind of core, each with the encodings that it needs.
fn on_either(mut performance: Entries, mut efficient: Entries) -> Entries {
    let is_fixed = |encoding: Encoding| selector::event(encoding.selector) == 0;
    let only = |entry: &mut Entry, kinds| match entry.encoding {
        Ok(own) if !is_fixed(own) => entry.kinds = kinds,
        Ok(own) if own.selector >> 8 & 0xFF > COMMON_FIXED => {
            entry.encoding = Err(Error::Unsupported { reason: FIXED_ON_ONE_KIND });
        }
        _ => {}
    };
    for (key, entry) in &mut performance {
        match (entry.encoding.clone(), efficient.remove(key).map(|theirs| theirs.encoding)) {
            (_, None) => only(entry, Kinds::PerformanceOnly),
            (Ok(ours), Some(Ok(theirs))) => match agreed(ours, theirs) {
                Err(_) if !is_fixed(ours) && !is_fixed(theirs) => {
                    entry.kinds = Kinds::Differ(theirs)
                }
                both => entry.encoding = both,
            },
            (ours, Some(theirs)) => entry.encoding = ours.and(theirs),
        }
    }
    for (key, mut entry) in efficient {
        only(&mut entry, Kinds::EfficiencyOnly);
        performance.insert(key, entry);
    }
    performance
}

/// Indexes one kind's events, and drops the constraint of those that every counter can count.
fn one_kind(cpu: Model, entries: Vec<Entry>) -> Entries {
    let named = entries.iter().flat_map(|entry| &entry.encoding).fold(0, |all, e| all | e.counters);
    let count = (u64::BITS - named.leading_zeros()).max(cpu.fewest_counters());
    let mut by_key = BTreeMap::new();
    for mut entry in entries {
        let count = if entry.knows_ht_off { count.max(COUNTERS_HT_OFF) } else { count };
        if let Ok(encoding) = &mut entry.encoding
            && encoding.counters.count_ones() == count
        {
            encoding.counters = 0;
        }
        let encoding = entry.encoding.clone();
        let first = by_key.entry(key(&entry.name)).or_insert(entry);
        if first.encoding.is_ok() && first.encoding != encoding {
            first.encoding = Err(Error::Unsupported { reason: DEFINED_TWICE });
        }
    }
    by_key
}

/// The events of two kinds of core that the driver cannot tell apart.
fn on_both(mut first: Entries, mut second: Entries) -> Entries {
    let one_kind_only = || Err(Error::Unsupported { reason: ONE_KIND_ONLY });
    for (key, entry) in &mut first {
        entry.encoding = entry.encoding.clone().and_then(|ours| match second.remove(key) {
            Some(theirs) => agreed(ours, theirs.encoding?),
            None => one_kind_only(),
        });
    }
    for (key, mut entry) in second {
        entry.encoding = entry.encoding.and(one_kind_only());
        first.entry(key).or_insert(entry);
    }
    first
}

/// The encoding that serves two kinds of core, on the counters that both allow.
fn agreed(one: Encoding, other: Encoding) -> Result<Encoding, Error> {
    let counters = match (one.counters, other.counters) {
        (0, set) | (set, 0) => Some(set),
        (one, other) => Some(one & other).filter(|&set| set != 0),
    };
    counters
        .map(|counters| Encoding { counters, ..one })
        .filter(|&both| both == Encoding { counters: both.counters, ..other })
        .ok_or(Error::Unsupported { reason: KINDS_DIFFER })
}
