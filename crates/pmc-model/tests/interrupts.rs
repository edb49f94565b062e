//! Overflow interrupts, the APIC's mask and freezing.

mod common;

use common::{ON, counted, write};
use pmc_model::Ring::{Kernel, User};
use pmc_model::{Counter, Event, Model, Pmu, Violation};

const INSTRUCTIONS: Event = Event::plain(0xC0);
const SAMPLE: u64 = ON | 1 << 20 | 0xC0;
const WRITTEN: Option<Violation> = Some(Violation::WrittenWhileRunning(Counter::Programmable(0)));

/// An unmasked PMU whose counters are 100 events from wrapping, after `writes`.
fn armed(model: Model, writes: &[(u32, u64)]) -> Pmu {
    let mut pmu = Pmu::new(model, 0);
    assert!(pmu.interrupt_masked());
    pmu.set_interrupt_masked(false);
    pmu.set_counters_near_wrap(100);
    write(&mut pmu, writes);
    pmu
}

#[test]
fn a_wrap_latches_one_interrupt() {
    for (model, msr, masks) in [
        (Model::Skylake, 0x186, true),
        (Model::Zen, 0xC001_0200, false),
        (Model::AmdLegacy, 0xC001_0000, false),
    ] {
        let mut pmu = armed(model, &[(msr, SAMPLE)]);
        pmu.cause(INSTRUCTIONS, User, 99);
        assert_eq!(pmu.until_interrupt(INSTRUCTIONS, User), Some(1));
        assert!(!pmu.take_interrupt());
        pmu.cause(INSTRUCTIONS, User, 1);
        assert_eq!(pmu.until_interrupt(INSTRUCTIONS, User), Some(1 << 48));
        write(&mut pmu, &[(msr, 0)]);
        assert_eq!(pmu.interrupt_masked(), masks);
        assert_eq!([pmu.take_interrupt(), pmu.take_interrupt()], [true, false]);
    }
}

#[test]
fn a_masked_interrupt_is_lost_but_freezes() {
    let mut pmu = armed(Model::Skylake, &[(0x1D9, 0x1000), (0x186, SAMPLE)]);
    pmu.set_interrupt_masked(true);
    pmu.cause(INSTRUCTIONS, User, 100);
    pmu.set_interrupt_masked(false);
    assert!(!pmu.take_interrupt());
    assert_eq!(pmu.rdmsr(0x38E), Ok(1 << 59 | 1));
}

#[test]
fn only_interrupting_counters_that_count_are_awaited() {
    let mut pmu = armed(Model::Skylake, &[(0x4C1, 0xFFFF_FFFF_FFF6), (0x186, ON | 0xC0)]);
    write(&mut pmu, &[(0x187, 0x51_00C0), (0x309, 0xFFFF_FFFF_FFE2), (0x38D, 0xA)]);
    assert_eq!(pmu.until_interrupt(INSTRUCTIONS, User), Some(100));
    write(&mut pmu, &[(0x38F, 1 << 32 | 3)]);
    assert_eq!(pmu.until_interrupt(INSTRUCTIONS, User), Some(30));
    assert_eq!(pmu.until_interrupt(INSTRUCTIONS, Kernel), None);
    pmu.cause(INSTRUCTIONS, User, 29);
    assert!(!pmu.take_interrupt());
    let frozen = armed(Model::FrozenAmdPmu, &[(0xC001_0200, SAMPLE)]);
    assert_eq!(frozen.until_interrupt(INSTRUCTIONS, User), None);
}

#[test]
fn an_unprimed_counter_wraps_in_half_the_events() {
    let mut pmu = armed(Model::Nehalem, &[(0xC1, 0xFFFF_FFFB), (0x186, SAMPLE)]);
    assert_eq!(pmu.until_interrupt(INSTRUCTIONS, User), Some(3));
    pmu.cause(INSTRUCTIONS, User, 3);
    assert!(pmu.take_interrupt());
}

#[test]
fn version_4_freezes_after_the_skid() {
    let writes = [(0x1D9, 0x1800), (0x186, ON | 1 << 20 | 0x3C), (0x38D, 0x300)];
    let mut pmu = armed(Model::Skylake, &writes);
    write(&mut pmu, &[(0x38F, 1 << 34 | 1)]);
    pmu.run(107);
    pmu.run(50);
    assert_eq!([pmu.rdpmc(0), pmu.rdpmc(1 << 30 | 2)], [Ok(7); 2]);
    assert_eq!(pmu.rdmsr(0x38E), Ok(3 << 58 | 1 << 34 | 1));
    assert_eq!(pmu.until_interrupt(Event::plain(0x3C), User), None);
    write(&mut pmu, &[(0x4C1, 0), (0x390, 3 << 58 | 1)]);
    assert_eq!(pmu.violation(), None);
    assert_eq!(counted(&mut pmu, 0, Event::plain(0x3C), 5), 5);
    write(&mut pmu, &[(0x4C1, 0)]);
    assert_eq!(pmu.violation(), WRITTEN);
}

#[test]
fn earlier_versions_freeze_through_global_control() {
    for model in [Model::Core2, Model::Nehalem] {
        let mut pmu = armed(model, &[(0x1D9, 0x1800), (0x186, SAMPLE), (0x38F, 1)]);
        pmu.hold_for_firmware(1);
        pmu.cause(INSTRUCTIONS, User, 100);
        assert_eq!([pmu.rdmsr(0x38E), pmu.rdmsr(0x38F)], [Ok(1), Ok(0)]);
        write(&mut pmu, &[(0xC1, 0xFFFF_FF9C), (0x38F, 3)]);
        assert_eq!(pmu.violation(), None);
    }
}

#[test]
fn only_programmable_counters_miss_their_status() {
    let mut pmu = armed(Model::SkylakeNoHt, &[(0x18A, SAMPLE), (0x38D, 3), (0x38F, 1 << 32 | 16)]);
    pmu.miss_overflow_status(true);
    pmu.cause(INSTRUCTIONS, User, 100);
    assert!(pmu.take_interrupt());
    assert_eq!(pmu.rdmsr(0x38E), Ok(1 << 32));
}

#[test]
fn amd_allows_one_reload_for_each_interrupting_wrap() {
    for (selector, first) in [(SAMPLE, None), (ON | 0xC0, WRITTEN)] {
        let mut pmu = armed(Model::Zen, &[(0xC001_0200, selector)]);
        pmu.cause(INSTRUCTIONS, User, 100);
        for verdict in [first, WRITTEN] {
            write(&mut pmu, &[(0xC001_0201, 0xFFFF_FFFF_FF9C)]);
            assert_eq!(pmu.violation(), verdict);
        }
    }
}
