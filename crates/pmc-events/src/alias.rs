//! Names that mean the same hardware event on any CPU that has it.

use crate::spec::key;

/// Names for one meaning, and the vendors' events with that meaning, in order of preference.
type Alias = (&'static [&'static str], &'static [&'static str]);

const ALIASES: &[Alias] = &[
    (&["instructions", "instruction-retired"], &["INST_RETIRED.ANY", "ex_ret_instr"]),
    (
        &["unhalted-cycles", "cpu-cycles", "unhalted-core-cycles"],
        &["CPU_CLK_UNHALTED.THREAD", "ls_not_halted_cyc"],
    ),
    (&["ref-cycles"], &["CPU_CLK_UNHALTED.REF_TSC"]),
    (&["bus-cycles"], &["UNHALTED_REFERENCE_CYCLES"]),
    (
        &["branches", "branch-instructions", "branch-instruction-retired"],
        &["BRANCH_INSTRUCTION_RETIRED", "BR_INST_RETIRED.ALL_BRANCHES", "ex_ret_brn"],
    ),
    (
        &["branch-mispredicts", "branch-misses", "branch-misses-retired"],
        &["BRANCH_MISSES_RETIRED", "BR_MISP_RETIRED.ALL_BRANCHES", "ex_ret_brn_misp"],
    ),
    (
        &["llc-reference", "llc-references", "cache-references"],
        &["LLC_REFERENCE", "LONGEST_LAT_CACHE.REFERENCE"],
    ),
    (&["llc-misses", "cache-misses"], &["LLC_MISSES", "LONGEST_LAT_CACHE.MISS"]),
    (&["llc-miss-rhitm"], &["MEM_LOAD_L3_MISS_RETIRED.REMOTE_HITM"]),
    (&["resource-stall"], &["RESOURCE_STALLS.ANY"]),
    (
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
    (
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
    (
        &["interrupts"],
        &["HW_INTERRUPTS.RECEIVED", "HW_INT.RCV", "ls_int_taken", "fr_taken_hardware_interrupts"],
    ),
];

/// The events that the alias `name` may stand for. It is in the form that [`key`] makes.
pub(crate) fn find(name: &str) -> Option<&'static [&'static str]> {
    ALIASES.iter().find(|(names, _)| names.iter().any(|it| key(it) == name)).map(|alias| alias.1)
}

/// Every alias's names.
pub(crate) fn names() -> impl Iterator<Item = &'static &'static str> {
    ALIASES.iter().flat_map(|(names, _)| *names)
}
