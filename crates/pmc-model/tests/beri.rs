//! BERI's free-running counters.

use pmc_model::{Event, Fault, Model, Pmu, Reason, Register, Ring};

#[test]
fn fifty_six_counters_count_apart_and_four_are_narrow() {
    let mut pmu = Pmu::new(Model::Beri, 0);
    let (mut found, mut narrow) = (0, Vec::new());
    for (register, selector) in (0..32).flat_map(|r| (0..32).map(move |s| (r, s))) {
        pmu.set_counters_near_wrap(1);
        let Ok(highest) = pmu.rdhwr(register, selector) else { continue };
        found += 1;
        if highest != u64::MAX {
            assert_eq!(highest, (1 << 48) - 1);
            narrow.push((register, selector));
        }
        pmu.cause(Event::plain(u64::from(register << 8 | selector)), Ring::User, 8);
        assert_eq!(pmu.rdhwr(register, selector), Ok(7));
        let moved = pmu.counter_values().beri.iter().filter(|&&value| value == 7).count();
        assert_eq!(moved, if (register, selector) == (4, 0) { 2 } else { 1 });
    }
    assert_eq!(found, 56);
    assert_eq!(narrow, [(2, 0), (4, 0), (5, 0), (6, 0)]);
}

#[test]
fn instructions_are_also_counted_by_ring() {
    let mut pmu = Pmu::new(Model::Beri, 0);
    pmu.set_counters_near_wrap(0);
    pmu.cause(Event::plain(0x400), Ring::User, 30);
    pmu.cause(Event::plain(0x400), Ring::Kernel, 4);
    pmu.run(500);
    assert_eq!([0, 1, 2].map(|selector| pmu.rdhwr(4, selector)), [Ok(34), Ok(30), Ok(4)]);
    assert_eq!(pmu.rdhwr(2, 0), Ok(500));
}

#[test]
fn anything_else_faults() {
    let mut pmu = Pmu::new(Model::Beri, 0);
    for (register, selector) in [(3, 0), (8, 4), (8, 8), (12, 9), (0, 0x200), (u32::MAX, 0)] {
        let fault = Fault { register: Register::Hwr(register, selector), reason: Reason::Unknown };
        assert_eq!(pmu.rdhwr(register, selector), Err(fault));
    }
    assert!(pmu.rdmsr(0x186).is_err() && pmu.rdpmc(0).is_err());
    assert!(Pmu::new(Model::Skylake, 0).rdhwr(2, 0).is_err());
}
