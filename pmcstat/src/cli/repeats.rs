//! The options of `--repeat` and `--compare`.

use std::ffi::OsString;

use pmc_cli::{Failure, Result};

use super::compare;
use super::line::{Line, bad, refuse};
use crate::plan::{Counting, Repeat, Text, command_line};

/// The options that each ask for repeated runs.
pub const REPEATS: &str = "repeat compare save baseline";

#[rustfmt::skip]
pub fn check(line: &Line) -> Result<()> {
    let has = |names| line.has(names);
    refuse(has("max-increase") && !has("baseline"), "--max-increase needs the --baseline to compare with")?;
    refuse(has("warmup prepare ignore-failure") && !has(REPEATS), "--warmup, --prepare and --ignore-failure go with --repeat or --compare")?;
    refuse(has("save baseline") && has("compare"), "a baseline is of one command; leave out --compare")?;
    refuse(has("save baseline") && line.one("repeat") == Some(1u32), "one run does not show the noise; give --repeat 2 or more")?;
    refuse(has(REPEATS) && has("t l P S E W O per-thread timestamps w cgroup jail"),
        "--repeat and --compare take the totals of whole runs; leave out -t, -l, -w, --cgroup, --jail, --timestamps, --per-thread and whatever logs")?;
    match has(REPEATS) && !has("COMMAND compare R") {
        true => Err(Failure::usage("no command to repeat: --repeat needs a command after the options")),
        false => Ok(()),
    }
}

pub fn read(line: &Line, counting: Counting, text: Text) -> Result<Repeat> {
    let lists = line.all::<String>("max-increase");
    Ok(Repeat {
        counting,
        commands: commands(line)?,
        rounds: line.one("repeat"),
        warmups: line.one("warmup").unwrap_or(0),
        prepare: line.one("prepare"),
        ignores_failure: line.has("ignore-failure"),
        save: line.one("save"),
        baseline: line.one("baseline"),
        limits: lists.iter().map(|list| limits(list)).collect::<Result<Vec<_>>>()?.concat(),
        text,
    })
}

/// The limits of one `--max-increase`. An event may have commas and equals signs of its own.
fn limits(text: &str) -> Result<Vec<(String, f64)>> {
    let one = |text: &str| {
        let (event, percent) =
            text.rsplit_once('=').filter(|(event, _)| !event.trim().is_empty())?;
        let percent = percent.trim().trim_end_matches('%').trim_end().parse().ok();
        Some((event.trim().to_owned(), percent.filter(|it| (0.0..f64::INFINITY).contains(it))?))
    };
    let several: Option<Vec<_>> =
        text.split(',').filter(|it| !it.trim().is_empty()).map(one).collect();
    let limits = several.filter(|all| !all.is_empty()).or_else(|| Some(vec![one(text)?]));
    limits.ok_or_else(|| {
        bad("limit", text, "max-increase", "give EVENT=PERCENT, as in page-faults=2")
    })
}

fn commands(line: &Line) -> Result<Vec<(String, Vec<OsString>)>> {
    let (mut lines, words) = (line.all::<String>("compare"), line.all::<OsString>("COMMAND"));
    if !line.has("compare") {
        return Ok(vec![(command_line(&words).unwrap_or_default(), words)]);
    }
    // These come after `--`, or after another option.
    lines.extend(words.iter().map(|line| line.to_string_lossy().into_owned()));
    let why = "--compare needs two commands or more, each as one argument: --compare './old data' './new data'";
    refuse(lines.len() < 2, why)?;
    Ok(lines.iter().cloned().zip(compare::split(&lines)?).collect())
}
