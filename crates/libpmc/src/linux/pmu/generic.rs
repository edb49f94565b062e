//! perf's generic events, which the kernel maps to each CPU's own.

use perf_event_open_sys::bindings as sys;

/// The hardware events, in the order of their numbers. The first name of each is perf's.
const HARDWARE: [&[&str]; 10] = [
    &["cpu-cycles", "cycles", "unhalted-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branch-instructions", "branches"],
    &["branch-misses", "branch-mispredicts"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
/// The caches and the operations on them, likewise. An operation's names are for its accesses and
/// for its misses.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// The software events that have no name in hwpmc.
pub(super) const SOFTWARE: [(&str, u32); 3] = [
    ("alignment-faults", sys::PERF_COUNT_SW_ALIGNMENT_FAULTS),
    ("emulation-faults", sys::PERF_COUNT_SW_EMULATION_FAULTS),
    ("cgroup-switches", sys::PERF_COUNT_SW_CGROUP_SWITCHES),
];

/// An event of the cores.
pub(super) struct Generic {
    pub name: String,
    /// The `type` and the `config` of its attributes.
    pub pmu: u32,
    pub config: u64,
}

pub(super) fn all() -> impl Iterator<Item = Generic> {
    let hardware = (0..).zip(HARDWARE).map(|(config, names)| Generic {
        name: names[0].to_owned(),
        pmu: sys::PERF_TYPE_HARDWARE,
        config,
    });
    let caches = (0..CACHES.len() * 6).map(|index| {
        let (cache, operation, result) = (index / 6, index / 2 % 3, index % 2);
        let name = format!("{}-{}", CACHES[cache], OPERATIONS[operation][result]);
        let config = (cache | operation << 8 | result << 16) as u64;
        Generic { name, pmu: sys::PERF_TYPE_HW_CACHE, config }
    });
    hardware.chain(caches)
}

/// Whether `typed` is `name`, whatever its case and its separators.
pub(super) fn is_called(name: &str, typed: &str) -> bool {
    typed.replace(['_', '.', ' '], "-").eq_ignore_ascii_case(name)
}

pub(super) fn find(typed: &str) -> Option<Generic> {
    let names = HARDWARE.iter().find(|names| names.iter().any(|name| is_called(name, typed)));
    all().find(|event| is_called(&event.name, names.map_or(typed, |names| names[0])))
}
