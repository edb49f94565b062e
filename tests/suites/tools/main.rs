//! `pmcstat` and `pmccontrol`, as a user runs them, on this machine's kernel.

mod control;
mod counting;
#[cfg(target_os = "linux")]
mod linux;
mod refusals;
mod running;

use pmc_tests::harness::{self, trial};

/// The tests that FreeBSD 14.2's own module can fail, and what it does wrong.
const STOCK_FAULTS: &[(&str, &str)] = &[];

fn main() {
    pmc_tests::tool::locate(env!("CARGO_BIN_EXE_workload"));
    let groups = [
        ("counting", counting::TESTS),
        ("running", running::TESTS),
        ("control", control::TESTS),
        ("refusals", refusals::TESTS),
        #[cfg(target_os = "linux")]
        ("linux", linux::TESTS),
    ];
    let trials = groups.iter().flat_map(|(group, tests)| {
        tests.iter().map(move |&(name, test)| trial(group, name, STOCK_FAULTS, test))
    });
    harness::main(trials.collect());
}

fn need_root() -> pmc_tests::world::Outcome {
    pmc_tests::world::World::need_privilege(&pmc_tests::real::Real::default())
}
