//! Intel's built-in events: the architectural ones, Core 2's, and the tables that `build.rs` packs.

use std::path::Path;

use super::{Entries, Entry, hybrid, json};
use crate::arch::x86::Model;
use crate::spec::key;

/// A name, the unit mask and event, and what it counts.
type BuiltIn = (&'static str, u64, &'static str);

/// The fixed counters, and the architectural events that every table encodes alike.
const ARCHITECTURAL: &[BuiltIn] = &[
    ("INST_RETIRED.ANY", 0x0100, "Instructions retired"),
    ("CPU_CLK_UNHALTED.THREAD", 0x0200, "Core cycles while not halted"),
    ("CPU_CLK_UNHALTED.REF_TSC", 0x0300, "Cycles at the TSC's rate while not halted"),
    ("INST_RETIRED.ANY_P", 0x00C0, "Instructions retired, on a programmable counter"),
    (
        "CPU_CLK_UNHALTED.THREAD_P",
        0x003C,
        "Core cycles while not halted, on a programmable counter",
    ),
    ("UNHALTED_REFERENCE_CYCLES", 0x013C, "Cycles of the bus or crystal clock while not halted"),
];

/// The other architectural events. Each has a second name, for a CPU whose table gives the first
/// to another encoding, as Nehalem's does for branches.
const WITH_SECOND_NAME: &[(BuiltIn, &str)] = &[
    (("LONGEST_LAT_CACHE.REFERENCE", 0x4F2E, "Requests to the last-level cache"), "LLC_REFERENCE"),
    (("LONGEST_LAT_CACHE.MISS", 0x412E, "Requests that missed the last-level cache"), "LLC_MISSES"),
    (("BR_INST_RETIRED.ALL_BRANCHES", 0x00C4, "Branches retired"), "BRANCH_INSTRUCTION_RETIRED"),
    (
        ("BR_MISP_RETIRED.ALL_BRANCHES", 0x00C5, "Mispredicted branches retired"),
        "BRANCH_MISSES_RETIRED",
    ),
];

const CORE_2: &[BuiltIn] = &[
    ("DTLB_MISSES.ANY", 0x0108, "Memory accesses that missed the data TLB"),
    ("DTLB_MISSES.MISS_LD", 0x0208, "Loads that missed the data TLB"),
    ("DTLB_MISSES.L0_MISS_LD", 0x0408, "Loads that missed the level 0 data TLB"),
    ("DTLB_MISSES.MISS_ST", 0x0808, "Stores that missed the data TLB"),
    ("ITLB.SMALL_MISS", 0x0282, "Instruction TLB misses on a small page"),
    ("ITLB.LARGE_MISS", 0x1082, "Instruction TLB misses on a large page"),
    ("ITLB.MISSES", 0x1282, "Instruction TLB misses"),
    ("ITLB.FLUSH", 0x4082, "Flushes of the instruction TLB"),
    ("PAGE_WALKS.COUNT", 0x010C, "Page-table walks"),
    ("PAGE_WALKS.CYCLES", 0x020C, "Cycles spent walking page tables"),
    ("EXT_SNOOP.CLEAN", 0x0177, "Bus snoops that found no copy"),
    ("EXT_SNOOP.HIT", 0x0277, "Bus snoops that found an unmodified copy"),
    ("EXT_SNOOP.HITM", 0x0877, "Bus snoops that found a modified copy"),
    ("EXT_SNOOP.ANY", 0x0B77, "Bus snoops, whatever they found"),
    ("L1D_REPL", 0x0F45, "Lines brought into the L1 data cache"),
    ("L1I_MISSES", 0x0081, "Instruction fetches that missed the L1 cache"),
    ("HW_INT_RCV", 0x00C8, "Hardware interrupts received"),
];

const CORE_2_COUNTER_0: &[BuiltIn] = &[
    ("ITLB_MISS_RETIRED", 0x00C9, "Retired instructions that missed the instruction TLB"),
    ("MEM_LOAD_RETIRED.L1D_MISS", 0x01CB, "Retired loads that missed the L1 data cache"),
    ("MEM_LOAD_RETIRED.L1D_LINE_MISS", 0x02CB, "Retired loads that were first to miss an L1 line"),
    ("MEM_LOAD_RETIRED.L2_MISS", 0x04CB, "Retired loads that missed the L2 cache"),
    ("MEM_LOAD_RETIRED.L2_LINE_MISS", 0x08CB, "Retired loads that were first to miss an L2 line"),
    ("MEM_LOAD_RETIRED.DTLB_MISS", 0x10CB, "Retired loads that missed the data TLB"),
];

fn entry(&(name, selector, description): &BuiltIn) -> Entry {
    Entry::new(name, description, selector)
}

/// Adds the events that every CPU has. Where the table agrees, its period and description are kept.
pub(super) fn add_architectural(entries: &mut Entries) {
    let plain = ARCHITECTURAL.iter().map(|row| (row, row.0));
    for (row, second_name) in plain.chain(WITH_SECOND_NAME.iter().map(|(row, name)| (row, *name))) {
        let name = match entries.get(&key(row.0)).and_then(Entry::selector) {
            Some(selector) if selector == row.1 => continue,
            Some(_) => second_name,
            None => row.0,
        };
        if entries.get(&key(name)).and_then(Entry::selector).is_none() {
            entries.insert(key(name), entry(&(name, row.1, row.2)));
        }
    }
}

/// The model's own events, if they are built in.
pub(super) fn vendor_events(cpu: Model) -> Entries {
    if cpu.is_core_2() {
        let on_counter_0 = CORE_2_COUNTER_0.iter().map(entry).map(|mut entry| {
            entry.encoding.iter_mut().for_each(|encoding| encoding.counters = 1);
            entry
        });
        let all = CORE_2.iter().map(entry).chain(on_counter_0);
        return all.map(|entry| (key(&entry.name), entry)).collect();
    }
    let Some(packed) = packed_for(cpu) else { return Entries::new() };
    let text = miniz_oxide::inflate::decompress_to_vec(packed).expect("build.rs deflated it");
    let events = json::parse(cpu, Path::new("built-in table"), &String::from_utf8_lossy(&text))
        .expect("build.rs wrote it");
    hybrid::merge(cpu, vec![(None, events)])
}

fn packed_for(cpu: Model) -> Option<&'static [u8]> {
    let model = match cpu.id.model {
        _ if !cpu.id.is_intel() || cpu.id.family != 6 => return None,
        // Cascade Lake has the model number of Skylake's servers, and other offcore bits.
        0x55 if cpu.id.stepping > 4 => return None,
        // Comet Lake has Skylake's core.
        0xA5 | 0xA6 => 0x5E,
        model => model,
    };
    include!(concat!(env!("OUT_DIR"), "/tables.rs"))
}
