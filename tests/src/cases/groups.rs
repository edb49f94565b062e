//! Several counters at once: of different classes, in groups, and in turns.

use libc::EINVAL;
use libpmc::ErrorKind::{Invalid, NoFreeRow};
use libpmc::{Counter, Group, Request};

use super::{FAULTS, allocate, refused, start_on, two_cpus, value};
use crate::world::{Outcome, World};

cases![
    classes_count_together,
    a_group_covers_one_interval,
    a_group_acts_on_a_target_that_never_yields,
    a_group_starts_and_stops_whole_or_not_at_all,
    multiplexed_counters_that_all_fit_are_exact,
    multiplexing_allows_more_counters_than_rows,
];

fn values(group: &mut Group<'_>) -> [u64; 2] {
    let readings = group.read().unwrap();
    [readings[0].value, readings[1].value]
}

fn pair(world: &dyn World) -> [Counter; 2] {
    [allocate(world), world.pmc().allocate(&Request::process(FAULTS)).unwrap()]
}

fn classes_count_together(world: &dyn World) {
    let (counters, child) = (pair(world), world.process());
    counters.iter().for_each(|counter| start_on(counter, child));
    world.cause_in(&[child], 1500);
    assert_eq!(counters.each_ref().map(value), [1500, 1500]);
}

fn a_group_covers_one_interval(world: &dyn World) {
    let counters = pair(world);
    let mut group = Group::new(&counters.each_ref()).unwrap();
    group.start().and_then(|()| group.stop()).unwrap();
    counters.iter().for_each(|counter| counter.set_count(0).unwrap());
    world.settle();
    group.start().unwrap();
    world.cause(300);
    assert_eq!(values(&mut group), [300, 300]);
    world.cause(40);
    group.stop().unwrap();
    world.cause(5);
    assert_eq!(values(&mut group), [340, 340]);
}

fn a_group_acts_on_a_target_that_never_yields(world: &dyn World) -> Outcome {
    let ((ours, theirs), counters, hog) = (two_cpus(world)?, pair(world), world.process());
    world.pin(ours);
    world.hog(hog, theirs);
    counters.iter().for_each(|counter| counter.attach(hog.pid).unwrap());
    let mut group = Group::new(&counters.each_ref()).unwrap();
    group.start().unwrap();
    world.cause_in(&[hog], 200);
    assert_eq!(values(&mut group), [200, 200]);
    group.stop().unwrap();
    world.cause_in(&[hog], 9);
    assert_eq!(values(&mut group), [200, 200]);
    Ok(())
}

fn a_group_starts_and_stops_whole_or_not_at_all(world: &dyn World) {
    let ([first, second], child) = (pair(world), world.process());
    first.attach(child.pid).unwrap();
    let released = allocate(world).id();
    refused(
        Group::new(&[&first, &world.pmc().counter(released)]).unwrap().start(),
        Invalid,
        EINVAL,
    );
    world.cause_in(&[child], 10);

    first.start().unwrap();
    refused(Group::new(&[&first, &second]).unwrap().stop(), Invalid, EINVAL);
    world.cause_in(&[child], 25);
    assert_eq!(value(&first), 25);

    refused(Group::new(&[]).map(drop), Invalid, EINVAL);
    refused(Group::new(&[&first; 33]).map(drop), Invalid, EINVAL);
}

fn multiplexed_counters_that_all_fit_are_exact(world: &dyn World) {
    let (request, child) = (Request::process(world.event()).multiplex(true), world.process());
    let counters = world.pmc().allocate_together(&[request.clone(), request]).unwrap();
    counters.iter().for_each(|counter| start_on(counter, child));
    world.cause_in(&[child], 800);
    for counter in &counters {
        let reading = counter.read().unwrap();
        assert_eq!((reading.value, reading.share(), reading.turns.is_some()), (800, 1.0, true));
    }
    counters[0].stop().unwrap();
    refused(counters[0].write(5), Invalid, EINVAL);
}

fn multiplexing_allows_more_counters_than_rows(world: &dyn World) {
    let (pmc, child, request) =
        (world.pmc(), world.process(), Request::process(FAULTS).multiplex(true));
    let counters: Vec<Counter> = (0..64).map(|_| pmc.allocate(&request).unwrap()).collect();
    assert_eq!(
        [0, 15, 16, 63].map(|nth| (counters[nth].id().row(), counters[nth].id().turn())),
        [(0, 1), (15, 1), (0, 2), (15, 4)]
    );
    refused(pmc.allocate(&request), NoFreeRow, EINVAL);

    // The other turns are not started, so this one has its row all the time.
    counters.iter().for_each(|counter| counter.attach(child.pid).unwrap());
    counters[63].start().unwrap();
    world.cause_in(&[child], 70);
    assert_eq!([value(&counters[63]), value(&counters[15])], [70, 0]);
}
