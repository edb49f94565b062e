//! The last branches with each sample.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, every_period, every_period_on, shape};
use libpmc::{Flags, Mode, Request};
use pmc_sim::{Branch, Credentials, Model, Segment, Thread};

/// Each model with its depth, and whether it has cycles.
const MODELS: [(Model, u64, bool); 5] = [
    (Model::Nehalem, 16, false),
    (Model::Haswell, 16, false),
    (Model::Skylake, 32, true),
    (Model::IceLake, 32, true),
    (Model::AlderLake, 32, true),
];
const USER: u64 = 0x20_0000;
const KERNEL: u64 = Segment::KERNEL.start;

fn with_branches(event: &str) -> Request {
    every_period(event).flags(Flags::BRANCHES)
}

fn jump(thread: Thread, from: u64, to: u64) {
    thread.branch(Branch { from, to, mispredicted: false, cycles: 1 });
}

fn on_each(credentials: Credentials, test: impl Fn(&Sampled)) {
    for (model, ..) in MODELS {
        println!("{model:?}");
        test(&Sampled::boot_as(&shape(model), credentials));
    }
}

/// The sources of each sample's branches.
fn sources(machine: &Sampled) -> Vec<Vec<u64>> {
    let stacks = machine.rich_samples().into_iter().filter_map(|sample| sample.branches);
    stacks.map(|stack| stack.iter().map(|branch| branch.from).collect()).collect()
}

#[test]
fn the_stack_is_right_at_every_top_of_stack_position() {
    for ((model, depth, has_cycles), base) in
        MODELS.into_iter().flat_map(|it| [(it, USER), (it, KERNEL)])
    {
        let machine = Sampled::boot(&shape(model));
        let _counter = machine.start(&with_branches("instructions"));
        let nth = |n: u64| Branch {
            from: base + 16 * n,
            to: base + 16 * n + 5,
            mispredicted: n.is_multiple_of(3),
            cycles: n as u16,
        };
        for n in 1..=2 * depth + 1 {
            machine.target.branch(nth(n));
            machine.target.execute(INSTRUCTIONS, PERIOD);
            machine.target.tick();
        }
        let samples = machine.rich_samples();
        assert_eq!(samples.len() as u64, 2 * depth + 1);
        for (taken, sample) in (1..).zip(samples) {
            let logged = sample
                .branches
                .unwrap()
                .into_iter()
                .map(|it| (it.from, it.to, it.is_mispredicted(), it.cycles));
            let expected = (1..=taken).rev().take(depth as usize).map(nth);
            let expected = expected.map(|it| {
                (it.from, it.to, it.mispredicted, if has_cycles { it.cycles.into() } else { 0 })
            });
            assert_eq!(
                logged.collect::<Vec<_>>(),
                expected.collect::<Vec<_>>(),
                "{model:?}, {taken}"
            );
        }
    }
}

#[test]
fn the_stack_stands_still_from_the_overflow_until_every_sample_is_taken() {
    on_each(Credentials::ROOT, |machine| {
        let _counters = ["instructions", "iap-instructions,precise"]
            .map(|event| machine.start(&with_branches(event)));
        jump(machine.target, USER + 1, USER);
        machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD, 1000);
        jump(machine.target, USER + 2, USER);
        machine.target.execute(INSTRUCTIONS, 0);
        jump(machine.target, USER + 3, USER);
        machine.target.execute(INSTRUCTIONS, PERIOD);
        let (first, second) = (vec![USER + 1], vec![USER + 3, USER + 1]);
        assert_eq!(sources(machine), [first.clone(), first, second.clone(), second]);
    });
}

#[test]
fn another_counters_overflow_does_not_end_the_records() {
    on_each(Credentials::ROOT, |machine| {
        let _with = machine.start(&with_branches("instructions").count(2 * PERIOD));
        let _without = machine.start(&every_period("instructions").count(PERIOD + 1));
        machine.target.execute(INSTRUCTIONS, PERIOD + 1);
        jump(machine.target, USER + 1, USER);
        machine.target.execute(INSTRUCTIONS, PERIOD - 1);
        assert_eq!(sources(machine), [[USER + 1]]);
    });
}

#[test]
fn a_process_never_sees_anothers_branches() {
    on_each(Credentials::user(7), |machine| {
        // The whole CPU is being recorded for root, so nothing but the switch keeps them apart.
        let (root, file) = (machine.sim.spawn(Credentials::ROOT), tempfile::tempfile().unwrap());
        root.pin(2);
        let roots = libpmc::Pmc::with_syscall(root).unwrap();
        let _log = roots.open_log(&file).unwrap();
        let everything =
            Request::new("branches", Mode::SystemSampling).cpu(1).flags(Flags::BRANCHES);
        let everything = roots.allocate(&everything).unwrap();
        everything.start().unwrap();

        let _counter = machine.start(&with_branches("instructions"));
        let stranger = machine.sim.spawn(Credentials::user(8));
        for round in 1..=3 {
            stranger.pin(1);
            (0..40).for_each(|_| jump(stranger, USER + 0x666, USER));
            jump(machine.target, USER + round, USER);
            jump(machine.target, KERNEL, KERNEL);
            machine.target.execute(INSTRUCTIONS, PERIOD);
        }
        assert_eq!(sources(machine), [[USER + 1], [USER + 2], [USER + 3]]);
    });
}

#[test]
fn the_kernels_branches_need_privilege_and_the_events_ring() {
    for (credentials, event, expected) in [
        (
            Credentials::ROOT,
            "instructions",
            &[USER + 3, KERNEL + 2, KERNEL + 1, USER + 2, USER + 1][..],
        ),
        (Credentials::ROOT, "instructions,usr", &[USER + 3, USER + 1]),
        (Credentials::ROOT, "instructions,os", &[KERNEL + 1]),
        (Credentials::user(7), "instructions", &[USER + 3, USER + 1]),
        (Credentials::user(7), "instructions,os", &[]),
    ] {
        on_each(credentials, |machine| {
            let _counter = machine.start(&with_branches(event));
            for (from, to) in [
                (USER + 1, USER),
                (USER + 2, KERNEL),
                (KERNEL + 1, KERNEL),
                (KERNEL + 2, USER),
                (USER + 3, USER),
            ] {
                jump(machine.target, from, to);
            }
            machine.target.execute_at(
                INSTRUCTIONS,
                PERIOD,
                if event.ends_with("os") { KERNEL } else { USER },
            );
            assert_eq!(sources(machine), [expected], "{event}");
        });
    }
}

#[test]
fn in_system_mode_a_stack_ends_where_the_process_may_have_changed() {
    on_each(Credentials::ROOT, |machine| {
        let _counter =
            machine.start(&every_period_on("instructions,usr", 1).flags(Flags::BRANCHES));
        let earlier = machine.sim.spawn(Credentials::user(8));
        earlier.pin(1);
        jump(earlier, USER + 0x666, USER);
        jump(earlier, USER + 0x667, KERNEL);
        jump(machine.target, KERNEL, USER);
        jump(machine.target, USER + 1, USER);
        machine.target.execute(INSTRUCTIONS, PERIOD);
        assert_eq!(sources(machine), [[USER + 1]]);
    });
}

#[test]
fn branches_that_cannot_be_had_are_refused_with_the_reason() {
    for (model, request, words) in [
        (Model::Core2, with_branches("instructions"), "no record of its last branches"),
        (Model::Zen, with_branches("instructions"), "no record of its last branches"),
        (Model::HiddenPmu, with_branches("page-faults"), "no record of its last branches"),
        (Model::Skylake, with_branches("page-faults"), "hardware counter's samples"),
        (
            Model::Skylake,
            Request::process("instructions").flags(Flags::BRANCHES),
            "does not go with",
        ),
    ] {
        Sampled::boot(&shape(model)).refuses(&request, words);
    }
}
