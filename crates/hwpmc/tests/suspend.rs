//! Suspend and resume, on CPUs that forget their registers while they sleep.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, shape};
use libpmc::{Flags, Request};
use pmc_sim::{Branch, Model, Shape};
use pmclog::Record;

const MODELS: [Model; 7] = [
    Model::Core2,
    Model::Nehalem,
    Model::Skylake,
    Model::AlderLake,
    Model::AmdLegacy,
    Model::Zen,
    Model::Zen4,
];

#[test]
fn counts_go_on_from_where_they_were() {
    for model in MODELS {
        let machine = Sampled::boot(&shape(model));
        let requests = [Request::process("instructions"), Request::system("instructions", 1)];
        let counters = requests.map(|request| machine.start(&request));
        for round in 1..=3 {
            machine.target.execute(INSTRUCTIONS, 700);
            machine.sim.suspend(|| {});
            machine.target.execute(INSTRUCTIONS, 300);
            assert_eq!(counters.each_ref().map(common::value), [1000 * round; 2], "{model:?}");
        }
    }
}

#[test]
fn a_period_that_spans_the_sleep_ends_on_time() {
    for model in MODELS {
        let machine = Sampled::boot(&shape(model));
        let counter = machine.start(&every_period("instructions"));
        machine.target.execute(INSTRUCTIONS, PERIOD + 7);
        machine.sim.suspend(|| {});
        machine.target.execute(INSTRUCTIONS, 2 * PERIOD - 7);
        assert_eq!(machine.figures(&counter), [3 * PERIOD, 3, 0], "{model:?}");
    }
}

#[test]
fn precise_samples_and_branch_stacks_go_on() {
    const CAUSE: u64 = 0x20_1000;
    for model in [Model::Haswell, Model::Skylake, Model::AlderLake] {
        let machine = Sampled::boot(&shape(model));
        let _counter = machine.start(&every_period("instructions,precise").flags(Flags::BRANCHES));
        for to in [CAUSE - 8, CAUSE - 4] {
            machine.target.branch(Branch { from: 0x20_0000, to, mispredicted: false, cycles: 1 });
            machine.target.execute_at(INSTRUCTIONS, PERIOD, CAUSE);
            machine.sim.suspend(|| {});
        }
        let mut places = Vec::new();
        machine.read(|record| match record {
            Record::CallChain { addresses, .. } => places.push(addresses[0]),
            Record::Branches { branches, .. } => places.extend(branches.iter().map(|it| it.to)),
            _ => {}
        });
        assert_eq!(places, [CAUSE, CAUSE - 8, CAUSE, CAUSE - 4], "{model:?}");
    }
}

/// The thread that suspends the machine can be a target, and the clock ticks until the last moment.
#[test]
fn no_switch_or_tick_starts_a_counter_that_is_about_to_lose_power() {
    for model in MODELS {
        let machine = Sampled::boot(&shape(model));
        let counter = machine.start(&Request::process("instructions"));
        machine.target.execute(INSTRUCTIONS, 700);
        machine.sim.suspend(|| {
            machine.target.sleep();
            machine.target.tick();
        });
        machine.target.execute(INSTRUCTIONS, 300);
        assert_eq!(counter.read().unwrap().value, 1000, "{model:?}");
    }
}

#[test]
fn energy_has_no_leap_when_its_register_starts_again() {
    const JOULE: u64 = 1_000_000;
    let machine = Sampled::boot(&shape(Model::Skylake));
    let counter = machine.start(&Request::system("energy-pkg", 1));
    machine.sim.use_energy(0, [5 * JOULE; 3]);
    machine.sim.suspend(|| {});
    machine.sim.use_energy(0, [2 * JOULE; 3]);
    assert_eq!(counter.read().unwrap().value, 7 * JOULE);
}

#[test]
fn the_tsc_has_no_leap_when_it_starts_again() {
    for (request, fresh) in [(Request::process("tsc"), 0), (Request::system("tsc", 1), 300)] {
        let machine = Sampled::boot(&Shape::quiet(2));
        let counter = machine.start(&request);
        let first = common::value(&counter);
        for round in 1..=3 {
            machine.target.spin(700);
            machine.sim.suspend(|| {});
            machine.target.spin(300);
            assert_eq!(common::value(&counter), first + 1000 * round);
        }
        drop(counter);
        assert_eq!(common::value(&machine.start(&request)), fresh, "a new one has no offset");
    }
}
