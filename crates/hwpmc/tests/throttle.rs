//! Overflows that come faster than a CPU can do anything else.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, every_period_on, shape};
use libpmc::Flags;
use pmc_sim::Model;

/// The NMIs that come in a row, and the one after which the counter rests.
const BURST: u64 = 257;
const STORM: u64 = 10_000;

const COUNTERS: [(Model, &str); 6] = [
    (Model::Core2, "event=0xC0"),
    (Model::Skylake, "IAF-INST_RETIRED.ANY"),
    (Model::Skylake, "instructions,precise"),
    (Model::IceLake, "instructions,precise"),
    (Model::AmdLegacy, "instructions"),
    (Model::Zen4, "instructions"),
];

fn interrupts(machine: &Sampled) -> u64 {
    machine.pmc.statistics().unwrap().interrupts_processed.into()
}

#[test]
fn a_storm_of_overflows_pauses_until_the_next_tick_and_every_sample_is_accounted_for() {
    for (model, event) in COUNTERS {
        for request in [every_period(event), every_period_on(event, 1)] {
            println!("{model:?}, {request:?}");
            let machine = Sampled::boot(&shape(model));
            let counter = machine.start(&request);
            machine.target.execute(INSTRUCTIONS, STORM * PERIOD + 300);
            assert_eq!(interrupts(&machine), BURST);
            machine.target.tick();
            // The period that was under way ends on time.
            machine.target.execute(INSTRUCTIONS, PERIOD - 301);
            assert_eq!(interrupts(&machine), BURST);
            machine.target.execute(INSTRUCTIONS, 1 + 9 * PERIOD);
            assert_eq!(interrupts(&machine), BURST + 10);
            let [events, logged, lost] = machine.figures(&counter);
            assert_eq!((events, logged + lost), ((STORM + 10) * PERIOD, STORM + 10));
            assert!((74..=75).contains(&logged), "{logged}");
        }
    }
}

#[test]
fn a_log_that_is_closed_during_the_pause_has_exact_totals() {
    for flags in [Flags::empty(), Flags::OVERFLOWS_ONLY] {
        let machine = Sampled::boot(&shape(Model::Skylake));
        let counter = machine.start(&every_period("instructions").flags(flags));
        machine.target.execute(INSTRUCTIONS, STORM * PERIOD);
        assert_eq!(interrupts(&machine), BURST);
        let [events, logged, lost] = machine.figures(&counter);
        let mut overflows = logged + lost;
        machine.read(|record| {
            if let pmclog::Record::Overflows { overflows: more, .. } = *record {
                overflows += more;
            }
        });
        assert_eq!((events, overflows), (STORM * PERIOD, STORM));
    }
}

#[test]
fn a_cpu_that_gets_its_ticks_is_never_paused() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let _counter = machine.start(&every_period("instructions").flags(Flags::OVERFLOWS_ONLY));
    for _ in 0..10 {
        machine.target.execute(INSTRUCTIONS, 250 * PERIOD);
        machine.target.tick();
    }
    assert_eq!(interrupts(&machine), 2500);
}
