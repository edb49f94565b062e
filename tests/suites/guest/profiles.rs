//! Our reports beside stock's, and on FreeBSD's kernel and modules.

use pmc_tests::harness::Tests;
use pmc_tests::named;
use pmc_tests::split::{self, ShortPeriods, callgraph, samples_in};
use pmc_tests::tool::{path, run};
use pmc_tests::world::Outcome;

use crate::module::Loaded;

pub const TESTS: Tests = named![a_modules_functions_are_named, a_log_from_linux_is_reported_on];

/// For a guest that has stock's module loaded.
pub const ON_STOCK: Tests = named![our_reports_on_stocks_log_are_stocks];

const STOCK: &str = "/usr/sbin/pmcstat";

fn our_reports_on_stocks_log_are_stocks() -> Outcome {
    split::fetch();
    let _periods = ShortPeriods::allow();
    // On one CPU, stock's closing record cannot overtake the samples.
    run(&format!(
        "cpuset -l 0 {STOCK} -n 10 -P PAGE_FAULT.ALL -O log ./split faults 1000 spin 300"
    ))
    .ok();
    let both = |option| {
        [STOCK, "pmcstat"].map(|tool| {
            run(&format!("{tool} -R log {option} report")).ok();
            std::fs::read_to_string("report").unwrap()
        })
    };
    let [stocks, ours] = both("-G");
    assert_eq!(stocks.lines().next(), ours.lines().next());
    assert!(callgraph(&ours)["three<step<split<main"] > 100, "{ours}");
    // An address without a symbol is a number for stock, and a file and offset for us.
    let named = |report: &str| -> Vec<_> {
        callgraph(report).into_iter().filter(|(path, _)| !path.contains("0x")).collect()
    };
    assert_eq!(named(&stocks), named(&ours));
    let busiest = |report: &str| report.lines().skip(2).take(4).collect::<Vec<_>>().join("\n");
    assert_eq!(busiest(&stocks), busiest(&ours));

    let addresses = both("-m").map(|report| {
        let lines =
            report.lines().filter(|line| line.contains(" three ") || line.contains(" two "));
        lines.map(|line| line.split(' ').take(2).collect::<String>()).collect::<Vec<_>>()
    });
    assert_eq!(addresses[0], addresses[1]);
    Ok(())
}

fn a_modules_functions_are_named() -> Outcome {
    let _driver = Loaded::new("hwpmc");
    let _module = Loaded::new("pmctest");
    let ran =
        run("pmcstat -n 1000 -P PMCTEST_DEMO.TICK --folded - sysctl debug.pmctest.fire=3000").ok();
    let stacks: Vec<_> = ran.out.lines().filter(|line| line.contains(';')).collect();
    assert_eq!(samples_in(&stacks.join("\n"), "on_fire"), 3, "{ran:?}");
    Ok(())
}

fn a_log_from_linux_is_reported_on() -> Outcome {
    let ran = run(&format!("pmcstat -R {} --folded -", path("linux.log"))).ok();
    assert!(
        samples_in(&ran.out, "") > 0
            && ran.out.contains("sh+0x")
            && ran.err.contains("cannot read"),
        "{ran:?}"
    );
    Ok(())
}
