//! The ring of two places between the NMIs and the tick that empties it.

use pmc_abi::{Mode, op};
use pmc_model::Model;
use pmc_races::{Cpu, at_each_step, explore, race};

use crate::common::{MODELS, PERIOD, ask, covered, logged, overflow, started};

/// No sample is logged twice, out of order or in another's place, and the rest are counted as lost.
fn assert_accounted_for(samples: &[u64], lost: u64, overflows: u64) {
    assert!(samples.is_sorted_by(|a, b| a < b) && samples.starts_with(&[1, 2]), "{samples:?}");
    assert_eq!(samples.len() as u64 + lost, overflows, "{samples:?}");
}

#[test]
fn nmis_at_any_step_of_a_tick_are_logged_or_counted_as_lost() {
    for model in MODELS {
        for (waiting, burst) in [(2, 1), (2, 3), (3, 1), (3, 3)] {
            covered(at_each_step(model, move |step| {
                let id = started(model, Mode::SystemSampling);
                (1..=waiting).for_each(|pc| overflow(Cpu(1), pc));
                let nmis = move || (1..=burst).for_each(|nth| overflow(Cpu(1), waiting + nth));
                Cpu(1).interrupt_at(step, nmis, || Cpu(1).tick());
                ask(op::PMCRELEASE, id);
                let logged = logged();
                assert_eq!(logged.events, (waiting + burst) * PERIOD);
                assert_accounted_for(&logged.samples, logged.lost, waiting + burst);
            }));
        }
    }
}

/// This is more than a CPU can do to itself, and stands for what a compiler may reorder.
#[test]
fn each_place_is_handed_over_in_order() {
    for is_full in [false, true] {
        covered(explore(Model::Zen, 2, move || {
            let id = started(Model::Zen, Mode::SystemSampling);
            (1..=2).for_each(|pc| overflow(Cpu(1), pc));
            if !is_full {
                Cpu(1).tick();
            }
            race(|| Cpu(1).tick(), || overflow(Cpu(1), 3));
            ask(op::PMCRELEASE, id);
            let logged = logged();
            assert_accounted_for(&logged.samples, logged.lost, 3);
        }));
    }
}
