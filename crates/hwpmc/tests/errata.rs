//! What particular parts need, on the nearest model with that part's CPUID.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, shape};
use common::{Calls, encoded, value};
use libpmc::Request;
use pmc_abi::{Caps, Class, CounterId, Errno, MdFields, Mode, op};
use pmc_model::Ring;
use pmc_sim::Access::Write;
use pmc_sim::{Credentials, Event, Model, Pmu, Shape, Sim};

const WESTMERE: u32 = 0x2_06C2;
const BROADWELL: u32 = 0x3_06D4;
const BRANCHES: Event = Event::plain(0xC4);
/// Zen's floating-point operations.
const FLOPS: Event = Event::plain(0xFF03);

/// A machine whose CPUID gives `EAX` for `LEAF`.
fn boot<const LEAF: u32, const EAX: u32>(model: Model) -> Sampled {
    let firmware: fn(&mut Pmu, u32) = |pmu, _| pmu.disguise(LEAF, EAX);
    Sampled::boot(&Shape { firmware: Some(firmware), ..shape(model) })
}

fn intel(selector: u64, auxiliary: u64) -> op::Allocate {
    encoded(Class::IAP, MdFields { auxiliary, ..MdFields::of(selector) })
}

/// A request for one kind of core.
fn on_kind(machine: &Sampled, cpu: u32, request: op::Allocate) -> Result<CounterId, Errno> {
    let (md, efficient) =
        if cpu == 1 { (MdFields::NONE, request.md) } else { (request.md, MdFields::NONE) };
    machine.owner.allocate_hybrid(op::Allocate { md, ..request }, efficient)
}

/// The set of counters that an event gets on the kind of core that `cpu` is. Each must count it.
fn counters_of(machine: &Sampled, cpu: u32, selector: u64, extra: u64) -> u64 {
    let owner = machine.owner;
    owner.pin(cpu);
    let ids =
        Vec::from_iter(std::iter::from_fn(|| on_kind(machine, cpu, intel(selector, extra)).ok()));
    ids.iter().for_each(|&id| owner.simple(op::PMCSTART, id).unwrap());
    owner.execute(Event { selector, extra }, 7);
    ids.iter().fold(0, |set, &id| {
        assert_eq!(owner.read(id), Ok(7), "{selector:#x}");
        owner.simple(op::PMCRELEASE, id).unwrap();
        set | 1 << (id.row() - 17)
    })
}

#[test]
fn no_counter_is_set_nearer_to_its_overflow_than_its_part_can_take() {
    let plain = |model| Sampled::boot(&shape(model));
    let cases: [(&dyn Fn() -> Sampled, _, _, _); 10] = [
        (&|| plain(Model::Nehalem), "event=0xC4", 3, 32),
        (&|| plain(Model::Haswell), "event=0xC4", 3, 32),
        (&|| plain(Model::Haswell), "event=0xC0,umask=1", 3, 128),
        (&|| plain(Model::Haswell), "event=0xC0,umask=1", 130, 130),
        (&|| boot::<1, BROADWELL>(Model::Haswell), "event=0xC0,umask=1", 130, 192),
        (&|| plain(Model::Skylake), "event=0xC0,umask=1", 3, 3),
        (&|| plain(Model::Skylake), "event=0xC4", 1, 2),
        (&|| plain(Model::Zen), "event=0xC4", 1, 2),
        // The record is of the event after the overflow.
        (&|| plain(Model::IceLake), "instructions,precise", 5, 5),
        (&|| plain(Model::AlderLake), "instructions,precise", 5, 129),
    ];
    for (boot, name, left, distance) in cases {
        let (machine, event) =
            (boot(), if name.contains("C4") { Event::plain(0xC4) } else { INSTRUCTIONS });
        let counter = machine.start(&every_period(name));
        machine.target.execute_with_late_nmi(event, 2 * PERIOD - left, u32::MAX);
        machine.target.execute(event, 0);
        let until = machine.sim.pmu(1, |pmu| pmu.until_interrupt(event, Ring::User));
        assert_eq!(until, Some(distance), "{name}");
        machine.target.execute(event, PERIOD + left + 200);
        assert_eq!(machine.figures(&counter), [3 * PERIOD + 200, 3, 0], "{name}");
    }
}

#[test]
fn sandy_bridge_has_precise_samples_only_with_mended_microcode() {
    // The model's microcode has revision 0x28, which is enough for the client part alone.
    let precise = every_period("event=0xC0,precise");
    boot::<1, 0x2_06A7>(Model::Haswell).pmc.allocate(&precise).unwrap();
    boot::<1, 0x2_06D7>(Model::Haswell).refuses(&precise, "no precise samples");
}

#[test]
fn before_westmere_only_mispredicted_calls_can_be_precise() {
    let (calls, all) =
        ["2", "4"].map(|it| every_period(&format!("event=0xC5,umask={it},precise"))).into();
    boot::<1, WESTMERE>(Model::Nehalem).pmc.allocate(&all).unwrap();
    let nehalem = Sampled::boot(&shape(Model::Nehalem));
    nehalem.refuses(&all, "cannot sample the event precisely");
    let counter = nehalem.start(&calls);
    nehalem.target.execute(Event::plain(0x02C5), PERIOD);
    assert_eq!(nehalem.figures(&counter), [PERIOD, 1, 0]);
}

/// The older formats' bit for load latency would be a reserved one.
#[test]
fn adaptive_records_under_a_hypervisor_that_says_version_2_set_no_other_enable_bit() {
    let machine = boot::<0xA, 0x0830_0802>(Model::IceLake);
    let md = MdFields { counters: 1 << 7, ..MdFields::of(0x3_100B) };
    let (mode, caps) = (Mode::ProcessSampling as u32, Caps::PRECISE.bits());
    let nehalems_load_latency =
        op::Allocate { mode, caps, count: PERIOD, ..encoded(Class::IAP, md) };
    machine.owner.count(nehalems_load_latency, machine.target);
    machine.target.run();
    assert_eq!(machine.sim.pmu(1, |pmu| pmu.control_state().pebs_enable), 1 << 7);
}

#[test]
fn family_0x15_counts_each_units_events_on_that_units_counters() {
    let machine = Sampled::boot(&shape(Model::Bulldozer));
    let allocate =
        |it: u64| machine.owner.allocate(encoded(Class::K8, MdFields::of(it | 0x3_0000)));
    // Cycles, and floating-point operations.
    for (selector, rows) in [(0x76, 3), (0xFF03, 1)] {
        let ids = Vec::from_iter(std::iter::from_fn(|| allocate(selector).ok()));
        ids.iter().for_each(|&id| machine.owner.simple(op::PMCSTART, id).unwrap());
        machine.owner.execute(Event::plain(selector), 7);
        assert_eq!(Vec::from_iter(ids.iter().map(|&id| machine.owner.read(id))), vec![Ok(7); rows]);
    }
    assert_eq!(allocate(0x01E0), Err(Errno::EOPNOTSUPP), "an event of the northbridge");
    assert_eq!(allocate(0x0331), Err(Errno::EOPNOTSUPP), "two unit masks where one is allowed");
}

#[test]
fn a_raw_event_gets_the_counters_that_its_core_allows() {
    let plain = |model| Sampled::boot(&shape(model));
    let arrow_lake = || plain(Model::ArrowLake);
    let cases: [(&dyn Fn() -> Sampled, _, &[_]); 7] = [
        (
            &arrow_lake,
            0,
            &[
                (0x0148, 0, 4),
                (0x0175, 0, 4),
                (0x08A3, 0, 4),
                (0x0CA3, 0, 4),
                (0x01B1, 0, 8),
                (0x10A4, 0, 8),
            ],
        ),
        (
            &arrow_lake,
            0,
            &[
                (0x02CD, 0, 3),
                (0x01CD, 4, 8),
                (0x00E0, 0, 0xF),
                (0x0124, 0, 0xFF),
                (0x012A, 1 << 43, 5),
            ],
        ),
        (&arrow_lake, 1, &[(0x05D0, 4, 2), (0x05D0, 0, 0), (0x01B7, 1 << 47, 5), (0x0127, 0, 0)]),
        (&|| plain(Model::AlderLake), 1, &[(0x05D0, 4, 2), (0x81D0, 0, 0x3F)]),
        (&|| plain(Model::Nehalem), 0, &[(0x014C, 0, 3), (0x0152, 0, 3), (0x0153, 0, 3)]),
        (&|| plain(Model::IceLake), 0, &[(0x0189, 0, 0xF), (0x01E0, 0, 0xF)]),
        // With Hyper-Threading off.
        (
            &|| boot::<1, BROADWELL>(Model::SkylakeNoHt),
            0,
            &[(0x019C, 0, 0xF), (0x11BC, 0, 0xF), (0x0AA3, 0, 4)],
        ),
    ];
    for (boot, cpu, events) in cases {
        let machine = boot();
        for &(selector, extra, expected) in events {
            assert_eq!(counters_of(&machine, cpu, selector, extra), expected, "{selector:#x}");
        }
    }
}

#[test]
fn the_extended_unit_mask_works_on_the_cores_that_have_it() {
    const WIDE: u64 = 3 << 40 | 0x2051;
    let machine = Sampled::boot(&shape(Model::ArrowLake));
    assert_eq!([0, 1].map(|cpu| counters_of(&machine, cpu, WIDE, 0)), [0xFF, 0]);
    machine.owner.pin(0);
    let id = on_kind(&machine, 0, intel(WIDE, 0)).unwrap();
    machine.owner.simple(op::PMCSTART, id).unwrap();
    machine.owner.execute(Event::plain(WIDE & 0xFFFF), 5);
    assert_eq!(machine.owner.read(id), Ok(0));
    drop(machine);
    assert_eq!(counters_of(&Sampled::boot(&shape(Model::AlderLake)), 0, WIDE, 0), 0);
}

#[test]
fn lion_cove_samples_offcore_events_precisely_on_counter_0_alone() {
    let machine = Sampled::boot(&shape(Model::ArrowLake));
    let (mode, caps) = (Mode::ProcessSampling as u32, Caps::PRECISE.bits());
    let request = op::Allocate { mode, caps, count: PERIOD, ..intel(0x012A, 1) };
    assert_eq!(
        [(); 2].map(|()| on_kind(&machine, 0, request).map(CounterId::row)),
        [Ok(17), Err(Errno::EINVAL)]
    );
}

#[test]
fn counter_3_goes_last_and_transactions_abort_only_while_it_counts() {
    let machine = Sampled::boot(&shape(Model::SkylakeServer));
    let aborts = || machine.sim.pmu(1, |pmu| pmu.control_state().tsx_force_abort);
    let counters = [0, 0, 0, 1].map(|expected| {
        let counter = machine.start(&Request::process("branches"));
        machine.target.execute(BRANCHES, 10);
        assert_eq!(aborts(), expected);
        counter
    });
    assert_eq!(counters.each_ref().map(value), [40, 30, 20, 10]);
    machine.target.sleep();
    assert_eq!(aborts(), 0);
}

#[test]
fn counter_3_is_left_to_transactions_that_cannot_be_made_to_abort() {
    let sim = Sim::without_driver(&shape(Model::SkylakeServer));
    sim.break_msr(Write(0x10F));
    sim.load().unwrap();
    let rows = sim.spawn(Credentials::ROOT).rows(0);
    assert_eq!([17, 18, 19, 20].map(|row| rows[row].enabled), [1, 1, 1, 0]);
}

#[test]
fn the_overflow_of_a_rows_last_counter_does_not_interrupt_its_next() {
    for (model, name) in [
        (Model::Skylake, "instructions"),
        (Model::Skylake, "event=0xC0"),
        (Model::Zen4, "event=0xC0"),
    ] {
        let machine = Sampled::boot(&Shape { headroom: Some(10), ..shape(model) });
        let earlier = machine.start(&Request::process(name));
        machine.target.execute(INSTRUCTIONS, 20);
        drop(earlier);
        let counter = machine.start(&every_period(name));
        machine.target.execute(INSTRUCTIONS, PERIOD);
        assert_eq!(machine.figures(&counter), [PERIOD, 1, 0], "{model:?}");
    }
}

#[test]
fn no_count_pauses_between_an_overflow_and_its_interrupt() {
    let asks_for_a_freeze: fn(&mut Pmu, u32) = |pmu, _| pmu.wrmsr(0x1D9, 1 << 12).unwrap();
    for firmware in [None, Some(asks_for_a_freeze)] {
        let machine = Sampled::boot(&Shape { firmware, ..shape(Model::Skylake) });
        let sampler = machine.start(&every_period("instructions"));
        let beside = machine.start(&Request::process("branches"));
        machine.target.execute(INSTRUCTIONS, PERIOD - 1);
        machine.sim.pmu(1, |pmu| {
            [INSTRUCTIONS, BRANCHES, INSTRUCTIONS].map(|event| pmu.cause(event, Ring::User, 5))
        });
        machine.target.execute(BRANCHES, 1);
        assert_eq!(beside.read().unwrap().value, 6);
        assert_eq!(machine.figures(&sampler), [PERIOD + 9, 1, 0]);
    }
}

#[test]
fn zen_counts_and_samples_floating_point_operations_on_a_pair_of_counters() {
    for model in [Model::Zen, Model::Zen4] {
        let machine = Sampled::boot(&Shape { headroom: Some(10), ..shape(model) });
        let (owner, flops) = (machine.owner, "event=3,umask=0xFF");
        let (counting, sampling) =
            (machine.start(&Request::process(flops)), machine.start(&every_period(flops)));
        let others = [(); 2].map(|()| machine.start(&Request::process("event=0xC0")));
        machine.refuses(&Request::process("event=0xC0"), "row");
        assert!(owner.rows(1)[17..].iter().all(|row| row.owner == owner.pid()));
        machine.target.execute(FLOPS, 3 * PERIOD);
        machine.target.execute(INSTRUCTIONS, 9);
        assert_eq!([&counting, &others[0], &others[1]].map(value), [3 * PERIOD, 9, 9]);
        assert_eq!(machine.figures(&sampling), [3 * PERIOD, 3, 0]);

        // Another owner's counter on the second row of a pair cannot have the same target.
        let rival = machine.sim.spawn(Credentials::ROOT);
        let [_, second] =
            [(); 2].map(|()| rival.allocate(encoded(Class::K8, MdFields::of(0xC0))).unwrap());
        assert_eq!(rival.target(op::PMCATTACH, second, machine.target.pid()), Err(Errno::EBUSY));

        drop(counting);
        let after = machine.start(&Request::process("event=0xC0"));
        machine.target.execute(INSTRUCTIONS, 4);
        assert_eq!((after.id().row(), after.read().unwrap().value), (17, 4));
    }
}

#[test]
fn a_pair_needs_both_of_its_counters() {
    let firmware: fn(&mut Pmu, u32) = |pmu, _| pmu.hold_for_firmware(1);
    let machine = Sampled::boot(&Shape { firmware: Some(firmware), ..shape(Model::Zen) });
    let rows = [(); 3].map(|()| {
        machine.owner.allocate(encoded(Class::K8, MdFields::of(0xFF03))).map(CounterId::row)
    });
    assert_eq!(rows, [Ok(19), Ok(21), Err(Errno::EINVAL)]);
}

#[test]
fn haswells_memory_events_leak_into_no_other_count_and_are_marked() {
    const LOADS: Event = Event::plain(0x81D0);
    let machine = Sampled::boot(&shape(Model::Haswell));
    let (owner, rival) = (machine.owner, machine.sim.spawn(Credentials::ROOT));
    let branches = rival.count(intel(0xC4, 0), machine.target);
    let loads = owner.count(intel(LOADS.selector, 0), owner);
    machine.target.execute(BRANCHES, 5);
    owner.execute(LOADS, 100);
    let sibling = machine.sim.pmu(0, |pmu| pmu.clone());
    machine.sim.pmu(1, |pmu| pmu.leak_from(&sibling, LOADS, Ring::User, 3));

    assert_eq!(rival.value_and_status(branches), Ok((5, 0)));
    assert_eq!(owner.value_and_status(loads), Ok((100, op::DISTURBED)));

    let more = || std::iter::from_fn(|| rival.allocate(intel(0xC4, 0)).ok()).count();
    assert_eq!(more(), 2);
    owner.simple(op::PMCRELEASE, loads).unwrap();
    assert_eq!(more(), 1);
    rival.exit();
    let sampler = machine.start(&every_period("event=0xD0,umask=0x81"));
    assert_eq!(sampler.read().unwrap().source, libpmc::Source::Disturbed);
    let mut summary = pmclog::Summary::default();
    machine.read(|record| summary.add(record));
    assert!(summary.holes().concat().contains("are disturbed"));
    drop(sampler);
    drop(machine);

    let broadwell = boot::<1, BROADWELL>(Model::Haswell);
    let loads = broadwell.owner.count(intel(LOADS.selector, 0), broadwell.owner);
    assert_eq!(broadwell.owner.value_and_status(loads), Ok((0, 0)));
}

#[test]
fn nehalems_hyperthreads_never_want_two_values_in_the_offcore_msr_that_they_share() {
    let sim = Sim::boot(&shape(Model::Nehalem));
    let results = [1, 1, 2]
        .map(|value| sim.spawn(Credentials::ROOT).allocate(intel(0x01B7, value)).map(drop));
    assert_eq!(results, [Ok(()), Ok(()), Err(Errno::EINVAL)]);
}

#[test]
fn each_die_has_its_own_energy() {
    let firmware: fn(&mut Pmu, u32) = |pmu, cpu| {
        pmu.set_package(0);
        pmu.set_die(cpu / 2);
    };
    let two_dies = Shape {
        cpus: 4,
        cpus_per_package: 2,
        firmware: Some(firmware),
        ..shape(Model::SkylakeServer)
    };
    let machine = Sampled::boot(&two_dies);
    let counters =
        (0..4).filter_map(|cpu| machine.pmc.allocate(&Request::system("energy-pkg", cpu)).ok());
    let counters = Vec::from_iter(counters.inspect(|counter| counter.start().unwrap()));
    machine.sim.use_energy(0, [3_000_000, 0, 0]);
    machine.sim.use_energy(1, [5_000_000, 0, 0]);
    assert_eq!(Vec::from_iter(counters.iter().map(value)), [3_000_000, 5_000_000]);
}
