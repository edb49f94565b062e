//! What the library of FreeBSD's main branch asks of the driver. The numbers are from its
//! `sys/pmc.h` and `dev/hwpmc/pmc_events.h`.

mod common;

use common::sampled::{Sampled, shape};
use common::{Calls, Outcome, on_cpu, request};
use pmc_abi::{Class, CounterId, EVENT_TSC, Errno, Mode, op};
use pmc_sim::{Credentials, Model, Shape, Sim};
use zerocopy::FromZeros;

const GETCAPS: u32 = 19;
const RAPL: u32 = 0x19;
const RAPL_PACKAGE: u32 = 0x14700;
const READ: u32 = 1 << 5;
const DOMWIDE: u32 = 1 << 13;

fn rapl(event: u32) -> op::Allocate {
    op::Allocate { class: RAPL, event, caps: READ, ..on_cpu(request(0), 0) }
}

#[test]
fn versions_10_0_to_10_3_are_served() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let ask = |version: u32| machine.owner.call(op::GETMODULEVERSION, version);
    for version in [0x0A00_0000, 0x0A01_0000, 0x0A02_0000, 0x0A03_0000] {
        assert_eq!(ask(version), Ok(version));
    }
    assert_eq!([0x0A04_0000, 0x0B00_0000].map(ask), [Err(Errno::EPROGMISMATCH); 2]);
}

#[test]
fn a_counter_has_its_classes_capabilities_and_says_if_cpus_share_it() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let caps = |id| machine.owner.call(GETCAPS, op::GetCaps { id, caps: !0 }).map(|it| it.caps);
    let info = machine.owner.call(op::GETCPUINFO, op::CpuInfo::new_zeroed()).unwrap();
    let of_class = |class: Class| info.classes.iter().find(|it| it.class == class.0).unwrap().caps;

    let tsc = machine.owner.allocate(request(EVENT_TSC)).unwrap();
    assert_eq!(caps(tsc), Ok(of_class(Class::TSC)));
    let energy = machine.owner.allocate(rapl(RAPL_PACKAGE)).unwrap();
    assert_eq!(caps(energy), Ok(of_class(Class::ENERGY) | DOMWIDE));
    machine.owner.simple(op::PMCRELEASE, tsc).unwrap();
    assert_eq!(caps(tsc), Err(Errno::EINVAL));
}

#[test]
fn the_rapl_class_counts_each_domain_of_energy() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let ids =
        [0, 1, 2].map(|domain| machine.owner.count(rapl(RAPL_PACKAGE + domain), machine.owner));
    machine.sim.use_energy(0, [3_000_000, 2_000_000, 1_000_000]);
    assert_eq!(ids.map(|id| machine.owner.read(id).unwrap()), [3_000_000, 2_000_000, 1_000_000]);
    for event in [RAPL_PACKAGE - 1, RAPL_PACKAGE + 3, pmc_abi::EVENT_ENERGY_FIRST] {
        assert!(machine.owner.allocate(rapl(event)).is_err(), "{event:#x}");
    }
}

/// Stock's library knows the events of only those classes that the driver lists.
#[test]
fn the_rapl_class_is_listed_where_there_is_energy_and_adds_no_row() {
    for (model, has_energy) in [(Model::Skylake, true), (Model::Core2, false)] {
        let machine = Sampled::boot(&shape(model));
        let info = machine.owner.call(op::GETCPUINFO, op::CpuInfo::new_zeroed()).unwrap();
        let classes = &info.classes[..info.class_count as usize];
        assert_eq!(classes.iter().any(|class| class.class == RAPL), has_energy);
        assert_eq!(classes.iter().map(|class| class.rows).sum::<u32>(), info.rows);
        assert!(machine.pmc.machine().classes.iter().all(|class| class.class.0 != RAPL));
    }
}

#[test]
fn stocks_operation_takes_only_stocks_flags() {
    let sim = Sim::boot(&Shape { model: Model::Skylake, ..Shape::quiet(1) });
    let owner = sim.spawn(Credentials::ROOT);
    let counting = pmc_sim::requests::INSTRUCTIONS[0];
    let sampling = op::Allocate { mode: Mode::ProcessSampling as u32, ..counting };
    let taken = |allocate: &dyn Fn(op::Allocate) -> Outcome<CounterId>| {
        let takes = |request: op::Allocate, bit: u32| {
            let result = allocate(op::Allocate { flags: request.flags | 1 << bit, ..request });
            assert!(matches!(result, Ok(_) | Err(Errno::EINVAL)), "bit {bit}: {result:?}");
            result.and_then(|id| owner.simple(op::PMCRELEASE, id)).is_ok()
        };
        Vec::from_iter((0..32).filter(|&bit| takes(counting, bit) || takes(sampling, bit)))
    };
    // Bit 8 needs bit 7.
    let stocks = [1, 2, 3, 7, 9];
    assert_eq!(taken(&|request| owner.call(op::PMCALLOCATE, request).map(|it| it.id)), stocks);
    let ours = taken(&|request| owner.allocate(request));
    assert_eq!(ours, [&stocks[..], &[21, 22, 23, 24, 25, 28, 29, 30, 31]].concat());
}

/// Stock's `pmc stat` does this before it prints its counts.
#[test]
fn an_owner_with_no_log_may_close_it() {
    let sim = Sim::boot(&shape(Model::Skylake));
    let owner = sim.spawn(Credentials::ROOT);
    assert_eq!(owner.call(op::CLOSELOG, ()), Err(Errno::EINVAL));
    owner.allocate(request(EVENT_TSC)).unwrap();
    assert_eq!(owner.call(op::CLOSELOG, ()), Ok(()));
    assert_eq!(owner.call(op::FLUSHLOG, ()), Err(Errno::EINVAL));
}
