//! `cargo xtask bench`: our costs beside a peer's, in the same run.

mod compare;
mod exporter;
mod freebsd;
mod host;
mod linux;
mod profiles;

use anyhow::{Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command};

use self::compare::{Comparison, Verdict};
use crate::arch::Arch;
use crate::vm::System;

/// A benchmark's name, and how to run it on a `Place`.
type Benchmark<Place> = (&'static str, fn(&Place) -> Result<Vec<Comparison>>);

fn names<Place>(benchmarks: &[Benchmark<Place>]) -> Vec<&'static str> {
    benchmarks.iter().map(|(name, _)| *name).collect()
}

pub fn command() -> Command {
    let about = "Measure our costs beside those of Linux's perf, or of stock's hwpmc in a guest";
    Command::new("bench").about(about).args(System::arguments()).arg(
        Arg::new("only")
            .long("only")
            .value_name("NAME")
            .action(ArgAction::Append)
            .value_parser(
                [names(linux::BENCHMARKS), names(freebsd::BENCHMARKS), vec!["sample"]].concat(),
            )
            .help("Run only this benchmark"),
    )
}

pub fn run(matches: &ArgMatches) -> Result<()> {
    let only: Vec<&String> = matches.get_many("only").into_iter().flatten().collect();
    let failed = match System::from_matches(matches)? {
        Some(system) => {
            let arch = Arch::from_matches(matches);
            let benchmarks =
                if arch == Arch::Arm64 { freebsd::ARM64_BENCHMARKS } else { freebsd::BENCHMARKS };
            run_on(|| freebsd::prepare(system, arch), benchmarks, &only)?
        }
        None => run_on(host::Host::prepare, linux::BENCHMARKS, &only)?,
    };
    ensure!(failed.is_empty(), "these failed or missed a target: {}", failed.join(", "));
    Ok(())
}

/// Runs and prints the chosen benchmarks, and names those that failed or missed a target.
fn run_on<Place>(
    prepare: impl FnOnce() -> Result<Place>,
    benchmarks: &[Benchmark<Place>],
    only: &[&String],
) -> Result<Vec<&'static str>> {
    let is_chosen = |name: &str| only.is_empty() || only.iter().any(|only| *only == name);
    let chosen: Vec<_> = benchmarks.iter().filter(|(name, _)| is_chosen(name)).collect();
    if let Some(name) = only.iter().find(|name| !names(benchmarks).contains(&name.as_str())) {
        bail!(
            "{name} is for the other system: FreeBSD's benchmarks take a guest, and Linux's none"
        );
    }
    let (place, mut failed) = (prepare()?, Vec::new());
    for (name, benchmark) in chosen {
        println!("\n== {name}");
        let result = benchmark(&place).inspect_err(|error| println!("FAILED: {error:#}"));
        result.iter().flatten().for_each(|line| println!("{line}"));
        if !result.is_ok_and(|lines| lines.iter().all(|line| line.verdict() != Verdict::Missed)) {
            failed.push(*name);
        }
    }
    Ok(failed)
}
