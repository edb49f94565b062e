//! FreeBSD's own tools and library, on our module.

use std::io::Write;
use std::process::Stdio;

use pmc_tests::harness::eventually;
use pmc_tests::tool::{Ran, assert_scales, assert_total_scales, command, run, spawn};

use crate::fixtures::STOCK;

pmc_tests::tests![
    stocks_pmcstat_counts_a_command,
    stocks_pmcstat_counts_cpus,
    stocks_pmcstat_follows_a_process,
    stocks_pmccontrol_agrees_with_ours,
];

const PMCCONTROL: &str = "/usr/sbin/pmccontrol";

fn stocks_pmcstat_counts_a_command() {
    for (flag, factor) in [("", 5), ("-d", 6)] {
        assert_total_scales(factor, |n| {
            format!("{STOCK} {flag} -p PAGE_FAULT.ALL workload faults {n} threads {n} child {n}")
        });
    }
}

fn stocks_pmcstat_counts_cpus() {
    let line = |n| format!("{STOCK} -s page_fault.write cpuset -l 1 workload faults {n}");
    let count = |n| {
        let ran = run(&line(n)).ok();
        assert!(
            ran.headings() == ["s/00/page_fault.write", "s/01/page_fault.write"]
                && ran.total(1) >= n,
            "{ran:?}"
        );
        ran.total(0) + ran.total(1)
    };
    // Other processes can add faults of their own to a run.
    assert_scales(1, |n| (0..3).map(|_| count(n)).min().unwrap());
    assert!(run(&format!("{STOCK} -c 0 -s tsc-cycles workload")).ok().total(0) > 1 << 24);
}

fn stocks_pmcstat_follows_a_process() {
    assert_scales(1, |n| {
        let mut target =
            command(&format!("workload paced {n}")).stdin(Stdio::piped()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(500));
        let pmcstat = spawn(&format!("{STOCK} -p PAGE_FAULT.ALL -t {}", target.id()));
        eventually("stock's pmcstat has a row", || run("pmccontrol -l").out.contains("THREAD"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        target.stdin.take().unwrap().write_all(b"go\n").unwrap();
        Ran::wait(target).ok();
        Ran::wait(pmcstat).ok().total(0)
    });
}

fn stocks_pmccontrol_agrees_with_ours() {
    run(&format!("{PMCCONTROL} -c 1 -d 0")).ok();
    let _counter =
        libpmc::Pmc::open().unwrap().allocate(&libpmc::Request::system("page-faults", 1)).unwrap();
    let listing = run(&format!("{PMCCONTROL} -l")).ok().out;
    assert!(
        listing.contains(" 0  SOFT0            SOFT   DISABLED STANDALONE")
            && listing.contains("PAGE_FAULT.ALL")
    );
    assert_eq!(run("pmccontrol -l").ok().out, listing);
    let stocks_events = run(&format!("{PMCCONTROL} -L")).ok().out;
    assert_eq!(run("pmccontrol -L").ok().out, stocks_events.replace("\tcycles\n", "\tTSC\n"));

    let labels = |tool| {
        run(&format!("{tool} -s"))
            .ok()
            .out
            .lines()
            .map(|line| line[..41].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(labels("pmccontrol"), labels(PMCCONTROL));
}
