//! Who may measure whom, by a real kernel's rules.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use libpmc::ErrorKind::{Denied, NoProcess};
use libpmc::{Counter, ErrorKind, Flags, Mode, Pmc, Request};
use nix::sys::signal::{SIGIO, SigSet};
use pmc_abi::log::KERNEL_PID;
use pmc_tests::log::each_record;
use pmc_tests::module::Setting;
use pmc_tests::os::{self, NOBODY, set_sysctl};
use pmc_tests::pages::touch;
use pmc_tests::tool::{Ran, command};
use pmclog::Record;

use crate::fixtures::{Subject, as_nobody, in_child, install_privileged};

pmc_tests::tests![
    a_user_counts_only_its_own_processes,
    a_hidden_process_looks_like_none,
    where_users_may_not_debug_they_count_only_themselves,
    a_jails_root_stays_inside_it,
    a_users_log_has_nothing_of_a_set_id_program,
    a_users_log_has_no_kernel_address,
    capability_mode_refuses_calls_and_counting_goes_on,
];

const STRANGER: u32 = 1;
const NO_PID: i32 = 99_998;

fn faults() -> Counter {
    Pmc::open().unwrap().allocate(&Request::process("page-faults")).unwrap()
}

fn refusal(subject: &Subject) -> ErrorKind {
    faults().attach(subject.pid()).unwrap_err().kind()
}

/// Starts to count a subject, and checks one round of its work.
fn count(subject: &mut Subject) -> Counter {
    let counter = faults();
    counter.attach(subject.pid()).and_then(|()| counter.start()).unwrap();
    subject.work();
    assert_eq!(counter.read().unwrap().value, Subject::FAULTS);
    counter
}

fn count_self() {
    let counter = Pmc::open().unwrap().thread_counter("page-faults").unwrap();
    let measure = || counter.measure(|| touch(100)).unwrap().1.value;
    assert_eq!([measure(), measure()][1], 100);
}

fn a_user_counts_only_its_own_processes() {
    let [mut roots, strangers, mut own] = [0, STRANGER, NOBODY].map(Subject::of_user);
    let of_root = count(&mut roots);
    as_nobody(|| {
        assert_eq!([&roots, &strangers].map(refusal), [Denied; 2]);
        let stolen = Pmc::open().unwrap().counter(of_root.id());
        assert!(stolen.read().is_err() && stolen.stop().is_err() && stolen.release().is_err());
        count(&mut own);
    });
    roots.work();
    assert_eq!(of_root.read().unwrap().value, 2 * Subject::FAULTS);
}

/// Checks that no call tells `hidden`, which root counts, from a pid that is not in use.
fn assert_hidden(hidden: &Subject) {
    let pmc = Pmc::open().unwrap();
    for descendants in [false, true] {
        let counter =
            pmc.allocate(&Request::process("page-faults").descendants(descendants)).unwrap();
        for pid in [hidden.pid(), NO_PID] {
            let results = [counter.attach(pid), counter.detach(pid)];
            assert_eq!(results.map(|it| it.unwrap_err().kind()), [NoProcess; 2], "{pid}");
        }
    }
    let owners = pmc.rows(0).unwrap().into_iter().filter_map(|row| row.user).map(|user| user.pid);
    assert!(owners.into_iter().all(|pid| pid != nix::unistd::getppid().as_raw()));
}

/// Root's counters of a subject and of a CPU.
fn watched_by_root(subject: &mut Subject) -> [Counter; 2] {
    let pmc = Pmc::open().unwrap();
    let system = pmc.allocate(&Request::system("page-faults", 0)).unwrap();
    let owners = pmc.rows(0).unwrap().into_iter().filter_map(|row| row.user);
    assert!(owners.into_iter().any(|user| user.pid == std::process::id().cast_signed()));
    [system, count(subject)]
}

fn a_hidden_process_looks_like_none() {
    let [mut hidden, mut own] = [STRANGER, NOBODY].map(Subject::of_user);
    let _counters = watched_by_root(&mut hidden);
    let _blind = Setting::new("security.bsd.see_other_uids", 0);
    as_nobody(|| {
        assert_hidden(&hidden);
        count(&mut own);
    });
    let _no_debugging = Setting::new("security.bsd.unprivileged_proc_debug", 0);
    as_nobody(|| assert_hidden(&hidden));
}

fn where_users_may_not_debug_they_count_only_themselves() {
    let _no_debugging = Setting::new("security.bsd.unprivileged_proc_debug", 0);
    let mut own = Subject::of_user(NOBODY);
    as_nobody(|| {
        assert_eq!(refusal(&own), Denied);
        count_self();
    });
    count(&mut own);
}

fn a_jails_root_stays_inside_it() {
    set_sysctl(c"security.bsd.unprivileged_syspmcs", 1).unwrap();
    let mut outside = Subject::of_user(0);
    let _counters = watched_by_root(&mut outside);
    let signal = in_child(|| {
        let home = std::env::current_dir().unwrap();
        os::enter_jail();
        std::env::set_current_dir(home).unwrap();
        assert_hidden(&outside);
        let pmc = Pmc::open().unwrap();
        let system = pmc.allocate(&Request::system("page-faults", 0)).map(drop);
        let results = [system, pmc.set_row_enabled(0, 5, false)];
        assert_eq!(results.map(|result| result.unwrap_err().kind()), [Denied; 2]);
        count(&mut Subject::of_user(STRANGER));
    });
    assert_eq!(signal, None);
}

/// What a log shows.
#[derive(Debug, Default)]
struct Seen {
    samples: u64,
    kernel_addresses: usize,
    has_kernel_mappings: bool,
    paths: String,
}

/// Samples each page fault, with both chains, of what `work` starts the counter on.
fn sample(work: impl FnOnce(&Counter)) -> Seen {
    SigSet::from(SIGIO).thread_block().unwrap();
    let (pmc, file) = (Pmc::open().unwrap(), tempfile::NamedTempFile::new_in(".").unwrap());
    let log = pmc.open_log(&file).unwrap();
    let request = Request::new("page-faults", Mode::ProcessSampling).count(1);
    let counter = pmc.allocate(&request.flags(Flags::CALLCHAIN | Flags::USERCALLCHAIN)).unwrap();
    work(&counter);
    drop((counter, log));
    let mut seen = Seen::default();
    each_record(&file, |record| match record {
        Record::CallChain { addresses, .. } => {
            seen.samples += 1;
            seen.kernel_addresses += addresses.iter().filter(|&&it| it >> 63 != 0).count();
        }
        Record::MapIn { pid: KERNEL_PID, .. } => seen.has_kernel_mappings = true,
        Record::MapIn { path, .. } | Record::ProcExec { path, .. } => {
            seen.paths += &String::from_utf8_lossy(path);
        }
        _ => {}
    });
    seen
}

fn a_users_log_has_nothing_of_a_set_id_program() {
    set_sysctl(c"kern.hwpmc.mincount", 1).unwrap();
    install_privileged();
    let check = |is_allowed: bool| {
        let seen = sample(|counter| {
            let mut shell = command("/bin/sh");
            let mut shell = shell.uid(NOBODY).stdin(Stdio::piped()).spawn().unwrap();
            // Until its exec is over, it is a process that has changed its user.
            writeln!(shell.stdin.as_mut().unwrap(), "echo").unwrap();
            shell.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            counter.attach(shell.id().cast_signed()).and_then(|()| counter.start()).unwrap();
            writeln!(shell.stdin.take().unwrap(), "exec ./privileged faults 5000").unwrap();
            Ran::wait(shell).ok();
            assert_eq!(counter.read().unwrap().incomplete, !is_allowed);
        });
        assert!(seen.paths.contains("/bin/sh") && seen.samples > 0, "{seen:?}");
        assert_eq!([seen.paths.contains("privileged"), seen.samples > 5000], [is_allowed; 2]);
    };
    check(true);
    as_nobody(|| check(false));
}

fn a_users_log_has_no_kernel_address() {
    set_sysctl(c"kern.hwpmc.mincount", 1).unwrap();
    let check = |is_allowed: bool| {
        let seen = sample(|counter| {
            counter.start().unwrap();
            // The kernel takes these faults as it fills fresh memory.
            File::open("/dev/zero").unwrap().read_exact(&mut vec![0; 16 << 20]).unwrap();
        });
        assert!(seen.samples >= 1000, "{seen:?}");
        assert_eq!([seen.kernel_addresses > 0, seen.has_kernel_mappings], [is_allowed; 2]);
    };
    as_nobody(|| check(false));
    check(true);
}

fn capability_mode_refuses_calls_and_counting_goes_on() {
    let pmc = Pmc::open().unwrap();
    let outside = pmc.allocate(&Request::process("page-faults").descendants(true)).unwrap();
    outside.start().unwrap();
    let signal = in_child(|| {
        let (pmc, counter) = (Pmc::open().unwrap(), faults());
        let own = pmc.thread_counter("page-faults").unwrap();
        // SAFETY: the call has no precondition.
        assert_eq!(unsafe { libc::cap_enter() }, 0);
        for error in [counter.start().err(), Pmc::open().err()].map(Option::unwrap) {
            assert_eq!(error.errno(), libc::ECAPMODE);
            assert!(error.to_string().contains("from outside"), "{error}");
        }
        let measure = || own.measure(|| touch(5000)).unwrap().1.value;
        assert_eq!([measure(), measure()][1], 5000);
    });
    assert_eq!(signal, None);
    assert!(outside.read().unwrap().value > 10_000);
}
