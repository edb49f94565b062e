//! What a count comes to in terms of the others: a ratio such as IPC, or else a rate.

use crate::figure::{CPU_TIME, Figure, Unit};

/// The quotient of two figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derived {
    /// CPU time per elapsed time.
    BusyCpus,
    /// Instructions per cycle.
    Ipc,
    /// Cycles per nanosecond of CPU time.
    Gigahertz,
    /// The share of branches that were mispredicted.
    BranchMisses,
    /// The share of cache references that missed.
    CacheMisses,
    /// Events per second.
    Rate,
}

/// Each with its dividend and its divisor.
const RATIOS: [(Derived, &str, &str); 5] = [
    (Derived::BusyCpus, CPU_TIME, "elapsed"),
    (Derived::Ipc, "instructions", "cpu-cycles"),
    (Derived::Gigahertz, "cpu-cycles", CPU_TIME),
    (Derived::BranchMisses, "branch-misses", "branches"),
    (Derived::CacheMisses, "cache-misses", "cache-references"),
];

/// The most telling quotient of `figure` and another of `all`, which has a summary's names.
pub fn derive(figure: &Figure, all: &[Figure]) -> Option<(Derived, f64)> {
    let per = |event: &str| {
        let other = all.iter().find(|other| other.event == event && other.value > 0)?;
        (figure.share() > 0.0).then_some(figure.value as f64 / other.value as f64)
    };
    let ratio = RATIOS.iter().find(|(_, dividend, _)| *dividend == figure.event);
    let rate = per("elapsed").filter(|_| figure.unit == Unit::Events);
    (ratio.and_then(|&(derived, _, divisor)| Some((derived, per(divisor)?))))
        .or(rate.map(|per_ns| (Derived::Rate, per_ns * 1e9)))
}
