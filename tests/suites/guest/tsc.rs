//! The TSC in process mode, in a guest with one CPU whose TSC counts instructions.

use std::arch::x86_64::_rdtsc;
use std::io::{Read, Write};

use libpmc::{Counter, Pmc, Request};
use nix::sys::signal::{SIGIO, SigSet};
use nix::sys::wait::waitpid;
use pmc_tests::module::Loaded;
use pmc_tests::os;
use pmc_tests::world::Outcome;
use zerocopy::IntoBytes;

pmc_tests::tests![a_child_that_has_not_run_yet_is_timed, a_child_that_inherits_is_timed];

/// Five milliseconds, at one tick per nanosecond.
const TICKS: u64 = 5_000_000;

/// Forks a child that spins from its first instruction on, and compares the two views of its time.
/// Returns false if the scheduler ran the child before `after_fork` had ended, which proves nothing.
fn time_child(counter: &Counter, after_fork: impl FnOnce(i32) -> libpmc::Result<()>) -> bool {
    // SAFETY: the instruction only reads a register.
    let now = || unsafe { _rdtsc() };
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let child = os::fork(|| {
        let began = now();
        while now() - began < TICKS {}
        writer.write_all([began, now() - began].as_bytes()).unwrap();
    });
    let (result, counted_from) = (after_fork(child.as_raw()), now());
    waitpid(child, None).unwrap();
    let mut report = [0u64; 2];
    reader.read_exact(report.as_mut_bytes()).unwrap();
    let [began, own] = report;
    if began < counted_from {
        return false;
    }
    let counted = result.and_then(|()| counter.read()).unwrap().value;
    print!("[counted {counted}, the child's own {own}] ");
    std::io::stdout().flush().unwrap();
    assert!(counted >= own && counted - own <= own / 10);
    true
}

fn in_some_try(request: &Request, test: impl Fn(&Counter) -> bool) -> Outcome {
    let _driver = Loaded::new("hwpmc");
    SigSet::from(SIGIO).thread_block().unwrap();
    let pmc = Pmc::open().unwrap();
    assert!((0..5).any(|_| test(&pmc.allocate(request).unwrap())), "the child always ran first");
    Ok(())
}

fn a_child_that_has_not_run_yet_is_timed() -> Outcome {
    in_some_try(&Request::process("tsc"), |counter| {
        time_child(counter, |child| counter.attach(child).and_then(|()| counter.start()))
    })
}

fn a_child_that_inherits_is_timed() -> Outcome {
    in_some_try(&Request::process("tsc").descendants(true), |counter| {
        counter.attach(0).unwrap();
        time_child(counter, |_| counter.start())
    })
}
