//! An owner's calls against its target's move from one CPU to another.

use pmc_abi::{Mode, op};
use pmc_model::Model;
use pmc_races::{Cpu, explore, race};

use crate::common::{TARGET, ask, attached, attached_as, covered, read, reading, request, started};

const MODEL: Model = Model::Zen;

fn migrate() {
    Cpu(1).switch(None);
    Cpu(2).switch(Some(TARGET));
}

/// Races `call` against a target that has had 5 events, moves, and has 70 more.
fn against_a_move(call: fn(pmc_abi::CounterId) -> Option<u64>) {
    covered(explore(MODEL, 2, move || {
        let id = started(MODEL, Mode::ProcessCounting);
        Cpu(1).execute(5);
        let target = || {
            migrate();
            Cpu(2).execute(70);
        };
        let value = race(|| call(id), target);
        let before = Cpu(2).registers();
        Cpu(2).execute(900);
        assert_eq!(Cpu(2).registers(), before, "the counter still runs");
        Cpu(2).switch(None);
        if let Some(value) = value {
            assert!([5, 75].contains(&value), "{value}");
            assert_eq!(read(id), value);
        }
    }));
}

#[test]
fn a_release_leaves_the_counter_on_no_cpu() {
    against_a_move(|id| {
        ask(op::PMCRELEASE, id);
        None
    });
}

#[test]
fn a_detach_has_the_whole_count() {
    against_a_move(|id| {
        Cpu(0).call(op::PMCDETACH, op::Attach { id, pid: TARGET.pid }).unwrap();
        Some(read(id))
    });
}

#[test]
fn a_stop_has_the_whole_count() {
    against_a_move(|id| {
        ask(op::PMCSTOP, id);
        Some(read(id))
    });
}

#[test]
fn a_start_reaches_the_target() {
    covered(explore(MODEL, 2, || {
        let id = attached(MODEL, Mode::ProcessCounting);
        race(|| ask(op::PMCSTART, id), migrate);
        Cpu(2).execute(5);
        assert_eq!(read(id), 5);
    }));
}

#[test]
fn a_read_has_each_event_once() {
    covered(explore(MODEL, 2, || {
        let id = started(MODEL, Mode::ProcessCounting);
        Cpu(1).execute(5);
        assert_eq!(race(|| read(id), migrate), 5);
    }));
}

#[test]
fn a_multiplexed_counter_that_never_waits_is_read_as_exact() {
    covered(explore(MODEL, 2, || {
        let mut request = request(MODEL, Mode::ProcessCounting);
        request.flags |= 1 << op::TURN_SHIFT;
        let id = attached_as(Mode::ProcessCounting, request);
        ask(op::PMCSTART, id);
        Cpu(1).tick();
        let reading = race(|| reading(id), migrate);
        assert!(reading.running_ns > 0);
        assert_eq!(reading.enabled_ns, reading.running_ns);
    }));
}
