//! Arm's PMUv3.

use pmc_model::ArmRegister::*;
use pmc_model::{Counter, Event, Model, Pmu, Reason, Ring, Violation};

const INSTRUCTIONS: Event = Event::plain(0x08);

/// A PMU whose counter 0 runs with this type, from `value`.
fn counting(model: Model, event_type: u64, value: u64) -> Pmu {
    let mut pmu = Pmu::new(model, 0);
    pmu.set_interrupt_masked(false);
    for register in [Pmcntenclr, Pmintenclr, Pmovsclr] {
        pmu.msr(register, 0x8000_003F).unwrap();
    }
    for (register, value) in [(Pmcr, 1), (Pmevtyper(0), event_type), (Pmevcntr(0), value)] {
        pmu.msr(register, value).unwrap();
    }
    pmu.isb();
    pmu.msr(Pmcntenset, 1).unwrap();
    pmu
}

#[test]
fn the_filter_follows_the_kernels_level() {
    for (filter, at_el1, at_el2) in
        [(0, 11, 1), (1 << 31, 1, 1), (1 << 30, 10, 0), (1 << 27, 11, 11)]
    {
        for (model, expected) in [(Model::CortexA57, at_el1), (Model::NeoverseN2, at_el2)] {
            let mut pmu = counting(model, filter | 0x08, 0);
            pmu.cause(INSTRUCTIONS, Ring::User, 1);
            pmu.cause(INSTRUCTIONS, Ring::Kernel, 10);
            assert_eq!((pmu.mrs(Pmevcntr(0)), pmu.violation()), (Ok(expected), None));
        }
    }
}

#[test]
fn the_interrupt_is_a_level_from_the_overflow_until_its_flag_is_cleared() {
    for (model, after) in [(Model::CortexA57, 0), (Model::NeoverseN2, 1 << 32)] {
        let mut pmu = counting(model, 0x08, 0xFFFF_FFFE);
        pmu.msr(Pmintenset, 1).unwrap();
        assert_eq!(pmu.until_interrupt(INSTRUCTIONS, Ring::User), Some(2));
        pmu.cause(INSTRUCTIONS, Ring::User, 2);
        assert!(pmu.take_interrupt() && pmu.take_interrupt());
        pmu.msr(Pmovsclr, 1).unwrap();
        assert_eq!((pmu.take_interrupt(), pmu.mrs(Pmevcntr(0))), (false, Ok(after)));
    }
}

#[test]
fn what_a_core_lacks_faults() {
    let mut pmu = Pmu::new(Model::CortexA57, 0);
    for (register, value, reason) in [
        (Pmevcntr(6), 0, Reason::Unknown),
        (Pmevcntr(0), 1 << 32, Reason::ReservedBits(1 << 32)),
        (Pmevtyper(0), 0x4004, Reason::ReservedBits(0x4000)),
        (Pmcr, 0x81, Reason::ReservedBits(0x80)),
        (Pmceid0, 0, Reason::ReadOnly),
    ] {
        assert_eq!(pmu.msr(register, value).unwrap_err().reason, reason);
    }
    assert!(Pmu::new(Model::HiddenArmPmu, 0).mrs(Pmcr).is_err());
}

#[test]
fn a_missing_barrier_and_an_absent_event_are_violations() {
    let counter = Counter::Programmable(0);
    let mut pmu = counting(Model::CortexA57, 0x08, 0);
    pmu.msr(Pmcntenclr, 1).and_then(|()| pmu.mrs(Pmevcntr(0))).unwrap();
    assert_eq!(pmu.violation(), Some(Violation::NotSynchronised(counter)));
    let absent = counting(Model::CortexA57, 0x21, 0).violation();
    assert_eq!(absent, Some(Violation::CannotCount { counter, event: 0x21 }));
}
