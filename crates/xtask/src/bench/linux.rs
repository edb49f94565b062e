//! The benchmarks on Linux. Both sides have the same event and period, follow children, and take
//! call chains by frame pointer.

use anyhow::{Context, Result, ensure};

use super::compare::{Comparison, Pair, Target, interleave};
use super::host::{Host, Ran};
use super::{Benchmark, exporter, profiles};

pub const BENCHMARKS: &[Benchmark<Host>] = &[
    ("count", count),
    ("sample", sample),
    ("report", report),
    ("loss", loss),
    ("read", read),
    ("slowdown", slowdown),
    ("stacks", profiles::stacks),
    ("flamegraph", profiles::flame_graph),
    ("unwinding", profiles::slowdown),
    ("lines", lines),
    ("scrape", exporter::scrape),
    ("targets", exporter::targets),
];

const MILLION_FAULTS: &str = "./work faults 1000000";

fn our_samples(host: &Host, event: &str, period: u32, command: &str) -> Result<Ran> {
    host.remove("log");
    host.run(&format!("./pmcstat -d -n {period} -P {event} -O log {command}"))
}

/// `-N` keeps perf from copying programs into the user's home.
fn perfs_samples(host: &Host, event: &str, period: u32, command: &str) -> Result<Ran> {
    host.remove("perf.data");
    host.run(&format!("perf record -N -g -c {period} -e {event} {command}"))
}

fn times(runs: &[(Ran, Ran)]) -> Vec<Pair> {
    runs.iter().map(|(ours, peer)| (ours.milliseconds, peer.milliseconds)).collect()
}

fn count(host: &Host) -> Result<Vec<Comparison>> {
    let beside = |rounds, peer| {
        interleave(rounds, || host.run("./pmcstat -d -p page-faults true"), || host.run(peer))
    };
    let (perf, bare) =
        (beside(100, "perf stat -e page-faults true")?, beside(1000, "./bare true")?);
    Ok(vec![
        Comparison::new(
            "count `true`, beside perf stat",
            "ms",
            Target::Faster(3.0),
            &times(&perf),
        )?,
        Comparison::new(
            "beside a bare fork, exec and wait",
            "ms",
            Target::AtMost(1.3),
            &times(&bare),
        )?,
    ])
}

fn sample(host: &Host) -> Result<Vec<Comparison>> {
    let runs = interleave(
        9,
        || our_samples(host, "task-clock", 1_000_000, "true"),
        || perfs_samples(host, "task-clock", 1_000_000, "true"),
    )?;
    let what = "sample `true` into a log, beside perf record";
    Ok(vec![Comparison::new(what, "ms", Target::Faster(20.0), &times(&runs))?])
}

/// Has each tool log a million page faults.
fn record_million(host: &Host) -> Result<()> {
    let ours = our_samples(host, "page-faults", 1, MILLION_FAULTS)?.number_before("logged")?;
    // With its default buffers perf loses many.
    let perfs = perfs_samples(host, "page-faults", 1, &format!("-m 1024 {MILLION_FAULTS}"))?
        .number_before("samples")?;
    ensure!(ours.min(perfs) > 990e3, "the logs have only {ours} and {perfs} samples; try again");
    Ok(())
}

fn lines(host: &Host) -> Result<Vec<Comparison>> {
    record_million(host)?;
    let runs = interleave(
        2,
        || host.run("./pmcstat -R log --by line"),
        || host.run("perf report --stdio --no-children -g none -s srcline"),
    )?;
    Ok(vec![Comparison::new(
        "a million samples by line, beside perf report",
        "ms",
        Target::Faster(10.0),
        &times(&runs),
    )?])
}

fn report(host: &Host) -> Result<Vec<Comparison>> {
    record_million(host)?;
    let runs = interleave(
        9,
        || {
            host.remove("graph");
            host.run("./pmcstat -R log -G graph")
        },
        // Its default would also add up each caller's callees, which -G does not.
        || host.run("perf report --stdio --no-children"),
    )?;
    let memory: Vec<_> = runs.iter().map(|(a, b)| (a.peak_megabytes, b.peak_megabytes)).collect();
    let what = "report on a million samples, beside perf report";
    Ok(vec![
        Comparison::new(what, "ms", Target::Faster(3.0), &times(&runs))?,
        Comparison::new("its peak memory", "MB", Target::AtMost(0.5), &memory)?,
    ])
}

fn loss(host: &Host) -> Result<Vec<Comparison>> {
    let once = |_| {
        let ran = our_samples(host, "page-faults", 1, MILLION_FAULTS)?;
        let (taken, logged) = (ran.number_before("taken")?, ran.number_before("logged")?);
        ensure!(taken >= 1e6, "only {taken} samples were taken");
        Ok((taken - logged, taken))
    };
    let pairs = (0..6).map(once).collect::<Result<Vec<_>>>()?;
    let what = "lost of a million page faults at -n 1, beside those taken";
    Ok(vec![Comparison::new(what, "samples", Target::UnderPercent(1.0), &pairs)?])
}

fn read(host: &Host) -> Result<Vec<Comparison>> {
    let compare = |scope: &str, what| {
        let pair = |line: &str| {
            let (ours, bare) = line.split_once(' ').context("a line is not a pair")?;
            Ok((ours.parse()?, bare.parse()?))
        };
        let output = host.run(&format!("./reads {scope}"))?.output;
        let pairs = output.lines().map(pair).collect::<Result<Vec<_>>>()?;
        Comparison::new(what, "ns", Target::AtMost(1.05), &pairs)
    };
    Ok(vec![
        compare("process", "read a counter, beside a bare read(2)")?,
        compare("thread", "read a thread's counter, beside a bare read(2)")?,
    ])
}

/// The program times its own work, so that neither tool's start or end counts.
fn slowdown(host: &Host) -> Result<Vec<Comparison>> {
    const BUSY: &str = "./work spin 200000";
    let ours = || our_samples(host, "task-clock", 1_000_000, BUSY)?.number_before("ms");
    let perf = || perfs_samples(host, "task-clock", 1_000_000, BUSY)?.number_before("ms");
    let alone = || host.run(BUSY)?.number_before("ms");
    let what = "a busy program sampled at 1 kHz, beside perf record -g";
    Ok(vec![
        Comparison::new(what, "ms", Target::AtMost(1.0), &interleave(30, ours, perf)?)?,
        Comparison::new("beside no sampling", "ms", Target::None, &interleave(30, ours, alone)?)?,
    ])
}
