//! The measured loops. Each includes its own few instructions, on both sides of a comparison.

use std::arch::x86_64::_rdtsc;
use std::ffi::CStr;
use std::hint::black_box;
use std::io::{Read, Write, pipe};

use crate::stock::Stock;

const FAULTS: &CStr = c"PAGE_FAULT.ALL";

/// The ticks of one call of `work`, in the median of nine batches.
fn ticks(calls: u32, mut work: impl FnMut()) -> f64 {
    // SAFETY: every amd64 CPU has the instruction.
    let now = || unsafe { _rdtsc() };
    let mut batches = [0; 9].map(|_| {
        let began = now();
        (0..calls).for_each(|_| work());
        now() - began
    });
    batches.sort_unstable();
    batches[4] as f64 / f64::from(calls)
}

fn read(cpu: Option<i32>, calls: u32) -> f64 {
    let stock = Stock::load();
    let (id, mut value) = (stock.count(FAULTS, cpu), 0);
    ticks(calls, || assert!((stock.read)(id, &mut value) == 0))
}

/// A round trip to a child on the same CPU, which is not counted.
fn round_trip() -> impl FnMut() {
    let ((mut from_parent, mut to_child), (mut from_child, mut to_parent)) =
        (pipe().unwrap(), pipe().unwrap());
    // Otherwise the two priorities drift, and with them the path through the scheduler.
    let priority = libc::sched_param { sched_priority: 1 };
    // SAFETY: the call only reads its argument.
    assert_eq!(unsafe { libc::sched_setscheduler(0, libc::SCHED_FIFO, &raw const priority) }, 0);
    // SAFETY: this process has one thread.
    if unsafe { libc::fork() } == 0 {
        drop(to_child);
        while from_parent.read_exact(&mut [0]).and_then(|()| to_parent.write_all(&[0])).is_ok() {}
        std::process::exit(0);
    }
    move || to_child.write_all(&[0]).and_then(|()| from_child.read_exact(&mut [0])).unwrap()
}

pub fn measure(name: &str) -> Result<f64, String> {
    Ok(match name {
        // SAFETY: the call takes nothing.
        "getppid" => ticks(1000, || _ = unsafe { libc::getppid() }),
        "restart" => {
            let stock = Stock::load();
            let id = stock.count(FAULTS, None);
            ticks(5, || assert!((stock.stop)(id) == 0 && (stock.start)(id) == 0))
        }
        "read" => read(None, 1000),
        "remote" => read(Some(1), 100),
        "thread" => {
            let counter = libpmc::Pmc::open().and_then(|pmc| pmc.thread_counter("PAGE_FAULT.ALL"));
            let counter = counter.map_err(|error| error.to_string())?;
            ticks(1000, || _ = black_box(counter.read().unwrap()))
        }
        "pipe" => ticks(100, round_trip()),
        "added" => {
            let (stock, mut trip) = (Stock::load(), round_trip());
            let before = ticks(100, &mut trip);
            for event in [FAULTS, c"PAGE_FAULT.READ", c"PAGE_FAULT.WRITE", c"LOCK.FAILED"] {
                stock.count(event, None);
            }
            ticks(100, trip) - before
        }
        _ => return Err(format!("there is no loop called {name:?}")),
    })
}
