//! Counters that only count their overflows, and turns that those end.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, every_period_on, shape};
use libpmc::{Counter, Flags, Request};
use pmc_abi::op;
use pmc_sim::{Event, Model, Segment, Thread};
use pmclog::Record;

const BRANCH: Event = Event::plain(0xC4);

fn overflows(owner: Thread, counter: &Counter) -> [u64; 3] {
    let request = |cpu| op::Overflows { id: counter.id(), cpu, overflows: 0 };
    [0, 1, 2].map(|cpu| owner.call(op::READOVERFLOWS, request(cpu)).unwrap().overflows)
}

#[test]
fn overflows_are_counted_on_each_cpu_and_no_sample_is_logged() {
    for (model, event) in [
        (Model::Skylake, "instructions"),
        (Model::IceLake, "instructions,precise"),
        (Model::Zen, "instructions"),
        (Model::HiddenPmu, "page-faults"),
    ] {
        let machine = Sampled::boot(&shape(model));
        let counter = machine.start(&every_period(event).flags(Flags::OVERFLOWS_ONLY));
        // More than the ring holds, with no tick to empty it.
        for (cpu, events) in [(1, 100 * PERIOD + 500), (2, 2 * PERIOD + 500)] {
            machine.target.pin(cpu);
            machine.target.execute(INSTRUCTIONS, events);
            machine.target.touch(if event == "page-faults" { events } else { 0 });
        }
        assert_eq!(overflows(machine.owner, &counter), [0, 100, 3], "{model:?}");
        assert_eq!(machine.figures(&counter), [103 * PERIOD, 0, 0]);
        let logged = machine.collect(|record| match *record {
            Record::Overflows { cpu, overflows, .. } => Some((cpu, overflows)),
            _ => None,
        });
        assert_eq!(logged, [(1, 100), (2, 3)]);
    }
}

#[test]
fn counting_overflows_needs_no_log() {
    let (_sim, owner, pmc) = common::boot(shape(Model::Skylake));
    owner.pin(2);
    let request = every_period_on("instructions", 2).flags(Flags::OVERFLOWS_ONLY);
    let counter = pmc.allocate(&request).unwrap();
    counter.start().unwrap();
    owner.execute(INSTRUCTIONS, 5 * PERIOD);
    assert_eq!(overflows(owner, &counter), [0, 0, 5]);
}

/// A trigger, and twelve counters of branches in three turns.
fn rotating(trigger: &str) -> (Vec<Counter>, Sampled) {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let mut counters =
        vec![machine.start(&every_period(trigger).flags(Flags::ROTATES | Flags::OVERFLOWS_ONLY))];
    counters.extend((0..12).map(|_| machine.start(&Request::process("branches").multiplex(true))));
    (counters, machine)
}

/// What each turn has counted. The target is on CPU 1, which begins with the second.
fn counted(counters: &[Counter]) -> [u64; 3] {
    [5, 9, 1].map(|index| counters[index].read().unwrap().turns.unwrap().counted)
}

#[test]
fn each_overflow_of_the_trigger_ends_a_turn_and_no_tick_does() {
    type Cause = fn(Thread, u64);
    let causes: [(&str, Cause); 3] = [
        ("instructions", |thread, n| _ = thread.execute(INSTRUCTIONS, n)),
        ("instructions", |thread, n| _ = thread.execute_at(INSTRUCTIONS, n, Segment::KERNEL.start)),
        ("page-faults", Thread::touch),
    ];
    for (trigger, cause) in causes {
        let (counters, machine) = rotating(trigger);
        for branches in [1, 10, 100, 1000] {
            cause(machine.target, PERIOD - 1);
            machine.target.tick();
            machine.target.spin(1000);
            machine.target.execute(BRANCH, branches);
            cause(machine.target, 1);
        }
        assert_eq!(counted(&counters), [1001, 10, 100], "{trigger}");
        assert_eq!(counters[5].read().unwrap().share(), 0.5);
        drop(counters);
    }
}

#[test]
fn overflows_in_a_burst_pass_over_no_turn() {
    let (counters, machine) = rotating("instructions");
    for _ in 0..6 {
        machine.target.execute(BRANCH, 1);
        machine.target.execute_with_late_nmi(INSTRUCTIONS, 3 * PERIOD, 1000);
    }
    assert_eq!(counted(&counters), [2, 2, 2]);
    drop(counters);
}

#[test]
fn these_flags_go_only_with_a_sampling_counter() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    for request in [
        Request::process("instructions").flags(Flags::ROTATES),
        Request::process("instructions").flags(Flags::OVERFLOWS_ONLY),
        every_period("instructions").flags(Flags::OVERFLOWS_ONLY | Flags::BRANCHES),
        every_period("instructions").flags(Flags::ROTATES).multiplex(true),
    ] {
        machine.refuses(&request, "does not go with");
    }
}
