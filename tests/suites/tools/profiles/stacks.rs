//! Whole stacks of programs without frame pointers, on the CPU and off it.

use pmc_tests::split::{self, samples_in, samples_through, shares};
use pmc_tests::tool::{Ran, command, run, run_as_nobody};
use pmc_tests::world::Outcome;

use super::{assert_split, read, sample, sample_scene};
use crate::records::{printed, records};

pmc_tests::tests![
    a_frameless_program_gets_its_true_stacks_and_the_log_only_chains,
    they_survive_an_exec_a_child_and_plugins,
    they_go_through_a_signals_frame,
    one_that_is_deeper_than_its_copy_is_marked,
    one_that_is_deeper_than_the_kernel_follows_is_marked,
    an_ordinary_user_gets_them_too,
    waits_are_weighed_by_their_length,
    waits_say_what_they_need,
    firefox_gets_each_threads_samples_in_time,
];

fn a_frameless_program_gets_its_true_stacks_and_the_log_only_chains() {
    split::fetch_frameless();
    let ran = sample("-O log --folded -", "faults 1000");
    assert_split(&ran.out);
    assert!(!ran.err.contains("stacks"), "{ran:?}");
    assert_eq!(run("pmcstat -R log --folded -").ok().out, ran.out);
    assert!(records(&printed("log"), "stack").is_empty());
    assert!(std::fs::metadata("log").unwrap().len() < 200 * samples_in(&ran.out, ""));
    assert_eq!(shares(&sample("--unwind FP --folded -", "faults 1000").out), [0; 3]);
}

fn they_survive_an_exec_a_child_and_plugins() {
    split::fetch_frameless();
    let _periods = split::ShortPeriods::allow();
    let script = "./split fork faults 500 open ./libfirst.so first open ./libsecond.so second; exec ./split faults 500";
    let folded =
        Ran::of(command("pmcstat -n 1 -P page-faults --folded - /bin/sh -c").arg(script)).ok().out;
    let thousands = ["split;step;three", "step;first", "step;second"]
        .map(|it| samples_in(&folded, &format!("main;{it};work")) / 10);
    assert_eq!(thousands, [300, 100, 100], "{folded}");
}

fn they_go_through_a_signals_frame() {
    split::fetch_frameless();
    let folded = sample_scene("--folded -", "signal 1000").out;
    assert_eq!(
        samples_through(&folded, &[";main;interrupted;", ";handler;faults;work"]),
        1000,
        "{folded}"
    );
}

fn one_that_is_deeper_than_its_copy_is_marked() {
    split::fetch_frameless();
    let folded = sample_scene("--folded -", "deep 3").out;
    assert_eq!(samples_in(&folded, "main;deep;deep;deep;deep;faults;work"), 100, "{folded}");
    let ran = sample_scene("--folded -", "deep 100");
    // A copy is shorter while the log's reader is behind, and then has only one level.
    assert_eq!(samples_through(&ran.out, &["[truncated];deep;", "faults;work"]), 100, "{ran:?}");
    ran.says("% of the stacks are cut short");
}

fn one_that_is_deeper_than_the_kernel_follows_is_marked() {
    split::fetch();
    sample("-O log", "deep 230 deep 50");
    let ran = run("pmcstat -R log --folded -").ok();
    let with_root = |root| samples_through(&ran.out, &[root, "deep;step;one;work"]);
    assert_eq!(["[truncated];deep;", "main;deep;"].map(with_root), [100, 100], "{ran:?}");
    ran.says("reach the limit");
}

fn an_ordinary_user_gets_them_too() {
    split::fetch_frameless();
    let folded = run_as_nobody("./pmcstat --folded - ./split spin 500").ok().out;
    let leaves = samples_in(&folded, "work");
    assert!(leaves > 20 && shares(&folded).iter().sum::<u64>() == leaves, "{folded}");
}

fn waits_are_weighed_by_their_length() -> Outcome {
    crate::need_root()?;
    split::fetch_frameless();
    // A busy machine makes a sleep longer.
    let is_three_to_one = |_| {
        let folded = run("pmcstat --off-cpu -O log --folded - ./scenes naps 100").ok().out;
        assert_eq!(run("pmcstat -R log --folded -").ok().out, folded);
        let [long, short] = [";main;long_nap;", ";main;short_nap;"]
            .map(|name| samples_through(&folded, &[name, "[off-cpu]"]));
        assert!(long >= 295 && short >= 98, "{folded}");
        long <= 325 && short <= 115
    };
    assert!((0..10).any(is_three_to_one));
    Ok(())
}

fn waits_say_what_they_need() {
    run("pmcstat --off-cpu --system --folded - -l 1").fails(64, "give a command or -t");
    run("pmcstat --off-cpu -P page-faults --folded - true").fails(69, "it is no clock");
    let ran = run_as_nobody("./pmcstat --off-cpu --folded - sleep 0.2");
    match ran.status {
        Some(0) => assert!(samples_through(&ran.out, &["[off-cpu]"]) >= 190, "{ran:?}"),
        _ => ran.fails(77, "kernel.perf_event_paranoid"),
    }
}

fn firefox_gets_each_threads_samples_in_time() {
    split::fetch_frameless();
    sample_scene("--firefox profile", "threads 500");
    let profile: serde_json::Value = serde_json::from_str(&read("profile")).unwrap();
    for (name, faults) in [("single", 500), ("double", 1000)] {
        let thread = profile["threads"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .expect(name);
        let (samples, strings) = (&thread["samples"], thread["stringArray"].as_array().unwrap());
        assert!((faults..faults + 30).contains(&samples["length"].as_u64().unwrap()), "{samples}");
        assert!(
            samples["timeDeltas"]
                .as_array()
                .unwrap()
                .iter()
                .skip(1)
                .any(|it| it.as_f64() > Some(0.0))
        );
        assert!(strings.contains(&"faults".into()), "{strings:?}");
    }
}
