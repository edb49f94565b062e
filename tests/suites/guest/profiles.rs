//! Our reports beside stock's, and on FreeBSD's kernel and modules.

use pmc_tests::harness::Tests;
use pmc_tests::module::Loaded;
use pmc_tests::named;
use pmc_tests::split::{self, ShortPeriods, callgraph, samples_in};
use pmc_tests::tool::{path, run};

use crate::fixtures::{STOCK, sysctl};

pmc_tests::tests![
    a_modules_functions_are_named,
    another_kernels_file_gives_no_names,
    a_log_from_linux_is_reported_on
];

/// For a guest that has stock's module loaded.
pub const ON_STOCK: Tests = named![
    our_reports_on_stocks_log_are_stocks,
    a_report_with_no_event_avoids_counters_that_do_not_exist
];

fn our_reports_on_stocks_log_are_stocks() {
    split::fetch();
    let _periods = ShortPeriods::allow();
    // On one CPU, stock's closing record cannot overtake the samples. Its log can still end early.
    let sample =
        format!("cpuset -l 0 {STOCK} -n 10 -P PAGE_FAULT.ALL -O log ./split faults 1000 spin 300");
    let is_whole =
        |_| run(&sample).status == Some(0) && !run("pmcstat -R log").err.contains("closing");
    assert!((0..5).any(is_whole));
    let both = |option| {
        [STOCK, "pmcstat"].map(|tool| {
            run(&format!("{tool} -R log {option} report")).ok();
            std::fs::read_to_string("report").unwrap()
        })
    };
    let [stocks, ours] = both("-G");
    assert!(callgraph(&ours)["three<step<split<main"] > 100, "{ours}");
    // Stock misplaces the dynamic linker, shows a bare number for an address without a symbol, and
    // takes any of a function's aliases.
    let named = |report: &str| -> Vec<_> {
        let graphs =
            report.split("\n\n").filter(|graph| !graph.contains("ld-elf") && !graph.contains("0x"));
        let in_program = graphs
            .filter(|graph| [" three @", " two @", " one @"].iter().any(|f| graph.contains(f)));
        callgraph(&in_program.collect::<Vec<_>>().join("\n")).into_iter().collect()
    };
    assert!(named(&ours).len() >= 3 * 6, "{ours}");
    assert_eq!(named(&stocks), named(&ours));
    // The first line's share depends on the samples that stock leaves out.
    let busiest = |report: &str| {
        report.split_once("%  [").unwrap().1.split("\n\n").next().unwrap().to_owned()
    };
    assert_eq!(busiest(&stocks), busiest(&ours));

    let addresses = both("-m").map(|report| {
        let lines =
            report.lines().filter(|line| line.contains(" three ") || line.contains(" two "));
        lines.map(|line| line.split(' ').take(2).collect::<String>()).collect::<Vec<_>>()
    });
    assert_eq!(addresses[0], addresses[1]);
}

fn a_report_with_no_event_avoids_counters_that_do_not_exist() {
    run("pmcstat -G graph -O log workload spin 100").ok();
    assert!(run("pmcstat -R log").ok().out.contains("\"CLOCK.PROF\""));
}

fn a_modules_functions_are_named() {
    let _driver = Loaded::new("hwpmc");
    let _module = Loaded::new("pmctest");
    let ran =
        run("pmcstat -n 1000 -P PMCTEST_DEMO.TICK --folded - sysctl debug.pmctest.fire=3000").ok();
    let stacks: Vec<_> = ran.out.lines().filter(|line| line.contains(';')).collect();
    assert_eq!(samples_in(&stacks.join("\n"), "on_fire"), 3, "{ran:?}");
}

fn another_kernels_file_gives_no_names() {
    let _driver = Loaded::new("hwpmc");
    run("pmcstat -O log workload faults 20000").ok();
    run("pmcstat -R log").ok().prints(&sysctl("kern.build_id"));
    std::fs::create_dir_all("root/boot/kernel").unwrap();
    std::fs::copy(path("workload"), "root/boot/kernel/kernel").unwrap();
    let ran = run("pmcstat -R log -r root --folded -").ok();
    ran.says("kernel\" has been rebuilt").prints(";kernel+0x");
}

fn a_log_from_linux_is_reported_on() {
    let ran = run(&format!("pmcstat -R {} --folded -", path("linux.log"))).ok();
    // Its files are not here, and it has the names of all but the kernel.
    assert!(!ran.prints("sh+0x").err.contains("its addresses are shown as offsets"), "{ran:?}");
    assert!(samples_in(&ran.out, "") > 0, "{ran:?}");
}
