//! `pmccontrol --check`, on this machine's kernel. Its own tests have the models that miscount.

use pmc_tests::harness::on_stock;
use pmc_tests::tool::{Ran, run, run_as_nobody};
use pmc_tests::world::Outcome;

use crate::need_root;

pmc_tests::tests![
    the_check_passes_and_accounts_for_every_class,
    an_ordinary_user_checks_what_is_allowed,
    the_json_has_the_machine_and_every_result,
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
    for class in ["SOFT", "TSC", "IAP", "IAF", "K8", "ARMV8", "BERI", "ENERGY"] {
        let is_present = report.iter().any(|line| line.starts_with(&format!("{class}: ")));
        let has_remedy =
            |line: &String| line.starts_with(&format!("{class} ")) && line.contains("; ");
        assert_ne!(is_present, report.iter().any(has_remedy), "{class} in {report:#?}");
    }
    Ok(())
}

fn an_ordinary_user_checks_what_is_allowed() {
    let report = report(run_as_nobody("./pmccontrol --check"));
    assert_has(&report, "system", "as an ordinary user");
    assert_has(&report, "ok page-faults process counting", "500 for 500");
}

fn the_json_has_the_machine_and_every_result() {
    let ran = run("pmccontrol --check --json").ok();
    let report: serde_json::Value = serde_json::from_str(&ran.out).unwrap();
    let system = nix::sys::utsname::uname().unwrap();
    assert_eq!(report["machine"]["release"], system.release().to_str().unwrap());
    assert!(!ran.out.contains(&format!("{:?}", system.nodename())), "{ran:?}");
    let classes = report["classes"].as_array().unwrap();
    let checks: Vec<_> = classes.iter().flat_map(|it| it["checks"].as_array().unwrap()).collect();
    assert!(
        checks.iter().any(|it| it["event"] == "page-faults" && it["result"] == "ok"),
        "{ran:?}"
    );
    assert_eq!(report["passed"], checks.iter().filter(|it| it["result"] == "ok").count());
    assert!(report["missing"].as_array().unwrap().iter().any(|it| it["name"] == "BERI"), "{ran:?}");
    assert!(report["failed"] == 0 && report["exit_status"] == 0, "{ran:?}");
}

#[cfg(target_os = "linux")]
fn without_perf_event_open_the_check_says_what_to_allow() {
    pmc_tests::os::deny_perf_event_open();
    let report = report(run("pmccontrol --check"));
    assert_has(&report, "ok page-faults process counting", "500 for 500 (from resource usage)");
    assert_has(&report, "skipped page-faults system counting", "perf_event_");
}
