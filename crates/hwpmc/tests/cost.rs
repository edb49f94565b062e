//! What the hot paths cost: in the host's instructions, and in accesses to registers.

mod common;

use common::{Calls, on_cpu, request};
use libpmc::{Counter, Pmc, Request};
use pmc_abi::op;
use pmc_sim::{Credentials, Model, Shape, Sim, Thread};

/// The instructions of a read, a stop and start, a switch out and in, and a software event.
#[cfg(target_arch = "x86_64")]
fn work(cpus: u32, other_processes: u32, counters: usize) -> [u64; 4] {
    let sim = Sim::boot(&Shape::quiet(cpus));
    let code = sim.event("PAGE_FAULT.ALL");
    for _ in 0..other_processes {
        let other = sim.spawn(Credentials::ROOT);
        other.pin(1);
        other.count(request(code), other);
    }
    let owner = sim.spawn(Credentials::ROOT);
    owner.pin(0);
    let id =
        (0..counters).map(|_| owner.count(request(code), owner)).collect::<Vec<_>>()[counters - 1];
    let paths: [&dyn Fn(); 4] = [
        &|| assert!(owner.read(id).is_ok()),
        &|| [op::PMCSTOP, op::PMCSTART].into_iter().for_each(|it| owner.simple(it, id).unwrap()),
        &|| {
            owner.sleep();
            owner.move_to(0);
        },
        &|| _ = owner.cause(code, hwpmc::Ring::User, 1),
    ];
    paths.map(pmc_sim::instructions)
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "it steps through x86-64 instructions")]
fn the_work_depends_on_the_counters_in_use_and_on_nothing_else() {
    #[cfg(target_arch = "x86_64")]
    {
        let small = work(2, 10, 1);
        assert_eq!(work(256, 10, 1), small);
        assert_eq!(work(2, 1000, 1), small);
        assert!(work(2, 10, 2).iter().zip(small).all(|(&more, one)| more > one));
    }
}

/// The registers that `work` reads and writes.
fn accesses(sim: &Sim, work: impl FnOnce()) -> (u64, u64) {
    let before = sim.tally();
    work();
    let after = sim.tally();
    assert_eq!(
        (after.allocations, after.locks, after.cross_calls),
        (before.allocations, before.locks, before.cross_calls)
    );
    (after.register_reads - before.register_reads, after.register_writes - before.register_writes)
}

fn counting(model: Model, cpus: u32, events: &[&str]) -> (Sim, Thread, Vec<Counter>) {
    let (sim, owner, pmc) = common::boot(Shape { model, ..Shape::quiet(cpus) });
    let counters: Vec<_> =
        events.iter().map(|&event| pmc.allocate(&Request::process(event)).unwrap()).collect();
    counters.iter().for_each(|counter| counter.start().unwrap());
    (sim, owner, counters)
}

#[test]
fn each_hot_path_touches_only_the_registers_of_its_counters() {
    // With four counters: a read, a stop, a start, a switch out, a switch in, and a page fault.
    for (model, event, expected) in [
        (Model::Skylake, "page-faults", [(0, 0); 6]),
        // Each counter has a selector, and one register starts and stops them all.
        (Model::Skylake, "branches", [(1, 0), (1, 2), (1, 2), (4, 5), (4, 5), (0, 0)]),
        // Each counter's selector starts and stops it.
        (Model::Zen, "branches", [(1, 0), (1, 1), (1, 1), (4, 4), (4, 4), (0, 0)]),
    ] {
        for cpus in [2, 256] {
            let (sim, owner, counters) = counting(model, cpus, &[event; 4]);
            let paths: [&dyn Fn(); 6] = [
                &|| assert!(counters[0].read().is_ok()),
                &|| counters[0].stop().unwrap(),
                &|| counters[0].start().unwrap(),
                &|| owner.sleep(),
                &|| owner.move_to(1),
                &|| owner.touch(1),
            ];
            assert_eq!(paths.map(|path| accesses(&sim, path)), expected, "{event} on {model:?}");
        }
    }
}

#[test]
fn a_thread_scope_counter_adds_a_zeroing_and_two_changes_of_cr4() {
    let (sim, owner, _) = counting(Model::Skylake, 1, &[]);
    let counter = Pmc::with_syscall(owner).unwrap().thread_counter("branches").unwrap();
    assert_eq!(accesses(&sim, || assert!(counter.read().is_ok())), (0, 0));
    assert_eq!(accesses(&sim, || owner.sleep()), (1, 3));
    assert_eq!(accesses(&sim, || owner.move_to(0)), (1, 4));
}

#[test]
fn a_software_count_of_another_cpu_is_read_without_interrupting_it() {
    let sim = Sim::boot(&Shape::quiet(2));
    let (owner, worker) = (sim.spawn(Credentials::ROOT), sim.spawn(Credentials::ROOT));
    owner.pin(0);
    worker.hog(1);
    let id = owner.count(on_cpu(request(sim.event("PAGE_FAULT.ALL")), 1), owner);
    worker.touch(9);
    assert_eq!(accesses(&sim, || assert_eq!(owner.read(id), Ok(9))), (0, 0));
}
