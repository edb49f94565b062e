//! Groups, attaching at a bad moment, and the events that only the kernel names.

use std::time::Duration;

use libpmc::{Class, ErrorKind, Group, Mode, Pmc, Request};

use super::parsed::{Parsed, assert_within};
use super::work::{fault, ready, spin};

pub fn a_group_is_read_at_one_instant(pmc: &Pmc) {
    let mut child = ready("waiting", 100_000);
    let requests =
        ["faults", "task-clock", "faults"].map(|it| Request::process(it).multiplex(true));
    let mut counters = pmc.allocate_together(&requests).unwrap();
    counters.iter().for_each(|counter| counter.attach(child.id().cast_signed()).unwrap());
    let mut group = Group::new(&Vec::from_iter(&counters)).unwrap();
    group.start().unwrap();
    drop(child.stdin.take());
    while child.try_wait().unwrap().is_none() {
        let times =
            Vec::from_iter(group.read().unwrap().iter().map(|it| it.turns.unwrap().enabled_ns));
        assert_eq!(times, [times[0]; 3]);
        std::thread::sleep(Duration::from_millis(5));
    }
    group.stop().unwrap();
    let first = counters.remove(0).read().unwrap().value;
    assert_within(first, 100_000..=100_300);
    assert_eq!(counters[1].read().unwrap().value, first, "it outlives its leader");
}

pub fn a_groups_counters_still_work_alone(pmc: &Pmc) {
    let [one, other] = ["faults"; 2].map(|it| pmc.allocate(&Request::process(it)).unwrap());
    one.start().unwrap();
    fault(1000);
    one.stop().unwrap();
    Group::new(&[&one, &other]).unwrap().start().unwrap();
    fault(1000);
    one.stop().unwrap();
    fault(1000);
    assert_within(one.read().unwrap().value, 2000..=2050);
    drop(one);
    fault(1000);
    assert_within(other.read().unwrap().value, 3000..=3050);
}

/// On a busy machine the fork can be over before the attach, so there are several tries.
pub fn an_attach_finds_a_child_that_is_half_made(pmc: &Pmc) {
    for _ in 0..3 {
        let counter = pmc.allocate(&Request::process("page-faults").descendants(true)).unwrap();
        let mut child = ready("slow-fork", 3000);
        std::thread::sleep(Duration::from_millis(1));
        counter.attach(child.id().cast_signed()).unwrap();
        counter.start().unwrap();
        child.wait().unwrap();
        assert_within(counter.read().unwrap().value, 3000..=3300);
    }
}

pub fn a_tracepoint_is_counted_and_sampled(pmc: &Pmc) {
    let name = "syscalls:sys_enter_getppid";
    let call = || (0..1234).for_each(|_| _ = nix::unistd::getppid());
    assert_eq!(pmc.thread_counter(name).unwrap().measure(call).unwrap().1.value, 1234);
    let sampler = pmc.allocate(&Request::new(name.to_uppercase(), Mode::ProcessSampling)).unwrap();
    let (log, ()) = Parsed::of(pmc, || {
        sampler.start().unwrap();
        call();
    });
    assert_eq!((log.samples.len(), log.totals(sampler.id()).events), (1234, 1234));

    assert!(pmc.events(Class::SOFT).unwrap().iter().any(|event| event.name == name));
    let refusal = |name: &str| pmc.allocate(&Request::process(name)).unwrap_err().kind();
    assert_eq!(refusal("syscalls:sys_enter_none"), ErrorKind::UnknownEvent);
    assert_eq!(refusal(&format!("{name}:u")), ErrorKind::Unsupported);
}

pub fn the_msr_pmu_counts_the_tsc(pmc: &Pmc) {
    let [outer, inner] = ["tsc", "msr/tsc/"].map(|event| pmc.thread_counter(event).unwrap());
    let work = || inner.measure(|| spin(Duration::from_millis(50))).unwrap().1;
    let (within, around) = outer.measure(work).unwrap();
    assert_within(within.value, around.value / 10 * 9..=around.value);
    assert_eq!(within.share(), 1.0);
}
