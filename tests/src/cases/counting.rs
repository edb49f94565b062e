//! Counting one process, and one CPU.

use libpmc::{Flags, Request};

use super::{allocate, count, rise, start_on, two_cpus, value};
use crate::world::{Outcome, World};

cases![
    a_bracket_counts_exactly,
    a_running_counter_reads_exactly,
    a_stopped_counter_stands_still,
    counters_of_one_event_are_independent,
    a_value_passes_2_to_the_48,
    a_counter_starts_from_its_first_value,
    a_count_follows_its_thread_between_cpus,
    a_ring_qualifier_is_honoured_or_refused,
    a_target_that_never_yields_is_exact,
    a_value_outlives_its_targets,
    a_system_counter_counts_its_own_cpu,
    the_system_tsc_is_never_stopped_or_written,
];

fn a_bracket_counts_exactly(world: &dyn World) {
    let counter = allocate(world);
    world.settle();
    counter.start().unwrap();
    world.cause(2000);
    counter.stop().unwrap();
    assert_eq!(value(&counter), 2000);
    assert!(!counter.read().unwrap().incomplete);
}

fn a_running_counter_reads_exactly(world: &dyn World) {
    let counter = allocate(world);
    counter.start().unwrap();
    world.settle();
    for events in [0, 1, 17, 500] {
        assert_eq!(rise(&counter, || world.cause(events)), events);
    }
}

fn a_stopped_counter_stands_still(world: &dyn World) {
    let counter = allocate(world);
    world.settle();
    world.cause(11);
    assert_eq!(value(&counter), 0);
    for round in 1..=3 {
        counter.start().unwrap();
        world.cause(100);
        counter.stop().unwrap();
        world.cause(33);
        assert_eq!(value(&counter), round * 100);
    }
}

fn counters_of_one_event_are_independent(world: &dyn World) {
    let (outer, inner) = (allocate(world), allocate(world));
    inner.attach(0).unwrap();
    world.settle();
    outer.start().unwrap();
    world.cause(10);
    inner.start().unwrap();
    world.cause(200);
    inner.stop().unwrap();
    world.cause(3);
    assert_eq!([value(&outer), value(&inner)], [213, 200]);
}

fn a_value_passes_2_to_the_48(world: &dyn World) {
    let counter = allocate(world);
    world.settle();
    for boundary in [1u64 << 32, 1 << 48, 1 << 63, 0] {
        counter.write(boundary.wrapping_sub(40)).unwrap();
        counter.start().unwrap();
        world.cause(100);
        counter.stop().unwrap();
        assert_eq!(counter.write(0).unwrap(), boundary + 60);
    }
}

fn a_counter_starts_from_its_first_value(world: &dyn World) {
    let counter = world.pmc().allocate(&Request::process(world.event()).count(7)).unwrap();
    assert_eq!(value(&counter), 7);
    counter.set_count(1000).unwrap();
    world.settle();
    counter.start().unwrap();
    world.cause(5);
    assert_eq!(value(&counter), 1005);
}

fn a_count_follows_its_thread_between_cpus(world: &dyn World) -> Outcome {
    let (first, second) = two_cpus(world)?;
    let counter = allocate(world);
    world.pin(first);
    world.settle();
    counter.start().unwrap();
    for cpu in [second, first, second, first] {
        world.cause(50);
        world.pin(cpu);
    }
    assert_eq!(value(&counter), 200);
    Ok(())
}

fn a_ring_qualifier_is_honoured_or_refused(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let (pmc, child) = (world.pmc(), world.process());
    if pmc.event(world.event()).unwrap().class == libpmc::Class::BERI {
        let refusal =
            pmc.allocate(&Request::process(format!("{},usr", world.event()))).unwrap_err();
        assert!(refusal.to_string().contains("\"usr\""), "{refusal}");
        return Ok(());
    }
    let counters = ["usr", "os"].map(|ring| {
        let counter = pmc.allocate(&Request::process(format!("{},{ring}", world.event()))).unwrap();
        start_on(&counter, child);
        counter
    });
    world.cause_in(&[child], 300);
    assert_eq!(counters.each_ref().map(value), [300, 0]);
    Ok(())
}

fn a_target_that_never_yields_is_exact(world: &dyn World) -> Outcome {
    let (ours, theirs) = two_cpus(world)?;
    let hog = world.process();
    world.pin(ours);
    world.hog(hog, theirs);

    let counter = count(world, hog, false);
    world.cause_in(&[hog], 400);
    assert_eq!(value(&counter), 400, "after attach and start");
    counter.stop().unwrap();
    world.cause_in(&[hog], 30);
    assert_eq!(value(&counter), 400, "after stop");
    counter.start().unwrap();
    world.cause_in(&[hog], 100);
    counter.detach(hog.pid).unwrap();
    world.cause_in(&[hog], 30);
    assert_eq!(value(&counter), 500, "after detach");

    counter.stop().and_then(|()| counter.attach(hog.pid)).and_then(|()| counter.start()).unwrap();
    counter.release().unwrap();
    let successor = count(world, hog, false);
    world.cause_in(&[hog], 9);
    assert_eq!(value(&successor), 9, "after release");
    Ok(())
}

fn a_value_outlives_its_targets(world: &dyn World) {
    let (counter, children) = (allocate(world), [world.process(), world.process()]);
    children.iter().for_each(|child| counter.attach(child.pid).unwrap());
    counter.start().unwrap();
    world.cause_in(&children, 250);
    children.into_iter().for_each(|child| world.kill(child));
    assert_eq!(value(&counter), 500);
}

fn a_system_counter_counts_its_own_cpu(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let (first, second) = two_cpus(world)?;
    // Descendants mean nothing here, and are ignored.
    let request = |cpu| Request::system(world.event(), cpu).flags(Flags::DESCENDANTS);
    let [here, there] = [first, second].map(|cpu| world.pmc().allocate(&request(cpu)).unwrap());
    world.pin(first);
    world.settle();
    // The rest of the system can only add events, so the least of many tries is the exact one.
    let mut least = [u64::MAX; 2];
    for _ in 0..1000 {
        for counter in [&here, &there] {
            counter.write(0).and_then(|_| counter.start()).unwrap();
        }
        world.cause(50);
        here.stop().and_then(|()| there.stop()).unwrap();
        world.cause(5);
        least = [least[0].min(value(&here)), least[1].min(value(&there))];
        if least[0] <= 50 && least[1] == 0 {
            break;
        }
    }
    assert_eq!(least, [50, 0]);
    Ok(())
}

fn the_system_tsc_is_never_stopped_or_written(world: &dyn World) -> Outcome {
    world.need_privilege()?;
    let pmc = world.pmc();
    if pmc.events(libpmc::Class::TSC).unwrap().is_empty() {
        return crate::world::skip("this machine has no TSC to count");
    }
    let tsc = pmc.allocate(&Request::system("tsc", 0)).unwrap();
    let before = value(&tsc);
    tsc.start().and_then(|()| tsc.stop()).and_then(|()| tsc.write(0)).unwrap();
    assert!(before > 1 << 24 && value(&tsc) >= before);
    Ok(())
}
