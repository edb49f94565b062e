//! The mistakes that a model records.

mod common;

use common::{ON, counted, write};
use pmc_model::Counter::{Fixed, Programmable};
use pmc_model::{Event, Model, Pmu, Violation};

fn verdict(mut pmu: Pmu, writes: &[(u32, u64)]) -> Option<Violation> {
    write(&mut pmu, writes);
    pmu.violation()
}

#[test]
fn a_running_counter_must_be_stopped_first() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    write(&mut pmu, &[(0x187, ON | 0x1B7), (0x38D, 3), (0x38F, 1 << 32 | 2)]);
    for (change, violation) in [
        ((0x187, ON | 0xC4), Violation::EventChangedWhileRunning(Programmable(1))),
        ((0x1A6, 1), Violation::ExtraChangedWhileRunning(Programmable(1))),
        ((0xC2, 0), Violation::WrittenWhileRunning(Programmable(1))),
        ((0x4C2, 0), Violation::WrittenWhileRunning(Programmable(1))),
        ((0x309, 0), Violation::WrittenWhileRunning(Fixed(0))),
    ] {
        assert_eq!(verdict(pmu.clone(), &[change]), Some(violation));
        assert_eq!(verdict(pmu.clone(), &[change, (0xC2, 1)]), Some(violation), "the first stays");
        assert_eq!(verdict(pmu.clone(), &[(0x38F, 0), change]), None);
        assert_eq!(verdict(pmu.clone(), &[(0x187, 0), (0x38D, 0), change]), None);
    }
    assert_eq!(verdict(pmu, &[(0x1A6, 0), (0x1A7, 1), (0x187, 0x41_01B7)]), None);
}

#[test]
fn an_event_on_the_wrong_counter_counts_nothing() {
    for (model, event, allowed) in [
        (Model::Core2, 0x00C9, &[true, false][..]),
        (Model::Core2, 0x10CB, &[true, false]),
        (Model::Skylake, 0x01C0, &[false, true, false, false]),
        (Model::Skylake, 0x0A80_01C0, &[true, false, true, true]),
        (Model::Skylake, 0x0300, &[false; 4]),
        (Model::SkylakeNoHt, 0x20D1, &[true, true, true, true, false, false, false, false]),
        (Model::SkylakeNoHt, 0x0148, &[true; 8]),
        (Model::IceLake, 0x0148, &[true, true, true, true, false, false, false, false]),
        (Model::IceLake, 0x0400_04A3, &[true; 8]),
        (Model::Nehalem, 0x0151, &[true, true, false, false]),
        (Model::Nehalem, 0x00C5, &[false; 4]),
        (Model::Nehalem, 0x01BB, &[false; 4]),
    ] {
        for (index, &allowed) in (0..).zip(allowed) {
            let mut pmu = Pmu::new(model, 0);
            write(&mut pmu, &[(0x38F, 0), (0x186 + index, ON | event)]);
            assert_eq!(pmu.violation(), None);
            write(&mut pmu, &[(0x38F, 1 << index)]);
            let wrong = Violation::CannotCount { counter: Programmable(index), event };
            assert_eq!(pmu.violation(), (!allowed).then_some(wrong), "{model:?} {event:x}");
            assert_eq!(counted(&mut pmu, index, Event::plain(event), 5) != 0, allowed);
        }
    }
}

#[test]
fn firmware_keeps_its_counters() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    pmu.hold_for_firmware(2);
    pmu.hold_fixed_for_firmware(1);
    assert_eq!(counted(&mut pmu, 2, Event::plain(0x3C), 6), 6);
    assert_eq!(counted(&mut pmu, 1 << 30 | 1, Event::plain(0x3C), 6), 6);
    for (change, counter) in [
        ((0x188, 0), Programmable(2)),
        ((0xC3, 0), Programmable(2)),
        ((0x38F, 1 << 33), Programmable(2)),
        ((0x38F, 0xF), Fixed(1)),
        ((0x38D, 0x03), Fixed(1)),
        ((0x30A, 0), Fixed(1)),
    ] {
        let violation = Violation::FirmwareCounterTouched(counter);
        assert_eq!(verdict(pmu.clone(), &[change]), Some(violation));
    }
    assert_eq!(verdict(pmu, &[(0x38D, 0x333), (0x38F, 1 << 33 | 4), (0x188, ON | 0x3C)]), None);
}

#[test]
fn ice_lake_deprecates_any_thread() {
    for (change, counter) in [((0x186, 1 << 21), Programmable(0)), ((0x38D, 0x40), Fixed(1))] {
        assert_eq!(verdict(Pmu::new(Model::Skylake, 0), &[change]), None);
        let violation = Violation::AnyThreadDeprecated(counter);
        assert_eq!(verdict(Pmu::new(Model::IceLake, 0), &[change]), Some(violation));
    }
}
