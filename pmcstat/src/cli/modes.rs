//! Choosing the kind of plan. Each kind refuses the options that it has no field for.

use std::io::{self, IsTerminal};
use std::time::Duration;

use pmc_cli::{Failure, Result};
use pmc_events::metrics::split_metrics;
use pmc_measure::metrics::Asked;
use pmc_measure::services::Kind;

use super::events::{self, Events};
use super::line::{Line, OF_STACKS, REPORTS, bad, refuse};
use super::repeats::{self, REPEATS};
use super::{reports, sampling};
use crate::message::warn;
use crate::plan::report::Request;
use crate::plan::{Count, Counting, Format, List, Plan, Records, Replay, Text};

const SECONDS_MIN: f64 = 0.001;
/// The longest interval or duration: a year.
const SECONDS_MAX: f64 = 31_536_000.0;

#[rustfmt::skip]
pub fn plan(line: &Line) -> Result<Plan> {
    let has = |names| line.has(names);
    if has("L u") {
        let describe = line.one("u").filter(|_| !has("L"));
        return Ok(Plan::List(List { cpuid: line.one("cpuid"), describe, as_json: has("json") }));
    }
    let (interval, duration) = (interval(line)?, seconds(line, "l")?);
    let (report, events) = (reports::read(line, interval)?, events::read(line)?);
    let text = Text { file: line.one("o"), quiet: has("q"), verbose: has("v") };
    // Stock accepts these without a report, so they are not refused.
    for letter in ["r", "z", "i", "A", "I", "f"] {
        if has(letter) && !has(REPORTS) && !has("pack") && !text.quiet {
            warn(format_args!("-{letter} has no effect: it shapes a report, such as -G, and none is asked for"));
        }
    }
    refuse(has("cpuid"), "--cpuid goes with -L or -u")?;
    refuse(has("filter") && !has(REPORTS), "--filter selects the samples of a report, such as --by, and none is asked for")?;
    refuse(has("pack") && (!has("R") || has("M") || has(REPORTS)), "--pack copies the log of -R, and makes no report")?;
    repeats::check(line)?;

    if let Some(log) = line.one("R") {
        refuse(has("rotate-on"), "-R prints a log and measures nothing; leave out --rotate-on")?;
        refuse(has("json csv") && has("diff annotate") && !has("by"), "of the reports, only --by has JSON and CSV; leave out --json and --csv")?;
        refuse(has("p s P S t n d C N U E W O l COMMAND events metrics topdown system total per-thread timestamps cgroup jail frequency unwind off-cpu")
            || has(REPEATS) || (has("json csv") && !has("by")),
            "-R prints a log and measures nothing; give it only -c, -o, -q or the options of reports")?;
        return Ok(Plan::Replay(Replay { log, cpus: events.cpus, report, pack: line.one("pack"), root: reports::directory(line, "r")?, text }));
    }
    if has(REPEATS) || has("per-thread") {
        refuse(has("rotate-on"), "--rotate-on goes with one run's counts; leave out --repeat, --compare and --per-thread")?;
        refuse(has(REPORTS), "a report is of one run's samples; leave out --repeat, --compare and --per-thread")?;
    }
    if has(REPEATS) {
        return repeats::read(line, counting(line, events)?, text).map(Plan::Repeat);
    }
    let (counting, records) = (counting(line, events)?, records(line, report)?);
    let (command, targets, timestamps) = (line.all("COMMAND"), line.all("t"), has("timestamps"));
    let service = service(line)?;
    Ok(Plan::Count(Count { counting, command, targets, service, interval, duration, timestamps, records, text }))
}

/// The cgroup or the jail to measure.
#[rustfmt::skip]
fn service(line: &Line) -> Result<Option<(Kind, String)>> {
    let named = |kind: Kind| line.all(kind.word()).into_iter().map(move |name| (kind, name));
    let mut all = Vec::from_iter(named(Kind::Cgroup).chain(named(Kind::Jail)));
    refuse(all.len() > 1, "a run measures one cgroup or jail; start one for each, or use pmc_exporter")?;
    refuse(!all.is_empty() && line.has("t s S system per-thread"),
        "--cgroup and --jail are what -p, -P and --events measure; leave out -t, -s, -S, --system and --per-thread")?;
    Ok(all.pop())
}

/// The events, once it is certain that each has something to measure and each option an event.
#[rustfmt::skip]
fn counting(line: &Line, mut events: Events) -> Result<Counting> {
    let has = |names| line.has(names);
    let (counts, samples) = (has("p s events metrics topdown"), has("P S") || has(REPORTS) || line.logs_profile());
    let is_summary = !has("p s P S events metrics topdown");
    let in_processes = has("p P") || (!has("system") && (is_summary || has("events metrics topdown")));
    refuse(has("overflows-only") && (has("branches sample-counts energy") || has(OF_STACKS)),
        "--overflows-only takes no samples, which the other reports need; leave out one or the other")?;
    refuse(has("sample-counts") && has("multiplex rotate-on"),
        "the counts of --sample-counts cannot take turns; leave out --multiplex and --rotate-on")?;
    refuse(has("metrics topdown") && has("per-thread C sample-counts rotate-on"),
        "a metric is of all its targets over one interval; leave out --per-thread, -C, --sample-counts and --rotate-on")?;
    refuse(has("rotate-on") && !counts, "--rotate-on ends the turns of -p, -s and --events events, and there is none; add one")?;
    refuse(has("system") && has("p P"),
        "--system applies to --events and to the summary; -s and -S are -p and -P for the whole system")?;
    refuse(has("frequency unwind off-cpu") && !samples,
        "--frequency, --unwind and --off-cpu shape a profile; add -O, or a report such as --flamegraph")?;
    refuse(has("frequency") && has("n"), "--frequency and -n both set how often to sample; give one of them")?;
    refuse(has("off-cpu") && (has("S system cgroup jail") || (!has("COMMAND t") && has("s"))),
        "--off-cpu follows threads, and most of a system's always wait; give a command or -t")?;
    refuse(has("off-cpu") && has("N branches sample-counts energy overflows-only"),
        "--off-cpu needs call chains, and its samples carry nothing else; leave out -N and the tables")?;
    if in_processes && !has("COMMAND t compare cgroup jail") {
        return Err(Failure::usage(match has("p P") {
            true => "no command to measure: -p or -P needs a command after the options, or -t PID",
            false => "no command to measure: give one after the options, or -t PID, or --system",
        }));
    }
    refuse(has("t d E W") && (!in_processes || (is_summary && has("E W") && (has("O") || !samples))),
        "-t, -d, -E and -W apply to -p and -P events, and there is none; add one")?;
    refuse(has("c") && (!has("s S system") || (is_summary && !samples)),
        "-c applies to -s and -S events, and there is none; add one")?;
    refuse((has("N U") || (has("n") && !has("rotate-on"))) && !samples,
        "-n, -N and -U apply to -P and -S events, and there is none; add one")?;
    refuse(has("O") && !samples && !has("E W"),
        "there is nothing for -O to log; add -P, -S, -E or -W, or write counts with -o")?;
    refuse(has("json csv") && samples && !counts && !has("by"),
        "--json and --csv print counts, and there is no event to count; add -p or -s")?;

    sampling::apply(line, &mut events)?;
    let format = if counts || !samples { reports::format(line) } else { Format::Text };
    let (multiplex, total) = (has("multiplex rotate-on"), has("total") || is_summary);
    let lists = line.all::<String>("metrics");
    let items = Vec::from_iter(lists.iter().flat_map(|list| split_metrics(list)).map(str::to_owned));
    refuse(has("metrics") && items.is_empty(), "the list of --metrics is empty; `pmccontrol --metrics` lists the names")?;
    let metrics = Asked { items, topdown: line.one("topdown").unwrap_or(0), ..Asked::default() };
    Ok(Counting { events: events.list, metrics, cpus: events.cpus, is_system: has("system"), multiplex, total, format, unwind: sampling::unwind(line), too_late: events.too_late })
}

/// The one place where the log's records go.
#[rustfmt::skip]
fn records(line: &Line, report: Option<Request>) -> Result<Option<Records>> {
    let has = |names| line.has(names);
    refuse(has("per-thread") && has("s S system P E W O"),
        "--per-thread goes with counts of processes; leave out -s, --system and whatever logs")?;
    Ok(match (report, line.one("O")) {
        (Some(report), log) => {
            refuse(has("E W") && log.is_none(), "a report does not show what -E and -W log; send that to a log with -O")?;
            Some(Records::Reported(Box::new(report), log))
        }
        (None, Some(log)) => Some(Records::Logged(log)),
        (None, None) if has("P S E W") => {
            refuse(has("p s events metrics topdown") && has("P S"),
                "counts and samples would be printed among each other; send the samples to a log with -O")?;
            refuse(has("json csv"), "records would be printed among the counts; send them to a log with -O")?;
            Some(Records::Printed)
        }
        (None, None) => has("per-thread").then_some(Records::PerThread),
    })
}

/// How often something is printed, unless only totals are.
fn interval(line: &Line) -> Result<Option<Duration>> {
    let has = |names| line.has(names);
    let is_screen = has("T") && !has("o p s events metrics topdown") && io::stdout().is_terminal();
    let has_intervals = has("timestamps T") || (has("p s P S") && !has("per-thread"));
    let default = Duration::from_secs(if is_screen { 1 } else { 5 });
    Ok(seconds(line, "w")?.or(has_intervals.then_some(default)))
}

fn seconds(line: &Line, letter: &str) -> Result<Option<Duration>> {
    let Some(text) = line.one::<String>(letter) else { return Ok(None) };
    match text.trim().parse() {
        Ok(seconds @ SECONDS_MIN..=SECONDS_MAX) => Ok(Some(Duration::from_secs_f64(seconds))),
        _ => {
            let remedy = format!("give seconds from {SECONDS_MIN} to {SECONDS_MAX}, as in 0.5");
            Err(bad("time", text, letter, remedy))
        }
    }
}
