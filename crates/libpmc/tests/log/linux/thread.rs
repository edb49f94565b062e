//! Counters of one thread.

use std::sync::Barrier;
use std::time::Duration;

use libpmc::{ErrorKind, Pmc, Request, Source, ThreadCounter};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, Uid, setuid};

use super::work::{fault, in_child, spin};

/// The faults of `work` when its code and stack have been touched before.
fn faults_of(counter: &ThreadCounter, work: impl Fn()) -> u64 {
    [(); 2].map(|()| counter.measure(&work).unwrap().1.value)[1]
}

pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu).unwrap()).collect()
}

pub fn exact_beside_others_and_under_migration(pmc: &Pmc) {
    let cpus = allowed_cpus();
    let wander = |faults: usize| {
        for &cpu in cpus.iter().cycle().take(10) {
            let mut there = CpuSet::new();
            there.set(cpu).unwrap();
            sched_setaffinity(Pid::from_raw(0), &there).unwrap();
            fault(faults / 10);
        }
    };
    let together = Barrier::new(3);
    std::thread::scope(|scope| {
        for faults in [1000, 2000, 3000] {
            let (together, wander) = (&together, &wander);
            scope.spawn(move || {
                let counter = pmc.thread_counter("page-faults");
                together.wait();
                assert_eq!(faults_of(&counter.unwrap(), || wander(faults)), faults as u64);
            });
        }
    });
}

pub fn leaves_out_what_it_creates(pmc: &Pmc) {
    let counter = pmc.thread_counter("page-faults").unwrap();
    let (answer, reading) = counter
        .measure(|| {
            std::thread::spawn(|| fault(2000)).join().unwrap();
            in_child(|| fault(2000));
            fault(300);
            42
        })
        .unwrap();
    assert!(answer == 42 && (300..500).contains(&reading.value), "{reading:?}");
    assert!(counter.read().unwrap().value >= reading.value);
    assert_eq!(faults_of(&counter, || ()), 0);
}

pub fn counts_its_own_time(pmc: &Pmc) {
    let ticks = pmc.thread_counter("CLOCK.HARD").unwrap();
    let other = || std::thread::spawn(|| spin(Duration::from_millis(200))).join().unwrap();
    assert!(ticks.measure(other).unwrap().1.value < 150);
    let own = ticks.measure(|| spin(Duration::from_millis(20))).unwrap().1.value;
    assert!((18..10_000).contains(&own), "{own}");
}

pub fn takes_a_row(pmc: &Pmc) {
    let me = Pid::this().as_raw();
    let rows = || {
        let users = pmc.rows(0).unwrap().into_iter().filter_map(|row| row.user);
        users.filter(|user| user.pid == me && user.event == "PAGE_FAULT.ALL").count()
    };
    let mut all: Vec<_> =
        std::iter::from_fn(|| pmc.thread_counter("page-faults").ok()).take(99).collect();
    assert!((1..=16).contains(&all.len()) && rows() > 0);
    assert_eq!(pmc.thread_counter("page-faults").unwrap_err().kind(), ErrorKind::NoFreeRow);
    let process = || pmc.allocate(&Request::process("page-faults"));
    assert_eq!(process().unwrap_err().kind(), ErrorKind::NoFreeRow);
    let before = rows();
    std::thread::scope(|scope| {
        scope.spawn(|| drop(pmc.thread_counter("page-faults").unwrap())).join()
    })
    .unwrap();
    assert_eq!(rows(), before, "another thread shares a row, and leaves it to this one");
    all.pop();
    process().unwrap();
    all.clear();
    assert_eq!(rows(), 0);
    assert_eq!(pmc.thread_counter("page-fault").unwrap_err().kind(), ErrorKind::UnknownEvent);
}

pub fn a_hundred_threads_count_at_once(pmc: &Pmc) {
    let all_have_one = &Barrier::new(100);
    std::thread::scope(|scope| {
        for faults in 1..=100 {
            scope.spawn(move || {
                let counter = pmc.thread_counter("page-faults");
                all_have_one.wait();
                assert_eq!(faults_of(&counter.unwrap(), || fault(faults)), faults as u64);
            });
        }
    });
}

pub fn stays_with_the_parent(pmc: &Pmc) {
    let mut counter = Some(pmc.thread_counter("page-faults").unwrap());
    in_child(|| {
        let inherited = counter.take().unwrap();
        assert_eq!(inherited.read().unwrap_err().kind(), ErrorKind::NoProcess);
        let own = pmc.thread_counter("page-faults").unwrap();
        assert_eq!(inherited.measure(|| ()).unwrap_err().kind(), ErrorKind::NoProcess);
        drop(inherited);
        assert_eq!(faults_of(&own, || fault(100)), 100);
    });
    assert_eq!(faults_of(&counter.unwrap(), || fault(200)), 200);
}

pub fn marks_an_ordinary_users_figures(pmc: &Pmc) {
    in_child(|| {
        setuid(Uid::from_raw(65534)).unwrap();
        let faults = pmc.thread_counter("page-faults").unwrap();
        assert_eq!(faults_of(&faults, || fault(100)), 100);
        assert_eq!(faults.measure(|| ()).unwrap().1.source, Source::UserModeOnly);
        assert_eq!(pmc.thread_counter("migrations").unwrap_err().kind(), ErrorKind::Denied);

        let nap = || (0..20).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
        nap();
        let switches = pmc.thread_counter("context-switches").unwrap();
        assert!(switches.read().unwrap().value < 20);
        let reading = switches.measure(nap).unwrap().1;
        assert!(reading.value >= 10 && reading.source == Source::ResourceUsage, "{reading:?}");
        let others = || std::thread::spawn(move || (0..5).for_each(|_| nap())).join().unwrap();
        assert!(switches.measure(others).unwrap().1.value < 50);
    });
}
