//! The statistics counters of the BERI and CHERI MIPS processors.

use pmc_abi::{Caps, Class, EVENT_BERI_FIRST};

use super::Events;
use crate::spec::{Spec, key};
use crate::{Error, Event, Listed};

/// The ends of names, each with what it counts.
type Group = &'static [(&'static str, &'static str)];

const CORE: Group = &[
    ("CYCLE", "clock cycles"),
    ("INST", "instructions"),
    ("INST_USER", "instructions in user mode"),
    ("INST_KERNEL", "instructions in kernel mode"),
    ("IMPRECISE_SETBOUNDS", "capability bounds that had to be rounded"),
    ("UNREPRESENTABLE_CAPS", "capabilities that could not be represented"),
    ("ITLB_MISS", "instruction TLB misses"),
    ("DTLB_MISS", "data TLB misses"),
];
const CACHE: Group = &[
    ("WRITE_HIT", "writes that hit"),
    ("WRITE_MISS", "writes that missed"),
    ("READ_HIT", "reads that hit"),
    ("READ_MISS", "reads that missed"),
    ("EVICT", "evictions"),
];
const TAGS: Group = &[
    ("SET_TAG_WRITE", "writes with the capability tag set"),
    ("SET_TAG_READ", "reads with the capability tag set"),
];
const MEMORY: Group = &[
    ("BYTE_READ", "reads of a byte"),
    ("BYTE_WRITE", "writes of a byte"),
    ("HWORD_READ", "reads of a half word"),
    ("HWORD_WRITE", "writes of a half word"),
    ("WORD_READ", "reads of a word"),
    ("WORD_WRITE", "writes of a word"),
    ("DWORD_READ", "reads of a double word"),
    ("DWORD_WRITE", "writes of a double word"),
    ("CAP_READ", "reads of a capability"),
    ("CAP_WRITE", "writes of a capability"),
    ("CAP_READ_TAG_SET", "reads of a capability with its tag set"),
    ("CAP_WRITE_TAG_SET", "writes of a capability with its tag set"),
];
const MASTER: Group = &[
    ("READ_REQ", "read requests"),
    ("WRITE_REQ", "write requests"),
    ("WRITE_REQ_FLIT", "flits of write requests"),
    ("READ_RSP", "read responses"),
    ("READ_RSP_FLIT", "flits of read responses"),
    ("WRITE_RSP", "write responses"),
];

/// Each unit's prefix, title and events, in the order of their codes.
const UNITS: &[(&str, &str, &[Group])] = &[
    ("", "Core", &[CORE]),
    ("ICACHE_", "Instruction cache", &[CACHE]),
    ("DCACHE_", "Data cache", &[CACHE, TAGS]),
    ("L2CACHE_", "L2 cache", &[CACHE, TAGS]),
    ("MEM_", "Memory", &[MEMORY]),
    ("TAGCACHE_", "Tag cache", &[CACHE]),
    ("L2CACHEMASTER_", "L2 cache's bus master", &[MASTER]),
    ("TAGCACHEMASTER_", "Tag cache's bus master", &[MASTER]),
];

/// The events, in the order of their codes.
fn events() -> impl Iterator<Item = Listed> {
    UNITS.iter().flat_map(|&(prefix, title, groups)| {
        groups.iter().copied().flatten().map(move |(name, what)| Listed {
            name: format!("{prefix}{name}"),
            description: format!("{title}: {what}"),
        })
    })
}

#[derive(Debug)]
pub(super) struct Hardware;

impl Events for Hardware {
    fn resolve(&self, spec: &Spec) -> Option<Result<Event, Error>> {
        let (_, name) = spec.hardware_name();
        let name = if name == "instructions" { "inst" } else { name };
        let (code, event) =
            (EVENT_BERI_FIRST..).zip(events()).find(|it| key(&it.1.name) == name)?;
        // The counters run in every mode, so one ring alone cannot be had.
        let both = spec.rings() == Caps::USER | Caps::SYSTEM;
        let honoured = spec.allow_only(Class::BERI, if both { &["usr", "os"] } else { &[] });
        let event = Event::plain(Class::BERI, &event.name, code, &event.description, spec.rings());
        Some(honoured.map(|()| event))
    }

    fn list(&self, _: Class) -> Vec<Listed> {
        events().collect()
    }

    fn name_of(&self, code: u32) -> Option<String> {
        Some(events().nth(code.checked_sub(EVENT_BERI_FIRST)? as usize)?.name)
    }
}
