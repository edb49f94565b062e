//! Our tools beside the system's own: perf on Linux, and stock's module and tools on FreeBSD.

use pmc_tests::module::Loaded;
use pmc_tests::tool::run;

use crate::our_driver;

pmc_tests::tests![
    pmcstat_agrees_with_the_systems_own,
    #[cfg(target_os = "freebsd")]
    stocks_tools_work_on_our_module,
];

const N: u64 = 100_000_000;
const STOCK_PMCSTAT: &str = "/usr/sbin/pmcstat";

/// The counts of a program that retires N instructions, and of one that retires 2N. Both numbers
/// have as many digits, so they take as long to parse.
fn counts(count: impl Fn(&str) -> u64) -> [u64; 2] {
    [N, 2 * N].map(|n| count(&format!("workload loop {n}")))
}

fn by_pmcstat(pmcstat: &str) -> [u64; 2] {
    counts(|program| run(&format!("{pmcstat} -p INST_RETIRED,usr {program}")).ok().total(0))
}

fn by_perf() -> [u64; 2] {
    counts(|program| {
        let line = run(&format!("perf stat -x, -e instructions:u {program}")).ok().err;
        line.split(',').next().unwrap().parse().expect(&line)
    })
}

fn pmcstat_agrees_with_the_systems_own() {
    let ours = {
        let _driver = our_driver();
        by_pmcstat("pmcstat")
    };
    let _driver = cfg!(target_os = "freebsd").then(Loaded::stock);
    let theirs = if cfg!(target_os = "linux") { by_perf() } else { by_pmcstat(STOCK_PMCSTAT) };
    eprint!("[ours {ours:?}, theirs {theirs:?}] ");
    // Starting a program does not take quite the same instructions each time.
    assert!((ours[1] - ours[0]).abs_diff(N) < 200);
    // Each tool gives the program another environment, and stock's counts its child before the exec.
    assert!(ours.iter().zip(theirs).all(|(ours, theirs)| ours.abs_diff(theirs) < N / 1000));
}

#[cfg(target_os = "freebsd")]
fn stocks_tools_work_on_our_module() {
    use pmc_tests::split;

    let _driver = our_driver();
    let [once, twice] = by_pmcstat(STOCK_PMCSTAT);
    assert!((twice - once).abs_diff(N) < N / 10_000, "{once} and {twice}");
    let cycles = run(&format!("{STOCK_PMCSTAT} -s CPU_CYCLES workload loop {N}")).ok().total(0);
    assert!(cycles > N);

    let rows = run("/usr/sbin/pmccontrol -l").ok().out;
    assert!(rows.contains("ARMV8-0") && rows.contains("ARMV8-6"), "{rows}");
    assert_eq!(run("pmccontrol -l").ok().out, rows);

    split::fetch();
    run(&format!("{STOCK_PMCSTAT} -n 100003 -P CPU_CYCLES -O log ./split spin 100")).ok();
    run(&format!("{STOCK_PMCSTAT} -R log -G graph")).ok();
    let graph = split::callgraph(&std::fs::read_to_string("graph").unwrap());
    let [three, one] = ["three", "one"].map(|name| graph[&format!("{name}<step<split<main")]);
    assert!(one > 0 && (2 * one..4 * one).contains(&three), "{graph:?}");
}
