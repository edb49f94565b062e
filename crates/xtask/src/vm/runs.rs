//! The boots of each kind of guest, and the tests to run in each.

use super::qemu::Cpus;

/// A boot of the guest, and the shell commands to run in it.
pub struct Run {
    pub name: &'static str,
    pub cpus: Cpus,
    pub commands: &'static [&'static str],
    /// Whether the kernel's complaints are ours to answer for.
    pub is_ours: bool,
}

pub const AMD64: &[Run] = &[
    Run {
        name: "module",
        cpus: Cpus::Two,
        commands: &[
            "kldload ./hwpmc.ko ./pmctest.ko",
            "./conformance kernel::",
            "./tools",
            "kldunload pmctest hwpmc",
            "./guest --skip icount:: --skip on_stock:: --skip stress::",
        ],
        is_ours: true,
    },
    Run {
        name: "model",
        cpus: Cpus::Two,
        commands: &[
            "kldload ./hwpmc-model.ko ./pmctest.ko",
            "PMC_TEST_MODEL=instructions ./conformance kernel::",
            "PMC_TEST_MODEL=branches ./conformance kernel::",
            "kldunload pmctest hwpmc-model",
        ],
        is_ours: true,
    },
    Run {
        name: "isolated",
        cpus: Cpus::TwoIsolated,
        commands: &["test $(sysctl -n vm.pmap.pti) = 1", "./guest features::"],
        is_ours: true,
    },
    Run { name: "stress", cpus: Cpus::Two, commands: &["./guest stress::"], is_ours: true },
    Run {
        name: "icount",
        cpus: Cpus::OneCountingInstructions,
        commands: &["./guest icount::"],
        is_ours: true,
    },
    Run {
        name: "stock",
        cpus: Cpus::Two,
        commands: &[
            "kldload hwpmc ./pmctest.ko",
            "export PMC_TEST_STOCK=1",
            "./conformance kernel::",
            "./tools",
            "./guest on_stock::",
        ],
        is_ours: false,
    },
];

const fn ours(name: &'static str, cpus: Cpus, commands: &'static [&'static str]) -> Run {
    Run { name, cpus, commands, is_ours: true }
}

pub const ARM64: &[Run] = &[
    ours("icount", Cpus::OneCountingInstructions, &["PMC_TEST_WIDTH=64 ./emulated"]),
    ours("narrow", Cpus::OneWithNarrowCounters, &["PMC_TEST_WIDTH=32 ./emulated 2_to_the_32"]),
    ours("el2", Cpus::OneAtEl2, &["./emulated rings", "./emulated call_chain"]),
    ours(
        "module",
        Cpus::Two,
        &[
            "kldload ./hwpmc.ko ./pmctest.ko",
            "./conformance kernel::",
            "PMC_TEST_MODEL=SW_INCR ./conformance kernel::",
            "kldunload pmctest hwpmc",
        ],
    ),
    ours("stress", Cpus::Two, &["kldload ./pmctest.ko", "./guest stress::"]),
];

pub const LINUX_ARM64: &[Run] = &[
    ours("icount", Cpus::OneCountingInstructions, &["./emulated"]),
    ours("narrow", Cpus::OneWithNarrowCounters, &["./emulated 2_to_the_32"]),
    ours("el2", Cpus::OneAtEl2, &["./emulated rings", "./emulated call_chain"]),
];
