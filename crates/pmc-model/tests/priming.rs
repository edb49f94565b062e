//! Nehalem's counter erratum.

mod common;

use common::{ON, counted, write};
use pmc_model::{Event, Model, Pmu};

/// The writes that prime `counters`, while the global bits `keep` stay set.
fn sequence(counters: &[u32], keep: u64) -> Vec<(u32, u64)> {
    let selectors = [0x43_00B5, 0x43_00D2, 0x43_00B1, 0x43_00B1];
    let mut writes = vec![(0x38F, keep)];
    writes
        .extend(counters.iter().flat_map(|&i| [(0x186 + i, selectors[i as usize]), (0xC1 + i, 0)]));
    writes.extend([(0x38F, 0xF), (0x38F, keep)]);
    writes.extend(counters.iter().flat_map(|&i| [(0x186 + i, 0), (0xC1 + i, 0)]));
    writes
}

/// What counter `index` makes of 100 occurrences of `event`.
fn measure(pmu: &mut Pmu, index: u32, event: u64) -> u64 {
    write(pmu, &[(0x38F, 0xF), (0x186 + index, ON | event)]);
    let count = counted(pmu, index, Event::plain(event), 100);
    write(pmu, &[(0x186 + index, 0)]);
    count
}

#[test]
fn a_new_event_needs_priming_and_the_same_one_does_not() {
    let mut pmu = Pmu::new(Model::Nehalem, 0);
    assert_eq!(measure(&mut pmu, 0, 0xC4), 200);
    write(&mut pmu, &sequence(&[0, 1, 2, 3], 0));
    assert_eq!(measure(&mut pmu, 0, 0xC4), 100);
    assert_eq!(measure(&mut pmu, 0, 0xC4), 100);
    assert_eq!(measure(&mut pmu, 0, 0xC0), 200);
    assert_eq!(measure(&mut pmu, 0, 0xC0), 200);
    assert_eq!(measure(&mut pmu, 3, 0xC0), 100, "still primed");
    write(&mut pmu, &sequence(&[0, 1, 2, 3], 0));
    assert_eq!(measure(&mut pmu, 0, 0xC0), 100);
    assert_eq!(pmu.violation(), None);
}

#[test]
fn every_write_of_the_sequence_matters() {
    let whole = sequence(&[0, 1, 2, 3], 0);
    for omitted in 0..whole.len() {
        let mut writes = whole.clone();
        writes.remove(omitted);
        let mut pmu = Pmu::new(Model::Nehalem, 0);
        write(&mut pmu, &writes);
        assert_eq!(measure(&mut pmu, 0, 0xC4), 200, "without write {omitted}");
    }
}

#[test]
fn priming_goes_around_firmware() {
    let mut pmu = Pmu::new(Model::Nehalem, 0);
    pmu.hold_for_firmware(1);
    write(&mut pmu, &sequence(&[0, 2, 3], 0b10));
    assert_eq!(measure(&mut pmu, 0, 0xC4), 100);
    assert_eq!(counted(&mut pmu, 1, Event::plain(0x3C), 100), 100);
    assert_eq!(pmu.violation(), None);
}
