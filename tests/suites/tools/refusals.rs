//! Each mistake gives one clear line and its status.

use pmc_tests::tool::{Ran, command, run, run_as_nobody};
use pmc_tests::world::Outcome;

use crate::need_root;

pmc_tests::tests![
    mistakes_on_the_command_line,
    a_command_that_cannot_run,
    a_denied_permission,
    no_arguments_bring_the_usage,
    no_row_gets_only_the_remedies_that_can_help,
    a_users_text_stays_text,
    a_toggle_that_comes_too_late_is_pointed_out,
];

fn mistakes_on_the_command_line() {
    for (line, status, words) in [
        ("pmcstat -p PAGE_FAULT.AL workload", 64, "did you mean \"PAGE_FAULT.ALL\"?"),
        ("pmcstat -p page-faults,usrr workload", 64, "\"usrr\" is not a qualifier"),
        ("pmcstat -u zzzzzz", 64, "no event has that name"),
        ("pmcstat -p page-faults", 64, "needs a command"),
        ("pmcstat -p", 64, "a value is required"),
        ("pmcstat --json", 64, "no command"),
        ("pmcstat --events cs,usr workload", 64, "after a colon"),
        ("pmcstat --events page-faults:z workload", 64, "\"z\" is not a qualifier"),
        ("pmcstat --json --csv workload", 64, "cannot be used with"),
        ("pmcstat --repeat 0 workload", 64, "--repeat"),
        ("pmcstat --repeat 2 -l 1 workload", 64, "whole runs"),
        ("pmcstat --compare workload", 64, "two commands"),
        ("pmcstat --compare workload 'x", 64, "quote"),
        ("pmcstat --compare workload no-such-program", 127, "no-such-program"),
        ("pmcstat --per-thread --system", 64, "counts of processes"),
        ("pmcstat --frobnicate", 64, "--frobnicate"),
        ("pmcstat -w 1s -p page-faults workload", 64, "bad time \"1s\""),
        ("pmcstat -w 0 -p page-faults workload", 64, "bad time"),
        ("pmcstat -l -1 -p page-faults workload", 64, "bad time"),
        ("pmcstat -l nan -p page-faults workload", 64, "bad time"),
        ("pmcstat -l 1e30 -p page-faults workload", 64, "bad time"),
        ("pmcstat -c 0 -p page-faults workload", 64, "-c applies to -s"),
        ("pmcstat -c x -s page-faults", 65, "bad CPU \"x\""),
        ("pmcstat -c 99999 -s page-faults", 65, "bad CPU 99999"),
        ("pmcstat -c 0-4000000000 -s page-faults", 65, "bad CPU"),
        ("pmcstat -c 1-0 -s page-faults", 65, "bad CPU list"),
        ("pmcstat -p page-faults -t 2147483647", 65, "no such process"),
        ("pmcstat -p page-faults -t 0", 65, "no such pid"),
        ("pmcstat -p page-faults -t ^nothing-has-this$", 65, "no running process"),
        ("pmcstat -p page-faults -t (", 65, "not a regular expression"),
        ("pmcstat -p page-faults,edge workload", 69, "\"edge\""),
        ("pmcstat -P page-faults", 64, "needs a command"),
        ("pmcstat -n 0 -P page-faults workload", 64, "bad period \"0\""),
        ("pmcstat -n -5 -P page-faults workload", 64, "bad period"),
        ("pmcstat -n 1000 -p page-faults workload", 64, "apply to -P and -S"),
        ("pmcstat -E -s page-faults workload", 64, "apply to -p and -P"),
        ("pmcstat -O log -p page-faults workload", 64, "nothing for -O to log"),
        ("pmcstat -P page-faults -p page-faults workload", 64, "with -O"),
        ("pmcstat -P page-faults -O log -o log workload", 64, "it is the log"),
        ("pmcstat -P page-faults -O run:one workload", 64, "./run:one"),
        ("pmcstat -P page-faults -O /no/such/log workload", 71, "/no/such/log"),
        ("pmcstat -P cycles workload", 69, "unhalted-cycles"),
        ("pmcstat -R log workload", 64, "measures nothing"),
        ("pmcstat -R /no/such/log", 66, "/no/such/log"),
        ("pmcstat -R /dev/null", 65, "empty"),
        ("pmcstat -R log:one", 64, "./log:one"),
        ("pmcstat -o /no/such/file -p page-faults workload", 71, "/no/such/file"),
        ("pmccontrol -l -s", 64, "cannot be used with"),
        ("pmccontrol -L -d 0", 64, "cannot be used with"),
        ("pmccontrol -c 0", 64, "give -d"),
        ("pmccontrol -d 1x", 65, "bad row \"1x\""),
        ("pmccontrol -d -1", 65, "bad row \"-1\""),
    ] {
        run(line).fails(status, words);
    }
}

fn a_command_that_cannot_run() {
    std::fs::write("data", "").unwrap();
    run("pmcstat -p page-faults no-such-program")
        .fails(127, "cannot run \"no-such-program\": No such file");
    run("pmcstat -p page-faults ./data").fails(126, "Permission denied");
}

fn a_denied_permission() -> Outcome {
    need_root()?;

    run_as_nobody(&format!("./pmcstat -p page-faults -t {}", std::process::id())).fails(77, "root");
    if cfg!(target_os = "freebsd") {
        run_as_nobody("./pmcstat -s page-faults ./workload")
            .fails(77, "security.bsd.unprivileged_syspmcs");
        run_as_nobody("./pmccontrol -d 0").fails(77, "run as root");
    }
    Ok(())
}

fn no_arguments_bring_the_usage() {
    for tool in ["pmcstat", "pmccontrol"] {
        let ran = run(tool);
        assert!(ran.status == Some(64) && ran.err.contains(&format!("Usage: {tool}")), "{ran:?}");
        assert_eq!(run(&format!("{tool} -h")).ok().out, ran.err);
        assert!(ran.err.lines().count() < 24 && ran.err.lines().all(|line| line.len() <= 80));
        let help = run(&format!("{tool} --help")).ok().out;
        assert!(help.matches(&format!(":\n    {tool} ")).count() > 3, "no examples: {help}");
    }
}

fn no_row_gets_only_the_remedies_that_can_help() -> Outcome {
    if cfg!(target_os = "freebsd") {
        need_root()?;
    }
    let remedies = |options: &str| {
        let err = run(&format!("pmcstat {options} true")).err;
        assert!(err.contains("no row is free"), "{options}: {err}");
        (err.contains("--multiplex"), err.contains("pmccontrol -e"))
    };
    assert_eq!(remedies(&"-p page-faults ".repeat(17)), (true, false));
    assert_eq!(remedies(&"-P page-faults ".repeat(17)), (false, false));
    run("pmccontrol -d *").ok();
    let disabled = std::panic::catch_unwind(|| remedies("-p page-faults"));
    run("pmccontrol -e *").ok();
    assert_eq!(disabled.unwrap(), (false, true));
    Ok(())
}

fn a_users_text_stays_text() {
    let hostile = "x\x1b[2J\ny";
    for arguments in
        [["-p", hostile, "true"], ["-p", "faults", hostile], ["-pfaults", "-t", hostile]]
    {
        let ran = Ran::of(command("pmcstat").args(arguments));
        assert!(ran.err.lines().count() == 1 && ran.err.contains("x\\u{1b}[2J\\ny"), "{ran:?}");
    }
}

fn a_toggle_that_comes_too_late_is_pointed_out() {
    assert!(
        run("pmcstat -p page-faults -d workload")
            .ok()
            .err
            .starts_with("pmcstat: the last -d has no effect")
    );
    assert!(run("pmcstat -q -p page-faults -d workload").ok().err.starts_with('#'));
}
