//! The conformance cases. Each asserts exact counts or exact errors.

/// Declares a module's `CASES`.
macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: super::Cases =
            &[$((stringify!($case), |world| crate::world::Returned::outcome($case(world)))),*];
    };
}

mod counting;
mod errors;
mod family;
mod groups;
mod logging;
mod rows;
mod sampling;
mod thread;

use libpmc::{Counter, ErrorKind, Request};

use crate::world::{Actor, Outcome, World};

/// A list of cases, by name.
pub type Cases = &'static [(&'static str, fn(&dyn World) -> Outcome)];

/// Every case.
pub fn all() -> impl Iterator<Item = &'static (&'static str, fn(&dyn World) -> Outcome)> {
    [
        counting::CASES,
        family::CASES,
        thread::CASES,
        groups::CASES,
        rows::CASES,
        errors::CASES,
        sampling::CASES,
        logging::CASES,
    ]
    .into_iter()
    .flatten()
}

/// The cases that FreeBSD 14.2's own module can fail, and what it does wrong.
pub const STOCK_FAULTS: &[(&str, &str)] = &[
    ("a_bracket_counts_exactly", STALE),
    ("a_stopped_counter_stands_still", STALE),
    ("counters_of_one_event_are_independent", STALE),
    ("a_value_passes_2_to_the_48", STALE),
    ("a_counter_starts_from_its_first_value", "ignores a process-mode counter's first value"),
    ("a_ring_qualifier_is_honoured_or_refused", "counts software events in both rings"),
    ("a_target_that_never_yields_is_exact", "acts on a target only at its next context switch"),
    ("a_row_in_use_shows_its_owner", NO_OWNER),
    ("a_disabled_row_is_shown_and_passed_over", "refuses a system-mode counter at a disabled row"),
    ("attaching_twice_exists", "detaches a whole family when it refuses a second attach"),
    ("four_threads_of_the_owner_count_once", THREADS),
    ("threads_from_before_and_after_the_attach_count", THREADS),
    ("later_descendants_count", CHILDREN),
    ("a_detach_covers_descendants", CHILDREN),
    ("an_ended_threads_count_stays", THREADS),
    ("a_group_covers_one_interval", NO_GROUPS),
    ("a_group_acts_on_a_target_that_never_yields", NO_GROUPS),
    ("a_group_starts_and_stops_whole_or_not_at_all", NO_GROUPS),
    ("multiplexed_counters_that_all_fit_are_exact", NO_GROUPS),
    ("multiplexing_allows_more_counters_than_rows", NO_GROUPS),
    ("a_thread_counts_itself_alone", NO_THREAD_SCOPE),
    ("a_thread_is_exact_as_it_moves_and_is_preempted", NO_THREAD_SCOPE),
    ("a_thread_and_its_process_count_side_by_side", NO_THREAD_SCOPE),
    ("a_threads_counter_gives_its_row_back", NO_THREAD_SCOPE),
];

const NO_THREAD_SCOPE: &str = "has no thread scope";

const CHILDREN: &str = "can miss a child's events until its next context switch";
const STALE: &str = "gives a stale value to a process that has stopped its own counter";
/// A fault of stock's that the tools' tests meet too.
pub const NO_OWNER: &str = "shows no owner for a process-mode row";
/// Likewise.
pub const NO_GROUPS: &str = "has no groups and no multiplexing";
/// Likewise.
pub const THREADS: &str = "misses a new thread's first run, and can count threads twice";

const FAULTS: &str = "PAGE_FAULT.ALL";

fn allocate(world: &dyn World) -> Counter {
    world.pmc().allocate(&Request::process(world.event())).unwrap()
}

/// Starts `counter` on one process.
fn start_on(counter: &Counter, target: Actor) {
    counter.attach(target.pid).unwrap();
    counter.start().unwrap();
}

/// A running counter of one process.
fn count(world: &dyn World, target: Actor, descendants: bool) -> Counter {
    let counter =
        world.pmc().allocate(&Request::process(world.event()).descendants(descendants)).unwrap();
    start_on(&counter, target);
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
