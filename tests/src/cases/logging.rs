//! A log's records other than samples, and its flush and close.

use libpmc::{Flags, Request};

use super::value;
use crate::harness::eventually;
use crate::log::LogFile;
use crate::world::World;

cases![
    a_flush_brings_a_users_records_out_in_order,
    closing_drains_the_log_and_can_be_repeated,
    exit_records_sum_to_the_total,
];

fn a_flush_brings_a_users_records_out_in_order(world: &dyn World) {
    // The third is the word with which our own additions begin.
    let words = [7, 0, 0x5843_4D50, u32::MAX];
    let file = LogFile::open(&world.pmc());
    words.iter().for_each(|&word| file.log.write(word).unwrap());
    file.log.flush().unwrap();
    eventually("the records are in the file", || file.read().words == words);
    assert!(!file.read().is_whole);
}

fn closing_drains_the_log_and_can_be_repeated(world: &dyn World) {
    let file = LogFile::open(&world.pmc());
    (0..100).for_each(|word| file.log.write(word).unwrap());
    file.log.close().unwrap();
    assert_eq!(file.finish().words, Vec::from_iter(0..100));
}

fn exit_records_sum_to_the_total(world: &dyn World) {
    let children = [(world.process(), 100), (world.process(), 0), (world.process(), 2345)];
    let file = LogFile::open(&world.pmc());
    let request = Request::process(world.event()).flags(Flags::LOG_PROCEXIT);
    let counter = world.pmc().allocate(&request).unwrap();
    children.iter().for_each(|(child, _)| counter.attach(child.pid).unwrap());
    counter.start().unwrap();
    for (child, events) in children {
        world.cause_in(&[child], events);
        world.kill(child);
    }
    assert_eq!(value(&counter), 2445);
    let mut exits = file.finish().exits;
    exits.sort_by_key(|&(_, pid, _)| children.iter().position(|(child, _)| child.pid == pid));
    assert_eq!(exits, children.map(|(child, events)| (counter.id(), child.pid, events)));
}
