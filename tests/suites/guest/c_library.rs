//! Our C library in the place of FreeBSD's, under C programs of ours and under FreeBSD's own tools.

use pmc_tests::module::Loaded;
use pmc_tests::tool::{Ran, assert_scales, command, path, run};

use crate::fixtures::STOCK;

pmc_tests::tests![
    a_c_program_prints_exact_counts_with_either_library,
    c_programs_get_their_errors_and_may_use_threads,
    stocks_pmcstat_counts_and_samples_with_our_library,
    stocks_pmccontrol_prints_the_same_with_either_library,
];

/// Runs a command line in which `libpmc.so.5` is ours.
fn with_ours(line: &str) -> Ran {
    Ran::of(command(line).env("LD_LIBRARY_PATH", path("")))
}

fn a_c_program_prints_exact_counts_with_either_library() {
    let _driver = Loaded::new("hwpmc");
    let line = format!("cpuset -l 0 {}", path("c-manual"));
    let expected = include_str!("../../../crates/libpmc-c/tests/c/manual.txt");
    assert_eq!(with_ours(&line).ok().out, expected);
    assert_eq!(run(&line).ok().out, expected);
}

fn c_programs_get_their_errors_and_may_use_threads() {
    let unloaded = with_ours(&path("c-manual"));
    assert!(unloaded.err.contains("pmc_init(): No such file or directory"), "{unloaded:?}");
    let _driver = Loaded::new("hwpmc");
    with_ours(&path("c-calls")).ok();
    with_ours(&path("c-threads")).ok();
}

fn stocks_pmcstat_counts_and_samples_with_our_library() {
    let _driver = Loaded::new("hwpmc");
    // Only our library knows this name for the event.
    let line = |n| format!("{STOCK} -p page-faults workload faults {n}");
    assert_ne!(run(&line(1)).status, Some(0));
    assert_scales(1, |n| with_ours(&line(n)).ok().total(0));

    with_ours(&format!("{STOCK} -n 1000 -P page-faults -O log workload faults 20000")).ok();
    let printed = with_ours(&format!("{STOCK} -R log")).ok().out;
    assert_eq!(printed.matches("callchain").count(), 20, "{printed}");
    let stocks = run(&format!("{STOCK} -R log")).ok().out;
    let without_additions = stocks.lines().filter(|line| !line.starts_with("userdata"));
    assert_eq!(printed.lines().collect::<Vec<_>>(), without_additions.collect::<Vec<_>>());

    let graph = with_ours(&format!("{STOCK} -R log -G -")).ok();
    assert!((graph.out + &graph.err).contains("PAGE_FAULT.ALL [20 samples]"));
}

fn stocks_pmccontrol_prints_the_same_with_either_library() {
    let _driver = Loaded::new("hwpmc");
    with_ours("/usr/sbin/pmccontrol -c 1 -d 0").ok();
    let _counter =
        libpmc::Pmc::open().unwrap().allocate(&libpmc::Request::system("page-faults", 1)).unwrap();
    for (line, part) in
        [("/usr/sbin/pmccontrol -l", "DISABLED"), ("/usr/sbin/pmccontrol -L", "cycles")]
    {
        let printed = with_ours(line).ok().out;
        assert!(printed.contains(part) && printed.contains("PAGE_FAULT.ALL"), "{printed}");
        assert_eq!(printed, run(line).ok().out);
    }
}
