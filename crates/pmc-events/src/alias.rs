//! Names that mean the same hardware event on any CPU that has it.

use crate::spec::key;

pub(crate) struct Alias {
    names: &'static [&'static str],
    /// Intel's and AMD's events with that meaning, in order of preference.
    pub x86: &'static [&'static str],
    /// Arm's event with that meaning.
    pub arm: Option<&'static str>,
}

const ALIASES: &[Alias] = &[
    Alias {
        names: &["instructions", "instruction-retired"],
        x86: &["INST_RETIRED.ANY", "ex_ret_instr"],
        arm: Some("INST_RETIRED"),
    },
    Alias {
        names: &["unhalted-cycles", "cpu-cycles", "unhalted-core-cycles"],
        x86: &["CPU_CLK_UNHALTED.THREAD", "ls_not_halted_cyc"],
        arm: Some("CPU_CYCLES"),
    },
    Alias { names: &["ref-cycles"], x86: &["CPU_CLK_UNHALTED.REF_TSC"], arm: Some("CNT_CYCLES") },
    Alias { names: &["bus-cycles"], x86: &["UNHALTED_REFERENCE_CYCLES"], arm: Some("BUS_CYCLES") },
    Alias {
        names: &["branches", "branch-instructions", "branch-instruction-retired"],
        x86: &["BRANCH_INSTRUCTION_RETIRED", "BR_INST_RETIRED.ALL_BRANCHES", "ex_ret_brn"],
        arm: Some("BR_RETIRED"),
    },
    Alias {
        names: &["branch-mispredicts", "branch-misses", "branch-misses-retired"],
        x86: &["BRANCH_MISSES_RETIRED", "BR_MISP_RETIRED.ALL_BRANCHES", "ex_ret_brn_misp"],
        arm: Some("BR_MIS_PRED_RETIRED"),
    },
    Alias {
        names: &["llc-reference", "llc-references"],
        x86: &["LLC_REFERENCE", "LONGEST_LAT_CACHE.REFERENCE"],
        arm: Some("LL_CACHE_RD"),
    },
    Alias {
        names: &["llc-misses"],
        x86: &["LLC_MISSES", "LONGEST_LAT_CACHE.MISS"],
        arm: Some("LL_CACHE_MISS_RD"),
    },
    // These two are perf's, and mean the cache that it chooses: the last level on Intel, the second
    // on Zen, and the first on Arm.
    Alias {
        names: &["cache-references"],
        x86: &["LLC_REFERENCE", "LONGEST_LAT_CACHE.REFERENCE", "l2_request_g1.all"],
        arm: Some("L1D_CACHE"),
    },
    Alias {
        names: &["cache-misses"],
        x86: &["LLC_MISSES", "LONGEST_LAT_CACHE.MISS", "l2_cache_req_stat.ic_dc_miss_in_l2"],
        arm: Some("L1D_CACHE_REFILL"),
    },
    Alias { names: &["llc-miss-rhitm"], x86: &["MEM_LOAD_L3_MISS_RETIRED.REMOTE_HITM"], arm: None },
    Alias { names: &["resource-stall"], x86: &["RESOURCE_STALLS.ANY"], arm: None },
    Alias {
        names: &["dc-misses"],
        x86: &[
            "L1D.REPLACEMENT",
            "L1D.REPL",
            "l2_cache_accesses_from_dc_misses",
            "l2_request_g1.all_dc",
            "dc_miss",
        ],
        arm: Some("L1D_CACHE_REFILL"),
    },
    Alias {
        names: &["ic-misses"],
        // The front-end event comes last because FreeBSD's own module does not program its MSR.
        x86: &[
            "ICACHE.MISSES",
            "L1I.MISSES",
            "ICACHE_64B.IFTAG_MISS",
            "FRONTEND_RETIRED.L1I_MISS",
            "ic_tag_hit_miss.instruction_cache_miss",
            "l2_cache_accesses_from_ic_misses",
            "ic_miss",
        ],
        arm: Some("L1I_CACHE_REFILL"),
    },
    Alias {
        names: &["interrupts"],
        x86: &[
            "HW_INTERRUPTS.RECEIVED",
            "HW_INT.RCV",
            "ls_int_taken",
            "fr_taken_hardware_interrupts",
        ],
        arm: Some("EXC_IRQ"),
    },
];

/// The alias called `name`, which is in the form that [`key`] makes.
pub(crate) fn find(name: &str) -> Option<&'static Alias> {
    ALIASES.iter().find(|alias| alias.names.iter().any(|it| key(it) == name))
}

/// Every alias's names.
pub(crate) fn names() -> impl Iterator<Item = &'static &'static str> {
    ALIASES.iter().flat_map(|alias| alias.names)
}
