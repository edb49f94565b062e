//! Targets that are not whole processes: jails, and single threads.

mod common;

use common::{boot, value};
use libpmc::{ErrorKind, Pmc, Request, Service};
use pmc_sim::{Credentials, Shape};

fn in_jail(jail: u32) -> Request {
    Request::process("LOCK.FAILED").service(Service::Jail(jail))
}

#[test]
fn a_jail_counts_what_is_in_it_now_or_later_and_in_the_jails_inside_it() {
    let (sim, _, pmc) = boot(Shape::quiet(4));
    let [early, late, inner, other, outside] = [(); 5].map(|()| sim.spawn(Credentials::ROOT));
    early.enter_jail(1);
    let counters = [1, 2, 101].map(|jail| pmc.allocate(&in_jail(jail)).unwrap());
    counters.iter().for_each(|counter| counter.start().unwrap());
    late.fail_locks(7);
    [(late, 1), (inner, 101), (other, 2)]
        .into_iter()
        .for_each(|(thread, jail)| thread.enter_jail(jail));
    for (thread, events) in
        [(early, 1), (late, 10), (late.fork(), 100), (inner, 1000), (other, 2222), (outside, 5)]
    {
        thread.fail_locks(events);
    }
    assert_eq!(counters.each_ref().map(value), [1111, 2222, 1000]);
}

#[test]
fn more_jails_than_rows_are_counted_and_only_with_privilege() {
    let (sim, _, pmc) = boot(Shape::quiet(2));
    let counters = Vec::from_iter((1..100).map(|jail| pmc.allocate(&in_jail(jail)).unwrap()));
    counters.iter().for_each(|counter| counter.start().unwrap());
    let thread = sim.spawn(Credentials::ROOT);
    thread.enter_jail(99);
    thread.fail_locks(3);
    assert_eq!([value(&counters[98]), counters.iter().map(value).sum()], [3, 3]);
    let user = Pmc::with_syscall(sim.spawn(Credentials::user(1001))).unwrap();
    let refusals = [user.allocate(&in_jail(1)), pmc.allocate(&in_jail(10_000))];
    assert_eq!(
        refusals.map(|it| it.map(drop).unwrap_err().kind()),
        [ErrorKind::Denied, ErrorKind::NoProcess]
    );
}

#[test]
fn chosen_threads_count_without_the_others_or_their_children() {
    let (_sim, owner, pmc) = boot(Shape::quiet(4));
    let first = owner.fork();
    let (second, counter) = (
        first.create_thread(),
        pmc.allocate(&Request::process("LOCK.FAILED").descendants(true)).unwrap(),
    );
    counter
        .attach_threads(first.pid(), &[second.tid() as i32])
        .and_then(|()| counter.start())
        .unwrap();
    for (thread, events) in
        [(first, 1), (second, 10), (second.fork(), 100), (second.create_thread(), 1000)]
    {
        thread.fail_locks(events);
    }
    assert_eq!(value(&counter), 10);
}
