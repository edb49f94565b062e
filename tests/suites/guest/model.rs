//! The test build of the module, which has a Skylake model in place of the registers.

use std::fs::File;

use libpmc::{Mode, Pmc, Request};
use pmc_tests::model::cause;
use pmc_tests::module::Loaded;
use pmc_tests::tool::{Ran, command, path, run, spawn};
use pmc_tests::world::Outcome;

pmc_tests::tests![
    the_release_module_has_soft_and_tsc_only,
    both_pmcstats_count_on_the_model,
    pmcstat_marks_each_estimate_with_its_share,
    a_summary_has_the_models_counts_and_ratios,
    counts_and_samples_go_on_after_a_suspend,
    the_check_fails_on_counters_that_miss_real_instructions,
    two_programs_on_one_cpu_each_get_their_own_split_of_slots,
    both_pmcstats_count_zens_l3_cache_and_fabric_once,
];

fn classes() -> Vec<String> {
    run("pmccontrol -L")
        .ok()
        .out
        .lines()
        .filter(|line| !line.starts_with('\t'))
        .map(str::to_owned)
        .collect()
}

fn the_release_module_has_soft_and_tsc_only() {
    let _driver = Loaded::new("hwpmc");
    assert_eq!(classes(), ["SOFT", "TSC"]);
    assert!(run("workload instructions 1").err.contains("Errno(22)"));
}

fn both_pmcstats_count_on_the_model() {
    let _driver = Loaded::new("hwpmc-model");
    assert_eq!(classes(), ["SOFT", "TSC", "IAP", "IAF", "ENERGY"]);
    assert_eq!(
        run("sysctl -n kern.hwpmc.cpuid kern.hwpmc.basefreq").ok().out,
        "GenuineIntel-6-5E-3\n4000\n"
    );
    for pmcstat in ["/usr/sbin/pmcstat", "pmcstat"] {
        let events = "-p inst_retired.any -p inst_retired.any_p -p br_inst_retired.all_branches -c 1 -s branches";
        let ran = run(&format!(
            "{pmcstat} {events} cpuset -l 1 workload instructions 123456 branches 789"
        ))
        .ok();
        assert_eq!(ran.counts(), [[123_456, 123_456, 789, 789]], "{pmcstat}");
    }
}

fn pmcstat_marks_each_estimate_with_its_share() -> Outcome {
    const ROUNDS: u64 = 200_000;
    let _driver = Loaded::new("hwpmc-model");
    let twelve = "-p branches ".repeat(12);
    let ran = run(&format!(
        "pmcstat -w 300 --multiplex -p instructions {twelve} workload steady {ROUNDS}"
    ))
    .ok();
    assert_eq!(
        (ran.total(0), ran.err.matches("p/instructions").count()),
        (ROUNDS, 1),
        "a fixed counter has no turns to take"
    );
    let shares: Vec<f64> = ran
        .err
        .lines()
        .filter_map(|line| {
            line.strip_prefix("# p/branches: estimate, from ")?.split('%').next()?.parse().ok()
        })
        .collect();
    assert!(shares.len() == 12 && (shares.iter().sum::<f64>() - 400.0).abs() < 1.0, "{ran:?}");
    // An emulated CPU's speed is not steady, so this is looser than the same test on the simulator.
    assert!((1..=12).all(|column| ran.total(column).abs_diff(ROUNDS) < ROUNDS / 4), "{ran:?}");
    Ok(())
}

fn a_summary_has_the_models_counts_and_ratios() {
    let _driver = Loaded::new("hwpmc-model");
    let text = run("pmcstat --per-thread workload instructions 123456 branches 789").ok().err;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [" 123456 instructions ", " 789 branches ", " 0 branch-misses 0.00% of branches"] {
        assert!(text.contains(part) && !text.contains("in no line"), "{text}");
    }
}

/// The model forgets its registers whenever the driver's device is suspended. Events that
/// come meanwhile are not counted, which shows that the driver was told.
fn counts_and_samples_go_on_after_a_suspend() {
    let _driver = Loaded::new("hwpmc-model");
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(File::create("log").unwrap()).unwrap();
    let sampler = Request::new("instructions", Mode::ProcessSampling).count(1000);
    let counters = [Request::process("instructions"), sampler].map(|it| pmc.allocate(&it).unwrap());
    counters.iter().for_each(|counter| counter.start().unwrap());
    cause(0xC0, 1700);
    run("devctl suspend hwpmc0").ok();
    cause(0xC0, 50);
    run("devctl resume hwpmc0").ok();
    cause(0xC0, 1300);
    assert_eq!(counters[0].read().unwrap().value, 3000);
    drop((counters, log));
    assert_eq!(run("/usr/sbin/pmcstat -R log").ok().out.matches("callchain").count(), 3);
}

/// The model counts only the events that it is told of.
fn the_check_fails_on_counters_that_miss_real_instructions() {
    let _driver = Loaded::new("hwpmc-model");
    let ran = run("pmccontrol --check");
    assert!(ran.status == Some(70) && ran.err.contains("miscounts"), "{ran:?}");
    assert!(ran.out.contains(": 0 for 8000000") && ran.out.contains(" 500 for 500"), "{ran:?}");
}

fn two_programs_on_one_cpu_each_get_their_own_split_of_slots() {
    let _driver = Loaded::model("icelake");
    let both = ["slots", "retiring"]
        .map(|step| spawn(&format!("pmcstat --topdown cpuset -l 1 workload {step} 20000")));
    let expected =
        [("20.0 0.0 20.0 60.0", "Backend_Bound"), ("80.0 20.0 0.0 0.0", "Bad_Speculation")];
    for (ran, (split, culprit)) in both.map(|it| Ran::wait(it).ok()).iter().zip(expected) {
        let shares = Vec::from_iter(
            ran.err.lines().take(4).filter_map(|line| line.split_whitespace().next()),
        );
        assert_eq!(shares.join(" "), split, "{ran:?}");
        ran.says(&format!("\n{culprit}: The slots")).says("--by line cpuset -l 1 ");
    }
}

/// Stock's own library asks for an L3 event as if it were a core's, so for that one its tool gets ours.
fn both_pmcstats_count_zens_l3_cache_and_fabric_once() {
    let _driver = Loaded::model("zen");
    let table =
        r#"[{"EventName": "l3_misses", "EventCode": "0x04", "UMask": "0x01", "Unit": "L3PMC"}]"#;
    std::fs::write("zen.json", table).unwrap();
    std::fs::write("mapfile.csv", "AuthenticAMD-25-1,v1,zen.json,core").unwrap();
    let count = |tool: &str| {
        let mut tool = command(&format!("{tool} -s l3_misses workload outside 1234"));
        Ran::of(tool.env("PMC_EVENTS_DIR", ".").env("LD_LIBRARY_PATH", path(""))).ok()
    };
    assert_eq!(count("/usr/sbin/pmcstat").counts(), [[1234, 0]]);
    assert_eq!(count("pmcstat").says("counted once for L3 cache of CPU 0").counts(), [[1234]]);
    let ran = run("/usr/sbin/pmcstat -s dram_channel_data_controller_0 workload outside 1234").ok();
    assert_eq!(ran.counts(), [[2468, 0]]);
}
