//! Samples that real overflow interrupts take.

use std::fs;

use pmc_tests::log::each_record;
use pmc_tests::split;
use pmc_tests::tool::run;
use pmc_tests::world::{Outcome, skip};
use pmclog::{Record, Summary};

pmc_tests::tests![
    instructions_give_the_flame_graph,
    cycles_give_the_flame_graph,
    a_period_passes_2_to_the_32,
    samples_in_the_kernel_have_its_call_chain,
];

/// The events, logged samples and lost samples of the one sampling counter in `./log`.
fn figures() -> [u64; 3] {
    let (mut summary, mut sampler) = (Summary::default(), None);
    each_record("log", |record| {
        summary.add(&record);
        if let Record::CallChain { id, .. } = record {
            sampler = Some(id);
        }
    });
    let counter = summary.counter(sampler.expect("a sample")).unwrap();
    let totals = counter.totals.unwrap();
    [totals.events, counter.samples_logged, totals.samples_lost]
}

fn profile(event: &str) -> Outcome {
    const PERIOD: u64 = 100_003;
    split::fetch();
    run(&format!("pmcstat -n {PERIOD} -P {event} -O log ./split spin 200")).ok();
    let [events, logged, lost] = figures();
    let folded = run("pmcstat -R log --folded - --flamegraph svg").ok().out;
    // The three make no frame records, so Linux's walk skips their caller.
    let callers = if cfg!(target_os = "linux") { "main;split" } else { "main;split;step" };
    let shares = ["three", "two", "one"]
        .map(|name| split::samples_in(&folded, &format!("{callers};{name};work")));
    eprint!("[{events} events, {logged} samples, {lost} lost, {shares:?}] ");
    assert!((logged + lost).abs_diff(events / PERIOD) <= 1);
    let sum: u64 = shares.iter().sum();
    assert!(logged >= 100 && sum >= logged * 9 / 10);
    for (share, sixths) in shares.into_iter().zip([3, 2, 1]) {
        assert!(share.abs_diff(sum * sixths / 6) <= sum / 25);
    }
    let graph = fs::read_to_string("svg").unwrap();
    assert!(["three", "two", "one"].iter().all(|name| graph.contains(&format!("<title>{name} "))));
    Ok(())
}

fn instructions_give_the_flame_graph() -> Outcome {
    if cfg!(target_os = "linux") {
        return skip(
            "QEMU raises these overflows late, and Linux does not count the periods missed",
        );
    }
    profile("instructions,usr")
}

fn cycles_give_the_flame_graph() -> Outcome {
    profile("cycles")
}

fn a_period_passes_2_to_the_32() {
    run("pmcstat -n 4400000000 -P instructions,usr -O log workload loop 5000000000").ok();
    assert_eq!(figures()[1..], [1, 0]);
}

fn samples_in_the_kernel_have_its_call_chain() {
    let line = "pmcstat -n 100003 -U -P cycles -O log dd if=/dev/zero of=/dev/null count=20000";
    run(line).ok();
    let folded = run("pmcstat -R log --folded -").ok().out;
    let call = if cfg!(target_os = "linux") { "vfs_read" } else { "devfs_read_f" };
    let is_whole = |line: &str| {
        line.split_once("el0")
            .is_some_and(|(user, kernel)| user.matches(';').count() >= 2 && kernel.contains(call))
    };
    assert!(folded.lines().any(is_whole), "{folded}");
}
