//! Loading and unloading, sysctls, and events that other modules define.

use std::process::Child;

use libpmc::{Pmc, Request};
use nix::sys::signal::{SIGBUS, SIGKILL, kill};
use nix::unistd::Pid;
use pmc_tests::harness::eventually;
use pmc_tests::module::Loaded;
use pmc_tests::os::set_sysctl;
use pmc_tests::tool::{Ran, command, run, run_as_nobody, spawn};

use crate::fixtures::sysctl;

pmc_tests::tests![
    a_missing_driver_is_named,
    sysctls_describe_and_steer_the_driver,
    the_console_is_told_of_the_classes,
    another_releases_module_is_refused_with_both_versions,
    a_modules_own_event_is_listed_and_counted,
    the_profiling_clock_runs_while_it_is_counted,
    unloading_while_counters_run_leaves_nothing,
    a_hundred_loads_and_unloads_leave_the_console_clean,
];

/// The driver's allocations, if its malloc type exists.
pub fn allocations() -> Option<u64> {
    allocations_of("hwpmc")
}

pub fn allocations_of(malloc_type: &str) -> Option<u64> {
    let (table, name) = (run("vmstat -m").ok().out, format!("{malloc_type} "));
    let line = table.lines().find_map(|line| line.trim_start().strip_prefix(&name))?;
    line.split_whitespace().next()?.parse().ok()
}

fn a_missing_driver_is_named() {
    for line in
        ["pmcstat -p page-faults workload", "pmcstat -L", "pmccontrol -l", "pmccontrol -d 0"]
    {
        run(line).fails(69, "kldload hwpmc");
    }
}

fn sysctls_describe_and_steer_the_driver() {
    let _driver = Loaded::new("hwpmc");
    let cpuid = sysctl("kern.hwpmc.cpuid");
    assert!(
        cpuid.split('-').count() == 4
            && (cpuid.starts_with("AuthenticAMD-") || cpuid.starts_with("GenuineIntel-"))
    );

    let pmc = Pmc::open().unwrap();
    let calls = pmc.statistics().unwrap().syscalls;
    assert_eq!(sysctl("kern.hwpmc.stats.syscalls"), calls.to_string());

    let merges = || sysctl("kern.hwpmc.stats.merges").parse::<u64>().unwrap();
    run("pmcstat -n 1 -S CLOCK.HARD -O log workload faults 20000").ok();
    assert_eq!(merges(), 0, "no chain was to go on into the program");
    run("pmcstat -U -n 1 -S CLOCK.HARD -O log workload faults 20000").ok();
    assert!(merges() > 0);
    assert_eq!(sysctl("kern.hwpmc.stats.overwrites"), "0");

    set_sysctl(c"kern.hwpmc.mincount", 77).unwrap();
    let sampler =
        pmc.allocate(&Request::new("page-faults", libpmc::Mode::ProcessSampling).count(1)).unwrap();
    assert_eq!(pmc.rows(0).unwrap()[0].user.as_ref().unwrap().period, 77);
    drop(sampler);

    set_sysctl(c"security.bsd.unprivileged_syspmcs", 1).unwrap();
    run_as_nobody("./pmcstat -s page-faults ./workload").ok();
}

/// The console's text since the last call, without the line that each load adds.
pub fn console() -> String {
    let text = run("dmesg -c").ok().out;
    let is_news = |line: &&str| !line.starts_with("hwpmc: SOFT/") && !line.trim().is_empty();
    text.split_inclusive('\n').filter(is_news).collect()
}

fn the_console_is_told_of_the_classes() {
    let _driver = Loaded::new("hwpmc");
    let text = run("dmesg").ok().out;
    let line = text.lines().last().unwrap();
    assert!(line.starts_with("hwpmc: SOFT/16/64/0x67<INT,USR,SYS,REA,WRI> "), "{line}");
    let classes = Pmc::open().unwrap().machine().classes.clone();
    assert_eq!(line.split(' ').count(), 1 + classes.len(), "{line}");
    for class in classes {
        assert!(
            line.contains(&format!(" {}/{}/{}/", class.class, class.rows, class.width)),
            "{line}"
        );
    }
}

fn another_releases_module_is_refused_with_both_versions() {
    let kernel = sysctl("kern.osreldate");
    let other = if kernel.starts_with("14") { 15 } else { 14 };
    assert_eq!(run(&format!("kldload ./{other}/hwpmc.ko")).status, Some(1));
    let text = console();
    let line = text.lines().rfind(|line| line.starts_with("hwpmc: ")).unwrap();
    assert!(line.contains(&format!("for FreeBSD {other}.")) && line.contains(&kernel), "{line}");
    assert!(!run("kldstat").ok().out.contains("hwpmc"));
    let _driver = Loaded::new("hwpmc");
    assert!(run("pmcstat -p page-faults workload faults 100").ok().total(0) > 100);
}

fn a_modules_own_event_is_listed_and_counted() {
    let _driver = Loaded::new("hwpmc");
    assert!(!run("pmccontrol -L").ok().out.contains("PMCTEST"));
    let module = Loaded::new("pmctest");
    assert!(run("pmccontrol -L").ok().out.contains("\tPMCTEST_DEMO.TICK\n"));
    assert_eq!(
        run("pmcstat -p pmctest_demo.tick sysctl debug.pmctest.fire=4321").ok().counts(),
        [[4321]]
    );

    let pmc = Pmc::open().unwrap();
    let counters = [(); 2].map(|()| pmc.allocate(&Request::process("PMCTEST_DEMO.TICK")).unwrap());
    assert_eq!(sysctl("debug.pmctest.users"), "1", "one call for the first use");
    assert!(run("kldunload pmctest").err.contains("busy"));
    drop(counters);
    assert_eq!(sysctl("debug.pmctest.users"), "0", "one call for the last release");
    drop(module);
    assert!(!run("pmccontrol -L").ok().out.contains("PMCTEST"));
}

fn the_profiling_clock_runs_while_it_is_counted() {
    let _driver = Loaded::new("hwpmc");
    let ran = run("pmcstat -p CLOCK.PROF -p CLOCK.STAT workload spin 500").ok();
    assert!(ran.total(1) > 0 && ran.total(0) > 2 * ran.total(1), "{ran:?}");
}

/// Counters of both modes whose targets fork, create threads and fault without a pause.
fn start_counting() -> Vec<Child> {
    let forever = "faults 50 threads 20 child 20 ".repeat(2000);
    let lines = [
        format!("pmcstat -w 0.01 -o /dev/null -d -p page-faults -p tsc workload {forever}"),
        "pmcstat -w 0.01 -o /dev/null -s LOCK.FAILED".to_owned(),
    ];
    let children = lines.map(|line| {
        let mut pmcstat = command(&line);
        std::os::unix::process::CommandExt::process_group(&mut pmcstat, 0).spawn().unwrap()
    });
    eventually("the counters run", || {
        let listing = run("pmccontrol -l").ok().out;
        listing.contains("LOCK.FAILED")
            && listing.lines().any(|line| line.contains("TSC ") && line.contains("THREAD"))
    });
    children.into()
}

fn expect_told_of_unload(children: Vec<Child>) {
    for mut pmcstat in children {
        pmcstat.wait().unwrap();
        let _ = kill(Pid::from_raw(-(pmcstat.id() as i32)), SIGKILL);
        Ran::wait(pmcstat).fails(69, "hwpmc has been unloaded");
    }
}

fn unloading_while_counters_run_leaves_nothing() {
    console();
    let driver = Loaded::new("hwpmc");
    let children = start_counting();
    let mut plain_owner = spawn("/usr/sbin/pmcstat -s PAGE_FAULT.WRITE");
    eventually("stock's pmcstat counts", || {
        run("pmccontrol -l").out.matches("PAGE_FAULT.WRITE").count() == 2
    });
    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(allocations() > Some(0));
    drop(driver);

    assert_eq!(allocations(), None);
    expect_told_of_unload(children);
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&plain_owner.wait().unwrap()),
        Some(SIGBUS as i32)
    );
    // The kernel reports memory that a module has leaked.
    let added = console();
    assert!(
        added
            .lines()
            .all(|line| line.contains("(pmcstat)") && line.contains("exited on signal 10")),
        "{added}"
    );
}

fn a_hundred_loads_and_unloads_leave_the_console_clean() {
    console();
    for round in 0..100 {
        let driver = Loaded::new("hwpmc");
        if round % 10 == 0 {
            let children = start_counting();
            drop(driver);
            expect_told_of_unload(children);
        } else {
            assert!(run("pmcstat -p page-faults workload faults 100").ok().total(0) > 100);
        }
    }
    assert_eq!(console(), "");
    assert_eq!(allocations(), None);
}
