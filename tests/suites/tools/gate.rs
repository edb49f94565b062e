//! Stored baselines, the gate, and the options that shape repeated runs.

use std::fs;

use pmc_tests::tool::{Ran, command, run};

use crate::data::{counter, last};

pmc_tests::tests![
    the_gate_passes_the_same_program_and_catches_five_percent,
    a_baseline_of_version_1_opens_and_says_what_differs,
    a_gate_that_cannot_judge_does_not_pass,
    runs_can_be_warmed_up_prepared_and_allowed_to_fail,
];

fn gate(limit: &str, faults: u64) -> Ran {
    run(&format!(
        "pmcstat --repeat 5 -p page-faults --baseline base --max-increase {limit} workload faults {faults}"
    ))
}

fn the_gate_passes_the_same_program_and_catches_five_percent() {
    run("pmcstat --warmup 1 --repeat 10 -p page-faults --save base workload faults 2000").ok();
    // An emulated guest takes a second for each run.
    let tries = if std::env::var_os("PMC_TEST_GUEST").is_some() { 1 } else { 100 };
    assert!(
        (0..tries).filter(|_| gate("page-faults=1", 2000).status != Some(0)).count() <= tries / 100
    );
    for _ in 0..tries.div_ceil(10) {
        gate("Page-Faults=2%", 2105)
            .exits(1)
            .says("has risen by ")
            .says(" higher")
            .says("another command");
    }
    gate("page-faults=8", 2105).ok().says(" higher");
    gate("page-faults=0", 1000).ok().says(" lower");
}

fn a_baseline_of_version_1_opens_and_says_what_differs() {
    // Never change this text: every release must read it.
    let stored = r#"{"command":"work","counters":[{"event":"elapsed","manner":{"children_unmeasured":false,"cpu":null,"is_system":false,"source":"clock"},"values":[900000000000,900000000002]}],"format":"pmcstat-baseline","machine":{"cpu":"GenuineIntel-6-1","cpus":3,"system":"linux"},"version":1}"#;
    fs::write("base", format!("\u{feff}{stored}\r\n")).unwrap();
    let ran = run("pmcstat --json --repeat 2 --baseline base --max-increase elapsed=1 true").ok();
    let total = ran.says("another CPU").says("another command").err.lines().last().unwrap();
    let first = &serde_json::from_str::<serde_json::Value>(total).unwrap()["counters"][0];
    assert!(first["mean"] == 900_000_000_001.0 && first["command"] == "work (baseline)", "{first}");
    fs::write("base", stored.replace(":1}", ":2}")).unwrap();
    run("pmcstat --baseline base true").fails(65, "version 2");
}

fn a_gate_that_cannot_judge_does_not_pass() {
    gate("page-faults=1", 1).fails(66, "--save");
    run("pmcstat --repeat 2 -p page-faults --save base workload faults 1").ok();
    gate("instructions=1", 1).fails(65, "it has no \"instructions\"");
    gate("page-faults", 1).fails(64, "EVENT=PERCENT");
    run("pmcstat --repeat 2 -p CLOCK.HARD --baseline base --max-increase page-faults=1 true")
        .exits(65)
        .says("did not count it");
    let kept = fs::read("base").unwrap();
    run("pmcstat --repeat 2 --save base false").exits(1).says("not saved");
    run("pmcstat --repeat 2 --baseline base -o base true").fails(64, "it is the baseline");
    assert_eq!(fs::read("base").unwrap(), kept);
    fs::write("base", &kept[..40]).unwrap();
    gate("page-faults=1", 1).fails(65, "bad baseline");
}

fn runs_can_be_warmed_up_prepared_and_allowed_to_fail() {
    let mut pmcstat =
        command("pmcstat --json -p page-faults --warmup 2 --repeat 3 --ignore-failure --prepare");
    let all = last(
        &Ran::of(pmcstat.args(["printf p >>order", "/bin/sh", "-c", "printf r >>order; exit 3"]))
            .ok(),
    );
    assert_eq!(fs::read_to_string("order").unwrap(), "pr".repeat(5));
    for event in ["page-faults", "elapsed", "user-time", "system-time"] {
        let mut values: Vec<u64> =
            serde_json::from_value(counter(&all, event)["values"].clone()).unwrap();
        values.sort_unstable();
        assert!(values.len() == 3 && counter(&all, event)["median"] == values[1] as f64, "{all}");
    }
    run("pmcstat --repeat 2 --prepare false true").fails(126, "cannot prepare");
    run("pmcstat --warmup 1 true").fails(64, "--repeat");
}
