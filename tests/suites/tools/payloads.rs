//! Counts with each sample and overflows, on software events, and the refusal of what needs a PMU.

use libpmc::{ErrorKind, Flags, Mode, Pmc, Request};
use pmc_tests::harness::on_stock;
use pmc_tests::log::each_record;
use pmc_tests::os::pin;
use pmc_tests::pages::touch;
use pmc_tests::split::{self, ShortPeriods};
use pmc_tests::tool::{Ran, run, run_as_nobody};
use pmc_tests::world::{Outcome, skip};
use pmclog::Record;

pmc_tests::tests![
    each_function_has_its_share_of_every_count,
    a_group_follows_children_and_cpus,
    a_group_that_names_no_event_has_the_machines_best,
    a_member_counts_only_while_it_runs,
    #[cfg(target_os = "linux")]
    an_event_of_two_tracepoints_is_one_in_a_group,
    threads_have_their_own_differences,
    overflows_are_counted_on_each_cpu,
    what_the_machine_lacks_is_refused_with_its_reason,
    options_that_clash_are_refused,
    a_log_without_the_records_says_how_to_get_them,
];

/// Whether this is a Linux before 6.12.
fn is_old_linux() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    cfg!(target_os = "linux") && version < vec![6, 12]
}

fn need_ours() -> Outcome {
    match (on_stock(), is_old_linux()) {
        (true, _) => skip("stock's module has none of this"),
        (_, true) => skip("it needs Linux 6.12"),
        _ => Ok(()),
    }
}

/// The samples and the first member's count in the line of `function`.
fn figures(ran: &Ran, function: &str) -> [u64; 2] {
    let row = ran.row(function);
    [0, 2].map(|column| row[column].parse().unwrap())
}

/// With a period of 1, each count belongs to its own sample's function.
#[track_caller]
fn assert_split(ran: &Ran) {
    for (function, pages) in [("three", 600), ("two", 400), ("one", 200)] {
        // Its code and its stack can fault too.
        let [samples, count] = figures(ran, function);
        assert!(samples == count && (pages..=pages + 5).contains(&count), "{ran:?}");
    }
}

fn fetch() -> &'static str {
    split::fetch();
    pin(0);
    "./split faults 200"
}

fn each_function_has_its_share_of_every_count() -> Outcome {
    need_ours()?;
    let (workload, _periods) = (fetch(), ShortPeriods::allow());
    let options = "--sample-counts -n 1 -P page-faults -p PAGE_FAULT.ALL -p page-faults,usr";
    let ran = run(&format!("pmcstat {options} {workload}")).ok();
    assert_split(&ran);
    assert_eq!(ran.row("two")[4], ran.row("two")[2]);
    assert!(!ran.out.contains("IPC") && ran.total(0) >= figures(&ran, "[total]")[1], "{ran:?}");

    assert_eq!(run(&format!("pmcstat {options} -O log {workload}")).ok().out, "");
    assert_split(&run("pmcstat -R log --sample-counts").ok());
    // The counts of a sample that is left out go with it.
    for filter in ["-c 1", "-i 1"] {
        let ran = run(&format!("pmcstat -R log {filter} --sample-counts")).ok();
        assert!(ran.out.is_empty() && ran.err.contains("empty"), "{ran:?}");
    }
    assert!(!run("pmcstat -R log -c 1").ok().out.contains("counts "));
    let line = format!("./pmcstat {options} {workload}");
    assert_split(&run_as_nobody(&line).ok());
    Ok(())
}

fn a_group_follows_children_and_cpus() -> Outcome {
    need_ours()?;
    let (_, _periods) = (fetch(), ShortPeriods::allow());
    let options = "--sample-counts -d -n 1 -P page-faults -p page-faults";
    assert_split(&run(&format!("pmcstat {options} ./split faults 100 fork faults 100")).ok());
    crate::need_root()?;
    // Other programs fault on that CPU too, and have their own samples.
    let options = "--sample-counts -f threshold=0 -c 0 -N -n 1 -S page-faults -s page-faults";
    let ran = run(&format!("pmcstat {options} ./split faults 200")).ok();
    if !ran.err.contains(" 0 lost") {
        return skip("other programs faulted too fast for every fault of CPU 0 to be logged");
    }
    assert_split(&ran);
    Ok(())
}

fn a_group_that_names_no_event_has_the_machines_best() -> Outcome {
    need_ours()?;
    let ran = run("pmcstat --sample-counts workload faults 3000 spin 200").ok();
    assert!(ran.out.contains(" page-faults") && ran.out.contains("[total]"), "{ran:?}");
    assert_ne!(ran.out.contains("IPC"), ran.err.contains("no IPC"), "{ran:?}");
    Ok(())
}

fn a_member_counts_only_while_it_runs() -> Outcome {
    need_ours()?;
    pin(0);
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(std::fs::File::create("log").unwrap()).unwrap();
    let request = |mode| Request::new("page-faults", mode).flags(Flags::SAMPLE_COUNTS);
    let sampler = pmc.allocate(&request(Mode::ProcessSampling).count(1000)).unwrap();
    let member = pmc.allocate(&request(Mode::ProcessCounting)).unwrap();
    sampler.start().unwrap();
    touch(1500);
    member.start().unwrap();
    touch(2000);
    member.stop().unwrap();
    touch(1000);
    if cfg!(target_os = "linux") {
        for mode in [Mode::ProcessCounting, Mode::ProcessSampling] {
            assert_eq!(pmc.allocate(&request(mode)).unwrap_err().kind(), ErrorKind::Unsupported);
        }
    }
    assert!((2000..=2005).contains(&member.read().unwrap().value));
    drop((member, sampler, log));
    let mut seen = Vec::new();
    each_record("log", |record| {
        if let Record::Counts { counts, .. } = record {
            seen.push(counts.iter().map(|count| count.events).sum::<u64>());
        }
    });
    // Only on Linux does the sample after a stop have what was counted before it.
    assert!(matches!(seen[..], [0, 450..=550, 1000, 0 | 450..=550]), "{seen:?}");
    Ok(())
}

#[cfg(target_os = "linux")]
fn an_event_of_two_tracepoints_is_one_in_a_group() -> Outcome {
    need_ours()?;
    crate::need_root()?;
    pmc_tests::os::mount_privately("tmpfs", "/sys/kernel/tracing", Some("tmpfs"))?;
    pmc_tests::os::mount_privately("tracefs", "/sys/kernel/tracing", Some("tracefs"))?;
    if !run("pmccontrol -L").ok().out.contains("\tPAGE_FAULT.WRITE\n") {
        return skip("this kernel has no page-fault tracepoints");
    }
    pin(0);
    let events = "-n 1000 -P page_fault.write -p page_fault.write -p page_fault.read";
    let ran = run(&format!("pmcstat --sample-counts {events} workload faults 10000")).ok();
    let [samples, writes] = figures(&ran, "[total]");
    let reads: u64 = ran.row("[total]")[4].parse().unwrap();
    assert!(samples == 10 && (10_000..10_100).contains(&writes) && reads < 500, "{ran:?}");
    Ok(())
}

fn threads_have_their_own_differences() -> Outcome {
    need_ours()?;
    let _periods = ShortPeriods::allow();
    let events = "-d -n 1 -P page-faults -p page-faults";
    let ran = run(&format!("pmcstat --sample-counts {events} workload threads 200 child 200")).ok();
    let [samples, count] = figures(&ran, "[total]");
    assert!(count > 1000 && count == ran.total(0), "{ran:?}");
    assert!(samples == count || !ran.err.contains(" 0 lost"), "{ran:?}");
    Ok(())
}

fn overflows_are_counted_on_each_cpu() -> Outcome {
    need_ours()?;
    let pmc = Pmc::open().unwrap();
    if !pmc.machine().active_cpus.starts_with(&[0, 1]) {
        return skip("it needs CPUs 0 and 1");
    }
    pin(0);
    // No CPU's events, nor their sum, come near the end of a period.
    let line = "--overflows-only -n 2000 -P page-faults,usr";
    let workload = "workload faults 6000 cpu 1 faults 4400";
    let direct = run(&format!("pmcstat {line} {workload}")).ok();
    run(&format!("pmcstat {line} -O log {workload}")).ok();
    for ran in [direct, run("pmcstat -R log --overflows-only").ok()] {
        let rows = ran.out.lines().skip(1).map(|line| line.split_whitespace().collect::<Vec<_>>());
        let expected = [("0", "3"), ("1", "2"), ("all", "5")];
        assert!(rows.eq(expected.map(|(cpu, n)| [cpu, n, "2000", "page-faults,usr"])), "{ran:?}");
        assert_eq!(ran.err, "");
    }
    assert!(!run("pmcstat -R log").ok().out.contains("callchain"));

    let _log = pmc.open_log(std::fs::File::create("log").unwrap()).unwrap();
    let request = Request::new("page-faults", Mode::ProcessSampling).count(1000);
    let counter = pmc.allocate(&request.clone().flags(Flags::OVERFLOWS_ONLY)).unwrap();
    counter.start().unwrap();
    touch(4200);
    assert_eq!([0, 1].map(|cpu| counter.overflows(cpu).unwrap()), [4, 0]);
    assert_eq!(
        pmc.allocate(&request).unwrap().overflows(0).unwrap_err().kind(),
        ErrorKind::Invalid
    );
    Ok(())
}

fn what_the_machine_lacks_is_refused_with_its_reason() -> Outcome {
    let classes = Pmc::open().unwrap().machine().classes.clone();
    // Stock's module lacks these on any machine.
    if !on_stock() && classes.iter().any(|info| info.class.is_hardware()) {
        return skip("this machine has a PMU");
    }
    let on_linux = cfg!(target_os = "linux").then_some("own timer");
    for (options, ours, stocks) in [
        ("--branches -P page-faults", Some("LBR"), "cannot record branches"),
        ("--branches", Some("LBR"), "cannot record branches"),
        ("--energy -P page-faults", Some("RAPL"), "cannot measure energy"),
        ("-s energy-pkg", Some("RAPL"), "cannot measure energy"),
        ("-P page-faults,precise", Some("precise"), "precise"),
        ("-P instructions,precise", Some("instructions,precise"), "instructions,precise"),
        ("--rotate-on page-faults -p page-faults", on_linux, "own hwpmc cannot"),
        (
            "--sample-counts -P page-faults -p page-faults",
            is_old_linux().then_some("6.12"),
            "cannot add counts",
        ),
        ("--overflows-only -P page-faults", None, "cannot count overflows"),
    ] {
        let ran = run(&format!("pmcstat {options} workload"));
        match if on_stock() { Some(stocks) } else { ours } {
            Some(words) => ran.fails(69, words),
            None => drop(ran.ok()),
        }
    }
    Ok(())
}

fn options_that_clash_are_refused() {
    for (options, words) in [
        ("--overflows-only --branches true", "takes no samples"),
        ("--overflows-only --folded - true", "takes no samples"),
        ("--sample-counts --multiplex -p page-faults true", "cannot take turns"),
        ("--sample-counts -P page-faults -s page-faults true", "-p with -P"),
        ("--sample-counts -P page-faults -d -d -p page-faults true", "-d before"),
        ("--rotate-on page-faults true", "there is none"),
        ("--rotate-on page-faults -p page-faults --repeat 2 true", "one run"),
        ("--rotate-on page-faults -R log", "measures nothing"),
        ("--branches --repeat 2 true", "one run"),
    ] {
        run(&format!("pmcstat {options}")).fails(64, words);
    }
}

fn a_log_without_the_records_says_how_to_get_them() {
    run("pmcstat -n 1000 -P page-faults -O log workload faults 3000").ok();
    for option in ["--branches", "--sample-counts", "--energy", "--overflows-only"] {
        let ran = run(&format!("pmcstat -R log {option}")).ok();
        assert!(ran.out.is_empty() && ran.err.contains(&format!("with {option}")), "{ran:?}");
    }
}
