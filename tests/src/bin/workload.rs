//! A program whose page faults, beyond those of starting it, are known. It takes a list of steps:
//!
//! - `faults N`: touches N fresh pages.
//! - `threads N`: four threads touch N pages each.
//! - `child N`: a child touches N pages, and is waited for.
//! - `paced N`: for each line of input, touches N pages and prints the line.
//! - `loop N`: retires N instructions, a multiple of 250.
//! - `naps N`: sleeps N times, for a millisecond.
//! - `spin N`: uses N milliseconds of CPU time.
//! - `instructions N`, `branches N`: causes N such events in the module's PMU model.
//! - `steady N`: causes one of each, N times over.
//! - `slots N`: in each of N turns on the CPU, spends slots in Ice Lake's model, most in the back end.
//! - `retiring N`: does the same with slots of which most retire.
//! - `outside N`: causes N misses in the L3 cache of Zen's model, and twice as many events in its fabric.
//! - `cpu N`: moves to that CPU, and stays there.
//! - `skid N`, `phases N`, `calls N`: play that one of the model's [`scenes`].
//! - `exit N`: exits with status N.

use std::time::Duration;

use nix::time::ClockId;
use pmc_tests::model::{EVENTS, cause, cause_outside};
use pmc_tests::pages::touch;
use pmc_tests::scenes;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    for step in arguments.chunks(2) {
        let n: u64 = step[1].parse().expect("a number follows each step");
        match step[0].as_str() {
            "faults" => touch(n),
            "threads" => (0..4).for_each(|_| std::thread::spawn(move || touch(n)).join().unwrap()),
            "child" => _ = nix::sys::wait::waitpid(pmc_tests::os::fork(|| touch(n)), None).unwrap(),
            "paced" => std::io::stdin().lines().for_each(|line| {
                touch(n);
                println!("{}", line.unwrap());
            }),
            "loop" => pmc_tests::instructions::retire(n),
            "naps" => (0..n).for_each(|_| std::thread::sleep(Duration::from_millis(1))),
            "spin" => {
                let used = || Duration::from(ClockId::CLOCK_PROCESS_CPUTIME_ID.now().unwrap());
                let end = used() + Duration::from_millis(n);
                // Asking for the time is a system call, and most of the work should be in user mode.
                while used() < end {
                    (0..10_000).for_each(|round| _ = std::hint::black_box(round));
                }
            }
            "steady" => {
                (0..n).for_each(|_| EVENTS.iter().for_each(|&(_, selector)| cause(selector, 1)))
            }
            "slots" | "retiring" => (0..n).for_each(|_| {
                let split = if step[0] == "slots" { [20, 0, 20, 60] } else { [80, 20, 0, 0] };
                (0x80..).zip(split).for_each(|(share, slots)| cause(share << 8, slots * 1000));
                std::thread::yield_now();
            }),
            "outside" => {
                cause_outside(true, 0x0104, n);
                cause_outside(false, 0x3807, 2 * n);
            }
            "cpu" => pmc_tests::os::pin(n as u32),
            "skid" => scenes::skid(n),
            "phases" => scenes::phases(n),
            "calls" => scenes::calls(n),
            "exit" => std::process::exit(n as i32),
            other => {
                cause(EVENTS.iter().find(|(name, _)| *name == other).expect("a known step").1, n)
            }
        }
    }
}
