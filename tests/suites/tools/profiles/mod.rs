//! `pmcstat`'s reports.

#[cfg(target_os = "linux")]
pub mod binaries;
#[cfg(target_os = "linux")]
pub mod formats;
#[cfg(target_os = "linux")]
pub mod made_up;
#[cfg(target_os = "linux")]
pub mod names;
pub mod questions;
pub mod runs;
pub mod stacks;
pub mod top;

use pmc_tests::split::{ShortPeriods, shares};
use pmc_tests::tool::{Ran, run};

/// Samples each page fault of `./split WORK`, with more `options`.
fn sample(options: &str, work: &str) -> Ran {
    let _periods = ShortPeriods::allow();
    run(&format!("pmcstat -d -n 1 -P page-faults {options} ./split {work}")).ok()
}

/// The same for `./scenes SCENE`.
fn sample_scene(options: &str, scene: &str) -> Ran {
    let _periods = ShortPeriods::allow();
    run(&format!("pmcstat -d -n 1 -P page-faults {options} ./scenes {scene}")).ok()
}

/// The rows of `--by KEYS` on `log`, with more options if `keys` has them.
fn rows(keys: &str) -> Vec<serde_json::Value> {
    let table: serde_json::Value =
        serde_json::from_str(&run(&format!("pmcstat -R log --json --by {keys}")).ok().out).unwrap();
    table["rows"].as_array().unwrap().clone()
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

/// Rewrites `log` without some of its records.
fn leave_out(is_unwanted: impl Fn(&pmclog::Record<'_>) -> bool) {
    let (bytes, mut writer) = (std::fs::read("log").unwrap(), pmclog::Writer::new(Vec::new()));
    let mut reader = pmclog::Reader::new(&bytes[..]);
    while let Some((_, tsc, record)) = reader.next_record().unwrap() {
        if !is_unwanted(&record) {
            writer.write(tsc, &record).unwrap();
        }
    }
    std::fs::write("log", writer.into_inner()).unwrap();
}
