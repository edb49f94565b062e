//! Overflows on the hardware classes' models. Every test also checks that each counter's NMI was
//! claimed, that no register was misused, and that each is as it was before the load.

mod common;

use common::sampled::{INSTRUCTIONS, PERIOD, Sampled, TINY, every_period, every_period_on, shape};
use libpmc::Request;
use pmc_model::Ring;
use pmc_sim::{Event, Model, Pmu, Shape, Thread};

const BRANCHES: Event = Event::plain(0xC4);
const AMD_BRANCHES: Event = Event::plain(0xC2);
const FIXED: &str = "IAF-INST_RETIRED.ANY";
const PROGRAMMABLE: &str = "event=0xC0";

/// Each model, with each kind of counter that it has for instructions.
const COUNTERS: [(Model, &str); 11] = [
    (Model::Core2, FIXED),
    (Model::Core2, PROGRAMMABLE),
    (Model::Nehalem, FIXED),
    (Model::Nehalem, PROGRAMMABLE),
    (Model::Skylake, FIXED),
    (Model::Skylake, PROGRAMMABLE),
    (Model::IceLake, FIXED),
    (Model::IceLake, PROGRAMMABLE),
    (Model::AmdLegacy, "instructions"),
    (Model::Zen, "instructions"),
    (Model::Zen4, "instructions"),
];

fn on_each(test: impl Fn(&Sampled, &str)) {
    for (model, event) in COUNTERS {
        println!("{model:?}, {event}");
        test(&Sampled::boot(&shape(model)), event);
    }
}

/// Overflows once, and has the NMI come before each register access of `disturb` in turn, or after
/// the last. The next period must end on time too.
fn overflow_during(disturb: impl Fn(&Sampled, &libpmc::Counter)) {
    for accesses in 0..40 {
        on_each(|machine, event| {
            let counter = machine.start(&every_period(event));
            machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD + 7, accesses);
            disturb(machine, &counter);
            machine.target.execute(INSTRUCTIONS, PERIOD - 7);
            assert_eq!(machine.figures(&counter), [2 * PERIOD, 2, 0], "after {accesses} accesses");
        });
    }
}

#[test]
fn an_overflow_at_switch_out_is_one_sample() {
    overflow_during(|machine, _| machine.target.sleep());
}

#[test]
fn an_overflow_during_a_stop_is_one_sample() {
    overflow_during(|_, counter| counter.stop().and_then(|()| counter.start()).unwrap());
}

#[test]
fn an_overflow_during_a_read_leaves_it_exact() {
    overflow_during(|_, counter| assert_eq!(counter.read().unwrap().value, PERIOD + 7));
}

#[test]
fn an_overflow_while_another_counter_starts_and_stops_is_one_sample() {
    overflow_during(|machine, _| {
        let other = machine.start(&Request::process("branches"));
        other.stop().unwrap();
        assert_eq!(other.read().unwrap().value, 0);
    });
}

#[test]
fn two_counters_overflow_at_once() {
    on_each(|machine, event| {
        let first = machine.start(&every_period(event));
        let second = machine.start(&every_period("instructions").count(2 * PERIOD));
        machine.target.execute(INSTRUCTIONS, 10 * PERIOD);
        assert_eq!([(); 3].map(|()| machine.sim.nmi(1)), [true, true, false], "two may be late");
        assert_eq!(machine.figures(&first), [10 * PERIOD, 10, 0]);
        assert_eq!(machine.figures(&second), [10 * PERIOD, 5, 0]);
    });
}

/// The kernel panics at an NMI that nobody claims.
#[test]
fn a_stopped_counters_late_nmi_is_claimed_after_another_counters() {
    on_each(|machine, event| {
        let stopped = machine.start(&every_period(event));
        let _other = machine.start(&every_period("branches"));
        machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD, u32::MAX);
        stopped.stop().unwrap();
        // Two NMIs are now on their way, and the first serves the other counter.
        for branches in [BRANCHES, AMD_BRANCHES] {
            machine.sim.pmu(1, |pmu| pmu.cause(branches, Ring::User, PERIOD));
        }
        machine.target.execute(INSTRUCTIONS, 0);
        assert_eq!(machine.pmc.statistics().unwrap().interrupts_processed, 1);
        assert_eq!([(); 2].map(|()| machine.sim.nmi(1)), [true, false]);
    });
}

#[test]
fn a_late_nmi_leaves_no_counter_frozen() {
    let machine = Sampled::boot(&shape(Model::Skylake));
    let stopped = machine.start(&every_period(PROGRAMMABLE));
    let other = machine.start(&every_period("branches"));
    machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD, u32::MAX);
    stopped.stop().unwrap();
    machine.sim.pmu(1, Pmu::leave_frozen);
    machine.target.execute(BRANCHES, 2 * PERIOD);
    assert_eq!(machine.figures(&other), [2 * PERIOD, 2, 0]);
}

/// Intel's NMI masks the next until the handler ends, and the handler's own cycles count.
#[test]
fn an_overflow_inside_the_handler_does_not_end_the_sampling() {
    const CYCLES: Event = Event::plain(0x3C);
    for model in [Model::Core2, Model::Haswell, Model::Skylake, Model::IceLake] {
        for nth in 1.. {
            let machine = Sampled::boot(&shape(model));
            let _first = machine.start(&every_period(PROGRAMMABLE));
            let cycles = machine.start(&every_period("event=0x3C"));
            machine.target.execute(CYCLES, PERIOD - 1);
            machine.sim.pmu(1, |pmu| pmu.stall_after(nth));
            machine.target.execute(INSTRUCTIONS, PERIOD);
            let is_past_the_end = machine.sim.pmu(1, |pmu| pmu.stall_after(0));
            machine.target.execute(CYCLES, 3 * PERIOD + 1);
            assert_eq!(machine.figures(&cycles)[1..], [4, 0], "{model:?}, access {nth}");
            if is_past_the_end {
                assert!(nth > 5);
                break;
            }
        }
    }
}

#[test]
fn an_overflow_needs_no_status_bit() {
    on_each(|machine, event| {
        machine.sim.pmu(1, |pmu| pmu.miss_overflow_status(true));
        let counter = machine.start(&every_period(event));
        machine.target.execute(INSTRUCTIONS, 5 * PERIOD);
        assert_eq!(machine.figures(&counter), [5 * PERIOD, 5, 0]);
    });
}

#[test]
fn anothers_nmi_is_not_claimed_and_is_no_sample() {
    on_each(|machine, event| {
        let counter = machine.start(&every_period(event));
        for events in [0, PERIOD - 1, 1, 1] {
            machine.target.execute(INSTRUCTIONS, events);
            assert!(!machine.sim.nmi(1));
        }
        let statistics = machine.pmc.statistics().unwrap();
        assert_eq!((statistics.interrupts_processed, statistics.interrupts_ignored), (1, 4));
        assert_eq!(machine.figures(&counter), [PERIOD + 1, 1, 0]);
    });
}

#[test]
fn an_unfinished_period_follows_its_thread() {
    on_each(|machine, event| {
        let (first, second) = (machine.target, machine.target.create_thread());
        let _counter = machine.start(&every_period(event));
        for (thread, cpu, events) in
            [(first, 1, 600), (second, 1, 999), (first, 2, 399), (second, 2, 1), (first, 1, 1)]
        {
            thread.pin(cpu);
            thread.execute(INSTRUCTIONS, events);
            thread.sleep();
        }
        let samples = machine.samples().into_iter().map(|sample| (sample.tid, sample.cpu));
        assert_eq!(Vec::from_iter(samples), [(second.tid(), 2), (first.tid(), 1)]);
    });
}

#[test]
fn threads_that_end_within_a_period_are_sampled_between_them() {
    on_each(|machine, event| {
        let counter = machine.start(&every_period(event));
        machine.target.sleep();
        for _ in 0..25 {
            let thread = machine.target.create_thread();
            thread.execute(INSTRUCTIONS, 300);
            thread.exit_thread();
        }
        assert_eq!(machine.figures(&counter), [7500, 7, 0]);
    });
}

/// Has each of `threads` cause a period's `tenths`, all the while that the others live. Each tenth
/// is at its own address, from `start` on.
fn work_in_tenths(threads: &[Thread], start: u64, tenths: u64, cause: impl Fn(Thread, u64)) {
    for thread in threads {
        for tenth in 0..tenths {
            thread.set_chain(hwpmc::Ring::User, &[start + tenth % 5]);
            cause(*thread, PERIOD / 10);
        }
        thread.sleep();
    }
}

#[test]
fn short_lives_get_their_share_of_the_samples_and_so_does_each_part_of_them() {
    const SHORT: u64 = 0x20_1000;
    const LONG: u64 = 0x20_2000;
    let starters: [fn(Thread) -> Thread; 2] = [Thread::fork, Thread::create_thread];
    for event in ["instructions", "PAGE_FAULT.ALL", "CLOCK.PROF"] {
        for (start, at_once) in starters.into_iter().flat_map(|it| [(it, 20), (it, 400)]) {
            let machine = Sampled::boot(&shape(Model::Skylake));
            let _counter = machine.start(&every_period(event).descendants(true));
            let cause = |thread: Thread, times| match event {
                "instructions" => _ = thread.execute(INSTRUCTIONS, times),
                _ => _ = thread.cause(machine.sim.event(event), hwpmc::Ring::User, times),
            };
            for _ in 0..400 / at_once {
                let batch: Vec<_> = (0..at_once).map(|_| start(machine.target)).collect();
                work_in_tenths(&batch, SHORT, 5, cause);
                for short in batch {
                    let is_thread = short.pid() == machine.target.pid();
                    if is_thread { short.exit_thread() } else { short.exit() }
                }
            }
            let long = start(machine.target);
            (0..40).for_each(|_| work_in_tenths(&[long], LONG, 50, cause));
            let samples = machine.samples();
            let at = |address| samples.iter().filter(|it| it.chain[0] == address).count();
            let tenths = [0, 1, 2, 3, 4].map(|tenth| at(SHORT + tenth));
            let long: usize = (LONG..LONG + 5).map(at).sum();
            let is_fair = tenths.iter().sum::<usize>().abs_diff(long) <= 8
                && tenths.iter().all(|&samples| samples.abs_diff(40) <= 12);
            assert!(long == 200 && is_fair, "{event}, {at_once} at once: {tenths:?}, {long}");
        }
    }
}

#[test]
fn periods_that_pass_before_a_late_nmi_are_lost_samples() {
    on_each(|machine, event| {
        let counter = machine.start(&every_period(event));
        machine.target.execute_with_late_nmi(INSTRUCTIONS, 3 * PERIOD + 1, u32::MAX);
        machine.target.execute(INSTRUCTIONS, PERIOD - 1);
        assert_eq!(machine.figures(&counter), [4 * PERIOD, 2, 2]);
    });
}

#[test]
fn a_period_may_be_longer_than_one_write_can_set() {
    const LONG: u64 = 3 << 30;
    on_each(|machine, event| {
        let counter = machine.start(&every_period(event).count(LONG));
        machine.target.execute(INSTRUCTIONS, 3 * LONG - 1);
        assert_eq!(machine.figures(&counter), [3 * LONG - 1, 2, 0]);
    });
}

#[test]
fn a_counter_beside_a_sampler_is_exact() {
    on_each(|machine, event| {
        let sampler = machine.start(&every_period(event));
        let counter = machine.start(&Request::process("instructions"));
        machine.target.execute(INSTRUCTIONS, 12_345);
        machine.target.execute(Event::plain(0x2E), 5000);
        assert_eq!(counter.read().unwrap().value, 12_345);
        assert_eq!(machine.figures(&sampler), [12_345, 12, 0]);
    });
}

#[test]
fn a_system_sampler_keeps_its_period_over_threads_and_stops() {
    on_each(|machine, event| {
        let counter = machine.pmc.allocate(&every_period_on(event, 1)).unwrap();
        for _ in 0..10 {
            let thread = machine.target.fork();
            thread.pin(1);
            counter.start().unwrap();
            thread.execute(INSTRUCTIONS, 750);
            counter.stop().unwrap();
        }
        assert_eq!(machine.figures(&counter), [7500, 7, 0]);
    });
}

#[test]
fn a_full_ring_and_a_full_log_account_for_every_sample() {
    for (model, event) in COUNTERS {
        let machine = Sampled::boot(&Shape { sizes: TINY, ..shape(model) });
        let counter = machine.start(&every_period(event));
        let run = |ticks| {
            for _ in 0..ticks {
                machine.target.execute(INSTRUCTIONS, 5 * PERIOD);
                machine.target.tick();
            }
        };
        run(10);
        machine.sim.stall_writer(true);
        run(200);
        machine.sim.stall_writer(false);
        run(10);
        let [events, logged, lost] = machine.figures(&counter);
        assert_eq!((events, logged + lost), (1100 * PERIOD, 1100));
        // The ring drops one of each five, and a sample has 40 bytes.
        assert_eq!(machine.pmc.statistics().unwrap().sampling_stalls, 220);
        assert!((200..80 + TINY.log as u64 / 40).contains(&logged), "{logged}");
    }
}

#[test]
fn memory_does_not_grow_with_the_length_of_a_run() {
    on_each(|machine, event| {
        let counter = machine.start(&every_period(event));
        let before = (machine.sim.heap_bytes(), machine.sim.tally().allocations);
        for round in 0..400 {
            machine.sim.stall_writer(round > 100);
            machine.target.pin(1 + round % 2);
            machine.target.execute(INSTRUCTIONS, 25 * PERIOD);
            machine.target.tick();
        }
        assert_eq!((machine.sim.heap_bytes(), machine.sim.tally().allocations), before);
        machine.sim.stall_writer(false);
        let [_, logged, lost] = machine.figures(&counter);
        assert!(logged + lost == 10_000 && lost > 0, "{logged} and {lost}");
    });
}

#[test]
fn unloading_with_an_overflow_pending_restores_the_registers() {
    for accesses in 0..20 {
        on_each(|machine, event| {
            let _counter = machine.start(&every_period(event));
            machine.target.execute_with_late_nmi(INSTRUCTIONS, PERIOD, accesses);
            machine.sim.unload();
            assert_eq!(machine.owner.take_signals(), [hwpmc::Signal::Bus]);
            assert_eq!(machine.sim.heap_bytes(), 0);
        });
    }
}

#[test]
fn with_no_overflow_interrupt_the_hardware_counts_and_refuses_to_sample() {
    let machine = Sampled::boot(&Shape { has_overflow_interrupt: false, ..shape(Model::Zen) });
    assert!(machine.sim.console().concat().contains("can count but not sample"));
    assert!(machine.pmc.allocate(&every_period("instructions")).is_err());
    assert!(machine.pmc.allocate(&every_period("PAGE_FAULT.ALL")).is_ok());
    let counter = machine.start(&Request::process("instructions"));
    machine.target.execute(INSTRUCTIONS, 123);
    assert_eq!(counter.read().unwrap().value, 123);
}
