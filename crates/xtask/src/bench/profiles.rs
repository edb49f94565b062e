//! Profiles with unwound stacks, beside `perf record --call-graph dwarf`. Both take 1,000 samples a second.

use std::fs;

use anyhow::{Result, ensure};

use super::compare::{Comparison, Pair, Target, interleave};
use super::host::{Host, Ran};

const OURS: &str = "./pmcstat -q --frequency 1000";
/// With its default buffers perf loses samples.
const PERF: &str = "perf record -q -N -m 2048 -e task-clock -c 1000000 --call-graph dwarf";
/// The functions in which a program, its dynamic linker or a thread begins.
const ROOTS: [&str; 6] =
    ["main", "__libc_start_main", "__libc_start_call_main", "_start", "_dl_start", "start_thread"];

/// The percentage of `stacks` that have a root. Each comes with its number of samples.
fn rooted<'a>(stacks: impl Iterator<Item = (&'a str, f64)>) -> Result<f64> {
    let has_root =
        |stack: &str| stack.split([';', ' ', '\n', '@']).any(|name| ROOTS.contains(&name));
    let (whole, all) = stacks.fold((0.0, 0.0), |(whole, all), (stack, count)| {
        (whole + if has_root(stack) { count } else { 0.0 }, all + count)
    });
    ensure!(all >= 100.0, "there are only {all} samples");
    Ok(100.0 * whole / all)
}

pub fn stacks(host: &Host) -> Result<Vec<Comparison>> {
    host.shell("printf 'import json, re\\nfor n in range(60000): re.sub(\"[0-9]+\", str, json.dumps(json.loads(\"[1, [%%d]]\" %% n)))' >work.py")?;
    let mut all = Vec::new();
    for (name, command) in [
        ("python3", "/usr/bin/python3 work.py"),
        ("git", "git log -p -n 300"),
        ("xz", "xz -T1 -c pmcstat"),
        ("a Rust program", "./reads process"),
    ] {
        let ours = || {
            host.shell(&format!("{OURS} --folded folded {command} >/dev/null"))?;
            rooted(
                fs::read_to_string(host.path("folded"))?
                    .lines()
                    .filter_map(|line| line.rsplit_once(' '))
                    .map(|(stack, count)| (stack, count.parse().unwrap_or(0.0))),
            )
        };
        let perf = || {
            host.shell(&format!(
                "{PERF} {command} >/dev/null; perf script --no-inline -F ip,sym >script.out"
            ))?;
            rooted(
                fs::read_to_string(host.path("script.out"))?
                    .split("\n\n")
                    .filter(|it| !it.trim().is_empty())
                    .map(|stack| (stack, 1.0)),
            )
        };
        let pairs = interleave(3, ours, perf)?;
        all.push(Comparison::new(
            &format!("stacks of {name} that reach their root, beside perf"),
            "%",
            Target::AtLeast(1.0),
            &pairs,
        )?);
        all.push(Comparison::new(
            "beside all",
            "%",
            Target::AtLeast(0.99),
            &Vec::from_iter(pairs.iter().map(|it| (it.0, 100.0))),
        )?);
    }
    Ok(all)
}

/// The program times its own work, and the rest is the tool's.
pub fn flame_graph(host: &Host) -> Result<Vec<Comparison>> {
    let pieces = (1e4 * 200_000.0 / host.run("./work spin 200000")?.number_before("ms")?) as u64;
    let costs = |line: String, log| -> Result<Pair> {
        host.remove(log);
        let ran = host.shell(&line)?;
        Ok((
            ran.milliseconds - ran.number_before("ms")?,
            fs::metadata(host.path(log))?.len() as f64 / 1e6,
        ))
    };
    host.shell(
        "command -v inferno-flamegraph || { echo 'it needs `cargo install inferno`'; false; }",
    )?;
    let runs = interleave(
        2,
        || costs(format!("{OURS} -O log --flamegraph ours.svg ./work spin {pieces}"), "log"),
        || {
            costs(
                format!(
                    "{PERF} ./work spin {pieces}; perf script | inferno-collapse-perf | inferno-flamegraph >perf.svg"
                ),
                "perf.data",
            )
        },
    )?;
    let (times, sizes): (Vec<Pair>, Vec<Pair>) =
        runs.iter().map(|(ours, perf)| ((ours.0, perf.0), (ours.1, perf.1))).unzip();
    Ok(vec![
        Comparison::new(
            "to a flame graph of 10 s, less the work, beside perf and inferno",
            "ms",
            Target::Faster(10.0),
            &times,
        )?,
        Comparison::new("its log", "MB", Target::AtMost(1.0 / 30.0), &sizes)?,
    ])
}

pub fn slowdown(host: &Host) -> Result<Vec<Comparison>> {
    let work = |tool: &str| {
        ["log", "perf.data"].into_iter().for_each(|name| host.remove(name));
        host.run(&format!("{tool} ./work spin 200000")).and_then(|ran: Ran| ran.number_before("ms"))
    };
    let pairs = interleave(20, || work(&format!("{OURS} -O log")), || work(PERF))?;
    Ok(vec![Comparison::new(
        "a busy program whose stacks are unwound, beside perf",
        "ms",
        Target::AtMost(1.0),
        &pairs,
    )?])
}
