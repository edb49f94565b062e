//! Metrics that a user defines over software events.

use libpmc::Pmc;
use pmc_tests::tool::run;
use pmc_tests::world::{Outcome, skip};
use serde_json::Value;

use crate::data::{counter, last, objects};

pmc_tests::tests![
    a_metric_is_the_arithmetic_on_the_counts,
    a_metric_is_repeated_compared_and_gated,
    a_metric_without_a_value_says_why_and_its_name_stays_text,
    top_down_needs_a_pmu,
];

const TIME: &str = if cfg!(target_os = "linux") { "task-clock" } else { "CLOCK.HARD" };

fn a_metric_is_the_arithmetic_on_the_counts() {
    let line = |format| {
        format!(
            "pmcstat {format} --metrics per_ms=page-faults/({TIME}/1e6),twice=2*per_ms workload faults 3000 spin 150"
        )
    };
    let all = objects(&run(&line("--json -w 0.1 --events page-faults")).ok().err);
    for object in [&all[0], all.last().unwrap()] {
        let count = |event| counter(object, event)["value"].as_f64().unwrap();
        let expected = count("page-faults") / (count(TIME) / 1e6);
        for (metric, (name, value)) in object["metrics"]
            .as_array()
            .unwrap()
            .iter()
            .zip([("per_ms", expected), ("twice", 2.0 * expected)])
        {
            assert!(
                metric["name"] == name
                    && (metric["value"].as_f64().unwrap() / value - 1.0).abs() < 1e-12,
                "{object}"
            );
        }
        assert_eq!(object["counters"].as_array().unwrap().len(), 2);
    }
    run(&line("--csv")).ok().says("\ntwice,metric,,");
    assert_eq!(
        run("pmcstat --metrics third=page-faults/page-faults/3 true")
            .ok()
            .err
            .lines()
            .next()
            .unwrap()
            .trim(),
        "0.3333    third"
    );
}

fn a_metric_is_repeated_compared_and_gated() {
    let options = "--metrics thousands=page-faults/1000 --repeat 3";
    let all =
        last(&run(&format!("pmcstat --json {options} --save base workload faults 1000")).ok());
    let mean = |it: &Value| it["mean"].as_f64().unwrap();
    assert!(
        (mean(&all["metrics"][0]) * 1000.0 - mean(counter(&all, "page-faults"))).abs() < 1e-6,
        "{all}"
    );
    run(&format!(
        "pmcstat {options} --baseline base --max-increase thousands=50 workload faults 3000"
    ))
    .exits(1)
    .says("thousands has risen");
    run(&format!("pmcstat {options} --compare true true")).ok().says("  thousands ");
}

fn a_metric_without_a_value_says_why_and_its_name_stays_text() {
    let empty = "--metrics +<b>\x1b\"=1/(page-faults*0) true";
    let metric = &last(&run(&format!("pmcstat --json {empty}")).ok())["metrics"][0];
    assert!(
        metric["value"].is_null()
            && metric["reason"] == "it divides by 0"
            && metric["name"] == "+<b>\x1b\"",
        "{metric}"
    );
    run(&format!("pmcstat {empty}")).ok().says("# +<b>\\u{1b}\": no value: it divides by 0");
    run(&format!("pmcstat --repeat 2 {empty}")).ok().says("no value");
    run(&format!("pmcstat --csv {empty}")).ok().says("\n\"'+<b>\\u{1b}\"\"\",metric,,,");
    for (metrics, why) in [
        ("a=page-faults/no-such", "\"no-such\" is missing"),
        ("a=page-faults-faults", "put spaces around the -"),
        ("a=b,b=a+1", "names itself"),
        ("a=1,A=2", "defined twice"),
        ("a=(1", "should come"),
        ("no_such", "pmccontrol --metrics"),
    ] {
        run(&format!("pmcstat --metrics {metrics} true")).fails(64, why);
    }
    run("pmccontrol --metrics --cpuid GenuineIntel-6-8F")
        .ok()
        .prints("Backend_Bound (%) [TopdownL1]\n\tThe slots");
}

fn top_down_needs_a_pmu() -> Outcome {
    if Pmc::open().unwrap().machine().no_pmu().is_none() {
        return skip("this machine has a PMU");
    }
    run("pmcstat --topdown true").fails(69, "there is no PMU");
    run("pmcstat --topdown=2 true").fails(69, "there is no PMU");
    run("pmcstat --metrics ipc=instructions/cpu-cycles true").fails(69, "instructions");
    Ok(())
}
