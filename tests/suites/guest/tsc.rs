//! The TSC in process mode, in a guest with one CPU whose TSC counts instructions.

use std::arch::x86_64::_rdtsc;
use std::io::{Read, Write};

use libpmc::{Counter, Pmc, Request};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};
use pmc_tests::harness::Tests;
use pmc_tests::world::Outcome;
use pmc_tests::{named, os};

use crate::module::Loaded;

pub const TESTS: Tests =
    named![a_child_that_has_not_run_yet_is_timed, a_child_that_inherits_is_timed];

/// Five milliseconds, at one tick per nanosecond.
const TICKS: u64 = 5_000_000;

/// Forks a child that spins from its first instruction on, and compares the two views of its time.
fn time_child(counter: &Counter, after_fork: impl FnOnce(i32)) {
    // SAFETY: the instruction only reads a register.
    let now = || unsafe { _rdtsc() };
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        let began = now();
        while now() - began < TICKS {}
        writer.write_all(&(now() - began).to_ne_bytes()).unwrap();
        os::exit_now(0)
    };
    after_fork(child.as_raw());
    waitpid(child, None).unwrap();
    let (counted, mut own) = (counter.read().unwrap().value, [0; 8]);
    reader.read_exact(&mut own).unwrap();
    let own = u64::from_ne_bytes(own);
    print!("[counted {counted}, the child's own {own}] ");
    std::io::stdout().flush().unwrap();
    assert!(counted >= own && counted - own <= own / 10);
}

fn a_child_that_has_not_run_yet_is_timed() -> Outcome {
    let _driver = Loaded::new("hwpmc");
    let counter = Pmc::open().unwrap().allocate(&Request::process("tsc")).unwrap();
    time_child(&counter, |child| counter.attach(child).and_then(|()| counter.start()).unwrap());
    Ok(())
}

fn a_child_that_inherits_is_timed() -> Outcome {
    let _driver = Loaded::new("hwpmc");
    let counter =
        Pmc::open().unwrap().allocate(&Request::process("tsc").descendants(true)).unwrap();
    counter.attach(0).unwrap();
    time_child(&counter, |_| counter.start().unwrap());
    Ok(())
}
