//! `pmccontrol`: lists, checks, enables and disables performance counters.

mod admin;
mod check;
mod fetch;
mod show;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::ArgGroup;
use pmc_cli::{Events, Failure, Grammar, Result, Task, flag, repeated, valued};

const TOOL: &str = "pmccontrol";

const SYNOPSIS: &str = "\
Lists, checks, enables and disables performance counters.

Usage: pmccontrol [--json] -L [--cpuid ID] | -l | -s
       pmccontrol [--json] --metrics [--cpuid ID]
       pmccontrol --fetch-events [--cpuid ID] [--from URL]
       pmccontrol [-c CPU | -d ROW | -e ROW]...
       pmccontrol [--json] --check";

const OVERVIEW: &str = "\
-L lists the events, -l the rows and their users, -s the driver's statistics.
-d and -e disable and enable a row. --check verifies the counters.
--metrics lists the metrics, and --fetch-events downloads the vendor's tables.
--help gives examples, and pmccontrol(8) is the manual.";

#[rustfmt::skip]
fn grammar() -> Grammar {
    let tasks = vec![
        Task("See what can be counted, and who is counting", vec![
            flag("L", "List each class and its events"),
            flag("metrics", "List the metrics, with their groups and descriptions"),
flag("l", "List each CPU's rows, their state and their users"),
            flag("s", "Show the driver's statistics"),
            valued("cpuid", "ID", "Another CPU: GenuineIntel-6-5E, AuthenticAMD-25-11, 0x410fd0c0")
                .conflicts_with_all(["l", "s", "change"]),
            flag("json", "Print JSON, one object per line").conflicts_with("change"),
        ], &[("List a Skylake's events, on any machine", "pmccontrol -L --cpuid GenuineIntel-6-5E")]),
        Task("Get the vendor's event names", vec![
            flag("fetch-events", "Download this CPU's event table, check it, and store it")
                .conflicts_with("json"),
            valued("from", "URL", "Fetch from this copy of the publisher's directory")
                .conflicts_with_all(["L", "metrics", "l", "s", "check", "change"]),
        ], &[("Get this CPU's table for every user", "sudo pmccontrol --fetch-events")]),
        Task("Enable and disable rows", vec![
            repeated("c", "CPU", "Select the CPU for the -d and -e that follow (default: *, all)"),
            repeated("d", "ROW", "Disable a row (* for all)"),
            repeated("e", "ROW", "Enable a row (* for all)"),
        ], &[
            ("Disable row 3 on every CPU but the first", "pmccontrol -d 3 -c 0 -e 3"),
            ("Enable every row again", "pmccontrol -e '*'"),
        ]),
        Task("Verify the counters", vec![
            flag("check", "Test each class on known counts, and say why any is missing")
                .conflicts_with("cpuid"),
        ], &[("Keep the results for a bug report", "pmccontrol --check --json > check.json")]),
    ];
    let change = ArgGroup::new("change").args(admin::OPTIONS).multiple(true);
    let show = ArgGroup::new("show").args(["L", "metrics", "l", "s", "check", "fetch-events"]);
    let show = show.conflicts_with("change");
    Grammar { name: TOOL, synopsis: SYNOPSIS, overview: OVERVIEW, tasks, groups: vec![change, show] }
}

fn control() -> Result<ExitCode> {
    let matches = pmc_cli::parse(grammar)?;
    let mut out = BufWriter::new(io::stdout().lock());
    let shown = matches.get_one::<clap::Id>("show").map(clap::Id::as_str);
    match (shown, matches.get_flag("json")) {
        (Some("fetch-events"), _) => {
            fetch::fetch(matches.get_one("cpuid"), matches.get_one("from"), &mut out)?
        }
        (Some("L"), as_json) => {
            Events::open(matches.get_one("cpuid"))?.list(TOOL, as_json, &mut out)?
        }
        (Some("metrics"), as_json) => {
            Events::open(matches.get_one("cpuid"))?.list_metrics(TOOL, as_json, &mut out)?
        }
        (Some("check"), as_json) => {
            check::check(&pmc_cli::open()?, &check::Host, as_json, &mut out)?
        }
        (Some("l"), as_json) => show::rows(&pmc_cli::open()?, as_json, &mut out)?,
        (Some(_), as_json) => show::statistics(&pmc_cli::open()?, as_json, &mut out)?,
        (None, _) if matches.contains_id("change") => {
            admin::change_rows(&pmc_cli::in_order(&matches, &admin::OPTIONS))?
        }
        (None, _) => {
            return Err(Failure::usage(
                "nothing to do: give -L, -l, -s, --metrics, --check or --fetch-events",
            ));
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Runs the tool on this process's arguments. It is public for the tests, and not a stable API.
pub fn main() -> ExitCode {
    pmc_cli::run(TOOL, control)
}
