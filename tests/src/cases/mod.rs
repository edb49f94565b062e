//! The conformance cases. Each asserts exact counts or exact errors.

mod counting;
mod errors;
mod family;
mod rows;

use libpmc::{Counter, ErrorKind, Request};

use crate::world::{Actor, Outcome, World};

/// A list of cases, by name.
pub type Cases = &'static [(&'static str, fn(&dyn World) -> Outcome)];

/// Every case.
pub fn all() -> impl Iterator<Item = &'static (&'static str, fn(&dyn World) -> Outcome)> {
    [counting::CASES, family::CASES, rows::CASES, errors::CASES].into_iter().flatten()
}

/// The cases that FreeBSD 14.2's own module can fail, and what it does wrong.
pub const STOCK_FAULTS: &[(&str, &str)] = &[];

fn allocate(world: &dyn World) -> Counter {
    world.pmc().allocate(&Request::process(world.event())).unwrap()
}

/// A running counter of one process.
fn count(world: &dyn World, target: Actor, descendants: bool) -> Counter {
    let counter =
        world.pmc().allocate(&Request::process(world.event()).descendants(descendants)).unwrap();
    counter.attach(target.pid).unwrap();
    counter.start().unwrap();
    counter
}

fn value(counter: &Counter) -> u64 {
    counter.read().unwrap().value
}

/// By how much `work` raises the counter.
fn rise(counter: &Counter, work: impl FnOnce()) -> u64 {
    let before = value(counter);
    work();
    value(counter).wrapping_sub(before)
}

/// Two CPUs that this process may use.
fn two_cpus(world: &dyn World) -> Outcome<(u32, u32)> {
    match world.pmc().machine().active_cpus[..] {
        [first, second, ..] => Ok((first, second)),
        _ => crate::world::skip("it needs two CPUs"),
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: libpmc::Result<T>, kind: ErrorKind, errno: i32) {
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.errno()), (kind, errno), "{error}");
}
