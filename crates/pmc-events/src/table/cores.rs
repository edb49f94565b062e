//! Makes one set of events out of the tables for each kind of core that a CPU has.

use std::collections::{BTreeMap, BTreeSet};

use super::json::Row;
use super::{Encoding, Entries, Entry};
use crate::Error;
use crate::cpu::X86;
use crate::spec::key;

const ONE_KIND_ONLY: &str =
    "only one kind of core in this hybrid CPU has it, and counting by kind is not supported yet";
const KINDS_DIFFER: &str = "the kinds of core in this hybrid CPU encode it differently, and \
                            counting by kind is not supported yet";
const DEFINED_TWICE: &str =
    "its table gives the name two encodings, so give the one you mean as event=N,umask=N";

/// The counters of a core that has Hyper-Threading turned off.
const COUNTERS_HT_OFF: u32 = 8;

/// The events of `tables`, refusing those that would not count alike on every core. Each table is
/// for one kind of core, unless its rows name theirs.
pub(super) fn common(cpu: X86, tables: Vec<Vec<Row>>) -> Entries {
    let kinds = tables.into_iter().flat_map(by_kind).map(|entries| one_kind(cpu, entries));
    kinds.reduce(on_both).unwrap_or_default()
}

/// Each kind's events. A row that names no kind is for all of them.
fn by_kind(rows: Vec<Row>) -> Vec<Vec<Entry>> {
    let kinds: BTreeSet<_> = rows.iter().filter_map(|row| row.core.as_ref()).collect();
    if kinds.is_empty() {
        return vec![rows.into_iter().map(|row| row.entry).collect()];
    }
    let entries_of = |kind| {
        let rows = rows.iter().filter(|row| row.core.as_ref().is_none_or(|core| core == kind));
        rows.map(|row| row.entry.clone()).collect()
    };
    kinds.into_iter().map(entries_of).collect()
}

/// Indexes one kind's events, and drops the constraint of those that every counter can count.
fn one_kind(cpu: X86, entries: Vec<Entry>) -> Entries {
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

fn on_both(mut first: Entries, mut second: Entries) -> Entries {
    let refuse = |reason| move |_| Err(Error::Unsupported { reason });
    for (key, entry) in &mut first {
        entry.encoding = entry.encoding.clone().and_then(|ours| match second.remove(key) {
            Some(theirs) => agreed(ours, theirs.encoding?),
            None => refuse(ONE_KIND_ONLY)(ours),
        });
    }
    for (key, mut entry) in second {
        entry.encoding = entry.encoding.and_then(refuse(ONE_KIND_ONLY));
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
