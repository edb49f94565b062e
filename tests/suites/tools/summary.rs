//! `pmcstat` with no event.

use pmc_tests::harness::eventually;
use pmc_tests::tool::{Ran, assert_scales, command, command_as_nobody, path, run, spawn};

use crate::data::{counter, last, objects, value};
use crate::running::{round, spawn_paced};

pmc_tests::tests![
    a_summary_covers_the_descendants,
    a_summary_has_times_and_says_what_is_missing,
    times_that_lack_a_descendant_are_marked,
    the_readmes_example_for_freebsd_needs_no_pmu,
    #[cfg(target_os = "linux")]
    a_peak_that_can_be_the_launchs_is_marked,
    a_running_process_is_summarised,
    any_user_can_summarise_the_system,
    #[cfg(target_os = "linux")]
    a_summary_needs_no_perf_event_open,
];

fn a_summary_covers_the_descendants() {
    assert_scales(6, |n| {
        let line = format!("pmcstat --json workload faults {n} threads {n} child {n}");
        value(&last(&run(&line).ok()), "page-faults")
    });
}

fn a_summary_has_times_and_says_what_is_missing() {
    let all = last(&run("pmcstat --json workload naps 40 spin 50 faults 4000").ok());
    let (elapsed, cpu) = (value(&all, "elapsed"), value(&all, "task-clock"));
    assert!(elapsed >= 90_000_000 && (45_000_000..elapsed).contains(&cpu), "{all}");
    assert!(value(&all, "context-switches") >= 40, "{all}");
    if cfg!(target_os = "freebsd") {
        assert_eq!(counter(&all, "context-switches")["source"], "resource-usage");
    } else {
        assert!(value(&all, "peak-memory") >= 12_000_000, "{all}");
    }

    let ran = run("pmcstat workload faults 4000 exit 2");
    let faults = ran.err.lines().find(|line| line.contains(" page-faults ")).expect(&ran.err);
    assert!(faults.split_whitespace().next().unwrap().parse::<u64>().unwrap() >= 4000, "{ran:?}");
    assert!(ran.status == Some(2) && ran.err.contains("(exit status: 2)") && ran.out.is_empty());
    let lacks = |line: &&str| line.starts_with("# cannot count") && line.contains("instructions");
    let is_counted = ran.err.contains("(IPC)");
    assert_eq!(ran.err.lines().filter(lacks).count(), usize::from(!is_counted), "{ran:?}");
}

fn the_readmes_example_for_freebsd_needs_no_pmu() {
    let mut lines = include_str!("../../../README.md").lines();
    let example = lines.find_map(|line| line.strip_prefix("./")?.strip_suffix(" make")).unwrap();
    run(&format!("{example} workload child 10")).ok();
}

fn times_that_lack_a_descendant_are_marked() {
    let is_marked = |options, script: String| {
        let ran = Ran::of(command(&format!("pmcstat {options} sh -c")).arg(script)).ok();
        ran.err.lines().any(|line| line.contains("user-time") && line.contains("nothing waited"))
    };
    let work = path("workload") + " spin 100";
    for options in ["", "--repeat 1", "--repeat 1 -d -p page-faults"] {
        // The worker is an orphan, and `cat` ends when it does.
        assert!(is_marked(options, format!("({work} &) | cat")), "{options}");
        assert!(!is_marked(options, format!("exec {work}")), "{options}");
    }
    // Time that the hypervisor takes away is in the counter and not in resource usage.
    if cfg!(target_os = "linux") {
        eventually("the counter vouches for a child that was waited for", || {
            !is_marked("", format!("{work}; :"))
        });
    }
}

#[cfg(target_os = "linux")]
fn a_peak_that_can_be_the_launchs_is_marked() {
    std::fs::write("tiny.c", "void _exit(int); void _start(void) { _exit(0); }").unwrap();
    run("cc -static -nostartfiles tiny.c -o tiny").ok();
    for (program, source) in [("./tiny", "estimate"), ("workload faults 16000", "resource-usage")] {
        let all = last(&run(&format!("pmcstat --json {program}")).ok());
        assert_eq!(counter(&all, "peak-memory")["source"], source, "{all}");
    }
    run("pmcstat --repeat 2 ./tiny").ok().says("# peak-memory: at most");
}

/// The summary of a running process that touches 5,000 pages.
fn of_running_process() -> serde_json::Value {
    let mut target = spawn_paced("workload paced 5000");
    round(&mut target);
    let pmcstat = spawn(&format!("pmcstat --json -o counts -w 0.05 -t {}", target.id()));
    let counts = || std::fs::read_to_string("counts").unwrap_or_default();
    eventually("pmcstat prints an interval", || !counts().is_empty());
    round(&mut target);
    // It stays unreaped until pmcstat has had its last look.
    target.stdin = None;
    Ran::wait(pmcstat).ok();
    target.wait().unwrap();
    let all = objects(&counts()).pop().unwrap();
    assert!((5000..5100).contains(&value(&all, "page-faults")), "{all}");
    assert!(counter(&all, "context-switches")["value"].is_u64() && all["exit_status"].is_null());
    all
}

fn a_running_process_is_summarised() {
    of_running_process();
}

fn any_user_can_summarise_the_system() {
    let steps = "workload faults 5000 naps 40";
    let nobody = command_as_nobody(&format!("./pmcstat --json --system ./{steps}"));
    for mut pmcstat in [command(&format!("pmcstat --json --system {steps}")), nobody] {
        let all = last(&Ran::of(&mut pmcstat).ok());
        assert!(
            value(&all, "page-faults") >= 5000 && value(&all, "context-switches") >= 40,
            "{all}"
        );
        assert_eq!(counter(&all, "page-faults")["scope"], "system");
    }
}

#[cfg(target_os = "linux")]
fn a_summary_needs_no_perf_event_open() {
    pmc_tests::os::deny_perf_event_open();
    a_summary_covers_the_descendants();
    a_summary_has_times_and_says_what_is_missing();
    any_user_can_summarise_the_system();
    let ran = run("pmcstat workload").ok();
    ran.says("# task-clock, page-faults, context-switches: from resource usage");
    let all = of_running_process();
    let faults = counter(&all, "page-faults");
    assert!(faults["source"] == "resource-usage" && faults["incomplete"] == true, "{all}");
    run("pmcstat --per-thread workload").fails(77, "per thread");
}
