//! The group's counts with each sample.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, TINY, every_period, shape};
use libpmc::{Counter, Flags, Mode, Pmc, Request};
use pmc_sim::{Credentials, Event, Model, Shape};

fn carrier(event: &str) -> Request {
    every_period(event).flags(Flags::SAMPLE_COUNTS)
}

fn carried(event: &str) -> Request {
    Request::process(event).flags(Flags::SAMPLE_COUNTS)
}

/// Each sample's counts, which must be of `members` and no others.
fn counts<const N: usize>(machine: &Sampled, members: [&Counter; N]) -> Vec<[u64; N]> {
    let lists = machine.rich_samples().into_iter().map(|sample| sample.counts.unwrap());
    let events = |list: Vec<pmc_abi::log::Count>| {
        assert_eq!(list.len(), N);
        members.map(|member| list.iter().find(|it| it.id == member.id()).unwrap().events)
    };
    lists.map(events).collect()
}

#[test]
fn a_hardware_sample_carries_every_classs_counts_since_the_last() {
    for (model, branch) in [
        (Model::Nehalem, 0xC4),
        (Model::Skylake, 0xC4),
        (Model::AlderLake, 0xC4),
        (Model::Zen4, 0xC2),
    ] {
        // The registers wrap within the first period.
        let machine = Sampled::boot(&Shape { headroom: Some(5), ..shape(model) });
        let members =
            ["branches", "page-faults", "tsc"].map(|event| machine.start(&carried(event)));
        let _outside = machine.start(&Request::process("PAGE_FAULT.WRITE"));
        let _sampler = machine.start(&carrier("instructions"));
        let expected = [[10, 3, 700], [0, 0, 0], [25, 1, 1 << 40]];
        for [branches, faults, ticks] in expected {
            machine.target.execute(Event::plain(branch), branches);
            machine.target.touch(faults);
            machine.target.spin(ticks);
            machine.target.execute(INSTRUCTIONS, PERIOD);
        }
        assert_eq!(counts(&machine, members.each_ref()), expected, "{model:?}");
        assert_eq!(members[0].read().unwrap().value, 35);
    }
}

#[test]
fn a_software_sample_carries_them_too_and_the_log_names_them_first() {
    for (model, other) in
        [(Model::HiddenPmu, "tsc"), (Model::Skylake, "instructions"), (Model::Beri, "instructions")]
    {
        let machine = Sampled::boot(&shape(model));
        let _sampler = machine.start(&carrier("page-faults"));
        let members = ["LOCK.FAILED", other].map(|event| machine.start(&carried(event)));
        for n in [4, 9] {
            machine.target.fail_locks(n);
            machine.target.spin(10 * n);
            machine
                .target
                .execute(Event::plain(if model == Model::Beri { 0x400 } else { 0xC0 }), 10 * n);
            machine.target.touch(PERIOD);
        }
        assert_eq!(counts(&machine, members.each_ref()), [[4, 40], [9, 90]], "{model:?}");
        let mut summary = pmclog::Summary::default();
        machine.read(|record| {
            summary.add(record);
            if let pmclog::Record::Counts { .. } = record {
                assert_eq!(summary.counter(members[0].id()).unwrap().name, "LOCK.FAILED");
            }
        });
    }
}

#[test]
fn a_threads_counts_follow_it_and_never_go_to_anothers_sample() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let (first, second) = (machine.target, machine.target.create_thread());
    let (member, _sampler) =
        (machine.start(&carried("tsc")), machine.start(&carrier("instructions")));
    for (thread, cpu, ticks, events) in [
        (first, 1, 5, 600),
        (second, 1, 70, 998),
        (first, 2, 1 << 37, 0),
        (first, 1, 800, 400),
        (second, 2, 9000, 2),
    ] {
        thread.pin(cpu);
        thread.spin(ticks);
        thread.execute(INSTRUCTIONS, events);
        thread.sleep();
    }
    assert_eq!(counts(&machine, [&member]), [[(1 << 37) + 805], [9070]]);
}

#[test]
fn in_system_mode_a_group_is_one_owners_on_one_cpu() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let stranger = machine.sim.spawn(Credentials::ROOT);
    stranger.pin(2);
    let start = |pmc: &Pmc, event, mode, cpu| {
        let request = Request::new(event, mode).cpu(cpu).count(PERIOD).flags(Flags::SAMPLE_COUNTS);
        pmc.allocate(&request).inspect(|counter| counter.start().unwrap()).unwrap()
    };
    let _strangers =
        start(&Pmc::with_syscall(stranger).unwrap(), "page-faults", Mode::SystemCounting, 1);
    let [_elsewhere, member] =
        [0, 1].map(|cpu| start(&machine.pmc, "page-faults", Mode::SystemCounting, cpu));
    let _of_a_process = machine.start(&carried("page-faults"));
    let _sampler = start(&machine.pmc, "instructions", Mode::SystemSampling, 1);
    machine.target.touch(6);
    machine.target.execute(INSTRUCTIONS, PERIOD);
    assert_eq!(counts(&machine, [&member]), [[6]]);
}

#[test]
fn a_lost_sample_takes_its_counts_with_it() {
    for stalls_writer in [false, true] {
        let machine = Sampled::boot(&Shape { sizes: TINY, ..shape(Model::Skylake) });
        let (member, sampler) =
            (machine.start(&carried("page-faults")), machine.start(&carrier("instructions")));
        for round in 0..400 {
            machine.sim.stall_writer(stalls_writer && round < 300);
            machine.target.touch(2);
            machine.target.execute(INSTRUCTIONS, PERIOD);
            if stalls_writer || round % 10 == 9 {
                machine.target.tick();
            }
        }
        let [_, logged, lost] = machine.figures(&sampler);
        assert!(lost > 100 && logged > 100);
        assert_eq!(counts(&machine, [&member]), vec![[2]; logged as usize]);
    }
}

#[test]
fn counts_that_would_not_be_exact_are_refused() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    machine.refuses(&carried("branches").multiplex(true), "does not go with");
    for event in ["tsc", "energy-pkg"] {
        machine.refuses(&Request::system(event, 0).flags(Flags::SAMPLE_COUNTS), "cannot carry");
    }
}
