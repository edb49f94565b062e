//! AMD's registers, and what they count.

mod common;

use common::{ON, counted, write};
use pmc_model::{Counter, Event, Model, Pmu, Reason, Violation};

#[test]
fn the_legacy_registers_are_the_first_four_pairs() {
    let mut pmu = Pmu::new(Model::Zen, 0);
    write(&mut pmu, &[(0xC001_0007, 0x1234_8000_0000), (0xC001_0206, ON | 0x76)]);
    pmu.run(5);
    assert_eq!(pmu.rdmsr(0xC001_0003), Ok(ON | 0x76));
    assert_eq!(pmu.rdmsr(0xC001_0207), Ok(0x1234_8000_0005));
}

#[test]
fn generations_differ_in_their_registers() {
    let models = [Model::AmdLegacy, Model::Zen, Model::Zen4];
    let has = |msr| models.map(|model| Pmu::new(model, 0).rdmsr(msr).is_ok());
    assert_eq!(has(0xC001_0007), [true; 3]);
    assert_eq!(has(0xC001_0200), [false, true, true]);
    assert_eq!(has(0xC001_020B), [false, true, true]);
    assert_eq!(has(0xC000_0301), [false, false, true]);
    assert_eq!([0xC001_0008, 0xC001_020C, 0x38F].map(has), [[false; 3]; 3]);
}

#[test]
fn reserved_bits_fault() {
    let mut pmu = Pmu::new(Model::Zen4, 0);
    for (msr, bits) in
        [(0xC001_0200, &[19, 21, 36, 42][..]), (0xC001_0201, &[48]), (0xC000_0301, &[6])]
    {
        for bit in bits {
            let reason = pmu.wrmsr(msr, 1 << bit).unwrap_err().reason;
            assert_eq!(reason, Reason::ReservedBits(1 << bit));
        }
    }
    assert_eq!(pmu.wrmsr(0xC000_0300, 0).unwrap_err().reason, Reason::ReadOnly);
}

#[test]
fn the_high_bits_of_the_code_and_the_guest_bit_matter() {
    let mut pmu = Pmu::new(Model::Zen, 0);
    write(&mut pmu, &[(0xC001_020A, ON | 0x1_0000_008E), (0xC001_0200, 1 << 40 | ON | 0xC0)]);
    assert_eq!(counted(&mut pmu, 5, Event::plain(0x8E), 3), 0);
    assert_eq!(counted(&mut pmu, 5, Event::plain(0x1_0000_008E), 3), 3);
    assert_eq!(counted(&mut pmu, 0, Event::plain(0xC0), 3), 0);
}

#[test]
fn zen4_gates_its_counters_and_reports_overflow() {
    let mut pmu = Pmu::new(Model::Zen4, 0);
    assert_eq!(pmu.rdmsr(0xC000_0301), Ok(0x3F));
    pmu.set_counters_near_wrap(2);
    write(&mut pmu, &[(0xC001_0200, ON | 0x76), (0xC001_0202, ON | 0x76), (0xC000_0301, 2)]);
    pmu.run(5);
    assert_eq!(pmu.counter_values().programmable[..2], [0xFFFF_FFFF_FFFE, 3]);
    assert_eq!(pmu.rdmsr(0xC000_0300), Ok(2));
    write(&mut pmu, &[(0xC000_0302, 2)]);
    assert_eq!(pmu.rdmsr(0xC000_0300), Ok(0));
}

#[test]
fn firmware_is_guarded_under_either_name() {
    let mut pmu = Pmu::new(Model::Zen, 0);
    pmu.hold_for_firmware(1);
    assert_eq!(counted(&mut pmu, 1, Event::plain(0x76), 4), 4);
    write(&mut pmu, &[(0xC001_0001, 0)]);
    assert_eq!(pmu.violation(), Some(Violation::FirmwareCounterTouched(Counter::Programmable(1))));
}
