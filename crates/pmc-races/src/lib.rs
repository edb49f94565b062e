//! A machine of three CPUs on which loom runs the driver's own sources, in every order that the
//! memory model allows within a bound on preemptions.
//!
//! Loom's threads are what goes on at the same time. Each CPU has a mutex that stands for its
//! interrupts being off, which a cross-call takes too. An NMI is no thread, since what it
//! interrupts stands still: [`at_each_step`] has it come before each atomic, cell and register
//! access in turn.

mod cpus;
mod kernel;
mod recording;
mod registers;
mod world;

pub use cpus::{Cpu, Thread};
use hwpmc::Driver;
use hwpmc::arch::x86::Amd64;
use loom::thread::{Builder, JoinHandle};
use pmc_model::Model;
use world::{World, with};

/// Runs `scenario` on a new machine for each order of its threads' steps that has no more than
/// `preemptions`, and returns how many there were.
pub fn explore(
    model: Model,
    preemptions: usize,
    scenario: impl Fn() + Copy + Send + Sync + 'static,
) -> usize {
    let mut loom = loom::model::Builder::new();
    loom.max_branches = 100_000;
    loom.preemption_bound.get_or_insert(preemptions);
    world::EXECUTIONS.set(0);
    loom.check(move || {
        let run = move || {
            World::install(model);
            checked_core::begin(cpus::step);
            let driver = Cpu(0).in_kernel(Driver::load::<Amd64>).expect("the driver loads");
            let driver = std::rc::Rc::new(std::mem::ManuallyDrop::new(driver));
            with(|world| world.driver = Some(driver));
            scenario();
            World::remove();
        };
        spawn(run).join().expect("a panic ends the check");
    });
    world::EXECUTIONS.get()
}

/// Runs `scenario` with 0, 1 and so on for [`Cpu::interrupt_at`], until the interrupt comes too
/// late for any step. Returns the number of steps.
pub fn at_each_step(model: Model, scenario: impl Fn(u32) + Copy + Send + Sync + 'static) -> u32 {
    let is_too_late = |&step: &u32| {
        world::WAS_INTERRUPTED.set(false);
        explore(model, 0, move || scenario(step));
        !world::WAS_INTERRUPTED.get()
    };
    (0..).find(is_too_late).expect("a scenario ends")
}

/// Runs two things at the same time, and returns what the first does.
pub fn race<R>(first: impl FnOnce() -> R, second: impl FnOnce() + Send + 'static) -> R {
    let second = spawn(second);
    let result = first();
    second.join().expect("a panic ends the check");
    result
}

fn spawn(work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    Builder::new().stack_size(1 << 16).spawn(work).expect("loom has a thread to spare")
}

/// What the log's writer has written.
#[must_use]
pub fn log() -> Vec<u8> {
    with(|world| world.log.clone())
}
