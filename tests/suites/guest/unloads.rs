//! Modules that come and go at the worst moment.

use std::fs::File;
use std::os::unix::process::CommandExt;

use libpmc::{Mode, Pmc, Request};
use pmc_tests::harness::eventually;
use pmc_tests::log::each_record;
use pmc_tests::module::Loaded;
use pmc_tests::os::{pin, set_sysctl};
use pmc_tests::tool::{Ran, command, run, spawn};
use pmclog::Record;

use crate::fixtures::sysctl;

pmc_tests::tests![
    an_unload_waits_for_a_thread_that_is_about_to_call_the_hook,
    an_event_gets_no_counter_once_its_module_is_leaving,
    a_log_is_told_of_modules_that_come_and_go,
];

fn is_waiting() -> bool {
    sysctl("debug.pmctest.is_waiting") == "1"
}

/// The second time, the thread has idle priority on a CPU that is never idle.
fn an_unload_waits_for_a_thread_that_is_about_to_call_the_hook() {
    let _helper = Loaded::new("pmctest");
    pin(0);
    for is_starved in [false, true] {
        let driver = Loaded::new("hwpmc");
        let prepare = move || {
            pin(1);
            let mut idle = libc::rtprio { type_: libc::RTP_PRIO_IDLE, prio: libc::RTP_PRIO_MAX };
            // SAFETY: the kernel only reads the structure.
            assert!(!is_starved || unsafe { libc::rtprio(libc::RTP_SET, 0, &raw mut idle) } == 0);
            Ok(())
        };
        let mut caller = command("sysctl debug.pmctest.call_late=4");
        // SAFETY: the test has one thread.
        let caller = unsafe { caller.pre_exec(prepare) }.spawn().unwrap();
        eventually("the thread has the hook's address", is_waiting);
        let hog = is_starved.then(|| spawn("workload cpu 1 spin 300000"));
        std::thread::sleep(std::time::Duration::from_secs(1));
        drop(driver);
        assert!(!is_waiting());
        if let Some(mut hog) = hog {
            assert!(hog.try_wait().unwrap().is_none(), "the unload waited for the CPU to be free");
            hog.kill().and_then(|()| hog.wait()).unwrap();
        }
        Ran::wait(caller).ok();
    }
}

fn an_event_gets_no_counter_once_its_module_is_leaving() {
    let _driver = Loaded::new("hwpmc");
    run("kldload pmctest.ko").ok();
    let (pmc, request) = (Pmc::open().unwrap(), Request::process("PMCTEST_DEMO.TICK"));
    drop(pmc.allocate(&request).unwrap());
    set_sysctl(c"debug.pmctest.lingers", 5).unwrap();
    let unload = spawn("kldunload pmctest");
    eventually("the unload has begun", is_waiting);
    // The kernel's own events do not wait for the linker.
    drop(pmc.allocate(&Request::process("CLOCK.HARD")).unwrap());
    assert!(is_waiting());
    assert_eq!(pmc.allocate(&request).unwrap_err().errno(), libc::EINVAL);
    Ran::wait(unload).ok();
}

fn a_log_is_told_of_modules_that_come_and_go() {
    let _driver = Loaded::new("hwpmc");
    let pmc = Pmc::open().unwrap();
    let log = pmc.open_log(File::create("log").unwrap()).unwrap();
    let counter = pmc.allocate(&Request::new("CLOCK.HARD", Mode::ProcessSampling)).unwrap();
    drop(Loaded::new("pmctest"));
    drop((counter, log));
    let (mut came, mut went) = (None, None);
    each_record("log", |record| match record {
        Record::MapIn { pid: -1, start, path } if path.ends_with(b"/pmctest.ko") => {
            came = Some(start);
        }
        Record::MapOut { pid: -1, start, .. } => went = Some(start),
        _ => {}
    });
    assert!(came.is_some() && came == went, "{came:x?}, {went:x?}");
}
