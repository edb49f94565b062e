//! Alder Lake, whose even CPUs are performance cores and whose odd ones are efficiency cores.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, shape};
use common::{Calls, Outcome, encoded};
use libpmc::{Class, Request};

use pmc_abi::{CPU_ANY, CounterId, Errno, Features, Flags, MdFields, Mode, op};
use pmc_sim::{Event, Model};
use pmclog::Record;

/// Near calls, on each kind of core.
const CALLS: [u64; 2] = [0x02C4, 0xF9C4];

fn request(mode: Mode, cpu: u32) -> op::Allocate {
    let count = if mode.is_sampling() { PERIOD } else { 0 };
    op::Allocate { cpu, mode: mode as u32, count, ..encoded(Class::IAP, MdFields::default()) }
}

fn allocate(machine: &Sampled, request: op::Allocate, fields: [[u64; 4]; 2]) -> Outcome<CounterId> {
    let [md, efficient] = zerocopy::transmute!(fields);
    machine.owner.allocate_hybrid(op::Allocate { md, ..request }, efficient)
}

fn start(machine: &Sampled, request: op::Allocate, fields: [[u64; 4]; 2]) -> CounterId {
    let id = allocate(machine, request, fields).unwrap();
    if request.cpu == CPU_ANY {
        machine.owner.target(op::PMCATTACH, id, machine.target.pid()).unwrap();
    }
    machine.owner.simple(op::PMCSTART, id).unwrap();
    id
}

fn plain(selectors: [u64; 2]) -> [[u64; 4]; 2] {
    selectors.map(|selector| [selector, 0, 0, 0])
}

/// Runs for three parts of the time on a performance core and one on an efficiency core. Each has
/// both encodings happen, of which the other kind's must not count.
fn roam(machine: &Sampled, events: [Event; 2]) {
    for (cpu, ticks, times) in [(2, 3000, [1000, 7]), (1, 2000, [50, 3000]), (2, 3000, [1000, 7])] {
        machine.target.pin(cpu);
        machine.target.spin(ticks);
        events.iter().zip(times).for_each(|(&event, n)| _ = machine.target.execute(event, n));
    }
    machine.target.sleep();
}

#[test]
fn the_rows_are_those_that_both_kinds_have() {
    let machine = Sampled::boot(&shape(Model::AlderLake));
    let rows =
        |class| machine.pmc.machine().classes.iter().find(|it| it.class == class).unwrap().rows;
    assert_eq!([rows(Class::IAP), rows(Class::IAF)], [6, 3]);
    let core = |cpu| machine.owner.features(cpu).map(|it| it.core);
    assert_eq!(
        [0, 1, 3].map(core),
        [Ok(Features::CORE_PERFORMANCE), Ok(Features::CORE_EFFICIENCY), Err(Errno::EINVAL)]
    );
    let counter = machine.start(&Request::process("instructions"));
    roam(&machine, [INSTRUCTIONS; 2]);
    assert_eq!(counter.read().unwrap().value, 5064);
}

#[test]
fn a_process_that_moves_is_counted_with_each_kinds_encoding() {
    let machine = Sampled::boot(&shape(Model::AlderLake));
    let id = start(&machine, request(Mode::ProcessCounting, CPU_ANY), plain(CALLS));
    roam(&machine, CALLS.map(Event::plain));
    let reading = machine.owner.reading(id).unwrap();
    assert_eq!((reading.value, reading.status, reading.enabled_ns), (5000, 0, 0));
}

#[test]
fn each_kind_has_its_own_offcore_event_and_filter_on_both_rows() {
    let machine = Sampled::boot(&shape(Model::AlderLake));
    let events = [
        Event { selector: 0x012A, extra: 0x3F_BFC0_0001 },
        Event { selector: 0x01B7, extra: 0x3F_8440_0001 },
    ];
    let fields = events.map(|event| [event.selector, event.extra, 0, 0x1A6]);
    let ids = [0, 1].map(|_| start(&machine, request(Mode::ProcessCounting, CPU_ANY), fields));
    roam(&machine, events);
    assert_eq!(ids.map(|id| machine.owner.reading(id).unwrap().value), [5000; 2]);
}

#[test]
fn an_event_that_one_kind_lacks_has_its_share_of_the_time_and_is_not_scaled() {
    for (selectors, value, quarters) in [([CALLS[0], 0], 2000, 3), ([0, CALLS[1]], 3000, 1)] {
        let machine = Sampled::boot(&shape(Model::AlderLake));
        let [counting, sampling] = [Mode::ProcessCounting, Mode::ProcessSampling]
            .map(|mode| start(&machine, request(mode, CPU_ANY), plain(selectors)));
        roam(&machine, CALLS.map(Event::plain));
        let reading = machine.owner.reading(counting).unwrap();
        assert_eq!((reading.value, reading.status), (value, op::PARTIAL));
        let op::Reading { enabled_ns, running_ns, .. } = reading;
        assert!(enabled_ns > 0 && running_ns * 4 == enabled_ns * quarters, "{reading:?}");

        let share = Record::Share { id: sampling, enabled_ns, running_ns };
        let mut shares = 0;
        machine.read(|record| shares += usize::from(*record == share));
        assert_eq!((shares, machine.samples().len() as u64), (1, value / PERIOD));
    }
}

#[test]
fn in_system_mode_a_cpu_has_its_kinds_encoding_or_a_refusal() {
    let machine = Sampled::boot(&shape(Model::AlderLake));
    let on = |cpu| request(Mode::SystemCounting, cpu);
    assert_eq!(allocate(&machine, on(1), plain([CALLS[0], 0])), Err(Errno::ENXIO));
    let ids = [start(&machine, on(1), plain(CALLS)), start(&machine, on(2), plain([CALLS[0], 0]))];
    roam(&machine, CALLS.map(Event::plain));
    assert_eq!(ids.map(|id| machine.owner.value_and_status(id)), [Ok((3000, 0)), Ok((2000, 0))]);
}

#[test]
fn a_machine_with_one_kind_of_core_has_the_performance_cores_encoding() {
    let machine = Sampled::boot(&shape(Model::IceLake));
    let request = request(Mode::ProcessCounting, CPU_ANY);
    assert_eq!(allocate(&machine, request, plain([0, CALLS[1]])), Err(Errno::EOPNOTSUPP));
    let id = start(&machine, request, plain([CALLS[0], 0]));
    roam(&machine, CALLS.map(Event::plain));
    assert_eq!(machine.owner.value_and_status(id), Ok((2050, 0)));
}

#[test]
fn the_log_has_the_share_of_a_partial_count_that_goes_with_samples() {
    let machine = Sampled::boot(&shape(Model::AlderLake));
    let flags = (Flags::EV_PMU | Flags::SAMPLE_COUNTS).bits();
    let member = op::Allocate { flags, ..request(Mode::ProcessCounting, CPU_ANY) };
    let id = start(&machine, member, plain([CALLS[0], 0]));
    roam(&machine, CALLS.map(Event::plain));
    let shares = machine.collect(|record| match *record {
        Record::Share { id, enabled_ns, running_ns } => Some((id, enabled_ns, running_ns)),
        _ => None,
    });
    assert_eq!(shares, [(id, 8000, 6000)]);
}
