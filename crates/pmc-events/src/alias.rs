//! Names that mean the same hardware event on any CPU that has it.

use crate::spec::key;

/// Names for one meaning, and what the vendors call it.
pub(crate) struct Alias {
    names: &'static [&'static str],
    /// Events with that meaning. The first that a CPU can count is taken.
    pub events: &'static [&'static str],
    /// Whether it concerns the last-level cache, whose counters AMD keeps outside the cores.
    pub last_level: bool,
}

const fn alias(names: &'static [&'static str], events: &'static [&'static str]) -> Alias {
    Alias { names, events, last_level: false }
}

const fn last_level(names: &'static [&'static str], events: &'static [&'static str]) -> Alias {
    Alias { names, events, last_level: true }
}

const ALIASES: &[Alias] = &[
    alias(&["instructions", "instruction-retired"], &["INST_RETIRED.ANY", "ex_ret_instr"]),
    alias(
        &["unhalted-cycles", "cpu-cycles", "unhalted-core-cycles"],
        &["CPU_CLK_UNHALTED.THREAD", "ls_not_halted_cyc"],
    ),
    alias(&["ref-cycles"], &["CPU_CLK_UNHALTED.REF_TSC"]),
    alias(&["bus-cycles"], &["UNHALTED_REFERENCE_CYCLES"]),
    alias(
        &["branches", "branch-instructions", "branch-instruction-retired"],
        &["BRANCH_INSTRUCTION_RETIRED", "BR_INST_RETIRED.ALL_BRANCHES", "ex_ret_brn"],
    ),
    alias(
        &["branch-mispredicts", "branch-misses", "branch-misses-retired"],
        &["BRANCH_MISSES_RETIRED", "BR_MISP_RETIRED.ALL_BRANCHES", "ex_ret_brn_misp"],
    ),
    last_level(
        &["llc-reference", "llc-references", "cache-references"],
        &["LLC_REFERENCE", "LONGEST_LAT_CACHE.REFERENCE"],
    ),
    last_level(&["llc-misses", "cache-misses"], &["LLC_MISSES", "LONGEST_LAT_CACHE.MISS"]),
    alias(&["llc-miss-rhitm"], &["MEM_LOAD_L3_MISS_RETIRED.REMOTE_HITM"]),
    alias(&["resource-stall"], &["RESOURCE_STALLS.ANY"]),
    alias(
        &["dc-misses"],
        &[
            "L1D.REPLACEMENT",
            "L1D.REPL",
            "l2_cache_accesses_from_dc_misses",
            "l2_request_g1.all_dc",
            "dc_miss",
        ],
    ),
    // The front-end event comes last because FreeBSD's own module does not program its MSR.
    alias(
        &["ic-misses"],
        &[
            "ICACHE.MISSES",
            "L1I.MISSES",
            "ICACHE_64B.IFTAG_MISS",
            "FRONTEND_RETIRED.L1I_MISS",
            "ic_tag_hit_miss.instruction_cache_miss",
            "l2_cache_accesses_from_ic_misses",
            "ic_miss",
        ],
    ),
    alias(
        &["interrupts"],
        &["HW_INTERRUPTS.RECEIVED", "HW_INT.RCV", "ls_int_taken", "fr_taken_hardware_interrupts"],
    ),
];

/// The alias called `name`, which is in the form that [`key`] makes.
pub(crate) fn find(name: &str) -> Option<&'static Alias> {
    ALIASES.iter().find(|alias| alias.names.iter().any(|known| key(known) == name))
}

/// Every alias's names.
pub(crate) fn names() -> impl Iterator<Item = &'static &'static str> {
    ALIASES.iter().flat_map(|alias| alias.names)
}
