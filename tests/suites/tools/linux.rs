//! What only Linux has: limits on ordinary users, and tracepoints.

use std::fs;

use pmc_tests::os;
use pmc_tests::tool::{assert_total_scales, run, run_as_nobody};
use pmc_tests::world::{Outcome, skip};

use crate::need_root;

pmc_tests::tests![
    an_ordinary_user_never_sees_a_false_zero,
    resource_usage_stands_in_where_perf_is_denied,
    clocks_tick_at_their_documented_rates,
    tracepoints_tell_reads_from_writes,
    without_tracefs_the_refusal_says_how_to_mount_it,
];

fn an_ordinary_user_never_sees_a_false_zero() -> Outcome {
    if fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() != "2" {
        return skip("kernel.perf_event_paranoid is not 2");
    }
    let count =
        |event: &str| run_as_nobody(&format!("./pmcstat -p {event} ./workload naps 50 spin 30"));
    assert!(count("PAGE_FAULT.ALL").ok().err.contains("\n# p/PAGE_FAULT.ALL: user mode only"));
    let switches = count("context-switches").ok();
    switches.says("\n# p/context-switches: from resource usage");
    assert!(switches.total(0) >= 50, "{switches:?}");
    for event in [
        "cpu-migrations",
        "page-faults,os",
        "context-switches,usr",
        "tsc",
        "LOCK.FAILED",
        "INTR.ALL",
        "PAGE_FAULT.WRITE",
    ] {
        let ran = count(event);
        assert!(matches!(ran.status, Some(69 | 77)) && ran.counts().is_empty(), "{event}: {ran:?}");
    }
    run_as_nobody("./pmcstat -s page-faults ./workload").fails(77, "perf_event_paranoid");

    let listing = run_as_nobody("./pmccontrol -L").ok().out;
    for event in listing.lines().filter_map(|line| line.strip_prefix('\t')) {
        assert!(count(event).ok().total(0) > 0 || event == "PAGE_FAULT.MAJOR", "{event}");
    }
    Ok(())
}

fn resource_usage_stands_in_where_perf_is_denied() {
    os::deny_perf_event_open();
    for (flag, factor) in [("", 5), ("-d", 6)] {
        assert_total_scales(factor, |n| {
            format!("pmcstat {flag} -p page-faults workload faults {n} threads {n} child {n}")
        });
    }
    let ran = run("pmcstat -p page-faults -p cs -p task-clock workload naps 40 spin 50").ok();
    assert!(ran.total(1) >= 40 && (50_000_000..500_000_000).contains(&ran.total(2)), "{ran:?}");
    let marks: Vec<_> = ran.err.lines().skip(2).collect();
    assert!(
        marks.len() == 1
            && marks[0].starts_with("# p/page-faults, p/cs, p/task-clock: from resource usage")
    );
    assert!(marks[0].contains("kernel.perf_event_paranoid"));
    run(&format!("pmcstat -p page-faults -t {}", std::process::id())).fails(77, "perf_event_");
}

fn clocks_tick_at_their_documented_rates() {
    let ran =
        run("pmcstat -p CPU_TIME -p CLOCK.HARD -p CLOCK.STAT -p CLOCK.PROF workload spin 200").ok();
    let nanoseconds = ran.total(0);
    assert!(nanoseconds >= 190_000_000, "{ran:?}");
    for (column, rate) in [(1, 1000), (2, 127), (3, 8128)] {
        assert!(
            ran.total(column).abs_diff(nanoseconds * rate / 1_000_000_000) <= 1 + rate / 1000,
            "{ran:?}"
        );
    }
}

fn tracepoints_tell_reads_from_writes() -> Outcome {
    need_root()?;
    os::mount_privately("tmpfs", "/sys/kernel/tracing", Some("tmpfs"))?;
    os::mount_privately("tracefs", "/sys/kernel/tracing", Some("tracefs"))?;
    let listing = run("pmccontrol -L").ok().out;
    if !listing.contains("\tPAGE_FAULT.WRITE\n") {
        return skip("this kernel has no page-fault tracepoints");
    }
    assert!(listing.contains("\tINTR.STRAY\n"), "{listing}");
    for (event, factor) in
        [("PAGE_FAULT.WRITE", 5), ("PAGE_FAULT.READ", 0), ("PAGE_FAULT.WRITE,os", 0)]
    {
        assert_total_scales(factor, |n| {
            format!("pmcstat -p {event} workload faults {n} threads {n}")
        });
    }
    assert!(run("pmcstat -p PAGE_FAULT.READ workload").ok().total(0) > 0);
    Ok(())
}

fn without_tracefs_the_refusal_says_how_to_mount_it() -> Outcome {
    need_root()?;
    os::mount_privately("tmpfs", "/sys/kernel/tracing", Some("tmpfs"))?;
    run("pmcstat -p LOCK.FAILED workload").fails(69, "mount -t tracefs");
    assert!(!run("pmccontrol -L").ok().out.contains("LOCK.FAILED"));
    Ok(())
}
