//! What one user can take of the kernel, and what a log's file can do to it.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::time::Duration;

use libpmc::{Pmc, Request};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SIGBUS, SIGIO, SigSet};
use pmc_tests::harness::eventually;
use pmc_tests::log::LogFile;
use pmc_tests::module::Loaded;
use pmc_tests::os::set_sysctl;
use pmc_tests::pages::touch;
use pmc_tests::tool::{command, run, run_as_nobody};

use crate::fixtures::{as_nobody, sysctl};
use crate::logs::sample_every_fault;
use crate::module::allocations;

pmc_tests::tests![
    a_user_has_so_many_counters_and_no_more,
    a_users_logs_fit_its_memory,
    a_descriptor_that_cannot_be_written_is_refused,
    a_log_keeps_to_its_owners_limit_on_files,
    a_slow_reader_holds_up_no_other_exec_and_no_unload,
];

fn a_user_has_so_many_counters_and_no_more() {
    let _driver = Loaded::new("hwpmc");
    assert_eq!(sysctl("kern.hwpmc.usercounters"), "8192");
    set_sysctl(c"kern.hwpmc.usercounters", 2).unwrap();
    let allocate = || Pmc::open().unwrap().allocate(&Request::process("page-faults"));
    let _roots = [(); 3].map(|()| allocate().unwrap());
    as_nobody(|| {
        let [first, _second] = [(); 2].map(|()| allocate().unwrap());
        assert_eq!(allocate().err().map(|error| error.errno()), Some(libc::EAGAIN));
        run("pmcstat -p page-faults workload").fails(71, "kern.hwpmc.usercounters");
        drop(first);
        run("pmcstat -p page-faults workload").ok();
    });
}

fn a_users_logs_fit_its_memory() {
    let _driver = Loaded::new("hwpmc");
    let sample = || run_as_nobody("./pmcstat -P page-faults -O log ./workload");
    sample().ok();
    set_sysctl(c"kern.hwpmc.usermemory", 4096).unwrap();
    sample().fails(71, "kern.hwpmc.usermemory");
    run("pmcstat -P page-faults -O roots workload").ok();
    set_sysctl(c"kern.hwpmc.nbuffers_pcpu", 8).unwrap();
    sample().ok();
}

fn a_descriptor_that_cannot_be_written_is_refused() {
    let _driver = Loaded::new("hwpmc");
    let pmc = Pmc::open().unwrap();
    assert!(LogFile::open(&pmc).finish().is_whole);
    let (before, limited) = (allocations(), File::create("limited").unwrap());
    let [read_only, directory] = ["limited", "."].map(|name| File::open(name).unwrap());
    // SAFETY: the kernel only reads the rights, and these are the two words of an empty set.
    let result = unsafe {
        libc::cap_rights_limit(limited.as_raw_fd(), [1u64 << 57, 1 << 58].as_ptr().cast())
    };
    assert_eq!(result, 0);
    for (fd, errno) in [
        (999, libc::EBADF),
        (read_only.as_raw_fd(), libc::EBADF),
        (directory.as_raw_fd(), libc::EBADF),
        (limited.as_raw_fd(), libc::ENOTCAPABLE),
    ] {
        // SAFETY: the number only goes to the kernel, which checks it.
        let refused = pmc.open_log(unsafe { BorrowedFd::borrow_raw(fd) }).err().unwrap();
        assert_eq!(refused.errno(), errno, "{refused}");
    }
    assert_eq!(allocations(), before);
}

fn a_log_keeps_to_its_owners_limit_on_files() {
    const LIMIT: i64 = 100_000;
    let _driver = Loaded::new("hwpmc");
    SigSet::from(SIGIO).thread_block().unwrap();
    setrlimit(Resource::RLIMIT_FSIZE, LIMIT, LIMIT).unwrap();
    let (_counter, log) = sample_every_fault(File::create("log").unwrap());
    touch(10_000);
    eventually("a write fails", || log.flush().is_err_and(|error| error.errno() == libc::EFBIG));
    assert_eq!(std::fs::metadata("log").unwrap().len(), LIMIT.cast_unsigned());
}

fn a_slow_reader_holds_up_no_other_exec_and_no_unload() {
    SigSet::from_iter([SIGBUS, SIGIO]).thread_block().unwrap();
    let driver = Loaded::new("hwpmc");
    let (mut reader, writer) = std::io::pipe().unwrap();
    pmc_tests::os::fork(move || {
        // Each write of its log's process then ends soon, and the exec waits for all of them.
        nix::fcntl::fcntl(&writer, nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_NONBLOCK)).unwrap();
        let _sampling = sample_every_fault(writer);
        touch(50_000);
        panic!("{}", command("workload").exec());
    });
    let reading = std::thread::spawn(move || {
        while reader.read(&mut [0; 600]).unwrap() > 0 {
            std::thread::sleep(Duration::from_millis(15));
        }
    });
    let is_waiting = || run("ps -axo wchan").ok().out.contains("pmcend");
    eventually("the exec waits for its log", is_waiting);
    run("pmcstat -p page-faults workload").ok();
    assert!(is_waiting());
    // The whole log would take two minutes.
    nix::unistd::alarm::set(40);
    drop(driver);
    assert_eq!(allocations(), None);
    reading.join().unwrap();
}
