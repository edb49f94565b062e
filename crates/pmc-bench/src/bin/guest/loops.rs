//! The measured loops. Each includes its own few instructions, on both sides of a comparison.

use std::ffi::CStr;
use std::hint::black_box;
use std::io::{Read, Write, pipe};

use crate::stock::Stock;

#[cfg(target_arch = "x86_64")]
const EVENTS: [&CStr; 4] =
    [c"PAGE_FAULT.ALL", c"PAGE_FAULT.READ", c"PAGE_FAULT.WRITE", c"LOCK.FAILED"];
#[cfg(target_arch = "aarch64")]
const EVENTS: [&CStr; 4] = [c"INST_RETIRED", c"CPU_CYCLES", c"INST_RETIRED,usr", c"CPU_CYCLES,usr"];

#[cfg(target_arch = "x86_64")]
fn now() -> u64 {
    // SAFETY: every amd64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn now() -> u64 {
    let (count, rate): (u64, u64);
    // SAFETY: FreeBSD lets programs read the generic timer.
    unsafe {
        std::arch::asm!("mrs {}, cntvct_el0", "mrs {}, cntfrq_el0", out(reg) count, out(reg) rate)
    };
    (u128::from(count) * 1_000_000_000 / u128::from(rate)) as u64
}

const BATCHES: usize = 9;

/// The ticks of one call of `work`, in the median batch.
fn ticks(calls: u32, mut work: impl FnMut()) -> f64 {
    let mut batches = [0; BATCHES].map(|_| {
        let began = now();
        (0..calls).for_each(|_| work());
        now() - began
    });
    batches.sort_unstable();
    batches[BATCHES / 2] as f64 / f64::from(calls)
}

fn read(cpu: Option<i32>, calls: u32) -> f64 {
    let stock = Stock::load();
    let (id, mut value) = (stock.count(EVENTS[0], cpu), 0);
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

/// What sampling adds to a loop, for each sample that reaches the log. QEMU delays a programmable
/// counter's interrupt until the next tick, so the period is two ticks. The event is not cycles, for
/// which only our module has the cycle counter.
fn sample() -> f64 {
    const PERIOD: u64 = 2_000_003;
    // The median batch leaves out the kernel's periodic work, which rivals the samples' cost.
    let spin = || (0..28_000_000).for_each(|round: u64| _ = black_box(round));
    let time = || ticks(1, spin) * BATCHES as f64;
    let (stock, alone, path) = (Stock::load(), time(), "/tmp/sample.log");
    let id = stock.sample(c"INST_RETIRED,usr", PERIOD, &std::fs::File::create(path).unwrap());
    let sampled = time();
    stock.finish(id);
    let (mut reader, mut samples) = (pmclog::Reader::new(std::fs::File::open(path).unwrap()), 0);
    while let Ok(Some((_, _, record))) = reader.next_record() {
        samples += u32::from(matches!(record, pmclog::Record::CallChain { .. }));
    }
    assert!(u64::from(samples) > alone as u64 / PERIOD / 2, "only {samples} samples");
    (sampled - alone) / f64::from(samples)
}

pub fn measure(name: &str) -> Result<f64, String> {
    Ok(match name {
        // SAFETY: the call takes nothing.
        "getppid" => ticks(1000, || _ = unsafe { libc::getppid() }),
        "restart" => {
            let stock = Stock::load();
            let id = stock.count(EVENTS[0], None);
            ticks(5, || assert!((stock.stop)(id) == 0 && (stock.start)(id) == 0))
        }
        "read" => read(None, 1000),
        "remote" => read(Some(1), 100),
        "thread" => {
            let counter = libpmc::Pmc::open()
                .and_then(|pmc| pmc.thread_counter(&EVENTS[0].to_string_lossy()));
            let counter = counter.map_err(|error| error.to_string())?;
            ticks(1000, || _ = black_box(counter.read().unwrap()))
        }
        "sample" => sample(),
        "pipe" => ticks(100, round_trip()),
        "added" => {
            let (stock, mut trip) = (Stock::load(), round_trip());
            let before = ticks(100, &mut trip);
            for event in EVENTS {
                stock.count(event, None);
            }
            ticks(100, trip) - before
        }
        _ => return Err(format!("there is no loop called {name:?}")),
    })
}
