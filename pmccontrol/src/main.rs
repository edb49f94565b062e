//! `pmccontrol`: lists, checks, enables and disables performance counters.

mod admin;
mod check;
mod json;
mod show;

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgGroup, Command};
use pmc_cli::{Events, Failure, Result};

const TOOL: &str = "pmccontrol";

fn command() -> Command {
    let flag = |name: &'static str, letter, help| {
        Arg::new(name).short(letter).action(ArgAction::SetTrue).help(help)
    };
    let change = |name: &'static str, letter, value, help| {
        Arg::new(name)
            .short(letter)
            .value_name(value)
            .action(ArgAction::Append)
            .allow_negative_numbers(true)
            .help(help)
    };
    Command::new(TOOL)
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .override_usage("pmccontrol [--json] -L [--cpuid ID] | -l | -s\n       pmccontrol [-c CPU | -d ROW | -e ROW]...\n       pmccontrol --check")
        .arg(flag("events", 'L', "List each class and its events"))
        .arg(flag("rows", 'l', "List each CPU's rows, their state and their users"))
        .arg(flag("statistics", 's', "Show the driver's statistics"))
        .arg(change(
            "cpu",
            'c',
            "CPU",
            "Select the CPU for the -d and -e that follow (* for all, as at first)",
        ))
        .arg(change("disable", 'd', "ROW", "Disable a row (* for all)"))
        .arg(change("enable", 'e', "ROW", "Enable a row (* for all)"))
        .arg(
            Arg::new("check")
                .long("check")
                .action(ArgAction::SetTrue)
                .conflicts_with_all(["cpuid", "json"])
                .help("Verify each class with workloads whose counts are known, and say why any is missing"),
        )
        .arg(pmc_cli::cpuid_option().conflicts_with_all(["rows", "statistics", "change"]))
        .arg(pmc_cli::json_option().conflicts_with("change"))
        .group(ArgGroup::new("change").args(admin::OPTIONS).multiple(true))
        .group(
            ArgGroup::new("show").args(["events", "rows", "statistics", "check"]).conflicts_with("change"),
        )
}

fn control() -> Result<ExitCode> {
    let matches = pmc_cli::parse(command())?;
    let mut out = BufWriter::new(io::stdout().lock());
    let shown = matches.get_one::<clap::Id>("show").map(clap::Id::as_str);
    match (shown, matches.get_flag("json")) {
        (Some("events"), as_json) => Events::open(&matches)?.list(TOOL, as_json, &mut out)?,
        (Some("check"), _) => check::check(&pmc_cli::open()?, &check::Host, &mut out)?,
        (Some("rows"), false) => show::rows(&pmc_cli::open()?, &mut out)?,
        (Some("rows"), true) => writeln!(out, "{}", json::rows(&pmc_cli::open()?)?)?,
        (Some(_), false) => show::statistics(&pmc_cli::open()?, &mut out)?,
        (Some(_), true) => writeln!(out, "{}", json::statistics(&pmc_cli::open()?)?)?,
        (None, _) if matches.contains_id("change") => {
            admin::change_rows(&pmc_cli::in_order(&matches, &admin::OPTIONS))?
        }
        (None, _) => return Err(Failure::usage("nothing to do: give -L, -l, -s or --check")),
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    pmc_cli::run(TOOL, control)
}
