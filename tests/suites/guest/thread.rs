//! A thread-scope counter's page and `CR4.PCE`, in a real kernel.

use std::arch::asm;
use std::ptr::with_exposed_provenance_mut;

use libpmc::{ErrorKind, Module, Pmc, Syscall};
use nix::sys::signal::{SIGBUS, SIGILL, SIGSEGV, SIGSYS};
use pmc_abi::{CPU_ANY, Class, EVENT_TSC, Mode, ThreadPage, op};
use pmc_tests::harness::set_action;
use pmc_tests::module::Loaded;
use pmc_tests::pages::touch;
use zerocopy::{FromBytes, IntoBytes};

use crate::fixtures::in_child;
use crate::module::allocations;

pmc_tests::tests![
    a_read_makes_no_system_call,
    the_page_cannot_be_written_and_a_child_sees_zeros,
    only_the_counted_thread_may_execute_rdpmc,
    a_read_after_an_unload_fails,
    many_threads_leave_nothing_behind,
];

fn a_read_makes_no_system_call() {
    let _driver = Loaded::new("hwpmc");
    let pmc = Pmc::open().unwrap();
    let (faults, tsc) =
        (pmc.thread_counter("page-faults").unwrap(), pmc.thread_counter("tsc").unwrap());
    touch(1);
    let calls = pmc.statistics().unwrap().syscalls;
    assert_eq!(faults.measure(|| touch(1000)).unwrap().1.value, 1000);
    // The TSC stands still while the thread sleeps.
    // SAFETY: every amd64 CPU has the instruction.
    let now = || unsafe { std::arch::x86_64::_rdtsc() };
    let (began, nap) = (now(), std::time::Duration::from_millis(500));
    let asleep = tsc.measure(|| std::thread::sleep(nap)).unwrap().1.value;
    assert!(asleep > 0 && asleep < (now() - began) / 4, "{asleep}");
    assert_eq!(pmc.statistics().unwrap().syscalls, calls + 1);
}

fn call<T: FromBytes + IntoBytes>(operation: u32, mut argument: T) -> T {
    // SAFETY: each caller passes the operation's structure.
    unsafe { Module::find().unwrap().call(operation, argument.as_mut_bytes()) }.unwrap();
    argument
}

fn new_page() -> *mut ThreadPage {
    let request = op::Allocate {
        cpu: CPU_ANY,
        class: Class::TSC.0,
        event: EVENT_TSC,
        mode: Mode::ProcessCounting as u32,
        ..Default::default()
    };
    let made = call(op::ALLOCATETHREAD, op::AllocateThread { request, page: 0 });
    with_exposed_provenance_mut(made.page as usize)
}

fn the_page_cannot_be_written_and_a_child_sees_zeros() {
    let _driver = Loaded::new("hwpmc");
    // SAFETY: each page stays mapped. The one write faults.
    unsafe {
        // Which of the two depends on the program's ABI note.
        let write = in_child(|| new_page().cast::<u8>().write_volatile(1));
        assert!(matches!(write, Some(SIGSEGV | SIGBUS)), "{write:?}");
        let parent = || {
            let page = new_page();
            let bytes = || page.cast::<[u8; 4096]>().read_volatile();
            assert_eq!(libc::mprotect(page.cast(), 4096, libc::PROT_READ | libc::PROT_WRITE), -1);
            assert_ne!(bytes(), [0; 4096]);
            assert!(bytes()[size_of::<ThreadPage>()..].iter().all(|&byte| byte == 0));
            assert_eq!(in_child(|| assert_eq!(bytes(), [0; 4096])), None);
        };
        assert_eq!(in_child(parent), None);
    }
    let counter = Pmc::open().unwrap().thread_counter("page-faults").unwrap();
    let read = || assert_eq!(counter.read().unwrap_err().kind(), ErrorKind::NoProcess);
    assert_eq!(in_child(read), None);
}

/// QEMU lacks the instruction, and says so with SIGILL only where it is allowed.
fn only_the_counted_thread_may_execute_rdpmc() {
    let _driver = Loaded::new("hwpmc-model");
    // SAFETY: it faults, and would only set those registers.
    let rdpmc = || unsafe { asm!("rdpmc", in("ecx") 0, out("edx") _, out("eax") _) };
    let fault = |event, then: &dyn Fn(libpmc::ThreadCounter)| {
        in_child(|| {
            pmc_tests::os::pin(0);
            pmc_tests::model::emulate_rdpmc();
            let counter = Pmc::open().unwrap().thread_counter(event).unwrap();
            set_action(SIGILL, libc::SIG_DFL);
            std::thread::sleep(std::time::Duration::from_millis(20));
            then(counter);
        })
    };
    assert_eq!(fault("branches", &|_held| rdpmc()), Some(SIGILL));
    assert_eq!(fault("branches", &|_held| std::thread::spawn(rdpmc).join().unwrap()), Some(SIGBUS));
    assert_eq!(fault("page-faults", &|_held| rdpmc()), Some(SIGBUS));
    let after_release = |counter| {
        drop(counter);
        rdpmc();
    };
    assert_eq!(fault("branches", &after_release), Some(SIGBUS));
    let after_anothers_release = |_held| {
        let request = pmc_sim::requests::INSTRUCTIONS[0];
        let id = call(op::ALLOCATETHREAD, op::AllocateThread { request, page: 0 }).request.id;
        std::thread::spawn(move || call(op::PMCRELEASE, id)).join().unwrap();
        rdpmc();
    };
    assert_eq!(fault("page-faults", &after_anothers_release), Some(SIGILL));
}

fn a_read_after_an_unload_fails() {
    let driver = Loaded::new("hwpmc");
    let counter = Pmc::open().unwrap().thread_counter("page-faults").unwrap();
    for notice in [SIGBUS, SIGSYS] {
        set_action(notice, libc::SIG_IGN);
    }
    drop(driver);
    assert_eq!(counter.read().unwrap_err().kind(), ErrorKind::NoDriver);
}

fn many_threads_leave_nothing_behind() {
    const THREADS: usize = 40;
    let _driver = Loaded::new("hwpmc");
    let (pmc, all_count) = (Pmc::open().unwrap(), std::sync::Barrier::new(THREADS));
    let count = |pages: u64| {
        let counter = pmc.thread_counter("page-faults").unwrap();
        touch(1);
        all_count.wait();
        assert_eq!(counter.measure(|| touch(pages)).unwrap().1.value, pages);
    };
    let round = || {
        std::thread::scope(|scope| {
            (1..=THREADS).for_each(|n| _ = scope.spawn(move || count(20 * n as u64)))
        });
    };
    round();
    // The driver's lists have grown, and its table has this process.
    let before = allocations();
    (0..5).for_each(|_| round());
    assert!(allocations() <= before.map(|count| count + 1));
}
