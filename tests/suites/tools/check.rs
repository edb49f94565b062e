//! `pmccontrol --check`, on this machine's kernel. Its own tests have the models that miscount.

use pmc_tests::harness::{Tests, on_stock};
use pmc_tests::named;
use pmc_tests::tool::{Ran, command_as_nobody, run};
use pmc_tests::world::Outcome;

use crate::need_root;

pub const TESTS: Tests = named![
    the_check_passes_and_accounts_for_every_class,
    an_ordinary_user_checks_what_is_allowed,
    #[cfg(target_os = "linux")]
    without_perf_event_open_the_check_says_what_to_allow,
];

/// The lines of a check that passed, with single spaces.
fn report(ran: Ran) -> Vec<String> {
    let ran = ran.ok();
    assert!(ran.err.is_empty() && ran.out.contains(" passed, 0 failed, "), "{ran:?}");
    ran.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn assert_has(report: &[String], start: &str, words: &str) {
    let found = report.iter().any(|line| line.starts_with(start) && line.contains(words));
    assert!(found, "no {start} ... {words} in {report:#?}");
}

fn the_check_passes_and_accounts_for_every_class() -> Outcome {
    need_root()?;
    let report = report(run("pmccontrol --check"));
    assert_has(&report, "ok page-faults process counting", "500 for 500");
    if on_stock() {
        assert_has(&report, "skipped page-faults process sampling", "FreeBSD's own");
    } else {
        assert_has(&report, "ok page-faults process sampling", "10 samples for 10 periods");
    }
    assert_has(&report, "ok page-faults system sampling", "samples");
    for class in ["SOFT", "TSC", "IAP", "IAF", "K8", "BERI"] {
        let is_present = report.iter().any(|line| line.starts_with(&format!("{class}: ")));
        let has_remedy =
            |line: &String| line.starts_with(&format!("{class} ")) && line.contains("; ");
        assert_ne!(is_present, report.iter().any(has_remedy), "{class} in {report:#?}");
    }
    Ok(())
}

fn an_ordinary_user_checks_what_is_allowed() -> Outcome {
    let report = report(Ran::of(&mut command_as_nobody("./pmccontrol --check")));
    assert_has(&report, "system", "as an ordinary user");
    assert_has(&report, "ok page-faults process counting", "500 for 500");
    Ok(())
}

#[cfg(target_os = "linux")]
fn without_perf_event_open_the_check_says_what_to_allow() -> Outcome {
    pmc_tests::os::deny_perf_event_open();
    let report = report(run("pmccontrol --check"));
    assert_has(&report, "ok page-faults process counting", "500 for 500 (from resource usage)");
    assert_has(&report, "skipped page-faults system counting", "perf_event_");
    Ok(())
}
