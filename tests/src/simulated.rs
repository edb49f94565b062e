//! The world of `pmc-sim`.

use std::cell::RefCell;

use libpmc::Pmc;
use pmc_sim::{Credentials, Event, Model, Shape, Sim, Thread};

use crate::world::{Actor, Outcome, Who, World};

const HALTED_CPU: u32 = 2;

struct Simulated<'a> {
    thread: Thread,
    actors: &'a RefCell<Vec<Thread>>,
    hardware: Option<Hardware>,
}

/// A PMU, and one of its events by name and by encoding.
pub type Hardware = (Model, &'static str, u64);

/// Each model with an event of each of its classes.
pub const HARDWARE: &[Hardware] = &[
    (Model::Core2, "instructions", 0xC0),
    (Model::Core2, "branches", 0xC4),
    (Model::Nehalem, "instructions", 0xC0),
    (Model::Nehalem, "branches", 0xC4),
    (Model::Skylake, "instructions", 0xC0),
    (Model::Skylake, "branches", 0xC4),
    (Model::SkylakeNoHt, "branches", 0xC4),
    (Model::IceLake, "instructions", 0xC0),
    (Model::IceLake, "branches", 0xC4),
    (Model::AlderLake, "branches", 0xC4),
    (Model::AmdLegacy, "instructions", 0xC0),
    (Model::Zen, "branches", 0xC2),
    (Model::Zen4, "instructions", 0xC0),
    (Model::CortexA57, "instructions", 0x08),
    (Model::CortexA57, "cycles", 0x11),
    (Model::NeoverseN2, "instructions", 0x08),
    (Model::BigLittle, "instructions", 0x08),
    (Model::Beri, "instructions", 0x400),
    (Model::Beri, "DCACHE_READ_MISS", 0x903),
];

/// The machines that have software events only, whatever they claim.
pub const WITHOUT_PMU: &[Model] = &[
    Model::HiddenPmu,
    Model::FaultingPmu,
    Model::FakeIntelPmu,
    Model::FakeAmdPmu,
    Model::FrozenAmdPmu,
    Model::HiddenArmPmu,
];

/// Runs `case` on a new machine under each of several schedules. Every hardware counter wraps early on.
pub fn run(
    case: fn(&dyn World) -> Outcome,
    model: Model,
    hardware: Option<Hardware>,
    seeds: u64,
) -> Outcome {
    (0..seeds).try_for_each(|seed| {
        let sim = Sim::boot(&Shape {
            halted: vec![HALTED_CPU],
            seed: Some(seed),
            model,
            headroom: Some(3 + 20 * seed),
            ..Shape::quiet(4)
        });
        case(&Simulated {
            thread: sim.spawn(Credentials::ROOT),
            actors: &RefCell::default(),
            hardware,
        })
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
                let now = share.min(events - done);
                thread.touch(now);
                if let Some((.., selector)) = self.hardware {
                    thread.execute(Event::plain(selector), now);
                }
                if done == share {
                    thread.tick();
                }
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
        self.hardware.map_or("PAGE_FAULT.ALL", |(_, name, _)| name)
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

    fn fail_locks(&self, times: u64) -> Outcome {
        self.thread.fail_locks(times);
        Ok(())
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
