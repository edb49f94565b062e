//! `--repeat` and `--compare`, and what a terminal gets.

use std::fs;
use std::io::Read;

use pmc_tests::tool::{Ran, command, path, run};
use serde_json::Value;

use crate::data::{counter, last};

pmc_tests::tests![
    repeats_give_the_spread_and_leave_out_failures,
    five_percent_more_faults_is_a_difference,
    a_command_does_not_differ_from_itself,
    a_command_that_fails_is_not_compared,
    an_interrupt_keeps_the_runs_so_far,
    a_terminal_gets_a_bar_and_colour_unless_told,
];

fn compare(options: &str, steps: [&str; 2]) -> Ran {
    let lines = steps.map(|steps| format!("'{}' {steps}", path("workload")));
    Ran::of(command(&format!("pmcstat {options} --compare")).args(lines))
}

fn counters(ran: &Ran) -> Vec<Value> {
    last(ran)["counters"].as_array().unwrap().clone()
}

fn repeats_give_the_spread_and_leave_out_failures() {
    // Run N touches N thousand pages, and the fourth fails.
    let script = format!(
        "read n <n; echo $((n + 1)) >n; exec '{}' faults ${{n}}000 exit $((n == 4 ? 7 : 0))",
        path("workload")
    );
    fs::write("script", script).unwrap();
    fs::write("n", "1\n").unwrap();
    let ran = run("pmcstat --json --repeat 4 -p page-faults /bin/sh script");
    let all = last(&ran);
    let number = |field: &str| counter(&all, "page-faults")[field].as_f64().unwrap();
    assert!(
        ran.status == Some(7) && number("runs") == 3.0 && number("failed_runs") == 1.0,
        "{all}"
    );
    for difference in
        [number("max") - number("mean"), number("mean") - number("min"), number("stddev")]
    {
        assert!((difference - 1000.0).abs() < 30.0, "{all}");
    }
    fs::write("n", "3\n").unwrap();
    let text = run("pmcstat --repeat 3 /bin/sh script").err;
    assert!(text.contains("1 of 3 runs failed (exit status: 7)"), "{text}");
}

fn five_percent_more_faults_is_a_difference() {
    let steps = ["faults 2000", "faults 2100"];
    let all = counters(&compare("--json --repeat 10", steps).ok());
    let faults = all.iter().rfind(|it| it["event"] == "page-faults").unwrap();
    let number = |field: &str| faults[field].as_f64().unwrap();
    assert!(faults["significant"] == true && faults["command_index"] == 1, "{faults}");
    assert!(number("change_low") > 90.0 && number("change_high") < 110.0, "{faults}");
    let text = compare("--repeat 10 --events page-faults", steps).ok().err;
    assert!(
        text.lines().any(|line| line.contains("page-faults") && line.ends_with("higher")),
        "{text}"
    );
}

fn a_command_does_not_differ_from_itself() {
    let differs = |_: &u32| {
        let all = counters(&compare("--json --repeat 4", ["faults 100"; 2]).ok());
        assert!(all.iter().filter(|it| it["significant"].is_boolean()).count() >= 4);
        all.iter().any(|it| it["significant"] == true)
    };
    // An emulated guest takes a second for each run.
    let (tries, allowed) =
        if std::env::var_os("PMC_TEST_GUEST").is_some() { (4, 1) } else { (20, 2) };
    assert!((0..tries).filter(differs).count() <= allowed);
}

fn a_command_that_fails_is_not_compared() {
    let ran = compare("--repeat 3", ["faults 1", "exit 9"]);
    assert!(ran.status == Some(9) && ran.err.contains("3 of 3 runs failed"), "{ran:?}");
    assert!(ran.err.contains("nothing to compare") && ran.err.matches("elapsed").count() == 1);
}

fn an_interrupt_keeps_the_runs_so_far() {
    fs::write("script", "read n <n; echo $((n + 1)) >n; [ $n != 3 ] || kill -INT $PPID").unwrap();
    fs::write("n", "1\n").unwrap();
    let ran = run("pmcstat --json --repeat 1000 /bin/sh script");
    assert!(ran.status == Some(130) && last(&ran)["commands"][0]["runs"] == 2, "{ran:?}");
}

fn a_terminal_gets_a_bar_and_colour_unless_told() {
    let shown = |no_colour: &str| {
        let (mut terminal, slave) = pmc_tests::os::open_terminal();
        let mut pmcstat = command("pmcstat --repeat 3 workload faults 2000");
        pmcstat.env("TERM", "xterm").env("NO_COLOR", no_colour).stderr(slave);
        let child = pmcstat.spawn().unwrap();
        drop(pmcstat);
        let mut text = Vec::new();
        // A terminal whose other end has closed may give an error.
        let _ = terminal.read_to_end(&mut text);
        Ran::wait(child).ok();
        String::from_utf8(text).unwrap()
    };
    let (coloured, plain) = (shown(""), shown("1"));
    assert!(coloured.contains("\x1b[1m") && coloured.contains(" of 3 ["), "{coloured:?}");
    assert!(
        !plain.contains("\x1b[0m") && plain.contains(" of 3 [") && plain.contains(" 2,"),
        "{plain:?}"
    );
    assert!(!run("pmcstat --repeat 2 workload").ok().err.contains(['\x1b', '\r']));
}
