//! More events than counters, on the models.

mod common;

use common::boot;
use libpmc::{Counter, Group, Pmc, Request};
use pmc_sim::{Event, Model, Shape, Thread};

/// The nth of twelve events.
fn event(nth: u64) -> (String, Event) {
    (format!("event=0xC4,umask={}", 16 + nth), Event::plain((16 + nth) << 8 | 0xC4))
}

fn allocate_twelve(pmc: &Pmc, request: impl Fn(String) -> Request) -> Vec<Counter> {
    (0..12).map(|nth| pmc.allocate(&request(event(nth).0).multiplex(true)).unwrap()).collect()
}

/// Runs for a tenth of a tick per step. The nth event comes at about 100 (n + 1) per step, with
/// noise. Returns how many there were of each.
fn work(thread: Thread, steps: u64) -> [u64; 12] {
    let (mut noise, mut totals) = (fastrand::Rng::with_seed(steps), [0; 12]);
    for step in 1..=steps {
        for (nth, total) in (0..).zip(&mut totals) {
            let times = (nth + 1) * noise.u64(80..=120);
            thread.execute(event(nth).1, times);
            *total += times;
        }
        thread.spin(100_000);
        if step % 10 == 0 {
            thread.tick();
        }
        if step % 37 == 0 {
            thread.allow_preemption();
        }
    }
    totals
}

#[test]
fn twelve_events_on_four_counters_are_estimated_within_two_percent() {
    for (model, system) in [
        (Model::Skylake, false),
        (Model::Skylake, true),
        (Model::Nehalem, false),
        (Model::AmdLegacy, false),
    ] {
        let (_sim, thread, pmc) =
            boot(Shape { model, seed: Some(3), headroom: Some(5000), ..Shape::quiet(3) });
        if system {
            thread.pin(1);
        }
        let counters = allocate_twelve(&pmc, |event| {
            if system { Request::system(event, 1) } else { Request::process(event) }
        });
        let mut group = Group::new(&counters.iter().collect::<Vec<_>>()).unwrap();
        group.start().unwrap();
        let truths = work(thread, 3005);
        group.stop().unwrap();

        let mut worst = 0f64;
        for (reading, truth) in group.read().unwrap().iter().zip(truths) {
            assert_eq!(reading.turns.unwrap().enabled_ns, 300_500_000);
            assert!((0.31..0.36).contains(&reading.share()), "{reading:?}");
            worst = worst.max((reading.value as f64 / truth as f64 - 1.0).abs());
        }
        println!(
            "{model:?}, system mode {system}: the worst estimate is off by {:.2}%",
            worst * 100.0
        );
        assert!(worst < 0.02);
    }
}

#[test]
fn each_cpu_begins_with_another_turn() {
    let (_sim, thread, pmc) = boot(Shape { model: Model::Skylake, ..Shape::quiet(3) });
    for cpu in 0..3 {
        let counters = allocate_twelve(&pmc, |event| Request::system(event, cpu));
        Group::start_each(&counters.iter().collect::<Vec<_>>()).unwrap();
        thread.pin(cpu);
        let truths = work(thread, 9);
        for (nth, counter) in counters.iter().enumerate() {
            let reading = counter.read().unwrap();
            assert_eq!(
                (reading.value, reading.share()),
                if nth as u32 / 4 == cpu { (truths[nth], 1.0) } else { (0, 0.0) }
            );
        }
    }
}

#[test]
fn events_that_are_allocated_together_share_a_turn_and_others_are_not_interrupted() {
    let (_sim, thread, pmc) = boot(Shape { model: Model::Skylake, ..Shape::quiet(1) });
    let always = pmc.allocate(&Request::process(event(0).0)).unwrap();
    let pairs = [1, 3].map(|first| {
        pmc.allocate_together(
            &[first, first + 1].map(|nth| Request::process(event(nth).0).multiplex(true)),
        )
        .unwrap()
    });
    assert_eq!(
        pairs.each_ref().map(|pair| [pair[0].id().turn(), pair[1].id().turn()]),
        [[1, 1], [2, 2]]
    );

    Group::start_each(&pairs.iter().flatten().chain([&always]).collect::<Vec<_>>()).unwrap();
    let (truths, middle) = (work(thread, 200), pairs[0][0].read().unwrap());
    assert_eq!((always.read().unwrap().value, middle.share()), (truths[0], 0.5));

    // Alone, the first pair has its rows all the time.
    Group::stop_each(&[&pairs[1][0], &pairs[1][1]]).unwrap();
    let (truths, later) = (work(thread, 100), pairs[0][0].read().unwrap().since(&middle));
    assert_eq!((later.value, later.share()), (truths[1], 1.0));
}
