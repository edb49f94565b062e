//! Where libpfm4 4.13 disagrees with us, and why. Except for reference cycles, our encoding is
//! the one in the vendor's table.

/// Each reason, with libpfm4's names of the events that it explains.
pub type Disagreements = &'static [(&'static str, &'static [&'static str])];

const REFERENCE_CYCLES: (&str, &[&str]) = (
    "we give the name to the architectural event 0x013C, and libpfm4 gives it to fixed counter 2",
    &["UNHALTED_REFERENCE_CYCLES"],
);

const TOPDOWN: &str = "libpfm4 has event 0, a fixed counter's form, where Intel's table has 0xA4";

pub const CORE_2: Disagreements = &[REFERENCE_CYCLES];

pub const SKYLAKE: Disagreements = &[
    REFERENCE_CYCLES,
    (
        "Intel's table sets its threshold on retirement slots (unit mask 2), libpfm4 on mask 1; \
         Intel's recent tables also raise the threshold of TOTAL_CYCLES from 10 to 16",
        &["UOPS_RETIRED:STALL_CYCLES", "UOPS_RETIRED:TOTAL_CYCLES"],
    ),
];

pub const ICE_LAKE_SERVER: Disagreements = &[
    REFERENCE_CYCLES,
    (TOPDOWN, &["TOPDOWN:BACKEND_BOUND_SLOTS"]),
    (
        "libpfm4 has 0xC4, the event of retired branches, where Intel's table has 0xD4",
        &["MEM_LOAD_MISC_RETIRED:UC"],
    ),
];

pub const SAPPHIRE_RAPIDS: Disagreements = &[
    REFERENCE_CYCLES,
    (
        TOPDOWN,
        &[
            "TOPDOWN:BACKEND_BOUND_SLOTS",
            "TOPDOWN:BAD_SPEC_SLOTS",
            "TOPDOWN:BR_MISPREDICT_SLOTS",
            "TOPDOWN:MEMORY_BOUND_SLOTS",
        ],
    ),
    (
        "Intel's table has a counter mask of 1, and libpfm4 has none",
        &["ARITH:IDIV_ACTIVE", "ARITH:INT_DIVIDER_ACTIVE"],
    ),
    (
        "the selectors agree, but libpfm4 takes 0xB7 for the offcore event that it was on earlier \
         cores and adds an MSR value",
        &["EXE:AMX_BUSY"],
    ),
    ("libpfm4 joins event 0xC0 to the unit mask of fixed counter 0", &["INST_RETIRED:ANY"]),
    (
        "libpfm4 adds the unit mask of load latency to that of sampled stores",
        &["MEM_TRANS_RETIRED:STORE_SAMPLE"],
    ),
    (
        "libpfm4 puts the front-end MSR's value in the unit mask",
        &["INT_MISC:UNKNOWN_BRANCH_CYCLES", "UOPS_RETIRED:MS"],
    ),
];

pub const ZEN_3: Disagreements = &[(
    "for all kinds of prefetch, AMD's table sets all eight bits and libpfm4 the three with a name",
    &["PREFETCH_INSTRUCTIONS_DISPATCHED"],
)];

pub const ZEN_4: Disagreements = &[];
