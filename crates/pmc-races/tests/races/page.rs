//! A thread that reads its own counter, against the driver's changes to the page.

use pmc_abi::{CounterId, Mode, op};
use pmc_model::Model;
use pmc_races::{Cpu, Thread, explore, race};

use crate::common::{OWNER, ask, covered, request};

const MODEL: Model = Model::Zen;
/// Another thread of the owner's.
const READER: Thread = Thread { tid: 11, ..OWNER };

/// A counter of the reader's on CPU 1 that has had 5 events, and its page. A second one keeps RDPMC
/// allowed, since a thread faults if its last is released in the middle of a read.
fn counter() -> (CounterId, u64) {
    Cpu(0).switch(Some(OWNER));
    Cpu(1).switch(Some(READER));
    let request = op::AllocateThread { request: request(MODEL, Mode::ProcessCounting), page: 0 };
    let [made, _] = [(); 2].map(|()| Cpu(1).call(op::ALLOCATETHREAD, request).unwrap());
    Cpu(1).execute(5);
    (made.request.id, made.page)
}

#[test]
fn a_read_is_exact_across_ticks_switches_and_moves() {
    covered(explore(MODEL, 4, || {
        let (_, page) = counter();
        let kernel = || {
            Cpu(1).execute(70);
            Cpu(1).tick();
            Cpu(1).hand_over(Cpu(2));
        };
        let value = race(|| READER.read_page(Cpu(1), page), kernel);
        assert!([Some(5), Some(75)].contains(&value), "{value:?}");
        assert_eq!(READER.read_page(Cpu(2), page), Some(75));
    }));
}

#[test]
fn a_read_that_a_release_overtakes_is_exact_or_asks_the_driver() {
    covered(explore(MODEL, 2, || {
        let (id, page) = counter();
        let sibling = move || {
            ask(op::PMCRELEASE, id);
            Cpu(1).hand_over(Cpu(2));
        };
        let value = race(|| READER.read_page(Cpu(1), page), sibling);
        assert!([Some(5), None].contains(&value), "{value:?}");
    }));
}

#[test]
fn a_move_during_a_release_leaves_no_stale_page() {
    covered(explore(MODEL, 2, || {
        let (id, page) = counter();
        let reader = || {
            Cpu(1).hand_over(Cpu(2));
            READER.read_page(Cpu(2), page)
        };
        let value = race(reader, move || ask(op::PMCRELEASE, id));
        assert!([Some(5), None].contains(&value), "{value:?}");
        assert_eq!(READER.read_page(Cpu(2), page), None);
    }));
}
