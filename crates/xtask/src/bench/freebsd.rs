//! The benchmarks in a FreeBSD guest: our module and stock's take turns in one boot, with the
//! caller pinned. They count software events on amd64, and the emulated PMU's on arm64.
//! All but thread scope go through stock's library.

use std::cell::RefCell;

use anyhow::{Context, Result};

use super::Benchmark;
use super::compare::{Comparison, Pair, Target, interleave};
use crate::arch::Arch;
use crate::toolchain::Toolchain;
use crate::vm::{Booter, Cpus, System};
use crate::{module, programs};

pub const BENCHMARKS: &[Benchmark<Booter>] = &[
    ("restart", restart),
    ("syscall", syscall),
    ("thread", thread),
    ("switch", switch),
    ("idle", idle),
    ("remote", remote),
];

/// On a hardware counter, ours need only be the cheaper.
pub const ARM64_BENCHMARKS: &[Benchmark<Booter>] = &[
    ("restart", |guest| cheaper(guest, "stop, then start, the caller's own counter", "restart")),
    ("syscall", |guest| cheaper(guest, "read it by system call", "read")),
    ("thread", thread),
    ("switch", |guest| cheaper(guest, "added to a pipe round trip by four counters", "added")),
    ("sample", |guest| cheaper(guest, "take a sample with its call chain, and log it", "sample")),
];

const OURS: Option<&str> = Some("./hwpmc.ko");
const STOCK: Option<&str> = Some("/boot/kernel/hwpmc.ko");
const INSTRUCTIONS: &str = "emulated instructions";

/// A module, or none, and the loop to run on it.
type Side = (Option<&'static str>, &'static str);

pub fn prepare(system: System, arch: Arch) -> Result<Booter> {
    let tools = Toolchain::find(arch)?;
    let mut files = programs::build(&tools, "--release --package pmc-bench --bin guest")?;
    files.extend(module::build_driver(&tools, module::Registers::Real)?);
    Booter::new(&tools, system, files)
}

fn pairs(guest: &Booter, cpus: Cpus, rounds: usize, ours: Side, peer: Side) -> Result<Vec<Pair>> {
    let console = RefCell::new(guest.boot(cpus, false)?);
    (console.borrow_mut().shell("! sysctl -q kern.features.invariants"))
        .context("timing needs a kernel without INVARIANTS")?;
    let measure = |(module, name): Side| {
        let run = format!("cpuset -l 0 ./guest {name}");
        let command = module
            .map_or(run.clone(), |module| format!("kldload {module} && {run} && kldunload hwpmc"));
        let text = console.borrow_mut().shell(&command)?;
        let figure = text.lines().find_map(|line| line.strip_prefix("ticks: ")?.parse().ok());
        figure.with_context(|| format!("no figure in {text:?}"))
    };
    interleave(rounds, || measure(ours), || measure(peer))
}

fn counted(
    guest: &Booter,
    what: &str,
    target: Target,
    ours: Side,
    peer: Side,
) -> Result<Vec<Comparison>> {
    let pairs = pairs(guest, Cpus::OneCountingInstructions, 5, ours, peer)?;
    Ok(vec![Comparison::new(what, INSTRUCTIONS, target, &pairs)?])
}

fn cheaper(guest: &Booter, what: &str, name: &'static str) -> Result<Vec<Comparison>> {
    counted(guest, what, Target::AtMost(1.0), (OURS, name), (STOCK, name))
}

fn restart(guest: &Booter) -> Result<Vec<Comparison>> {
    let what = "stop, then start, the caller's own counter";
    counted(guest, what, Target::Faster(5000.0), (OURS, "restart"), (STOCK, "restart"))
}

fn syscall(guest: &Booter) -> Result<Vec<Comparison>> {
    counted(guest, "read it by system call", Target::AtMost(0.7), (OURS, "read"), (STOCK, "read"))
}

fn thread(guest: &Booter) -> Result<Vec<Comparison>> {
    let what = "read a thread-scope counter, beside stock's system call";
    let target = if guest.arch == Arch::Arm64 { Target::AtMost(1.0) } else { Target::Faster(10.0) };
    counted(guest, what, target, (OURS, "thread"), (STOCK, "read"))
}

fn switch(guest: &Booter) -> Result<Vec<Comparison>> {
    let what = "added to a pipe round trip by four counters";
    counted(guest, what, Target::AtMost(0.5), (OURS, "added"), (STOCK, "added"))
}

fn idle(guest: &Booter) -> Result<Vec<Comparison>> {
    let what = "an uncounted pipe round trip, beside one with no module";
    counted(guest, what, Target::AtMost(1.01), (OURS, "pipe"), (None, "pipe"))
}

fn remote(guest: &Booter) -> Result<Vec<Comparison>> {
    let beside = |what, target, peer| {
        let pairs = pairs(guest, Cpus::Two, 9, (OURS, "remote"), peer)?;
        Comparison::new(what, "ticks of the host's TSC", target, &pairs)
    };
    Ok(vec![
        beside("read a system counter on another CPU", Target::Faster(5.0), (STOCK, "remote"))?,
        beside("the same, beside a getppid", Target::None, (None, "getppid"))?,
    ])
}
