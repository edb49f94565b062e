//! `pmcstat` over time: intervals, running processes, whole CPUs, signals, and many runs at once.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use nix::sys::signal::{SIGINT, Signal, kill};
use nix::unistd::Pid;
use pmc_tests::harness::eventually;
use pmc_tests::real::Real;
use pmc_tests::tool::{Ran, assert_scales, command, path, run, spawn};
use pmc_tests::world::{Outcome, World, skip};

use crate::need_root;

pmc_tests::tests![
    t_follows_a_process_until_it_exits,
    t_finds_processes_by_name_also_when_another_counts_them,
    intervals_are_differences_unless_cumulative,
    s_counts_each_cpu,
    the_system_tsc_shows_as_differences,
    an_interrupt_still_prints_the_counts,
    twenty_runs_work_at_once,
];

pub fn spawn_paced(line: &str) -> Child {
    command(line).stdin(Stdio::piped()).spawn().unwrap()
}

/// Has a paced workload do one round, and waits for that.
pub fn round(paced: &mut Child) {
    paced.stdin.as_mut().unwrap().write_all(b"go\n").unwrap();
    let mut echo = String::new();
    BufReader::with_capacity(1, paced.stdout.as_mut().unwrap()).read_line(&mut echo).unwrap();
    assert_eq!(echo, "go\n");
}

pub fn send(child: &Child, signal: Signal) {
    kill(Pid::from_raw(child.id().cast_signed()), signal).unwrap();
}

pub fn table(file: &str) -> Ran {
    Ran { status: None, out: String::new(), err: fs::read_to_string(file).unwrap_or_default() }
}

/// Waits until a whole interval has begun and ended.
pub fn await_interval(file: &str) {
    let before = table(file).counts().len();
    eventually("pmcstat prints an interval", || table(file).counts().len() >= before + 2);
}

fn t_follows_a_process_until_it_exits() {
    assert_scales(3, |n| {
        let mut target = spawn_paced(&format!("workload paced {n}"));
        round(&mut target);
        let _ = fs::remove_file("counts");
        let mut pmcstat =
            spawn(&format!("pmcstat -o counts -w 0.05 -p page-faults -t {}", target.id()));
        await_interval("counts");
        (0..3).for_each(|_| round(&mut target));
        assert!(pmcstat.try_wait().unwrap().is_none());
        Ran::wait(target).ok();
        Ran::wait(pmcstat).ok();
        table("counts").total(0)
    });
}

fn t_finds_processes_by_name_also_when_another_counts_them() {
    let name = format!("job{}", std::process::id());
    fs::copy(path("workload"), &name).unwrap();
    let mut targets = [(); 2].map(|()| spawn_paced(&format!("./{name} paced 700")));
    targets.iter_mut().for_each(round);
    let watchers = ["first", "second"].map(|file| {
        let watcher = spawn(&format!("pmcstat -o {file} -w 0.05 -p page-faults -t ^{name}$"));
        await_interval(file);
        (file, watcher)
    });
    targets.iter_mut().for_each(round);
    for (file, watcher) in watchers {
        send(&watcher, SIGINT);
        Ran::wait(watcher).ok();
        assert!(table(file).total(0).abs_diff(1400) <= 5, "{:?}", table(file));
    }
}

fn intervals_are_differences_unless_cumulative() {
    let mut pmcstat = spawn_paced(
        "pmcstat -o counts -w 0.05 -p page-faults -C -p page-faults workload paced 600",
    );
    let mut pauses = Vec::new();
    for _ in 0..4 {
        round(&mut pmcstat);
        await_interval("counts");
        await_interval("counts");
        let lines = table("counts").counts();
        let last = lines.last().unwrap();
        assert_eq!(last[0], 0, "nothing happened in the last interval");
        assert_eq!(last[1], lines.iter().map(|line| line[0]).sum::<u64>(), "{lines:?}");
        pauses.push(last[1]);
    }
    Ran::wait(pmcstat).ok();
    assert!(pauses.windows(2).all(|pair| (pair[1] - pair[0]).abs_diff(600) <= 5), "{pauses:?}");
    assert_eq!(table("counts").err.matches("p/page-faults ").count(), 1, "one heading");
}

fn s_counts_each_cpu() -> Outcome {
    need_root()?;
    let cpus = libpmc::Pmc::open().unwrap().machine().active_cpus.clone();
    if cpus.len() < 2 {
        return skip("it needs two CPUs");
    }
    for column in [0, 1] {
        Real::default().pin(cpus[column]);
        // The rest of the system can only add faults.
        let is_alone = |_| {
            let ran = run("pmcstat -s page-faults workload faults 10000").ok();
            assert_eq!(
                ran.headings(),
                cpus.iter().map(|cpu| format!("s/{cpu:02}/page-faults")).collect::<Vec<_>>()
            );
            assert!(ran.total(column) >= 10000, "{ran:?}");
            ran.total(column) < 11000 && ran.total(1 - column) < 1000
        };
        assert!((0..200).any(is_alone), "the faults show on CPU {} alone", cpus[column]);
    }
    assert_eq!(
        run("pmcstat -c 1 -s faults -c 0-1,0x1 -s faults -l 0.01").ok().headings(),
        ["s/01/faults", "s/00/faults", "s/01/faults"]
    );
    Ok(())
}

fn the_system_tsc_shows_as_differences() -> Outcome {
    need_root()?;
    if !run("pmccontrol -L").out.contains("\tTSC\n") {
        return skip("this machine has no TSC to count");
    }
    #[cfg(target_arch = "x86_64")]
    {
        // SAFETY: the instruction only reads a register.
        let now = || unsafe { std::arch::x86_64::_rdtsc() };
        let before = now();
        let ran = run("pmcstat -c 0 -s cycles -w 0.1 -l 0.45").ok();
        let elapsed = now() - before;
        assert!(
            ran.counts().len() >= 2 && ran.total(0) > 0 && ran.total(0) < elapsed,
            "{ran:?} in {elapsed}"
        );
    }
    Ok(())
}

fn an_interrupt_still_prints_the_counts() {
    let mut pmcstat = spawn_paced("pmcstat -p page-faults workload paced 4000");
    round(&mut pmcstat);
    let _input = pmcstat.stdin.take();
    send(&pmcstat, SIGINT);
    let ran = Ran::wait(pmcstat);
    assert!(ran.status == Some(128 + libc::SIGINT) && ran.total(0) > 4000, "{ran:?}");
}

fn twenty_runs_work_at_once() {
    let mut runs: Vec<Child> = (0..20)
        .map(|run| {
            spawn_paced(&format!("pmcstat -p PAGE_FAULT.ALL workload paced {}", 1000 + 100 * run))
        })
        .collect();
    // No run ends before all of them have counted.
    runs.iter_mut().for_each(round);
    let totals: Vec<u64> =
        runs.into_iter().map(|pmcstat| Ran::wait(pmcstat).ok().total(0)).collect();
    assert!(totals.windows(2).all(|pair| (pair[0] + 100).abs_diff(pair[1]) <= 5), "{totals:?}");
}
