//! The conformance suite, on the simulator with each PMU model, and on this machine's kernel.

use pmc_tests::cases::{self, STOCK_FAULTS};
use pmc_tests::harness::{self, trial};
use pmc_tests::real::Real;
use pmc_tests::simulated::{self, HARDWARE, WITHOUT_PMU};

fn main() {
    let mut trials = Vec::new();
    for &(name, case) in cases::all() {
        let without_pmu =
            move || WITHOUT_PMU.iter().try_for_each(|&model| simulated::run(case, model, None, 3));
        trials.push(trial("simulator", name, &[], without_pmu));
        for &hardware @ (model, event, _) in HARDWARE {
            trials.push(trial(&format!("{}/{event}", model.name()), name, &[], move || {
                simulated::run(case, model, Some(hardware), 3)
            }));
        }
    }
    for &(name, case) in cases::all() {
        trials.push(trial("kernel", name, STOCK_FAULTS, move || case(&Real::default())));
    }
    harness::main(trials);
}
