//! `pmcstat`'s reports.

#[cfg(target_os = "linux")]
pub mod binaries;
#[cfg(target_os = "linux")]
pub mod formats;
#[cfg(target_os = "linux")]
pub mod made_up;
pub mod runs;
pub mod top;

use pmc_tests::split::{ShortPeriods, shares};
use pmc_tests::tool::{Ran, run};

/// Samples each page fault of `./split WORK`, with more `options`.
fn sample(options: &str, work: &str) -> Ran {
    let _periods = ShortPeriods::allow();
    run(&format!("pmcstat -d -n 1 -P page-faults {options} ./split {work}")).ok()
}

/// Checks the folded stacks of `faults 1000`. A function's own code can cost it a fault.
#[track_caller]
fn assert_split(folded: &str) {
    let mut pairs = shares(folded).into_iter().zip([3000, 2000, 1000]);
    assert!(pairs.all(|(got, least)| (least..least + 3).contains(&got)), "{folded}");
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}
