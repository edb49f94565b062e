//! Children are measured, or else the output says that they were not.

use std::io::Write;
use std::process::Stdio;

use pmc_tests::harness::{eventually, on_stock};
use pmc_tests::split::samples_in;
use pmc_tests::tool::{Ran, command, path, run, spawn};

use crate::data::{counter, last};
use crate::running::{await_interval, round, table};

pmc_tests::tests![
    our_reports_follow_descendants,
    children_that_ran_unmeasured_are_pointed_out,
    a_child_that_nobody_waits_for_is_pointed_out,
    a_child_that_leaves_no_trace_in_its_parent_is_pointed_out,
    only_stocks_module_gets_a_mark_for_missing_them,
    t_waits_for_the_descendants_that_it_counts,
];

const UNMEASURED: &str = "children ran unmeasured";

fn our_reports_follow_descendants() {
    for (toggles, follows) in [("", true), ("-d", true), ("-d -d", false)] {
        let line =
            format!("pmcstat {toggles} -n 1000 -P page-faults --folded - workload child 20000");
        let ran = run(&line).ok();
        let outcome = (samples_in(&ran.out, "") >= 18, !ran.err.contains(UNMEASURED));
        assert_eq!(outcome, (follows, follows), "{ran:?}");
    }
}

fn children_that_ran_unmeasured_are_pointed_out() {
    for options in [
        "-p page-faults",
        "--repeat 2 -p page-faults",
        "--csv -o csv -p page-faults",
        "-P page-faults -O log",
        "-P page-faults -G -",
    ] {
        let says = |line: String| run(&line).ok().err.contains(UNMEASURED);
        assert!(says(format!("pmcstat {options} workload child 10")), "{options}");
        assert!(!says(format!("pmcstat {options} workload threads 10")), "{options}");
        assert!(!says(format!("pmcstat -d {options} workload child 10")), "{options}");
    }
    let ran = run("pmcstat --json -p page-faults -d -p page-faults workload child 10").ok();
    let counters = &serde_json::from_str::<serde_json::Value>(&ran.err).unwrap()["counters"];
    let marks = [0, 1].map(|place| counters[place]["children_unmeasured"] == true);
    assert_eq!(marks, [true, false], "{ran:?}");
}

fn a_child_that_nobody_waits_for_is_pointed_out() {
    let mut pmcstat = command("pmcstat -o counts -w 0.05 -p page-faults sh -c");
    let pmcstat =
        pmcstat.arg("sleep 60 >&- 2>&- & exec cat").stdin(Stdio::piped()).spawn().unwrap();
    eventually("the mark comes", || table("counts").err.contains(UNMEASURED));
    Ran::wait(pmcstat).ok();
}

/// The parent exits at once, so the child is never waited for and soon is no longer its own.
fn a_child_that_leaves_no_trace_in_its_parent_is_pointed_out() {
    Ran::of(command("pmcstat -p page-faults sh -c").arg("sleep 0.1 &")).ok().says(UNMEASURED);

    let mut shell = command("sh -c");
    let mut target = shell.arg("read line; sleep 0.1 &").stdin(Stdio::piped()).spawn().unwrap();
    let pmcstat = spawn(&format!("pmcstat -o counts -w 0.05 -p page-faults -t {}", target.id()));
    await_interval("counts");
    assert!(!table("counts").err.contains(UNMEASURED));
    target.wait().unwrap();
    Ran::wait(pmcstat).ok();
    table("counts").says(UNMEASURED);
}

/// The target starts a child and exits at once, as a daemon does.
fn t_waits_for_the_descendants_that_it_counts() {
    for (events, column) in [("-d -p page-faults", 0), ("-p page-faults -d -p page-faults", 1)] {
        let script = format!("read line; exec 3<&0; {} paced 5000 <&3 &", path("workload"));
        let mut target = command("sh -c").arg(script).stdin(Stdio::piped()).spawn().unwrap();
        let file = format!("counts{column}");
        let line = format!("pmcstat -o {file} -w 0.05 {events} -t {}", target.id());
        let pmcstat = spawn(&line);
        await_interval(&file);
        let mut input = target.stdin.take().unwrap();
        input.write_all(b"start\n").unwrap();
        target.wait().unwrap();
        await_interval(&file);
        target.stdin = Some(input);
        round(&mut target);
        drop(target);
        Ran::wait(pmcstat).ok();
        assert!(table(&file).total(column) >= 5000, "{:?}", table(&file));
    }
}

fn only_stocks_module_gets_a_mark_for_missing_them() {
    let ran = run("pmcstat --json -d -p page-faults workload child 10").ok();
    assert_eq!(counter(&last(&ran), "page-faults")["incomplete"], on_stock(), "{ran:?}");
    for options in ["-d -p page-faults true", "-d -P page-faults -O log true", "-R log"] {
        let ran = run(&format!("pmcstat {options}")).ok();
        assert_eq!(ran.err.contains("FreeBSD's own hwpmc"), on_stock(), "{options}: {ran:?}");
    }
}
