//! Intel's registers, and what they count.

mod common;

use common::{ON, counted, write};
use pmc_model::{Event, Model, Pmu, Reason, Ring};

const FIXED: u32 = 1 << 30;
const BRANCH: Event = Event::plain(0xC4);
const INTEL: [Model; 4] = [Model::Core2, Model::Nehalem, Model::Skylake, Model::IceLake];

#[test]
fn generations_differ_in_their_registers() {
    let read = |msr| INTEL.map(|model| Pmu::new(model, 0).rdmsr(msr).ok());
    assert_eq!(read(0x38F), [0, 0xF, 0xF, 0xFF].map(Some));
    assert_eq!(read(0x345), [0, 0x1C3, 0x23C5, 0xE4C5].map(Some));
    let ratios = read(0xCE).map(|info| info.map(|info| info >> 8 & 0xFF));
    assert_eq!(ratios, [None, Some(20), Some(40), Some(23)]);
    for (msrs, first) in [
        (&[0x1D9, 0x38D, 0x38E][..], 0),
        (&[0x1A6, 0x3F6, 0x3F1, 0x600, 0x1C8, 0x1C9, 0x68F, 0x6CF], 1),
        (&[0x1A7, 0x3F7, 0x392, 0x4C1, 0x69F, 0xDDF, 0x606, 0x611], 2),
        (&[0x3F2], 3),
        (&[0x6A0, 0x14CE, 0x1500, 0xC001_0000], 4),
    ] {
        for &msr in msrs {
            assert_eq!(read(msr).map(|v| v.is_some()), [0, 1, 2, 3].map(|i| i >= first), "{msr:x}");
        }
    }
}

#[test]
fn a_bad_write_faults_and_changes_nothing() {
    let reserved = |bit: u32| (1 << bit | 1, Reason::ReservedBits(1 << bit));
    let read_only = (0, Reason::ReadOnly);
    for (model, msr, (value, reason)) in [
        (Model::Core2, 0x186, reserved(21)),
        (Model::Core2, 0x38D, reserved(6)),
        (Model::Core2, 0x309, reserved(40)),
        (Model::Nehalem, 0x390, reserved(59)),
        (Model::Nehalem, 0x1A6, reserved(16)),
        (Model::Skylake, 0x186, reserved(32)),
        (Model::Skylake, 0x38F, reserved(4)),
        (Model::Skylake, 0x38D, reserved(12)),
        (Model::Skylake, 0x4C1, reserved(48)),
        (Model::Skylake, 0x1D9, reserved(2)),
        (Model::Skylake, 0x38E, read_only),
        (Model::Skylake, 0x392, read_only),
        (Model::Skylake, 0x345, read_only),
        (Model::Skylake, 0xCE, read_only),
    ] {
        let mut pmu = Pmu::new(model, 0);
        let before = (pmu.control_state(), pmu.counter_values());
        assert_eq!(pmu.wrmsr(msr, value).unwrap_err().reason, reason, "{model:?} {msr:x}");
        assert_eq!((pmu.control_state(), pmu.counter_values()), before);
    }
}

#[test]
fn only_the_alias_takes_a_whole_value() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    write(&mut pmu, &[(0xC1, 0x12_8000_0001), (0xC2, 0x12_7000_0001), (0x4C3, 0x12_8000_0001)]);
    let values = pmu.counter_values().programmable;
    assert_eq!(values[..3], [0xFFFF_8000_0001, 0x7000_0001, 0x12_8000_0001]);
}

#[test]
fn counting_needs_both_enables_the_ring_and_the_exact_event() {
    for (selector, global, expected) in [
        (0x41_00C4, 2, 9),
        (0x41_00C4, 1, 0),
        (0x01_00C4, 2, 0),
        (0x42_00C4, 2, 0),
        (0x41_01C4, 2, 0),
        (0x45_00C4, 2, 0),
        (0xC1_00C4, 2, 0),
        (0x141_00C4, 2, 0),
    ] {
        let mut pmu = Pmu::new(Model::Core2, 0);
        write(&mut pmu, &[(0x187, selector), (0x38F, global)]);
        assert_eq!(counted(&mut pmu, 1, BRANCH, 9), expected, "{selector:x} {global}");
    }
}

#[test]
fn fixed_counters_have_one_event_each() {
    let mut pmu = Pmu::new(Model::IceLake, 0);
    write(&mut pmu, &[(0x309, 0), (0x30A, 0), (0x30B, 0), (0x30C, 0)]);
    write(&mut pmu, &[(0x38D, 0x3312), (0x38F, 0xF << 32)]);
    for (selector, n) in [(0xC0, 1), (0x3C, 2), (0x300, 4), (0x400, 8), (0x13C, 16)] {
        pmu.cause(Event::plain(selector), Ring::User, n);
    }
    pmu.run(100);
    assert_eq!(pmu.counter_values().fixed, [1, 100, 104, 8]);
}

#[test]
fn a_wrap_sets_status_until_it_is_reset() {
    let mut pmu = Pmu::new(Model::Core2, 0);
    pmu.set_counters_near_wrap(10);
    write(&mut pmu, &[(0x186, ON | 0x3C), (0x38D, 0x30), (0x38F, 1 << 33 | 1)]);
    pmu.run(9);
    assert_eq!((pmu.rdpmc(0), pmu.rdmsr(0x38E)), (Ok(0xFF_FFFF_FFFF), Ok(0)));
    pmu.run(4);
    assert_eq!((pmu.rdpmc(FIXED | 1), pmu.rdmsr(0x38E)), (Ok(3), Ok(1 << 33 | 1)));
    write(&mut pmu, &[(0x390, 1)]);
    assert_eq!(pmu.rdmsr(0x38E), Ok(1 << 33));
    pmu.run(u64::MAX);
    assert_eq!((pmu.rdpmc(0), pmu.rdmsr(0x38E)), (Ok(2), Ok(1 << 33 | 1)));
}

#[test]
fn nothing_counts_while_frozen() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    pmu.leave_frozen();
    assert_eq!(pmu.control_state().global_status, 3 << 58);
    write(&mut pmu, &[(0x186, ON | 0xC4), (0x390, 1 << 58)]);
    assert_eq!(counted(&mut pmu, 0, BRANCH, 5), 0);
    write(&mut pmu, &[(0x390, 1 << 59)]);
    assert_eq!(counted(&mut pmu, 0, BRANCH, 5), 5);
}

#[test]
fn in_use_shows_claims_and_interrupts() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    write(&mut pmu, &[(0x188, 0xC4), (0x38D, 0x10)]);
    assert_eq!(pmu.rdmsr(0x392), Ok(1 << 33 | 4));
    write(&mut pmu, &[(0x186, 1 << 20)]);
    assert_eq!(pmu.rdmsr(0x392), Ok(1 << 63 | 1 << 33 | 4));
}

#[test]
fn each_extra_msr_filters_its_own_event() {
    let mut pmu = Pmu::new(Model::Skylake, 0);
    write(&mut pmu, &[(0x1A6, 0x1_0001), (0x1A7, 0x1_0002), (0x3F6, 32), (0x3F7, 0x11)]);
    for (index, event) in (0..).zip([0x1B7, 0x1BB, 0x1CD, 0x1C6]) {
        write(&mut pmu, &[(0xC1 + index, 0), (0x186 + index, ON | event)]);
    }
    for (selector, extra, n) in [
        (0x1B7, 0x1_0001, 1),
        (0x1B7, 0x1_0002, 2),
        (0x1BB, 0x1_0001, 4),
        (0x1CD, 32, 8),
        (0x1CD, 64, 16),
        (0x1C6, 0x11, 32),
        (0x1C6, 0x12, 64),
    ] {
        pmu.cause(Event { selector, extra }, Ring::User, n);
    }
    assert_eq!(pmu.counter_values().programmable[..4], [5, 2, 8, 32]);
    assert_eq!(pmu.violation(), None);
}
