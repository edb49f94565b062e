//! From `pmcstat`'s options to its reports, for the capabilities that only the PMU model has here.

use pmc_tests::module::Loaded;
use pmc_tests::tool::{Ran, path, run, run_as_nobody};
use pmc_tests::world::Outcome;

use crate::features::with_hybrid_table;

pmc_tests::tests![
    the_hottest_and_the_most_mispredicted_branches_are_named,
    one_run_gives_ipc_by_function,
    energy_is_given_by_function_and_in_all,
    a_package_is_counted_once_and_in_joules,
    a_precise_address_that_is_one_late_is_said_to_be,
    overflows_are_listed_by_cpu_and_event,
    a_trigger_ends_the_turns,
    an_event_of_one_kind_of_core_is_marked_and_not_scaled,
    stock_reads_a_log_with_counts_from_linux,
];

/// Checks that stock's reader finds as many samples in `log` as ours, and returns how many.
fn stock_reads(log: &str) -> usize {
    let [stocks, ours] = ["/usr/sbin/pmcstat", "pmcstat"]
        .map(|tool| run(&format!("{tool} -R {log}")).ok().out.matches("callchain").count());
    assert_eq!(stocks, ours);
    ours
}

/// The report of `option` on a run, and that on a log of another.
fn both(option: &str, rest: &str, samples: usize) -> [Ran; 2] {
    let direct = run(&format!("pmcstat {option} {rest}")).ok();
    run(&format!("pmcstat {option} -O log {rest}")).ok();
    assert_eq!(stock_reads("log"), samples);
    [direct, run(&format!("pmcstat -R log {option}")).ok()]
}

fn the_hottest_and_the_most_mispredicted_branches_are_named() {
    const WHOLE: &str = "Branches: 160 taken in the stacks of 5 samples, 40 mispredicted (25.0%)\n";
    for model in ["skylake", "alderlake"] {
        let _driver = Loaded::model(model);
        // Each round fills the stack, and has one sample, at its end. A context switch empties the
        // stack, so a run that has one is repeated.
        let runs =
            (0..20).map(|_| both("--branches", "-n 2000 -P unhalted-cycles workload phases 5", 5));
        let mut whole = runs.filter(|both| both.iter().all(|ran| ran.out.starts_with(WHOLE)));
        for ran in whole.next().expect("a run that has every branch") {
            let rows = ran.out.lines().filter(|line| line.contains("scene_"));
            let expected = [
                "75.0% 120 0 0.0% scene_brisk+0x2 scene_brisk+0x0",
                "25.0% 40 40 100.0% scene_sluggish+0x2 scene_brisk+0x0",
                "100.0% 40 40 100.0% scene_sluggish+0x2 scene_brisk+0x0",
            ];
            let rows = rows.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
            assert!(rows.eq(expected), "{ran:?}");
        }
    }
}

fn one_run_gives_ipc_by_function() {
    let _driver = Loaded::model("skylake");
    for events in [
        "-P unhalted-cycles -p instructions",
        "-P cpu_clk_unhalted.thread_p,usr -p inst_retired.any_p,usr",
        "-c 1 -S unhalted-cycles -s instructions",
        "",
    ] {
        for ran in
            both("--sample-counts", &format!("-n 1000 {events} workload cpu 1 phases 20"), 40)
        {
            for (function, figures, ipc) in [
                ("scene_brisk", ["20", "50.0%", "60000", "85.7%"], "3.00"),
                ("scene_sluggish", ["20", "50.0%", "10000", "14.3%"], "0.50"),
                ("[total]", ["40", "100.0%", "70000", "100.0%"], "1.75"),
            ] {
                let row = ran.row(function);
                assert!(row.starts_with(&figures) && row.ends_with(&[ipc]), "{ran:?}");
            }
        }
    }
    for other in ["instructions,usr", "inst_retired.any_p,cmask=1", "tsc"] {
        let line = format!("-n 1000 -P unhalted-cycles -p {other} workload phases 2");
        let ran = run(&format!("pmcstat --sample-counts {line}")).ok();
        assert!(ran.out.contains("scene_brisk") && !ran.out.contains("IPC"), "{ran:?}");
    }
}

fn energy_is_given_by_function_and_in_all() {
    let _driver = Loaded::model("skylake");
    for scope in ["-P", "-S"] {
        for ran in both(
            "--energy",
            &format!("-n 1000 {scope} unhalted-cycles workload cpu 1 phases 16"),
            32,
        ) {
            assert_eq!(
                ran.row("scene_brisk"),
                ["1.500000", "75.0%", "1.000000", "80.0%", "0.250000", "50.0%"]
            );
            assert_eq!(ran.row("scene_sluggish")[..2], ["0.500000", "25.0%"]);
            let total =
                "Energy of package 0: package 2.000000 J, cores 1.250000 J, DRAM 0.500000 J\n";
            assert!(ran.out.starts_with(total), "{ran:?}");
        }
    }
    run_as_nobody("./pmcstat --energy ./workload").fails(77, "run as root");
}

fn a_package_is_counted_once_and_in_joules() {
    let _driver = Loaded::model("skylake");
    let ran = run("pmcstat -s energy-pkg workload cpu 1 phases 16").ok();
    assert_eq!((ran.headings(), ran.total(0)), (vec!["s/00/energy-pkg"], 2_000_000));
    ran.says("# s/00/energy-pkg: 2.000000 J");
    let ran = run("pmcstat --json --total --system --events energy-ram workload phases 16").ok();
    for field in [r#""value":500000"#, r#""unit":"uJ""#, r#""joules":0.5"#] {
        ran.says(field);
    }
    run("pmcstat -p energy-pkg workload").fails(69, "system mode");
}

fn a_precise_address_that_is_one_late_is_said_to_be() {
    for (model, is_late) in [("nehalem", true), ("skylake", false)] {
        let _driver = Loaded::model(model);
        for ran in both("--folded -", "-n 1000 -P instructions,precise workload skid 5500", 5) {
            assert!(ran.out.ends_with("scene_brisk 5\n"), "{ran:?}");
            assert_eq!(ran.err.contains("ran after"), is_late, "{ran:?}");
        }
    }
}

fn overflows_are_listed_by_cpu_and_event() {
    let _driver = Loaded::model("skylake");
    let rest = "-n 1000 -P instructions -n 2000 -S branches \
                workload cpu 0 instructions 300000 cpu 1 instructions 7000 branches 9000";
    for ran in both("--overflows-only", rest, 0) {
        let rows = ran.out.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>());
        let expected = [
            ["0", "300", "1000", "instructions"],
            ["1", "7", "1000", "instructions"],
            ["all", "307", "1000", "instructions"],
            ["1", "4", "2000", "branches"],
            ["all", "4", "2000", "branches"],
        ];
        assert!(rows.eq(expected) && ran.err.is_empty(), "{ran:?}");
    }
}

fn a_trigger_ends_the_turns() {
    let _driver = Loaded::model("skylake");
    // Each turn has a thousand times the branches of the one before, which no clock could arrange.
    let turns = "branches 1 instructions 1000 naps 2 branches 1000 instructions 1000 naps 2 \
                 branches 1000000";
    for scope in ["-p", "-s"] {
        let cpus = if scope == "-s" { "-c 0" } else { "" };
        let twelve = format!("{scope} branches ").repeat(12);
        let line =
            format!("--json -n 1000 --rotate-on instructions {cpus} {twelve} workload {turns}");
        let ran = run(&format!("cpuset -l 0 pmcstat {line}")).ok();
        let total: serde_json::Value =
            serde_json::from_str(ran.err.lines().last().unwrap()).unwrap();
        let counted = total["counters"].as_array().unwrap().iter().map(|counter| {
            let [value, enabled, running] = ["value", "time_enabled_ns", "time_running_ns"]
                .map(|field| counter[field].as_f64().unwrap());
            assert_eq!(counter["source"], "estimate");
            (value * running / enabled - 0.001).ceil() as u64
        });
        let counted: Vec<_> = counted.collect();
        assert_eq!(counted, [[1; 4], [1000; 4], [1_000_000; 4]].concat(), "{ran:?}");
    }
}

fn an_event_of_one_kind_of_core_is_marked_and_not_scaled() {
    let _driver = Loaded::model("alderlake");
    let pmcstat = format!("{} pmcstat", with_hybrid_table());
    let workload = "workload cpu 0 calls 5000 cpu 1 calls 3000 spin 300";
    let ran = run(&format!("{pmcstat} -w 0.1 -p big_calls {workload}")).ok();
    assert!(ran.counts().len() > 1 && ran.total(0) == 5000, "{ran:?}");
    ran.says("% of the time, as one kind");
    assert!(!ran.err.contains("estimate"), "{ran:?}");
    let ran = run(&format!("{pmcstat} --json -p big_calls {workload}")).ok();
    ran.says(r#""source":"partial""#).says(r#""value":5000"#);

    let ran = run(&format!("{pmcstat} -s big_calls -s calls {workload}")).ok();
    assert_eq!(ran.headings(), ["s/00/big_calls", "s/00/calls", "s/01/calls"]);
    assert_eq!([0, 1, 2].map(|column| ran.total(column)), [5000, 5000, 6000]);
    ran.says("# s/00/big_calls: incomplete");
    run(&format!("{pmcstat} -c 1 -s big_calls workload")).fails(69, "kind of core");

    let sampled = run(&format!("{pmcstat} -n 1000 -P big_calls -O log {workload}")).ok();
    for ran in [sampled, run("pmcstat -R log --folded -").ok()] {
        assert_eq!(ran.err.matches("% of the time, as one kind").count(), 1, "{ran:?}");
    }
    assert_eq!(stock_reads("log"), 5);
}

fn stock_reads_a_log_with_counts_from_linux() -> Outcome {
    let log = path("linux.log");
    if !run(&format!("pmcstat -R {log}")).ok().out.contains("\ncounts ") {
        return pmc_tests::world::skip("the host's kernel cannot add counts to samples");
    }
    assert!(stock_reads(&log) > 0);
    assert!(run(&format!("pmcstat -R {log} --sample-counts")).ok().out.contains("page-faults"));
    Ok(())
}
