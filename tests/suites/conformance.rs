//! The conformance suite, on this machine's kernel and, away from the guest, on the simulator.

use pmc_tests::cases::{self, STOCK_FAULTS};
use pmc_tests::harness::{self, trial};
use pmc_tests::real::Real;
use pmc_tests::simulated;

fn main() {
    let mut trials = Vec::new();
    for &(name, case) in cases::all() {
        trials.push(trial("simulator", name, &[], move || simulated::run(case)));
    }
    for &(name, case) in cases::all() {
        trials.push(trial("kernel", name, STOCK_FAULTS, move || case(&Real::default())));
    }
    harness::main(trials);
}
