//! Threads, children and owners.

use libpmc::Disposition;

use super::{allocate, count, rise, value};
use crate::harness::eventually;
use crate::world::{Actor, Outcome, Who, World};

cases![
    four_threads_of_the_owner_count_once,
    threads_from_before_and_after_the_attach_count,
    an_ended_threads_count_stays,
    children_are_left_out_without_descendants,
    later_descendants_count,
    earlier_descendants_count,
    a_detach_covers_descendants,
    two_owners_count_two_processes_on_one_row,
    a_killed_owner_frees_its_rows,
    an_owner_that_execs_frees_its_rows,
];

fn four_threads_of_the_owner_count_once(world: &dyn World) {
    let counter = allocate(world);
    counter.start().unwrap();
    let threads = [(); 4].map(|()| world.thread());
    world.settle();
    assert_eq!(rise(&counter, || world.cause_in(&threads, 2000)), 8000);
}

fn threads_from_before_and_after_the_attach_count(world: &dyn World) {
    let first = world.process();
    let second = world.thread_of(first);
    let counter = count(world, first, false);
    world.cause_in(&[first, second], 100);
    assert_eq!(value(&counter), 200);
    let threads = [first, second, world.thread_of(first), world.thread_of(second)];
    assert_eq!(rise(&counter, || world.cause_in(&threads, 500)), 2000);
}

fn an_ended_threads_count_stays(world: &dyn World) {
    let first = world.process();
    let counter = count(world, first, false);
    let second = world.thread_of(first);
    let counted = rise(&counter, || {
        world.cause_in(&[second], 700);
        world.end_thread(second);
        world.cause_in(&[first], 300);
        world.kill(first);
    });
    assert_eq!(counted, 1000);
}

fn children_are_left_out_without_descendants(world: &dyn World) {
    let parent = world.process();
    let earlier = world.child_of(parent);
    let counter = count(world, parent, false);
    let later = world.child_of(parent);
    assert_eq!(rise(&counter, || world.cause_in(&[parent, earlier, later], 300)), 300);
}

fn later_descendants_count(world: &dyn World) {
    let (parent, stranger) = (world.process(), world.process());
    let counter = count(world, parent, true);
    let child = world.child_of(parent);
    let grandchild = world.child_of(child);
    assert_eq!(
        rise(&counter, || world.cause_in(&[parent, child, grandchild, stranger], 2000)),
        6000
    );
    world.kill(parent);
    assert_eq!(rise(&counter, || world.cause_in(&[child, grandchild], 50)), 100, "as orphans");
}

fn earlier_descendants_count(world: &dyn World) {
    let parent = world.process();
    let children = [world.child_of(parent), world.child_of(parent)];
    let grandchild = world.child_of(children[1]);
    let counter = count(world, parent, true);
    world.cause_in(&[parent, children[0], children[1], grandchild], 250);
    assert_eq!(value(&counter), 1000);
}

fn a_detach_covers_descendants(world: &dyn World) {
    let parent = world.process();
    let earlier = world.child_of(parent);
    let counter = count(world, parent, true);
    let family = [parent, earlier, world.child_of(parent)];
    let counted = rise(&counter, || {
        world.cause_in(&family, 100);
        counter.detach(parent.pid).unwrap();
        world.cause_in(&family, 7);
    });
    assert_eq!(counted, 300);
}

fn two_owners_count_two_processes_on_one_row(world: &dyn World) -> Outcome {
    let ours = count(world, world.process(), false);
    let row = ours.id().row();
    world.process_as(Who::Same, &|other| {
        let child = other.process();
        let theirs = count(other, child, false);
        other.cause_in(&[child], 60);
        assert_eq!((theirs.id().row(), value(&theirs)), (row, 60));
    })?;
    assert_eq!(value(&ours), 0);
    Ok(())
}

/// Has an owner that counts a third process meet its `end`, and checks that nothing is left.
fn owner_ends(world: &dyn World, end: impl Fn(Actor)) -> Outcome {
    let (pmc, target) = (world.pmc(), world.process());
    let owner = world.process_as(Who::Same, &|owner| {
        let _kept = count(owner, target, false).into_id();
        // A child that lives on must not keep the counter.
        owner.process();
    })?;
    let in_use =
        || pmc.rows(0).unwrap().iter().filter(|row| row.disposition != Disposition::Free).count();
    assert_eq!(in_use(), 1);
    end(owner);
    eventually("the row is free", || in_use() == 0);

    let counter = count(world, target, false);
    world.cause_in(&[target], 40);
    assert_eq!(value(&counter), 40);
    Ok(())
}

fn a_killed_owner_frees_its_rows(world: &dyn World) -> Outcome {
    owner_ends(world, |owner| world.kill(owner))
}

fn an_owner_that_execs_frees_its_rows(world: &dyn World) -> Outcome {
    owner_ends(world, |owner| world.exec(owner))
}
