//! Logs between our tools and stock's, call chains in a real kernel, and unloading under a log.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use libpmc::{Mode, Pmc, Request};
use nix::sys::signal::{SIGBUS, SIGIO, SIGKILL, SigHandler, SigSet, kill, killpg, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use pmc_tests::harness::{Tests, eventually};
use pmc_tests::log::LogFile;
use pmc_tests::module::Loaded;
use pmc_tests::named;
use pmc_tests::os::{exit_now, set_sysctl};
use pmc_tests::pages::touch;
use pmc_tests::tool::{Ran, command, path, run};

use crate::fixtures::STOCK;
use crate::module::{allocations, console};

pmc_tests::tests![
    stocks_pmcstat_samples_on_our_module,
    stocks_pmcstat_reads_our_logs_from_both_systems,
    stocks_report_names_the_callers_in_our_chains,
    instructions_are_sampled_while_faults_and_lock_failures_are_counted,
    many_short_processes_get_as_many_samples_as_one_long_one,
    the_kernels_memory_does_not_grow_with_a_log,
    a_log_that_fills_wakes_its_writer,
    writers_that_share_a_channel_sleep_together,
    a_write_that_fails_is_signalled_and_reported,
    a_socket_that_does_not_block_gets_the_whole_log,
    an_unload_does_not_wait_for_a_stalled_reader,
    unloading_while_sampling_leaves_the_console_clean,
];

/// For a guest that has stock's module loaded.
pub const ON_STOCK: Tests = named![we_read_stocks_log_with_the_events_name];

fn samples(dump: &str) -> usize {
    dump.lines().filter(|line| line.starts_with("callchain")).count()
}

fn chains(dump: &str) -> Vec<&str> {
    // A line that goes on from one of our additions has more than an address.
    let is_address = |line: &str| line.starts_with("...") && line.split_whitespace().count() == 2;
    dump.lines().filter(|line| line.starts_with("callchain") || is_address(line)).collect()
}

/// The samples in a log of `event`, on which both readers must agree.
fn read_by_both(log: &str, event: &str) -> usize {
    let [stocks, ours] = [STOCK, "pmcstat"].map(|tool| run(&format!("{tool} -R {log}")).ok().out);
    assert!(stocks.contains(event) && ours.contains(event), "{stocks}");

    assert_eq!(chains(&stocks), chains(&ours));
    samples(&ours)
}

fn stocks_pmcstat_samples_on_our_module() {
    let _driver = Loaded::new("hwpmc");
    run(&format!("{STOCK} -n 1000 -P PAGE_FAULT.ALL -O log workload faults 20500")).ok();
    assert_eq!(read_by_both("log", "PAGE_FAULT.ALL"), 20);
    // With no file, it reads its own pipe until the log ends.
    let printed = run(&format!("{STOCK} -n 1000 -P PAGE_FAULT.ALL workload faults 20500")).ok();
    assert_eq!(samples(&(printed.out + &printed.err)), 20);
    run(&format!("{STOCK} -n 1000 -S PAGE_FAULT.ALL -O log cpuset -l 1 workload faults 20200"))
        .ok();
    assert_eq!(read_by_both("log", "PAGE_FAULT.ALL"), 20);
}

fn we_read_stocks_log_with_the_events_name() {
    // On one CPU, stock's closing record cannot overtake the samples.
    let options = "-n 1000 -P PAGE_FAULT.ALL -O log";
    run(&format!("cpuset -l 0 {STOCK} {options} workload faults 20500 naps 300")).ok();
    let [stocks, ours] = [STOCK, "pmcstat"].map(|tool| run(&format!("{tool} -R log")).ok().out);
    assert!(ours.contains("\"PAGE_FAULT.ALL\"") && samples(&ours) > 0, "{ours}");
    assert_eq!(chains(&stocks), chains(&ours));
}

fn stocks_pmcstat_reads_our_logs_from_both_systems() {
    let _driver = Loaded::new("hwpmc");
    run("pmcstat -n 1000 -P PAGE_FAULT.ALL -O log workload faults 20500").ok();
    assert_eq!(read_by_both("log", "PAGE_FAULT.ALL"), 20);
    assert!(read_by_both(&path("linux.log"), "CLOCK.PROF") > 0);
}

/// Each burst takes a fifth of the buffer, and one every 10 ms would overrun it between two of the
/// writer's own turns.
fn a_log_that_fills_wakes_its_writer() {
    let _driver = Loaded::new("hwpmc");
    for (name, value) in [
        (c"kern.hwpmc.logbuffersize", 16),
        (c"kern.hwpmc.nbuffers_pcpu", 1),
        (c"kern.hwpmc.mincount", 1),
    ] {
        set_sysctl(name, value).unwrap();
    }
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(File::create("log").unwrap()).unwrap();
    let request = Request::new("PAGE_FAULT.ALL", Mode::ProcessSampling).count(1);
    let counter = pmc.allocate(&request).unwrap();
    counter.start().unwrap();
    for _ in 0..50 {
        touch(80);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    counter.stop().unwrap();
    log.close().unwrap();
    eventually("the log has every sample", || samples(&run("pmcstat -R log").out) >= 4000);
}

/// There are more logs here than channels. A kernel with INVARIANTS checks the sleepers' locks.
fn writers_that_share_a_channel_sleep_together() {
    let _driver = Loaded::new("hwpmc");
    set_sysctl(c"kern.hwpmc.nbuffers_pcpu", 1).unwrap();
    let (mut opened, mut report) = std::io::pipe().unwrap();
    let mut own_a_log = || {
        let log = Pmc::open().and_then(|pmc| pmc.open_log(File::create("/dev/null").unwrap()));
        report.write_all(&[log.is_ok().into()]).unwrap();
        loop {
            nix::unistd::pause();
        }
    };
    let owners = [(); 70].map(|()| pmc_tests::os::fork(&mut own_a_log));
    let mut reports = [0; 70];
    opened.read_exact(&mut reports).unwrap();
    for owner in owners {
        kill(owner, SIGKILL).and_then(|()| waitpid(owner, None)).unwrap();
    }
    assert_eq!(reports, [1; 70]);
}

fn stocks_report_names_the_callers_in_our_chains() {
    let _driver = Loaded::new("hwpmc");
    let _module = Loaded::new("pmctest");
    run("pmcstat -n 1000 -U -P PMCTEST_DEMO.TICK -O log sysctl debug.pmctest.fire=3000").ok();
    let dump = run("pmcstat -R log").ok().out;
    let addresses = dump.lines().filter_map(|line| line.strip_prefix("...")).map(str::trim);
    let in_kernel = addresses.clone().filter(|address| address.starts_with("0xffffffff8")).count();
    // Each has the handler, sysctl's layers and the system call, then the C library and the program.
    assert!(
        samples(&dump) == 3 && in_kernel >= 3 * 5 && addresses.count() - in_kernel >= 3 * 3,
        "{dump}"
    );

    set_sysctl(c"kern.hwpmc.mincount", 1).unwrap();
    run("pmcstat -n 1 -P PAGE_FAULT.ALL -O log /bin/ls -l /bin").ok();
    let report = run(&format!("{STOCK} -R log -z 32 -G -")).ok().out;
    assert!(report.contains("__libc_start1") && report.contains("@ /lib/libc.so.7"), "{report}");
}

fn instructions_are_sampled_while_faults_and_lock_failures_are_counted() {
    let _driver = Loaded::new("hwpmc-model");
    for pmcstat in [STOCK, "pmcstat"] {
        let events = "-n 100000 -P inst_retired.any -p PAGE_FAULT.ALL -p LOCK.FAILED";
        let ran =
            run(&format!("{pmcstat} {events} -O log workload instructions 5050000 faults 3000"))
                .ok();
        assert_eq!(samples(&run("pmcstat -R log").ok().out), 50, "{pmcstat}");
        // Stock's prints no counts while it samples.
        if pmcstat != STOCK {
            assert_eq!(ran.headings(), ["p/PAGE_FAULT.ALL", "p/LOCK.FAILED"]);
            assert!((3000..3500).contains(&ran.total(0)), "{ran:?}");
        }
    }
}

/// Samples each of this process's page faults into `file`.
pub fn sample_every_fault(file: impl AsFd) -> (libpmc::Counter, libpmc::Log) {
    set_sysctl(c"kern.hwpmc.mincount", 1).unwrap();
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(file).unwrap();
    let counter =
        pmc.allocate(&Request::new("page-faults", Mode::ProcessSampling).count(1)).unwrap();
    counter.start().unwrap();
    (counter, log)
}

/// The short ones all live at once, and each causes half a period's events.
fn many_short_processes_get_as_many_samples_as_one_long_one() {
    let _modules = [Loaded::new("hwpmc"), Loaded::new("pmctest")];
    let pmc = Pmc::open().unwrap();
    let log = LogFile::open(&pmc);
    let request = Request::new("PMCTEST_DEMO.TICK", Mode::ProcessSampling).count(1000);
    let counter = pmc.allocate(&request.descendants(true)).unwrap();
    counter.start().unwrap();
    let (mut all_fired, running) = std::io::pipe().unwrap();
    let mut running = Some(running);
    let mut fire = |times| {
        // SAFETY: the test has one thread.
        let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
            let fired = set_sysctl(c"debug.pmctest.fire", times);
            drop(running.take());
            exit_now((fired.is_err() || all_fired.read(&mut [0]).is_err()).into())
        };
        child
    };
    let mut children: Vec<_> = (0..200).map(|_| fire(500)).collect();
    let long = fire(100_000);
    children.push(long);
    drop(running);
    for child in children {
        assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
    }
    let (mut of_short, mut of_long) = (0u64, 0);
    for ((pid, _), samples) in log.finish().samples {
        *(if pid == long.as_raw() { &mut of_long } else { &mut of_short }) += samples;
    }
    assert!(of_long == 100 && of_short.abs_diff(100) <= 7, "{of_short} and {of_long}");
}

fn the_kernels_memory_does_not_grow_with_a_log() {
    let _driver = Loaded::new("hwpmc");
    let (_counter, log) = sample_every_fault(File::create("log").unwrap());
    let [early, late] = [1000, 50_000].map(|faults| {
        touch(faults);
        log.flush().unwrap();
        allocations().unwrap()
    });
    assert_eq!(early, late);
    log.close().unwrap();
    assert!(read_by_both("log", "PAGE_FAULT.ALL") >= 51_000);
}

fn a_write_that_fails_is_signalled_and_reported() {
    static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note(_: i32) {
        IS_SIGNALLED.store(true, SeqCst);
    }
    // SAFETY: the handler only stores to an atomic.
    unsafe { signal(SIGIO, SigHandler::Handler(note)) }.unwrap();
    let _driver = Loaded::new("hwpmc");
    let files: [(OwnedFd, i32); 3] = [
        (File::create("/dev/full").unwrap().into(), libc::ENOSPC),
        (std::io::pipe().unwrap().1.into(), libc::EPIPE),
        (UnixStream::pair().unwrap().0.into(), libc::EPIPE),
    ];
    for (file, errno) in files {
        let log = Pmc::open().unwrap().open_log(file).unwrap();
        eventually("SIGIO arrives", || IS_SIGNALLED.swap(false, SeqCst));
        assert_eq!([log.flush(), log.close()].map(|it| it.unwrap_err().errno()), [errno; 2]);
    }
}

fn a_socket_that_does_not_block_gets_the_whole_log() {
    let _driver = Loaded::new("hwpmc");
    let (mut reader, writer) = UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    let (counter, log) = sample_every_fault(writer);
    touch(5000);
    counter.stop().unwrap();
    log.close().unwrap();
    let mut bytes = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| reader.read_to_end(&mut bytes).unwrap());
        drop(log);
    });
    std::fs::write("log", bytes).unwrap();
    assert_eq!(read_by_both("log", "PAGE_FAULT.ALL") as u64, counter.read().unwrap().value);
}

fn an_unload_does_not_wait_for_a_stalled_reader() {
    SigSet::from_iter([SIGBUS, SIGIO]).thread_block().unwrap();
    let driver = Loaded::new("hwpmc");
    let (_reader, writer) = std::io::pipe().unwrap();
    // Their destructors would make a system call that has gone.
    std::mem::forget(sample_every_fault(writer));
    touch(20_000);
    assert!(run("ps -axo command,wchan").ok().out.lines().any(|line| line.contains("hwpmc log")));
    drop(driver);
    assert_eq!(allocations(), None);
    assert!(!run("ps -axo command").ok().out.contains("[hwpmc log"));
}

fn unloading_while_sampling_leaves_the_console_clean() {
    std::fs::write("execs", "while :; do /bin/ls; done >/dev/null").unwrap();
    console();
    for round in 0..10 {
        let driver = Loaded::new("hwpmc");
        let lines = ["-U -S CLOCK.PROF -O all", "-d -E -W -U -P CLOCK.PROF -p page-faults -O tree"];
        let children = lines.map(|options| {
            let line = format!("pmcstat -o /dev/null {options}{round} sh execs");
            command(&line).process_group(0).spawn().unwrap()
        });
        for log in ["all", "tree"] {
            let size = || std::fs::metadata(format!("{log}{round}")).map_or(0, |file| file.len());
            eventually("both logs have grown", || size() > 50_000);
        }
        drop(driver);
        for mut pmcstat in children {
            pmcstat.wait().unwrap();
            let _ = killpg(Pid::from_raw(pmcstat.id() as i32), SIGKILL);
            Ran::wait(pmcstat).exits(69).says("has been unloaded");
        }
        for log in ["all", "tree"] {
            run(&format!("pmcstat -o /dev/null -R {log}{round}")).ok();
        }
    }
    assert_eq!((console(), allocations()), (String::new(), None));
}
