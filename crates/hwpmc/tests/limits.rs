//! What one user without privilege can have of the kernel.

mod common;

use std::os::fd::AsRawFd;

use common::{Calls, Outcome, request, with_descendants};
use hwpmc::Allowance;
use libpmc::{Pmc, Request};
use pmc_abi::{EVENT_TSC, Errno, Mode, op};
use pmc_sim::{Credentials, Shape, Sim, Thread};

const MEGABYTE: usize = 1 << 20;

fn boot(counters: usize, bytes: usize) -> Sim {
    Sim::boot(&Shape { allowance: Allowance { counters, bytes }, ..Shape::quiet(2) })
}

fn open_log(owner: Thread) -> Outcome {
    let file = tempfile::tempfile().unwrap();
    owner.call(op::CONFIGURELOG, op::ConfigureLog { flags: 0, fd: file.as_raw_fd() }).map(drop)
}

/// Has new processes do something until one is refused for its limit, and returns the others.
fn until_refused(sim: &Sim, who: Credentials, take: impl Fn(Thread) -> Outcome) -> Vec<Thread> {
    let mut takers = Vec::new();
    loop {
        let next = sim.spawn(who);
        if let Err(errno) = take(next) {
            assert_eq!(errno, Errno::EAGAIN);
            next.exit();
            return takers;
        }
        takers.push(next);
        assert!(takers.len() < 2000, "there is no limit");
    }
}

#[test]
fn counters_are_limited_for_each_user_over_all_its_processes() {
    let sim = boot(3, MEGABYTE);
    let allocate = |owner: Thread| owner.allocate(request(EVENT_TSC)).map(drop);
    let owners = until_refused(&sim, Credentials::user(7), allocate);
    assert_eq!(owners.len(), 3);
    for other in [Credentials::user(8), Credentials { jailed: true, ..Credentials::ROOT }] {
        assert_eq!(until_refused(&sim, other, allocate).len(), 3);
    }
    (0..10).for_each(|_| allocate(sim.spawn(Credentials::ROOT)).unwrap());

    owners[0].exit();
    owners[1].exec(false);
    assert_eq!(until_refused(&sim, Credentials::user(7), allocate).len(), 2);
}

#[test]
fn a_refusal_names_the_limits() {
    let (sim, file) = (boot(0, 0), tempfile::tempfile().unwrap());
    let pmc = Pmc::with_syscall(sim.spawn(Credentials::user(7))).unwrap();
    let (counter, own) = (pmc.allocate(&Request::process("tsc")), pmc.thread_counter("tsc"));
    for error in [counter.err(), own.err(), pmc.open_log(&file).err()].map(Option::unwrap) {
        assert_eq!(
            std::io::Error::from_raw_os_error(error.errno()).kind(),
            std::io::ErrorKind::WouldBlock
        );
        assert!(error.to_string().contains("kern.hwpmc.usermemory"), "{error}");
    }
}

#[test]
fn what_a_user_takes_of_the_heap_stays_near_its_limit() {
    let sample = |owner: Thread, sim: &Sim| {
        let faults = request(sim.event("PAGE_FAULT.ALL"));
        let sampler = op::Allocate { mode: Mode::ProcessSampling as u32, count: 1000, ..faults };
        (0..10).try_for_each(|_| owner.allocate(sampler).map(drop))
    };
    for take in [sample, |owner, _: &Sim| open_log(owner)] {
        let sim = boot(usize::MAX, MEGABYTE);
        let before = sim.heap_bytes();
        let takers = until_refused(&sim, Credentials::user(7), |owner| take(owner, &sim));
        // The records of the processes themselves come on top.
        assert!((MEGABYTE / 2..MEGABYTE * 21 / 20).contains(&(sim.heap_bytes() - before)));
        takers.iter().for_each(|taker| taker.exit());
        let again = until_refused(&sim, Credentials::user(7), |owner| take(owner, &sim));
        assert_eq!(again.len(), takers.len());
    }
}

#[test]
fn a_counter_costs_under_a_kilobyte_and_eight_more_if_it_samples_a_process() {
    let sim = boot(usize::MAX, MEGABYTE);
    let owner = sim.spawn(Credentials::user(7));
    let counting = request(sim.event("PAGE_FAULT.ALL"));
    let sampling = op::Allocate { mode: Mode::ProcessSampling as u32, count: 1000, ..counting };
    // The first also makes the process's record.
    owner.allocate(counting).unwrap();
    let kilobytes = [counting, sampling].map(|request| {
        let before = sim.heap_bytes();
        owner.allocate(request).unwrap();
        (sim.heap_bytes() - before) / 1024
    });
    assert_eq!(kilobytes, [0, 8]);
}

#[test]
fn many_users_together_get_four_times_as_much_and_root_is_not_kept_out() {
    let sim = boot(usize::MAX, MEGABYTE);
    // A log takes a little over a third of a megabyte, so eleven would be too many.
    let logs = (1..10).map(|uid| until_refused(&sim, Credentials::user(uid), open_log).len());
    assert_eq!(logs.collect::<Vec<_>>(), [2, 2, 2, 2, 2, 0, 0, 0, 0]);
    open_log(sim.spawn(Credentials::ROOT)).unwrap();
}

#[test]
fn a_child_that_there_is_no_memory_for_marks_the_count_as_incomplete() {
    let sim = boot(1, 4096);
    let owner = sim.spawn(Credentials::user(7));
    let id = owner.count(with_descendants(request(EVENT_TSC)), owner);
    let counter = Pmc::with_syscall(owner).unwrap().counter(id);
    let is_incomplete = || counter.read().unwrap().incomplete;
    let children: Vec<_> =
        (0..200).map(|_| owner.fork()).take_while(|_| !is_incomplete()).collect();
    assert!((4..100).contains(&children.len()), "{}", children.len());
    assert!(children.iter().all(|child| child.is_watched()) && !owner.fork().is_watched());
}
