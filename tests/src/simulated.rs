//! The world of `pmc-sim`.

use std::cell::RefCell;

use libpmc::Pmc;
use pmc_sim::{Credentials, Shape, Sim, Thread};

use crate::world::{Actor, Outcome, Who, World};

const HALTED_CPU: u32 = 2;
/// How many schedules each case runs under.
const SEEDS: u64 = 12;

struct Simulated<'a> {
    thread: Thread,
    actors: &'a RefCell<Vec<Thread>>,
}

/// Runs `case` on a new machine for each of several seeds.
pub fn run(case: fn(&dyn World) -> Outcome) -> Outcome {
    (0..SEEDS).try_for_each(|seed| {
        let sim =
            Sim::boot(&Shape { halted: vec![HALTED_CPU], seed: Some(seed), ..Shape::quiet(4) });
        case(&Simulated { thread: sim.spawn(Credentials::ROOT), actors: &RefCell::default() })
    })
}

impl Simulated<'_> {
    fn add(&self, thread: Thread) -> Actor {
        let mut actors = self.actors.borrow_mut();
        actors.push(thread);
        Actor { pid: thread.pid(), index: actors.len() - 1 }
    }

    fn of(&self, actor: Actor) -> Thread {
        self.actors.borrow()[actor.index]
    }

    /// Causes the events a few at a time, with every chance to be moved in between.
    fn cause_by(&self, threads: &[Thread], events: u64) {
        let share = events.div_ceil(4).max(1);
        for done in (0..events).step_by(share as usize) {
            for thread in threads {
                thread.touch(share.min(events - done));
                thread.allow_preemption();
            }
        }
    }
}

impl World for Simulated<'_> {
    fn pmc(&self) -> Pmc {
        Pmc::with_syscall(self.thread).unwrap()
    }

    fn pid(&self) -> i32 {
        self.thread.pid()
    }

    fn is_linux(&self) -> bool {
        false
    }

    fn event(&self) -> &'static str {
        "PAGE_FAULT.ALL"
    }

    fn need_privilege(&self) -> Outcome {
        Ok(())
    }

    fn offline_cpu(&self) -> Outcome<u32> {
        Ok(HALTED_CPU)
    }

    /// A simulated program has no faults of its own.
    fn settle(&self) {}

    fn cause(&self, events: u64) {
        self.cause_by(&[self.thread], events);
    }

    fn pin(&self, cpu: u32) {
        self.thread.pin(cpu);
    }

    fn process_as(&self, who: Who, first: &dyn Fn(&dyn World)) -> Outcome<Actor> {
        let thread = self.thread.fork();
        match who {
            Who::Same => {}
            Who::Nobody => thread.set_credentials(Credentials::user(65534)),
            Who::Jailed => {
                thread.set_credentials(Credentials { jailed: true, ..Credentials::ROOT })
            }
        }
        first(&Simulated { thread, ..*self });
        Ok(self.add(thread))
    }

    fn thread(&self) -> Actor {
        self.add(self.thread.create_thread())
    }

    fn child_of(&self, actor: Actor) -> Actor {
        self.add(self.of(actor).fork())
    }

    fn thread_of(&self, actor: Actor) -> Actor {
        self.add(self.of(actor).create_thread())
    }

    fn cause_in(&self, actors: &[Actor], events: u64) {
        self.cause_by(&actors.iter().map(|&actor| self.of(actor)).collect::<Vec<_>>(), events);
    }

    fn hog(&self, actor: Actor, cpu: u32) {
        self.of(actor).hog(cpu);
    }

    fn end_thread(&self, actor: Actor) {
        self.of(actor).exit_thread();
    }

    fn exec(&self, actor: Actor) {
        self.of(actor).exec(false);
    }

    fn kill(&self, actor: Actor) {
        self.of(actor).exit();
    }
}
