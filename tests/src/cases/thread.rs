//! Counters of one thread.

use libpmc::{Request, ThreadCounter};

use super::{allocate, rise, two_cpus};
use crate::world::{Outcome, World};

cases![
    a_thread_counts_itself_alone,
    a_thread_is_exact_as_it_moves_and_is_preempted,
    a_thread_and_its_process_count_side_by_side,
    a_threads_counter_gives_its_row_back,
];

fn own_counter(world: &dyn World) -> ThreadCounter {
    world.pmc().thread_counter(world.event()).unwrap()
}

fn measure(counter: &ThreadCounter, work: impl FnOnce()) -> u64 {
    counter.measure(work).unwrap().1.value
}

fn a_thread_counts_itself_alone(world: &dyn World) {
    let counter = own_counter(world);
    let others = [world.thread(), world.process()];
    world.settle();
    let counted = measure(&counter, || {
        world.cause(300);
        world.cause_in(&others, 500);
        world.cause(7);
    });
    assert_eq!(counted, 307);
}

fn a_thread_is_exact_as_it_moves_and_is_preempted(world: &dyn World) -> Outcome {
    let (first, second) = two_cpus(world)?;
    let counter = own_counter(world);
    let rivals = [world.thread(), world.thread()];
    world.pin(first);
    world.settle();
    let start = counter.read().unwrap().value;
    for round in 1..=20 {
        world.pin(if round % 2 == 0 { first } else { second });
        world.cause(11);
        assert_eq!(counter.read().unwrap().value - start, 11 * round);
        world.cause_in(&rivals, 13);
        assert_eq!(counter.read().unwrap().value - start, 11 * round);
    }
    Ok(())
}

fn a_thread_and_its_process_count_side_by_side(world: &dyn World) {
    let (process, thread) = (allocate(world), own_counter(world));
    let other = world.thread();
    process.start().unwrap();
    world.settle();
    let mut own = 0;
    let all = rise(&process, || {
        own = measure(&thread, || {
            world.cause(100);
            world.cause_in(&[other], 50);
        });
    });
    assert_eq!((own, all), (100, 150));
}

fn a_threads_counter_gives_its_row_back(world: &dyn World) {
    let pmc = world.pmc();
    let fill = || {
        std::iter::from_fn(|| pmc.allocate(&Request::process(world.event())).ok())
            .collect::<Vec<_>>()
    };
    let rows = fill().len();
    let counter = own_counter(world);
    assert_eq!(fill().len(), rows - 1);
    drop(counter);
    assert_eq!(fill().len(), rows);
}
