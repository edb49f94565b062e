//! Intel's precise records, branch records and energy counters.

mod common;

use common::{ON, counted, write};
use pmc_model::{Branch, Counter, Event, Instruction, Memory, Model, Pmu, Ring, Violation};

const AREA: u64 = 0xFFFF_FE00_0000_0000;
const BUFFER: u64 = AREA + 0x100;
const LOAD: Event = Event::plain(0x01D1);
const AT: Instruction = Instruction { address: 0x1000, next: 0x1003, fp: 0x7F80, sp: 0x7F00 };

struct Store {
    words: [u64; 128],
    is_in_user_tables: bool,
}

impl Store {
    /// Room for `bytes` of records, an interrupt after each, and a reset value of 5.
    fn new(bytes: u64) -> Self {
        let mut words = [0; 128];
        words[4..9].copy_from_slice(&[BUFFER, BUFFER, BUFFER + bytes, BUFFER + 1, 5]);
        Self { words, is_in_user_tables: true }
    }

    fn word(&mut self, address: u64, ring: Ring) -> Option<&mut u64> {
        let word = self.words.get_mut(address.checked_sub(AREA)? as usize / 8);
        word.filter(|_| self.is_in_user_tables || ring == Ring::Kernel)
    }
}

impl Memory for Store {
    fn read(&mut self, address: u64, ring: Ring) -> Option<u64> {
        self.word(address, ring).copied()
    }

    fn write(&mut self, address: u64, word: u64, ring: Ring) -> Option<()> {
        self.word(address, ring).map(|place| *place = word)
    }
}

/// Counter 0 samples `selector` precisely, and wraps at its tenth event.
fn precise(model: Model, selector: u64) -> Pmu {
    let mut pmu = Pmu::new(model, 0);
    pmu.set_interrupt_masked(false);
    write(&mut pmu, &[(0x600, AREA), (0x3F1, 1), (0xC1, -10i64 as u64), (0x186, ON | selector)]);
    pmu
}

#[test]
fn the_event_after_the_wrap_is_recorded_in_its_generations_format() {
    let fixed = [(0x08, AT.next), (0x40, AT.fp), (0x48, AT.sp), (0x90, 1), (0xB0, AT.address)];
    let basic = [(0, 0x20 << 48), (8, AT.address), (0x10, 1)];
    for (model, size, fields) in [
        (Model::Haswell, 0xC0, &fixed[..]),
        (Model::Skylake, 0xC8, &fixed),
        (Model::IceLake, 0x20, &basic),
    ] {
        let (mut pmu, mut store) = (precise(model, 0x01D1), Store::new(0x200));
        assert_eq!(pmu.until_interrupt(LOAD, Ring::User), Some(11));
        pmu.retire(LOAD, Ring::User, 10, &Instruction::default(), &mut store);
        assert_eq!((pmu.take_interrupt(), pmu.rdmsr(0x38E)), (false, Ok(1)));
        pmu.retire(LOAD, Ring::User, 3, &AT, &mut store);
        assert_eq!(
            (pmu.take_interrupt(), pmu.rdmsr(0x38E), pmu.rdpmc(0)),
            (true, Ok(1 << 62), Ok(7))
        );
        assert_eq!(store.words[5], BUFFER + size, "{model:?}");
        for &(offset, value) in fields {
            assert_eq!(
                store.read(BUFFER + offset, Ring::User),
                Some(value),
                "{model:?} {offset:#x}"
            );
        }
    }
}

#[test]
fn an_adaptive_record_has_the_groups_that_are_asked_for() {
    let (mut pmu, mut store) = (Pmu::new(Model::IceLake, 0), Store::new(0x200));
    write(&mut pmu, &[(0x600, AREA), (0x3F2, 3), (0x3F1, 1), (0xC1, u64::MAX)]);
    write(&mut pmu, &[(0x186, ON | 1 << 34 | 0x01D1)]);
    pmu.retire(LOAD, Ring::User, 2, &AT, &mut store);
    let record =
        [0, 0x48, 0x70, 0x78].map(|offset| store.read(BUFFER + offset, Ring::User).unwrap());
    assert_eq!(record, [0xD0 << 48 | 3, AT.next, AT.sp, AT.fp]);
}

#[test]
fn precise_samples_that_could_not_work_are_violations() {
    let counter = Counter::Programmable(0);
    for selector in [0x003C, 0x00C4, 0x01CD, 0x0100_01D1] {
        assert_eq!(
            precise(Model::Skylake, selector).violation(),
            Some(Violation::CannotBePrecise(counter))
        );
    }
    for change in [(0x3F1, 0), (0x600, 0)] {
        let mut pmu = precise(Model::Skylake, 0x01D1);
        write(&mut pmu, &[change]);
        assert_eq!(pmu.violation(), Some(Violation::PrecisionChangedWhileRunning(counter)));
    }
    for (mut store, violation) in [
        (Store::new(0xC0), Violation::DebugStoreFull),
        (
            Store { is_in_user_tables: false, ..Store::new(0x200) },
            Violation::DebugStoreUnreachable(Ring::User),
        ),
    ] {
        let mut pmu = precise(Model::Skylake, 0x01D1);
        pmu.retire(LOAD, Ring::User, 11, &AT, &mut store);
        assert_eq!((pmu.violation(), pmu.take_interrupt()), (Some(violation), false));
    }
}

fn branch(from: u64) -> Branch {
    Branch { from, to: 0x20, mispredicted: false, cycles: 9 }
}

#[test]
fn a_branch_goes_to_the_top_of_the_ring_in_its_generations_format() {
    let kernel = Branch { mispredicted: true, ..branch(0xFFFF_FFFF_8000_0000) };
    for (model, depth, from, info) in [
        (Model::Nehalem, 16, kernel.from, None),
        (Model::Haswell, 16, 0x9FFF_FFFF_8000_0000, None),
        (Model::Skylake, 32, kernel.from, Some(1 << 63 | 9)),
    ] {
        let mut pmu = Pmu::new(model, 0);
        write(&mut pmu, &[(0x1D9, 1), (0x1C8, 2)]);
        for taken in 1..=depth {
            pmu.branch(kernel, Ring::Kernel);
            pmu.branch(branch(0x10), Ring::User);
            let top = taken % depth;
            assert_eq!((pmu.rdmsr(0x1C9), pmu.rdmsr(0x680 + top)), (Ok(top.into()), Ok(from)));
            assert_eq!((pmu.rdmsr(0x6C0 + top), pmu.rdmsr(0xDC0 + top).ok()), (Ok(0x20), info));
        }
    }
}

#[test]
fn an_interrupt_freezes_the_branch_records_until_they_are_thawed() {
    for (model, start, thaw, newest) in [
        (Model::Haswell, [(0x1D9, 0x801), (0x1C8, 0)], (0x1D9, 0x801), [0x681, 0x682]),
        (Model::Skylake, [(0x1D9, 0x801), (0x1C8, 0)], (0x390, 1 << 58), [0x681, 0x682]),
        (
            Model::AlderLake,
            [(0x1D9, 0x800), (0x14CE, 0x1_0005)],
            (0x390, 1 << 58),
            [0x1501, 0x1500],
        ),
    ] {
        let mut pmu = Pmu::new(model, 0);
        write(&mut pmu, &start);
        write(&mut pmu, &[(0xC1, u64::MAX), (0x186, ON | 1 << 20 | 0xC0)]);
        pmu.branch(branch(1), Ring::User);
        pmu.cause(Event::plain(0xC0), Ring::User, 1);
        pmu.branch(branch(2), Ring::User);
        write(&mut pmu, &[thaw]);
        pmu.branch(branch(3), Ring::User);
        assert_eq!(newest.map(|msr| pmu.rdmsr(msr).unwrap()), [1, 3], "{model:?}");
    }
}

#[test]
fn energy_wraps_at_32_bits_in_each_domains_unit() {
    for (model, ticks) in
        [(Model::Skylake, [3 << 14, 2 << 14, 1 << 14]), (Model::IceLake, [3 << 14, 0, 1 << 16])]
    {
        let mut pmu = Pmu::new(model, 0);
        let read = |pmu: &mut Pmu| [0x611, 0x639, 0x619].map(|msr| pmu.rdmsr(msr).unwrap());
        let before = read(&mut pmu);
        pmu.set_energy_used([3_000_000, 2_000_000, 1_000_000]);
        let after = read(&mut pmu);
        assert!(after[0] < before[0] && pmu.rdmsr(0x606).unwrap() >> 8 & 0x1F == 14);
        assert_eq!([0, 1, 2].map(|i| (after[i] as u32).wrapping_sub(before[i] as u32)), ticks);
    }
}

#[test]
fn alder_lakes_cores_differ_in_kind_and_in_their_offcore_events() {
    for (cpu, kind, first, second) in [(0, 0x40, 0x012A, 0x012B), (1, 0x20, 0x01B7, 0x02B7)] {
        let mut pmu = Pmu::new(Model::AlderLake, cpu);
        assert_eq!(pmu.cpuid(0x1A, 0).unwrap()[0] >> 24, kind);
        write(&mut pmu, &[(0x1A7, 0x1_0001), (0x186, ON | second)]);
        assert_eq!(counted(&mut pmu, 0, Event { selector: first, extra: 0x1_0001 }, 4), 4);
        assert_eq!(counted(&mut pmu, 0, Event { selector: first, extra: 0x1_0002 }, 4), 0);
    }
}
